package device

import (
	"fmt"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/renderer"
)

// maxExport is beyond any real allocation, and keeps sums of sizes from overflowing.
const maxExport = 1 << 40

// hostMemory is the storage of a host blob, and its creator's account of it.
type hostMemory struct {
	*blob.Memory
	kind    renderer.MemoryKind
	texture renderer.Texture
	plugin  *plugin // that exported it, or nil
	// writeCount is renderer.Export.WriteCount.
	writeCount uint64
	// allocation is its entry in the account. It is nil for the keeper's memory.
	allocation *allocation
}

func (h *hostMemory) describe() renderer.Memory {
	return renderer.Memory{Kind: h.kind, Size: h.Size(), Texture: h.texture, File: h.File()}
}

// layout returns where the pixels are, or a zero layout if they are not known
// to be of a format that the device can handle.
func (h *hostMemory) layout() layout {
	t := h.texture
	if t.Format == 0 {
		return layout{}
	}
	return layout{width: t.Width, height: t.Height, format: t.Format, stride: t.Stride, offset: t.Offset}
}

// adopt checks a plugin's memory and takes over its file, also when it fails.
func (p *plugin) adopt(m renderer.Memory) (*hostMemory, error) {
	h := &hostMemory{kind: m.Kind, texture: m.Texture, plugin: p}
	var err error
	switch {
	case m.Size == 0 || m.Size > maxExport:
		err = fmt.Errorf("%d bytes are out of range", m.Size)
	case m.Kind == renderer.MemoryShared:
		h.Memory, err = blob.Shared(m.File, m.Size)
	case m.Kind == renderer.MemoryDMABuf:
		h.Memory, err = blob.DMABuf(m.File, m.Size)
	case m.Kind == renderer.MemoryOpaque:
		h.Memory = blob.Opaque(m.File, m.Size)
	default:
		err = fmt.Errorf("memory of kind %d does not exist", m.Kind)
	}
	if err != nil {
		_ = m.File.Close()
		return nil, err
	}
	if l := h.layout(); l.format != 0 {
		if !h.Mappable() {
			// Its rows are the driver's secret, so only its size and format can be judged.
			l.stride, l.offset, m.Size = l.width*uint32(l.order().Size()), 0, maxExport
		}
		if err := l.checkTexture(m.Size); err != nil {
			h.Release()
			return nil, err
		}
	}
	return h, nil
}
