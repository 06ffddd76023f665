package client

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

const pageSize = 4096

// Description is what another process needs, besides the blob, to open a shared texture.
type Description struct {
	Texture d3d.D3D11_TEXTURE2D_DESC
	Record  transport.ExportRecord
}

// Shared is an exported texture. Releasing its id also closes its blob.
type Shared struct {
	ID d3d.ID
	Description
	Blob vgpu.Blob
}

// NewSharedTexture creates a texture and exports it. One that is to be displayed has
// transport.MiscLinearExport among its MiscFlags.
func (d *Device) NewSharedTexture(desc d3d.D3D11_TEXTURE2D_DESC) (*Shared, error) {
	if desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX == 0 {
		desc.MiscFlags |= d3d.D3D11_RESOURCE_MISC_SHARED
	}
	id, err := d.NewTexture2D(&desc)
	if err != nil {
		return nil, err
	}
	shared, err := d.Client.Export(id, desc)
	if err != nil {
		d.Client.Release(id)
	}
	return shared, err
}

// Export makes a blob of an adopted texture that was created as shared. A texture is exported once.
func (c *Client) Export(id d3d.ID, desc d3d.D3D11_TEXTURE2D_DESC) (*Shared, error) {
	o := c.object(id)
	if o == nil || o.blob != nil {
		return nil, fmt.Errorf("export texture %d: it is unknown, or exported already", id)
	}
	ring := c.primary.ring
	slot, err := c.link.Data.Get(ring, transport.ExportRecordSize)
	if err != nil {
		return nil, err
	}
	defer c.link.Data.Put(slot, nil, 0)
	result, _, err := link.Call[transport.Result](ring, uint64(id), transport.ExportBlob{BlobID: uint64(id), DataResourceID: slot.Blob, DataOffset: slot.Offset})
	if err := c.Check(hresult(result, err)); err != nil {
		return nil, fmt.Errorf("export texture %d: %w", id, err)
	}
	record, err := transport.DecodeExportRecord(slot.Bytes)
	if err != nil {
		return nil, err
	}
	if o.blob, err = c.link.GPU().ClaimExport(uint64(id), (record.AllocationSize+pageSize-1)&^(pageSize-1)); err != nil {
		return nil, fmt.Errorf("export texture %d: %w", id, err)
	}
	return &Shared{ID: id, Description: Description{desc, record}, Blob: o.blob}, nil
}

// OpenShared opens a texture that another context exported. Both then see the same storage.
func (d *Device) OpenShared(handle vgpu.Handle, description Description) (d3d.ID, error) {
	c, t := d.Client, &description.Texture
	blob, err := c.link.GPU().Import(handle)
	if err != nil {
		return 0, err
	}
	id := c.link.NewID()
	result, _, err := link.Call[transport.Result](c.primary.ring, uint64(d.ID), transport.OpenResource{
		ObjectID: id, ResourceID: blob.ID(), Record: description.Record,
		Width: t.Width, Height: t.Height, MipLevels: t.MipLevels, ArraySize: t.ArraySize,
		Format: uint32(t.Format), SampleCount: t.SampleDesc.Count, Usage: uint32(t.Usage),
		BindFlags: t.BindFlags, CPUAccessFlags: t.CPUAccessFlags, MiscFlags: t.MiscFlags,
	})
	if err := c.Check(hresult(result, err)); err != nil {
		return 0, errors.Join(fmt.Errorf("open shared resource %d: %w", blob.ID(), err), blob.Close())
	}
	c.track(d3d.ID(id), &object{resource: &resource{layout: layout.OfTexture2D(t)}, blob: blob})
	return d3d.ID(id), nil
}
