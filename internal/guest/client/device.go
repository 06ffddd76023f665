package client

import (
	"fmt"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// Device is an ID3D11Device. Its New methods stand in for the Create methods that need the
// client's help; the rest are the generated ones.
type Device struct {
	proxy.ID3D11Device
	Client    *Client
	Immediate *Context
	Level     d3d.D3D_FEATURE_LEVEL
}

// Context is an ID3D11DeviceContext.
type Context struct {
	proxy.ID3D11DeviceContext
	client   *Client
	lane     *Lane
	deferred bool
	// Flushes counts the calls of Flush. See Query.
	Flushes atomic.Uint32
	// finished counts the command lists made so far.
	finished uint64
	recent   [8]mappable
	// shadowed lists the resources that a deferred context has mapped.
	shadowed []*resource
	// device and predicated are set by CopyBatches.
	device     d3d.ID
	predicated func() bool
}

// NewDevice creates a device on the host's GPU, at feature level 11.1 or the best below it.
func (c *Client) NewDevice() (*Device, error) {
	levels := []d3d.D3D_FEATURE_LEVEL{
		d3d.D3D_FEATURE_LEVEL_11_1, d3d.D3D_FEATURE_LEVEL_11_0, d3d.D3D_FEATURE_LEVEL_10_1, d3d.D3D_FEATURE_LEVEL_10_0,
	}
	var (
		device, immediate d3d.ID
		level             d3d.D3D_FEATURE_LEVEL
	)
	const sdkVersion = 7
	hr := proxy.D3D11CreateDevice(c.primary, 0, d3d.D3D_DRIVER_TYPE_HARDWARE, 0, 0, levels, uint32(len(levels)), sdkVersion, &device, &level, &immediate)
	if err := c.Check(hr); err != nil {
		return nil, fmt.Errorf("create a Direct3D device (the host's log says why): %w", err)
	}
	return c.AdoptDevice(device, immediate, level), nil
}

// AdoptDevice wraps a device and its immediate context that the caller has created.
func (c *Client) AdoptDevice(device, immediate d3d.ID, level d3d.D3D_FEATURE_LEVEL) *Device {
	return &Device{
		ID3D11Device: proxy.AsID3D11Device(c.primary, device),
		Client:       c,
		Immediate:    &Context{ID3D11DeviceContext: proxy.AsID3D11DeviceContext(c.immediate, immediate), client: c, lane: c.immediate},
		Level:        level,
	}
}

// Close releases the device and its immediate context.
func (d *Device) Close() { d.Client.Release(d.Immediate.ID, d.ID) }

// NewDeferredContext is CreateDeferredContext.
func (d *Device) NewDeferredContext() (*Context, error) {
	var id d3d.ID
	if err := d.Client.Check(d.CreateDeferredContext(0, &id)); err != nil {
		return nil, fmt.Errorf("create a deferred context: %w", err)
	}
	return d.Client.AdoptDeferredContext(id)
}

// AdoptDeferredContext wraps a deferred context that the caller has created.
func (c *Client) AdoptDeferredContext(id d3d.ID) (*Context, error) {
	if !c.options.MultiRing {
		return c.primary.AdoptDeferredContext(id), nil
	}
	ring, err := c.link.NewRing()
	if err != nil {
		c.Release(id)
		return nil, err
	}
	c.publish()
	return c.newFollower(ring).AdoptDeferredContext(id), nil
}

// AdoptDeferredContext wraps a deferred context that is to record on this lane.
func (l *Lane) AdoptDeferredContext(id d3d.ID) *Context {
	return &Context{ID3D11DeviceContext: proxy.AsID3D11DeviceContext(l, id), client: l.client, lane: l, deferred: true}
}

// Flush submits the context's work, and with it every query that has ended.
func (c *Context) Flush() {
	c.Flushes.Add(1)
	c.ID3D11DeviceContext.Flush()
}

// Close releases a deferred context and its ring. An immediate context goes with its device.
func (c *Context) Close() {
	if !c.deferred {
		return
	}
	c.FreeMaps()
	if c.lane.follows {
		c.client.link.Fail(c.lane.ring.Close())
	}
	c.client.Release(c.ID)
}

// FinishCommandList ends a command list, after which a dynamic resource must be discarded again.
func (c *Context) FinishCommandList(restoreState int32, list *d3d.ID) d3d.HRESULT {
	c.NextCommandList()
	return c.ID3D11DeviceContext.FinishCommandList(restoreState, list)
}

// NextCommandList is for a caller that has sent FinishCommandList by itself.
func (c *Context) NextCommandList() { c.finished++ }

func (c *Context) deferredID() d3d.ID {
	if c.deferred {
		return c.ID
	}
	return 0
}

// NewBuffer is CreateBuffer. The initial data may be nil.
func (d *Device) NewBuffer(desc *d3d.D3D11_BUFFER_DESC, initial []byte) (d3d.ID, error) {
	var (
		id   d3d.ID
		data []Data
	)
	if initial != nil {
		data = []Data{{Bytes: initial}}
	}
	hr := d.CreateBuffer(desc, nil, &id)
	return d.adopt(id, hr, layout.OfBuffer(desc), data)
}

// NewTexture1D is CreateTexture1D, with no initial data or some for each subresource.
func (d *Device) NewTexture1D(desc *d3d.D3D11_TEXTURE1D_DESC, initial ...Data) (d3d.ID, error) {
	var id d3d.ID
	hr := d.CreateTexture1D(desc, nil, &id)
	return d.adopt(id, hr, layout.OfTexture1D(desc), initial)
}

// NewTexture2D is CreateTexture2D, with no initial data or some for each subresource.
func (d *Device) NewTexture2D(desc *d3d.D3D11_TEXTURE2D_DESC, initial ...Data) (d3d.ID, error) {
	var id d3d.ID
	hr := d.CreateTexture2D(desc, nil, &id)
	return d.adopt(id, hr, layout.OfTexture2D(desc), initial)
}

// NewTexture3D is CreateTexture3D, with no initial data or some for each subresource.
func (d *Device) NewTexture3D(desc *d3d.D3D11_TEXTURE3D_DESC, initial ...Data) (d3d.ID, error) {
	var id d3d.ID
	hr := d.CreateTexture3D(desc, nil, &id)
	return d.adopt(id, hr, layout.OfTexture3D(desc), initial)
}

func (d *Device) adopt(id d3d.ID, created d3d.HRESULT, description layout.Resource, initial []Data) (d3d.ID, error) {
	if err := d.Client.Check(created); err != nil {
		return 0, fmt.Errorf("create a resource: %w", err)
	}
	if err := d.Client.Check(d.Client.Adopt(id, description, initial)); err != nil {
		d.Client.Release(id)
		return 0, fmt.Errorf("send a resource's initial data: %w", err)
	}
	return id, nil
}
