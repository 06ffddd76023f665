package native

import (
	"cmp"
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// createDevice always takes the immediate context with the device, as the real drivers do.
func (c *call) createDevice(adapter address, driver d3d.D3D_DRIVER_TYPE, software d3d.Handle, flags uint32,
	levels []d3d.D3D_FEATURE_LEVEL, levelCount, sdk uint32, outDevice *address, outLevel *d3d.D3D_FEATURE_LEVEL, outContext *address,
) d3d.HRESULT {
	store(outDevice, 0)
	store(outContext, 0)
	store(outLevel, 0)
	var deviceID, contextID d3d.ID
	var level d3d.D3D_FEATURE_LEVEL
	hr := proxy.D3D11CreateDevice(c.Conn, c.in(adapter, d3d.IDXGIAdapter), driver, software, flags, levels, levelCount, sdk, &deviceID, &level, &contextID)
	if hr.Failed() {
		return hr
	}
	store(outLevel, level)

	memory := c.host.memoryOf(deviceID)
	graph.Lock()
	device := newObject(deviceID, d3d.ID3D11Device, nil)
	device.gpu, device.memory = c.host.AdoptDevice(deviceID, contextID, level), memory
	context := newObject(contextID, d3d.ID3D11DeviceContext, device)
	context.startRecording(device.gpu.Immediate, false)
	device.gpu.CopyBatches(context.recorder.predicated)
	device.held = context.hold()
	device.hold()
	graph.unlock()

	device.give(d3d.ID3D11Device, outDevice)
	context.give(d3d.ID3D11DeviceContext, outContext)
	graph.Lock()
	defer graph.unlock()
	device.drop()
	if outDevice == nil && outContext == nil {
		return d3d.S_FALSE
	}
	return hr
}

func (c *call) createDeviceAndSwapChain(adapter address, driver d3d.D3D_DRIVER_TYPE, software d3d.Handle, flags uint32,
	levels []d3d.D3D_FEATURE_LEVEL, levelCount, sdk uint32, desc *d3d.DXGI_SWAP_CHAIN_DESC,
	outChain, outDevice *address, outLevel *d3d.D3D_FEATURE_LEVEL, outContext *address,
) d3d.HRESULT {
	if outChain == nil {
		return c.createDevice(adapter, driver, software, flags, levels, levelCount, sdk, outDevice, outLevel, outContext)
	}
	*outChain = 0
	store(outDevice, 0)
	store(outContext, 0)
	store(outLevel, 0)
	if desc == nil {
		return d3d.E_INVALIDARG
	}
	var made, factory address
	hr := c.createDevice(adapter, driver, software, flags, levels, levelCount, sdk, &made, nil, nil)
	if hr.Failed() {
		return hr
	}
	device := made.face().object
	defer releaseAll(&made, &factory)
	if hr = c.factoryOf(device, &factory); hr.Failed() {
		return hr
	}
	if hr = c.newSwapChain(factory.face().object, made, *desc, outChain); hr.Failed() {
		return hr
	}
	store(outLevel, device.gpu.Level)
	device.give(d3d.ID3D11Device, outDevice)
	device.held.give(d3d.ID3D11DeviceContext, outContext)
	return hr
}

func (c *call) factoryOf(device *object, out *address) d3d.HRESULT {
	f, hr := device.query(d3d.IDXGIDevice)
	if hr.Failed() {
		return hr
	}
	var adapter d3d.ID
	if hr = proxy.AsIDXGIDevice(c, f.id).GetAdapter(&adapter); hr.Failed() {
		return hr
	}
	defer c.host.Release(adapter)
	hr = proxy.AsIDXGIObject(c, adapter).GetParent(d3d.IDXGIFactory.IID(), c.out(out, d3d.IDXGIFactory))
	c.deliver()
	return hr
}

// releaseAll ends references that the library took as a program would.
func releaseAll(objects ...*address) {
	graph.Lock()
	defer graph.unlock()
	for _, a := range objects {
		if f := a.face(); f != nil {
			f.object.release()
		}
	}
}

func (c *call) getImmediateContext(out *address)  { c.object.held.give(d3d.ID3D11DeviceContext, out) }
func (c *call) getImmediateContext1(out *address) { c.object.held.give(d3d.ID3D11DeviceContext1, out) }
func (c *call) getImmediateContext2(out *address) { c.object.held.give(d3d.ID3D11DeviceContext2, out) }
func (c *call) getImmediateContext3(out *address) { c.object.held.give(d3d.ID3D11DeviceContext3, out) }

// device is the proxy for the latest version of the device whose method is called.
func (c *call) device() proxy.ID3D11Device5 { return proxy.AsID3D11Device5(c, c.id) }

// checkFeatureSupport makes up for wire version 1, which does not send the data.
// So its host cannot leave them as they were, or read the format that they name.
func (c *call) checkFeatureSupport(feature d3d.D3D11_FEATURE, data []byte, size uint32) d3d.HRESULT {
	switch {
	case data == nil:
		return d3d.E_INVALIDARG
	case c.Version() != wire.V1:
		return c.device().CheckFeatureSupport(feature, data, size)
	case feature == d3d.D3D11_FEATURE_FORMAT_SUPPORT && size == 8:
		var support uint32
		hr := c.device().CheckFormatSupport(d3d.DXGI_FORMAT(binary.NativeEndian.Uint32(data)), &support)
		binary.NativeEndian.PutUint32(data[4:], support)
		return hr
	case feature == d3d.D3D11_FEATURE_FORMAT_SUPPORT2:
		return d3d.E_INVALIDARG
	}
	reply := make([]byte, size)
	hr := c.device().CheckFeatureSupport(feature, reply, size)
	if !hr.Failed() {
		copy(data, reply)
	}
	return hr
}

// The devices of Direct3D 10, which the wire lacks. Direct2D asks for a state that emulates one.
var (
	iidDevice10  = d3d.GUID{Data1: 0x9b7e4c0f, Data2: 0x342c, Data3: 0x4106, Data4: [8]byte{0xa1, 0x9f, 0x4f, 0x27, 0x04, 0xf6, 0x89, 0xf0}}
	iidDevice101 = d3d.GUID{Data1: 0x9b7e4c8f, Data2: 0x342c, Data3: 0x4106, Data4: [8]byte{0xa1, 0x9f, 0x4f, 0x27, 0x04, 0xf6, 0x89, 0xf0}}
)

// createDeviceContextState names every device as ID3D11Device1, since DXVK 3 takes no later version.
func (c *call) createDeviceContextState(flags uint32, levels []d3d.D3D_FEATURE_LEVEL, levelCount, sdk uint32,
	emulated *d3d.GUID, chosen *d3d.D3D_FEATURE_LEVEL, out *address,
) d3d.HRESULT {
	if iid := wire.At(emulated); iid == iidDevice10 || iid == iidDevice101 || d3d.InterfaceOf(emulated).Is(d3d.ID3D11Device) {
		emulated = d3d.ID3D11Device1.IID()
	}
	// The call may raise the device's feature level, and so change its answers.
	c.like.none = true
	defer c.object.memo().forget()
	var level d3d.D3D_FEATURE_LEVEL
	hr := c.device().CreateDeviceContextState(flags, levels, levelCount, sdk, emulated, &level, c.out(out, d3d.ID3DDeviceContextState))
	if !hr.Failed() {
		store(chosen, level)
	}
	return hr
}

func (c *call) createQuery(desc *d3d.D3D11_QUERY_DESC, out *address) d3d.HRESULT {
	return c.adoptQuery(c.device().CreateQuery(desc, c.out(out, d3d.ID3D11Query)), wire.At(desc).Query)
}

func (c *call) createQuery1(desc *d3d.D3D11_QUERY_DESC1, out *address) d3d.HRESULT {
	return c.adoptQuery(c.device().CreateQuery1(desc, c.out(out, d3d.ID3D11Query1)), wire.At(desc).Query)
}

func (c *call) createPredicate(desc *d3d.D3D11_QUERY_DESC, out *address) d3d.HRESULT {
	// The host also takes the predicates of single streams, for the Windows driver. A program may not make them so.
	kind, id := wire.At(desc).Query, c.out(out, d3d.ID3D11Predicate)
	if kind != d3d.D3D11_QUERY_OCCLUSION_PREDICATE && kind != d3d.D3D11_QUERY_SO_OVERFLOW_PREDICATE {
		return d3d.E_INVALIDARG
	}
	return c.adoptQuery(c.device().CreatePredicate(desc, id), kind)
}

func (c *call) adoptQuery(hr d3d.HRESULT, kind d3d.D3D11_QUERY) d3d.HRESULT {
	if o := c.deliver(); o != nil {
		if query, slot := c.host.AdoptQuery(o.main.id, kind); query != nil {
			o.pinned.Pin(query)
			h := o.main.address.header()
			h.query, h.feedback = query, &slot[0]
		}
	}
	return hr
}

func (c *call) createFence(initial uint64, flags d3d.D3D11_FENCE_FLAG, iid *d3d.GUID, out *address) d3d.HRESULT {
	if out == nil {
		return c.device().CreateFence(initial, flags, iid, c.out(nil, 0))
	}
	var made address
	defer releaseAll(&made)
	hr := c.device().CreateFence(initial, flags, d3d.ID3D11Fence.IID(), c.out(&made, d3d.ID3D11Fence))
	o := c.deliver()
	if *out = 0; o == nil {
		return hr
	}
	var err error
	if o.fence, err = c.host.AdoptFence(o.main.id, initial); err != nil {
		return c.ok(err)
	}
	return cmp.Or(o.give(d3d.InterfaceOf(iid), out), hr)
}
