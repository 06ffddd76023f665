package device

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"math"
	"os"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// This file restores memory, resources and outputs. Their bytes are read without Device.mu, which is
// safe because no command runs and no reset comes.

func (l *loader) restoreMemory(e *savedMemory) error {
	d := l.d
	var exporter *plugin
	if set := d.capset(e.Exporter); set != nil {
		exporter = set.plugin
	}
	if e.Key == 0 || e.Key > l.serial || l.memory[e.Key] != nil || e.Size == 0 || e.Size > maxExport || e.Opaque && exporter == nil ||
		e.WriteCount != 0 && (e.Opaque || e.WriteCount%4 != 0 || e.WriteCount >= e.Size&^3) {
		return l.r.Damaged(fmt.Sprintf("memory %d cannot exist", e.Key))
	}
	if err := l.locked(func() error { return d.roomForMemory(nil, e.Size) }); err != nil {
		return err
	}
	create := l.newShared
	if e.Opaque {
		create = l.newOpaque
	}
	h, err := create(exporter, e)
	if err != nil {
		return err
	}
	err = l.locked(func() error {
		if err := d.admitAs(e.Key, l.contextOrGone(e.Payer), h); err != nil {
			h.Release()
			return err
		}
		l.memory[e.Key], h.writeCount, h.allocation.mutex.value = h, e.WriteCount, e.MutexValue
		if e.MutexHeld {
			h.allocation.mutex.holder = l.contextOrGone(e.MutexHolder)
		}
		return nil
	})
	if err != nil || e.Opaque {
		return err
	}
	bytes, _ := h.Bytes() // adopt has mapped it
	return l.r.Fill(bytes)
}

// newShared also stands in for a dma-buf. Both hold a linear texture in the same way.
func (l *loader) newShared(exporter *plugin, e *savedMemory) (*hostMemory, error) {
	file, err := unixfd.Memfd("nereid-blob", e.Size)
	if err != nil {
		return nil, err
	}
	h, err := exporter.adopt(renderer.Memory{Kind: renderer.MemoryShared, Size: e.Size, Texture: e.Texture.texture(), File: file})
	if err != nil {
		return nil, fmt.Errorf("memory %d: %w", e.Key, err)
	}
	return h, nil
}

func (l *loader) newOpaque(exporter *plugin, e *savedMemory) (h *hostMemory, err error) {
	if !exporter.has(renderer.Saves) || !exporter.has(renderer.Copier) {
		return nil, fmt.Errorf("plugin %s cannot restore its textures", exporter.name)
	}
	texture := e.Texture.texture()
	var keeps map[uint64]*hostMemory
	err = l.toPlugin(l.r, func(file *os.File) (*link, func(uint64) renderer.Message, func()) {
		copier := l.d.copierLink(exporter)
		keeps = l.collectKeeps(copier, 0)
		return copier, func(seq uint64) renderer.Message {
			return &renderer.RestoreTexture{Seq: seq, Size: e.Size, Texture: texture, File: file}
		}, nil
	})
	if err == nil {
		err = l.locked(func() error {
			if h = keeps[0]; h == nil || h.Mappable() {
				return errors.New("the copier gave no opaque memory")
			}
			delete(keeps, 0)
			return nil
		})
	}
	if err != nil {
		return nil, fmt.Errorf("a shared texture of %dx%d: %w", texture.Width, texture.Height, err)
	}
	return h, nil
}

// take gives memory its one owner.
func (l *loader) take(key uint64) (*hostMemory, error) {
	h := l.memory[key]
	if h == nil || l.taken[h] {
		return nil, l.r.Damaged(fmt.Sprintf("memory %d is missing", key))
	}
	l.taken[h] = true
	return h, nil
}

func (l *loader) restoreResource(e *savedResource) error {
	var res *resource
	err := l.locked(func() (err error) {
		if err = l.createResource(e); err == nil {
			res = l.d.resources[e.ID]
			err = l.placeResource(res, e)
		}
		return err
	})
	if err == nil && e.Extents != nil {
		err = l.restoreBacking(res, uint64(*e.Extents))
	}
	if err == nil && res.lent == nil {
		err = l.r.Fill(res.pixels)
	}
	if err != nil {
		return fmt.Errorf("resource %d: %w", e.ID, err)
	}
	return nil
}

