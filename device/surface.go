package device

import (
	"cmp"
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/dmabuf"
	"github.com/nereid-gpu/nereid/renderer"
	"github.com/nereid-gpu/nereid/virtqueue"
)

const (
	// maxSide is Direct3D 11's limit on a texture's width and height.
	maxSide = 16384
	// maxSurface bounds the pixels that one command can make the device copy
	// while other commands wait: 8192 by 8192.
	maxSurface = 256 << 20
)

// A layout says where the pixels of a linear image are.
type layout struct {
	width, height, format, stride uint32
	offset                        uint64
}

// check is checkTexture for an image that guest memory backs. Its pixels must
// have 32 bits, as those of every driver's surfaces do.
func (l layout) check(size uint64) error {
	if order, ok := pixel.OrderOf(l.format); !ok || order.Size() != pixel.Size {
		return invalid(fmt.Sprintf("format %d is not one of the 32-bit formats", l.format))
	}
	return l.checkTexture(size)
}

// checkTexture refuses a layout that is not of an image inside size bytes.
func (l layout) checkTexture(size uint64) error {
	order, ok := pixel.OrderOf(l.format)
	if !ok {
		return invalid(fmt.Sprintf("format %d is not one that a screen can show", l.format))
	}
	if l.width == 0 || l.height == 0 || l.width > maxSide || l.height > maxSide {
		return invalid(fmt.Sprintf("%dx%d is not within 1x1 and %dx%[3]d", l.width, l.height, maxSide))
	}
	row := uint64(l.width) * uint64(order.Size())
	if span := uint64(l.height-1)*uint64(l.stride) + row; uint64(l.stride) < row || l.offset > size || span > size-l.offset {
		return invalid(fmt.Sprintf("%dx%d pixels with stride %d at offset %d do not fit in %d bytes", l.width, l.height, l.stride, l.offset, size))
	}
	return nil
}

func (l layout) order() pixel.Order {
	order, _ := pixel.OrderOf(l.format)
	return order
}

// eightBit returns the layout's format if each channel is a byte, and else the
// format to convert it to for a plugin that knows only such formats.
func (l layout) eightBit() (uint32, pixel.Order) {
	if order := l.order(); order.EightBit() {
		return l.format, order
	}
	return virtiogpu.FormatB8G8R8A8, pixel.BGRA
}

// rect refuses a rectangle that is not inside the image. It may be empty.
func (l layout) rect(r virtiogpu.Rect) (image.Rectangle, error) {
	if uint64(r.X)+uint64(r.Width) > uint64(l.width) || uint64(r.Y)+uint64(r.Height) > uint64(l.height) {
		return image.Rectangle{}, invalid(fmt.Sprintf("%dx%d at (%d,%d) is outside %dx%d pixels", r.Width, r.Height, r.X, r.Y, l.width, l.height))
	}
	return rectangle(r), nil
}

func rectangle(r virtiogpu.Rect) image.Rectangle {
	return image.Rect(int(r.X), int(r.Y), int(r.X)+int(r.Width), int(r.Y)+int(r.Height))
}

func bytesIn(size image.Point) uint64 { return uint64(size.X) * uint64(size.Y) * pixel.Size }

// A surface is a resource seen as an image. Its layout has been checked against
// the resource's memory.
type surface struct {
	resource *resource
	layout
}

// describe returns a blob seen with the guest's layout. The format is the
// exporter's, if it gave one: the Windows driver names BGRA for formats that it
// has no number for, and a program that was handed the blob can only guess.
func (res *resource) describe(l layout) (surface, error) {
	if res.host == nil {
		return surface{res, l}, l.check(res.size)
	}
	l.format = cmp.Or(res.host.texture.Format, l.format)
	return surface{res, l}, l.checkTexture(min(res.size, res.host.Size()))
}

// surface returns the resource seen with its own layout.
func (res *resource) surface() (surface, error) {
	if res.layout.format == 0 {
		return surface{}, invalid(fmt.Sprintf("resource %d is not known to hold pixels that a screen can show", res.id))
	}
	return surface{res, res.layout}, nil
}

// plane returns the pixels of a surface that is in the host's memory.
func (s surface) plane() (pixel.Plane, error) {
	pix := s.resource.pixels
	if s.resource.host != nil {
		var err error
		if pix, err = s.resource.host.Bytes(); err != nil {
			return pixel.Plane{}, err
		}
	}
	if pix == nil {
		return pixel.Plane{}, invalid(fmt.Sprintf("resource %d has no pixels on the host", s.resource.id))
	}
	return pixel.Plane{Pix: pix[s.offset:], Stride: int(s.stride), Order: s.order()}, nil
}

// readPixels copies r, which is inside s and not empty, to dst. The surface must not be opaque.
func (d *Device) readPixels(dst pixel.Plane, s surface, r image.Rectangle) error {
	if s.resource.kind != kindGuest {
		src, err := s.plane()
		if err != nil {
			return err
		}
		read := func() error { return d.copyPixels(dst, src.At(r.Min), r.Size()) }
		if host := s.resource.host; host != nil && host.kind == renderer.MemoryDMABuf {
			return dmabuf.Read(host.File(), read)
		}
		return read()
	}
	if s.resource.backing == nil {
		return s.resource.errNoBacking()
	}
	rows := guestRows{s.resource.backing, s.offset + uint64(r.Min.Y)*uint64(s.stride) + uint64(r.Min.X)*pixel.Size, uint64(s.stride)}
	return d.memory.Access(func(v virtqueue.View) error {
		if s.order() == dst.Order {
			return rows.move(v, dst, r.Size(), true)
		}
		var buffer [maxSide * pixel.Size]byte
		row, size := pixel.Packed(buffer[:], r.Dx(), s.order()), image.Pt(r.Dx(), 1)
		for y := range r.Dy() {
			if err := rows.move(v, row, size, true); err != nil {
				return err
			}
			pixel.Copy(dst.At(image.Pt(0, y)), row, size)
			rows.offset += rows.stride
		}
		return nil
	})
}

