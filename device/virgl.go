package device

import (
	"encoding/binary"
	"errors"
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
)

// This file is the little of virgl that Windows' kernel driver uses, for when no
// plugin serves OpenGL.

// Lengths of virgl commands, in words after the first.
const (
	copyRegionWords = 13
	setTypeWords    = 10 // with one plane
)

// maxStream bounds the work of one submit. It is 74,898 copies, and the most that
// the Windows driver's usual host takes.
const maxStream = 4 << 20

// words is a run of little-endian 32-bit words.
type words []byte

// at returns word i, or 0 if there is none.
func (w words) at(i int) uint32 {
	if len(w)/4 <= i {
		return 0
	}
	return binary.LittleEndian.Uint32(w[4*i:])
}

// next splits off the first virgl command.
func (w words) next() (opcode uint8, args, rest words, ok bool) {
	head := w.at(0)
	end := 4 + 4*int(head>>16)
	if end > len(w) {
		return 0, nil, nil, false
	}
	return uint8(head), w[4:end], w[end:], true
}

func isSetType(opcode uint8, args words) bool {
	return opcode == virtiogpu.VirglPipeResourceSetType && len(args) == 4*setTypeWords
}

func isCopyRegion(opcode uint8, args words) bool {
	return opcode == virtiogpu.VirglResourceCopyRegion && len(args) == 4*copyRegionWords
}

// virglResources calls found for each resource that a stream names.
func virglResources(stream words, found func(id uint32)) {
	stream = stream[:min(len(stream), maxStream)]
	for opcode, args, rest, ok := stream.next(); ok; opcode, args, rest, ok = rest.next() {
		switch {
		case isSetType(opcode, args):
			found(args.at(0))
		case isCopyRegion(opcode, args):
			found(args.at(0))
			found(args.at(5))
		default:
			return // it is refused here
		}
	}
}

// A blit is a checked copy of a rectangle that is not empty.
type blit struct {
	dst, src surface
	to, from image.Rectangle
}

func (b blit) needsCopier() bool { return b.dst.resource.opaque() || b.src.resource.opaque() }

// runVirgl checks a whole stream before it copies anything.
func (d *Device) runVirgl(r *request, c *context, stream words) error {
	if len(stream) > maxStream {
		return refuse(virtiogpu.ErrOutOfMemory, fmt.Sprintf("%d bytes of virgl commands are over the limit of %d", len(stream), maxStream))
	}
	var (
		few   [8]blit
		blits = few[:0]
		total uint64
	)
	for len(stream) > 0 {
		opcode, args, rest, ok := stream.next()
		var err error
		switch {
		case !ok:
			return invalid("a virgl command is cut short")
		case isSetType(opcode, args):
			err = c.setType(args)
		case isCopyRegion(opcode, args):
			var b blit
			if b, err = c.copyRegion(args); err == nil && !b.from.Empty() {
				blits, total = append(blits, b), total+bytesIn(b.from.Size())
			}
		default:
			err = invalid(fmt.Sprintf("virgl command %d of %d words needs OpenGL; start nereid with --virgl", opcode, len(args)/4))
		}
		if err != nil {
			return err
		}
		if total > maxSurface {
			return refuse(virtiogpu.ErrOutOfMemory, fmt.Sprintf("one submit may copy at most %d bytes", maxSurface))
		}
		c.calls++
		stream = rest
	}
	for i, b := range blits {
		if b.needsCopier() {
			d.startBlits(r, append([]blit(nil), blits[i:]...))
			return nil
		}
		if err := d.blit(b); err != nil {
			return err
		}
	}
	return nil
}

func (c *context) resource(id uint32) (*resource, error) {
	if res := c.attached[id]; res != nil {
		return res, nil
	}
	return nil, refuse(virtiogpu.ErrInvalidResourceID, fmt.Sprintf("resource %d is not attached", id))
}

// setType describes a blob. What a renderer has said of its own texture stands,
// since the driver sends zeros for all but primaries.
func (c *context) setType(args words) error {
	res, err := c.resource(args.at(0))
	if err != nil || !res.isBlob() || res.opaque() || res.host != nil && res.host.layout().format != 0 {
		return err
	}
	s, err := res.describe(layout{format: args.at(1), width: args.at(3), height: args.at(4), stride: args.at(8), offset: uint64(args.at(9))})
	if err == nil {
		res.layout = s.layout
	}
	return err
}

func (c *context) copyRegion(args words) (b blit, err error) {
	if args.at(1)|args.at(4)|args.at(6)|args.at(9) != 0 || args.at(12) != 1 {
		return b, invalid("a surface has one level and one layer")
	}
	side := func(first int) (surface, image.Rectangle, error) {
		res, err := c.resource(args.at(first))
		if err != nil {
			return surface{}, image.Rectangle{}, err
		}
		s, err := res.surface()
		if err != nil {
			return s, image.Rectangle{}, err
		}
		r, err := s.rect(virtiogpu.Rect{X: args.at(first + 2), Y: args.at(first + 3), Width: args.at(10), Height: args.at(11)})
		return s, r, err
	}
	if b.dst, b.to, err = side(0); err != nil {
		return b, err
	}
	b.src, b.from, err = side(5)
	return b, err
}

// blit makes a copy that needs no copier.
func (d *Device) blit(b blit) error {
	err := d.writePixels(b.dst, func(dst pixel.Plane) (err error) {
		if b.dst != b.src || b.to.Min.Y <= b.from.Min.Y {
			return d.lendDuring(func() error { return d.readPixels(dst.At(b.to.Min), b.src, b.from) }, b.src.resource.key(), b.dst.resource.key())
		}
		// The rows may overlap, so take them from the last to the first.
		for y := b.to.Dy() - 1; y >= 0 && err == nil; y-- {
			err = d.copyPixels(dst.At(b.to.Min.Add(image.Pt(0, y))), dst.At(b.from.Min.Add(image.Pt(0, y))), image.Pt(b.to.Dx(), 1))
		}
		return err
	})
	if err != nil {
		return err
	}
	// Windows may have sent its flush before this copy.
	return d.present(b.dst.resource, b.to)
}

// startBlits makes copies one after the other, and answers r after the last.
func (d *Device) startBlits(r *request, blits []blit) {
	var ids []uint32
	for _, b := range blits {
		ids = append(ids, b.dst.resource.id, b.src.resource.id)
	}
	deadline, end := d.begin(r, ids...)
	var next func(error)
	next = func(err error) {
		for ; err == nil && len(blits) > 0 && !blits[0].needsCopier(); blits = blits[1:] {
			err = d.blit(blits[0])
		}
		switch {
		case err != nil || len(blits) == 0:
			end(err)
		case d.clock.Now().After(deadline):
			end(errors.New("the copier is too slow; raise --copy-timeout"))
		default:
			b := blits[0]
			blits = blits[1:]
			d.blitThroughCopier(b, next)
		}
	}
	next(nil)
}

func (d *Device) blitThroughCopier(b blit, done func(error)) {
	stage, err := d.stage(b.from.Size(), b.src.order())
	if err != nil {
		done(err)
		return
	}
	end := func(err error) {
		if d.unstage(stage, err); err == nil {
			err = d.present(b.dst.resource, b.to)
		}
		done(err)
	}
	d.loadPixels(stage, b.src, b.from, func(err error) {
		if err != nil {
			end(err)
			return
		}
		d.storePixels(b.dst, b.to, stage, end)
	})
}
