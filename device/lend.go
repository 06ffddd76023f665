package device

import (
	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/renderer"
)

// A Direct3D program may open one of the surfaces that the Windows kernel driver makes with
// RESOURCE_CREATE_3D. Its pixels then move to shared memory, which the renderer uses as a twin.

// isKernelSurface knows one by the body of its RESOURCE_CREATE_3D. It stays the device's own even
// when OpenGL is served, since virglrenderer could not share it with a Direct3D renderer.
func (d *Device) isKernelSurface(create words) bool {
	const bindWord, kernelBind = 3, 0x4008a
	return d.windows.Load() && create.at(bindWord) == kernelBind
}

// memory returns what a renderer is told of when the resource is attached, or nil.
func (res *resource) memory() *hostMemory {
	if res.host != nil {
		return res.host
	}
	return res.lent
}

// lendSurface moves a 3D resource's pixels to memory that c's renderer can map. If there is no
// room, the resource stays as it is, and the program's attempt to open it fails.
func (d *Device) lendSurface(c *context, res *resource) {
	if res.kind != kind3D || res.pixels == nil || res.lent != nil || !c.set.plugin.has(renderer.TakesTurns) {
		return
	}
	const countSize = 4
	lent, err := d.allocate(c, blob.PageAlign(res.size+countSize))
	var pixels []byte
	if err == nil {
		if pixels, err = lent.Bytes(); err != nil {
			d.releaseMemory(lent)
		}
	}
	if err != nil {
		c.log.Warn("a surface cannot be shared with the context", "resource", res.id, "error", err)
		return
	}
	copy(pixels, res.pixels)
	d.freePixels(res)
	l := res.layout
	lent.texture = renderer.Texture{Width: l.width, Height: l.height, Format: l.format, Stride: l.stride}
	lent.writeCount, lent.allocation.resource = res.size, res
	res.lent, res.pixels = lent, pixels[:res.size]
}