// writePixels lets write change the pixels of a surface that is in the host's memory.
func (d *Device) writePixels(s surface, write func(pixel.Plane) error) error {
	dst, err := s.plane()
	if err != nil {
		return err
	}
	err = write(dst)
	if host := s.resource.memory(); host != nil && host.writeCount != 0 {
		memory, _ := host.Bytes() // its pixels have been mapped
		err = cmp.Or(err, d.memory.Access(func(virtqueue.View) error {
			countWrite(memory[host.writeCount:])
			return nil
		}))
	}
	return err
}

// storePixels copies src to r, in any kind of surface that has pixels on the host.
func (d *Device) storePixels(s surface, r image.Rectangle, src *stage, done func(error)) {
	if s.resource.opaque() {
		d.copyOpaque(s, r, src, true, done)
		return
	}
	done(d.writePixels(s, func(dst pixel.Plane) error { return d.copyPixels(dst.At(r.Min), src.plane, r.Size()) }))
}

// loadPixels copies r, from any kind of surface, to dst.
func (d *Device) loadPixels(dst *stage, s surface, r image.Rectangle, done func(error)) {
	if s.resource.opaque() {
		d.copyOpaque(s, r, dst, false, done)
		return
	}
	done(d.readPixels(dst.plane, s, r))
}

// copyOpaque is callCopier for a stage in any format.
func (d *Device) copyOpaque(s surface, r image.Rectangle, outer *stage, toTexture bool, done func(error)) {
	if outer.plane.Order == s.order() {
		d.callCopier(s, r, outer, toTexture, done)
		return
	}
	inner, err := d.stage(r.Size(), s.order())
	if err != nil {
		done(err)
		return
	}
	if toTexture {
		pixel.Copy(inner.plane, outer.plane, r.Size())
	}
	d.callCopier(s, r, inner, toTexture, func(err error) {
		if err == nil && !toTexture {
			pixel.Copy(outer.plane, inner.plane, r.Size())
		}
		d.unstage(inner, err)
		done(err)
	})
}

// copyPixels is pixel.Copy under the guard of guest memory, since a dma-buf can fault too.
func (d *Device) copyPixels(dst, src pixel.Plane, size image.Point) error {
	return d.memory.Access(func(virtqueue.View) error {
		pixel.Copy(dst, src, size)
		return nil
	})
}

func (d *Device) transfer2D(_ *request, m virtiogpu.TransferToHost2D) error {
	res, err := d.resource(m.ResourceID)
	if err != nil || res.kind == kindGuest { // Linux sends this for guest blobs, which are read in place
		return err
	}
	return d.transfer(res, m.Rect, m.Offset, uint64(res.layout.stride), true)
}

func (d *Device) transfer3D(r *request, m virtiogpu.TransferHost3D) error {
	res, err := d.resource(m.ResourceID)
	if err != nil {
		return err
	}
	if id := r.header.CtxID; id != 0 {
		if _, err := d.context(id); err != nil {
			return err
		}
	}
	if res.kind == kindGuest {
		return nil
	}
	if m.Level != 0 || m.Box.Z != 0 || m.Box.D > 1 {
		return invalid(fmt.Sprintf("resource %d has one level and one layer", res.id))
	}
	rows := res.transferRows(m)
	rect := virtiogpu.Rect{X: m.Box.X, Y: m.Box.Y, Width: m.Box.W, Height: m.Box.H * m.Box.D}
	return d.transfer(res, rect, rows.offset, rows.stride, r.header.Type == virtiogpu.CmdTransferToHost3D)
}

// transferRows returns where in its backing a 3D transfer puts a surface's rows.
func (res *resource) transferRows(m virtiogpu.TransferHost3D) guestRows {
	rows := guestRows{res.backing, m.Offset, uint64(m.Stride)}
	if rows.stride == 0 {
		rows.stride = uint64(res.layout.stride)
		if rows.offset == 0 { // older Triton drivers leave both out, and mean the box's own place
			rows.offset = uint64(m.Box.Y)*rows.stride + uint64(m.Box.X)*pixel.Size
		}
	}
	return rows
}

func (d *Device) transfer(res *resource, rect virtiogpu.Rect, offset, stride uint64, toHost bool) error {
	if res.isBlob() {
		return invalid(fmt.Sprintf("resource %d is a host blob", res.id))
	}
	r, err := res.layout.rect(rect)
	if err != nil {
		return err
	}
	if res.backing == nil {
		return res.errNoBacking()
	}
	if r.Empty() {
		return nil
	}
	rows := guestRows{res.backing, offset, stride}
	if err := rows.check(r.Size()); err != nil {
		return err
	}
	move := func(host pixel.Plane) error {
		return d.memory.Access(func(v virtqueue.View) error { return rows.move(v, host.At(r.Min), r.Size(), toHost) })
	}
	if toHost {
		return d.writePixels(surface{res, res.layout}, move)
	}
	return move(pixel.Plane{Pix: res.pixels, Stride: int(res.layout.stride)})
}