func (l *loader) createResource(e *savedResource) error {
	d := l.d
	var create virtiogpu.ResourceCreate3D
	if _, whole := virtiogpu.Decode(e.Create, &create); whole && d.keeper != nil && create.ResourceID == e.ID {
		return d.addKept(create)
	}
	if e.Kind == kind2D || e.Kind == kind3D {
		if err := d.createSurface(e.ID, e.Kind, e.Layout.Width, e.Layout.Height, e.Layout.Format); err != nil || e.Memory == 0 {
			return err
		}
		res := d.resources[e.ID]
		if h := l.memory[e.Memory]; h == nil || !h.Mappable() || h.writeCount != res.size {
			return l.r.Damaged("its pixels are missing")
		}
		lent, err := l.take(e.Memory)
		if err == nil {
			pixels, _ := lent.Bytes() // adopt has mapped it
			d.freePixels(res)
			res.lent, res.pixels, lent.allocation.resource = lent, pixels[:res.size], res
		}
		return err
	}
	if err := d.checkBlob(nil, virtiogpu.ResourceCreateBlob{ResourceID: e.ID, Size: e.Size}); err != nil {
		return err
	}
	res := &resource{id: e.ID, kind: e.Kind, size: e.Size, creator: d.contexts[e.Creator]}
	switch {
	case e.Kind == kindGuest:
	case e.Kind != kindShared && e.Kind != kindExported:
		return l.r.Damaged("it is of no known kind")
	case e.Lost: // zeros take its place
		h, err := d.allocate(l.contextOrGone(0), blob.PageAlign(e.Size))
		if err != nil {
			return err
		}
		res.host = h
	default:
		if h := l.memory[e.Memory]; h != nil && h.Mappable() && e.Size > blob.PageAlign(h.Size()) {
			return l.r.Damaged("it is larger than its memory")
		}
		h, err := l.take(e.Memory)
		if err != nil {
			return err
		}
		res.host, res.layout = h, h.layout()
	}
	if res.host != nil {
		res.mappable, res.host.allocation.resource = e.Mappable, res
	}
	d.addResource(res)
	if e.Layout.Format == 0 || res.layout.format != 0 || res.opaque() || e.Lost {
		return nil
	}
	s, err := res.describe(e.Layout.layout())
	if err == nil {
		res.layout = s.layout
	}
	return err
}

// placeResource puts a resource in its contexts and in the window.
func (l *loader) placeResource(res *resource, e *savedResource) error {
	d := l.d
	res.uuid = e.UUID
	for _, id := range e.Contexts {
		c := d.contexts[id]
		if c == nil || c.attached[res.id] != nil {
			return l.r.Damaged(fmt.Sprintf("it cannot be attached to context %d", id))
		}
		if err := d.roomInContext(c); err != nil {
			return err
		}
		d.attach(c, res)
	}
	if e.Offset == nil {
		return nil
	}
	place := &mapping{offset: *e.Offset, size: blob.PageAlign(res.size)}
	if !res.mappable || res.opaque() || d.window.Take(place.offset, place.size) != nil {
		return l.r.Damaged(fmt.Sprintf("it cannot be mapped at %#x", place.offset))
	}
	res.mapping = place
	return nil
}

// restoreBacking checks no address, since there is no memory table yet. Each access does.
func (l *loader) restoreBacking(res *resource, extents uint64) error {
	if res.host != nil {
		return l.r.Damaged("a host blob has guest memory")
	}
	if err := l.locked(func() error { return l.d.chargeRAM(nil, extents*extentCost) }); err != nil {
		return err
	}
	b := &backing{extents: make([]extent, 0, extents)}
	var err error
	for ; extents > 0 && err == nil; extents-- {
		var pair [16]byte
		err = l.r.Fill(pair[:])
		e := extent{b.size, binary.LittleEndian.Uint64(pair[:]), binary.LittleEndian.Uint64(pair[8:])}
		if err == nil && (e.size == 0 || e.size > math.MaxUint64-max(e.addr, b.size)) {
			err = l.r.Damaged("its guest memory is out of range")
		}
		b.extents, b.size = append(b.extents, e), b.size+e.size
	}
	return l.locked(func() error {
		if res.backing = b; err == nil && res.kind == kindGuest && b.size < res.size {
			return l.r.Damaged("it is larger than its guest memory")
		}
		return err
	})
}

func (l *loader) restoreOutput(e *savedOutput) error {
	d := l.d
	i, err := d.output(e.Index)
	if err != nil || e.Cursor != nil && uint64(len(e.Cursor)) != bytesIn(cursorRect.Size()) {
		return l.r.Damaged(fmt.Sprintf("output %d cannot exist", e.Index))
	}
	d.screen.moveCursor(i, cursorPosition(virtiogpu.UpdateCursor{X: uint32(e.CursorPos[0]), Y: uint32(e.CursorPos[1])}))
	d.screen.shapeCursor(i, e.Cursor, image.Pt(clampHotSpot(e.CursorHot[0]), clampHotSpot(e.CursorHot[1])))
	if e.Resource == 0 {
		return nil
	}
	var size image.Point
	err = l.locked(func() error {
		res, err := d.resource(e.Resource)
		if err != nil {
			return err
		}
		s, err := res.surface()
		if res.isBlob() && !res.opaque() && (err != nil || s.layout != e.Layout.layout()) {
			s, err = res.describe(e.Layout.layout())
		}
		if err == nil {
			_, err = d.place(i, s, virtiogpu.Rect{X: e.Rect[0], Y: e.Rect[1], Width: e.Rect[2], Height: e.Rect[3]})
		}
		size, d.scanouts[i].flipped = d.scanouts[i].rect.Size(), e.Flipped
		return err
	})
	if err != nil {
		return fmt.Errorf("output %d: %w", i, err)
	}
	rows := pixel.Packed(make([]byte, bytesIn(size)), size.X, pixel.BGRA)
	if err := l.r.Fill(rows.Pix); err != nil {
		return err
	}
	return d.screen.draw(i, image.Rectangle{Max: size}, func(dst pixel.Plane) error {
		pixel.Copy(dst, rows, size)
		return nil
	})
}
