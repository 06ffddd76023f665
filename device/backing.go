package device

import (
	"fmt"
	"image"
	"math"
	"sort"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// extentCost is the memory that the device spends on one extent.
const extentCost = 24

// A backing is the guest memory of a resource. It holds addresses, not pointers,
// since the memory table may change under it.
type backing struct {
	extents []extent
	size    uint64
}

// An extent is contiguous guest memory that starts at byte start of a backing.
type extent struct{ start, addr, size uint64 }

func (b *backing) cost() uint64 { return uint64(cap(b.extents)) * extentCost }

// find returns the index of the extent that holds byte at, given the last one
// found. It never walks far: a guest can put millions between two rows.
func (b *backing) find(at uint64, last int) int {
	for i := last + 1; i < min(last+4, len(b.extents)); i++ {
		if at-b.extents[i].start < b.extents[i].size {
			return i
		}
	}
	return sort.Search(len(b.extents), func(i int) bool { return b.extents[i].start > at }) - 1
}

func (d *Device) attachBacking(r *request, m virtiogpu.ResourceAttachBacking) error {
	res, err := d.resource(m.ResourceID)
	switch {
	case err != nil:
		return err
	case res.host != nil:
		return invalid(fmt.Sprintf("resource %d is a host blob", res.id))
	case res.backing != nil:
		return fmt.Errorf("resource %d has backing already", res.id)
	}
	return d.setBacking(res, m.NrEntries, r.body)
}

func (d *Device) setBacking(res *resource, count uint32, entries []byte) error {
	if count == 0 || uint64(count) > uint64(len(entries)/virtiogpu.Size[virtiogpu.MemEntry]()) {
		return invalid(fmt.Sprintf("it claims %d memory entries in %d bytes", count, len(entries)))
	}
	// The first pass only counts, so that a list is charged before it is allocated.
	entries = entries[:int(count)*virtiogpu.Size[virtiogpu.MemEntry]()]
	var extents, size uint64
	if err := d.eachExtent(entries, func(e extent) { extents, size = extents+1, size+e.size }); err != nil {
		return err
	}
	if res.kind == kindGuest && size < res.size {
		return invalid(fmt.Sprintf("a blob of %d bytes has only %d of guest memory", res.size, size))
	}
	if err := d.chargeRAM(nil, extents*extentCost); err != nil {
		return err
	}
	b := &backing{extents: make([]extent, 0, extents), size: size}
	if err := d.eachExtent(entries, func(e extent) { b.extents = append(b.extents, e) }); err != nil {
		d.refundRAM(nil, b.cost()) // the memory table has changed since the first pass
		return err
	}
	res.backing = b
	return nil
}

// eachExtent checks a list of memory entries, and joins those that touch.
func (d *Device) eachExtent(entries []byte, found func(extent)) error {
	var run extent
	for len(entries) > 0 {
		var e virtiogpu.MemEntry
		entries, _ = virtiogpu.Decode(entries, &e)
		size := uint64(e.Length)
		switch {
		case e.Addr > math.MaxUint64-size || d.memory.Check(e.Addr, size) != nil:
			return invalid(fmt.Sprintf("%d bytes at %#x are outside guest RAM", size, e.Addr))
		case size == 0:
		case run.size == 0:
			run.addr, run.size = e.Addr, size
		case run.addr+run.size == e.Addr:
			run.size += size
		default:
			found(run)
			run = extent{run.start + run.size, e.Addr, size}
		}
	}
	if run.size != 0 {
		found(run)
	}
	return nil
}

func (d *Device) detachBacking(_ *request, m virtiogpu.Resource) error {
	res, err := d.resource(m.ResourceID)
	if err != nil {
		return err
	}
	if res.backing == nil {
		return res.errNoBacking()
	}
	d.dropBacking(res)
	return nil
}

func (d *Device) dropBacking(res *resource) {
	if res.backing != nil {
		d.refundRAM(nil, res.backing.cost())
		res.backing = nil
	}
}

func (res *resource) errNoBacking() error { return fmt.Errorf("resource %d has no backing", res.id) }

// guestRows are rows of pixels in a backing.
type guestRows struct {
	*backing
	offset, stride uint64
}

// check refuses a rectangle, which is not empty, unless it lies in the backing.
func (g guestRows) check(size image.Point) error {
	span := uint64(size.Y-1)*g.stride + uint64(size.X)*pixel.Size
	if g.offset > g.size || span > g.size-g.offset {
		return invalid(fmt.Sprintf("%d bytes at offset %d are beyond a backing of %d", span, g.offset, g.size))
	}
	return nil
}

// move copies a checked rectangle to host, or from it, byte for byte.
func (g guestRows) move(v virtqueue.View, host pixel.Plane, size image.Point, toHost bool) error {
	rowBytes, rows := size.X*pixel.Size, size.Y
	if host.Stride == rowBytes && g.stride == uint64(rowBytes) {
		rowBytes, rows = rowBytes*rows, 1
	}
	i := 0
	for y := range rows {
		row, at := host.Pix[y*host.Stride:][:rowBytes], g.offset+uint64(y)*g.stride
		for len(row) > 0 {
			e := &g.extents[i]
			if at-e.start >= e.size {
				i = g.find(at, i)
				e = &g.extents[i]
			}
			guest, err := v.Bytes(e.addr+at-e.start, min(uint64(len(row)), e.start+e.size-at))
			if err != nil {
				return err
			}
			if toHost {
				copy(row, guest)
			} else {
				copy(guest, row)
				v.Wrote(e.addr+at-e.start, uint64(len(guest)))
			}
			row, at = row[len(guest):], at+uint64(len(guest))
		}
	}
	return nil
}
