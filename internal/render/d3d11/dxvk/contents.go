package dxvk

import (
	"fmt"
	"io"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
)

// A resource's saved contents are its subresources in order, each in tight rows. Those of a
// multisampled texture are, for each layer and each sample, one picture; see samples.hlsl.

const (
	// The GPU copies this many bytes, or subresources, ahead of the one that is being written.
	aheadBytes, aheadCopies = 32 << 20, 256
	// restorePiece is about what the processor's cache holds.
	restorePiece = 512 << 10
)

// A download reads subresources back through staging resources, which it uses again.
type download struct {
	device, context com.Object
	to              io.Writer
	queue           []stagedCopy
	queued          uint64
	spare           map[layout.Resource][]com.Object
	spared          uint64
	rows            []byte
}

type stagedCopy struct {
	// first, unless it is nil, writes what comes before the rows.
	first   func() error
	staging com.Object
	desc    layout.Resource
}

// SaveContents writes the contents of resources, and calls before ahead of each. The caller holds
// the immediate context, whose state stays as it is.
func SaveContents(context com.Object, to io.Writer, resources []com.Object, before func(i int) error) error {
	d := &download{device: getObject(context, d3d.SlotID3D11DeviceChild_GetDevice), context: context, to: to, spare: map[layout.Resource][]com.Object{}}
	defer d.close()
	for i, resource := range resources {
		desc, first := Describe(resource), func() error { return before(i) }
		add := func(from com.Object, desc *layout.Resource, subresource uint32) error {
			defer func() { first = nil }()
			return d.add(first, from, desc, subresource)
		}
		var err error
		if desc.Samples > 1 {
			err = readSamples(context, resource, desc, add)
		}
		for sub := uint32(0); desc.Samples <= 1 && sub < desc.Mips()*desc.Layers() && err == nil; sub++ {
			err = add(resource, &desc, sub)
		}
		if err != nil {
			return fmt.Errorf("reading %+v: %w", desc, err)
		}
	}
	return d.writeUntil(0, 0)
}

func (d *download) add(first func() error, resource com.Object, of *layout.Resource, subresource uint32) (err error) {
	extent, _ := of.Subresource(subresource)
	// A first mip level is whole blocks.
	whole := func(n, block uint32) uint32 { return (n + max(block, 1) - 1) / max(block, 1) * max(block, 1) }
	c := stagedCopy{first: first, desc: layout.Resource{
		Kind: of.Kind, Format: of.Format, Width: whole(extent.Width, extent.Block.Width), Height: whole(extent.Height, extent.Block.Height), Depth: extent.Depth,
		MipLevels: 1, ArraySize: 1, Samples: 1, Usage: d3d.D3D11_USAGE_STAGING, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_READ,
	}}
	if spare := d.spare[c.desc]; len(spare) > 0 {
		c.staging, d.spare[c.desc], d.spared = spare[len(spare)-1], spare[:len(spare)-1], d.spared-cost(&c.desc)
	} else if c.staging, err = CreatePlain(d.device, c.desc); err != nil {
		return err
	}
	d.context.Call(d3d.SlotID3D11DeviceContext_CopySubresourceRegion, uintptr(c.staging), 0, 0, 0, 0, uintptr(resource), uintptr(subresource), 0)
	if d.queue, d.queued = append(d.queue, c), d.queued+c.desc.Size(); d.queued < aheadBytes && len(d.queue) < aheadCopies {
		return nil
	}
	d.context.Call(d3d.SlotID3D11DeviceContext_Flush)
	return d.writeUntil(aheadBytes/2, aheadCopies/2)
}

// cost is what a spare staging resource counts for, so that their number is bounded too.
func cost(desc *layout.Resource) uint64 { return desc.Size() + aheadBytes/aheadCopies }

// writeUntil writes the oldest copies, until no more than these bytes and copies are left.
func (d *download) writeUntil(bytes uint64, copies int) error {
	for d.queued > bytes || len(d.queue) > copies {
		c := d.queue[0]
		err := d.write(c)
		if d.spared > 2*aheadBytes {
			d.dropSpares()
		}
		d.queue, d.queued = d.queue[1:], d.queued-c.desc.Size()
		d.spare[c.desc], d.spared = append(d.spare[c.desc], c.staging), d.spared+cost(&c.desc)
		if err != nil {
			return err
		}
	}
	return nil
}

func (d *download) write(c stagedCopy) error {
	if c.first != nil {
		if err := c.first(); err != nil {
			return err
		}
	}
	m, hr := Map(d.context, c.staging, &c.desc, 0, d3d.D3D11_MAP_READ, 0)
	if hr.Failed() {
		return hr.Err()
	}
	defer Unmap(d.context, c.staging, 0)
	extent, _ := c.desc.Subresource(0)
	if uint64(len(m.Data)) != extent.Size() {
		d.rows = slices.Grow(d.rows[:0], int(extent.Size()))[:extent.Size()]
		CopyRows(extent, extent.Tight(d.rows), m)
		m.Data = d.rows
	}
	_, err := d.to.Write(m.Data)
	return err
}

func (d *download) dropSpares() {
	for _, spare := range d.spare {
		for _, staging := range spare {
			staging.Release()
		}
	}
	clear(d.spare)
	d.spared = 0
}

func (d *download) close() {
	for _, c := range d.queue {
		c.staging.Release()
	}
	d.dropSpares()
	d.device.Release()
}

// RestoreContents fills a new resource with what SaveContents wrote. It keeps a buffer in rows for
// the next call. The caller holds the immediate context.
func RestoreContents(context com.Object, from *saved.Reader, resource com.Object, rows *[]byte) error {
	desc := Describe(resource)
	if desc.Samples > 1 {
		return writeSamples(context, resource, desc, func(plane com.Object, desc *layout.Resource) error {
			return restoreSubresource(context, from, plane, desc, 0, rows)
		})
	}
	for sub := range desc.Mips() * desc.Layers() {
		if extent, _ := desc.Subresource(sub); !from.SkipZeros(extent.Size()) {
			if err := restoreSubresource(context, from, resource, &desc, sub, rows); err != nil {
				return err
			}
		}
	}
	return nil
}

func restoreSubresource(context com.Object, from *saved.Reader, resource com.Object, desc *layout.Resource, sub uint32, rows *[]byte) error {
	// An update of a dynamic buffer would be made after the program's next append to it.
	if desc.Kind == layout.Buffer && desc.Usage == d3d.D3D11_USAGE_DYNAMIC {
		m, hr := Map(context, resource, desc, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		if hr.Failed() {
			return hr.Err()
		}
		defer Unmap(context, resource, 0)
		clear(m.Data)
		return from.Fill(m.Data)
	}
	extent, _ := desc.Subresource(sub)
	most := uint64(restorePiece)
	if extent.Block.Planar() || desc.Format.DepthStencil() || desc.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL != 0 {
		most = extent.Size() // Direct3D updates these only as a whole
	}
	for box, piece := range extent.Pieces(most) {
		*rows = slices.Grow((*rows)[:0], int(piece.Size()))[:piece.Size()]
		if _, err := io.ReadFull(from, *rows); err != nil {
			return fmt.Errorf("the contents of %+v: %w", *desc, err)
		}
		part := &box
		if piece == extent {
			part = nil
		}
		update(context, resource, sub, part, piece.Tight(*rows))
	}
	return nil
}
