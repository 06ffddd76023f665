package native

import (
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// objects12 is what an object has if it is of Direct3D 12. All is set before the program sees the object.
type objects12 struct {
	direct3D12 bool
	list       *commandList
	allocator  *allocator
	storage    *storage
	// kept is the memory of a blob or a deserializer.
	kept *keptMemory
}

func (o *object) free12() {
	o.storage.free()
	o.kept.free()
}

func (c *call) hasDirect3D12() word {
	if !c.host.Link().HasDirect3D12() {
		return word(d3d.DXGI_ERROR_UNSUPPORTED)
	}
	return word(d3d.S_OK)
}

func (c *call) device12() proxy.ID3D12Device9 { return proxy.AsID3D12Device9(c, c.id) }

// create12 makes an object as its base interface, lets prepare set it up, and then gives it to the
// program. With no place for it, the host only says whether it could be made.
func (c *call) create12(of d3d.Interface, iid *d3d.GUID, out *address, create func(*d3d.GUID, *d3d.ID) d3d.HRESULT, prepare func(*object) error) d3d.HRESULT {
	if out == nil {
		return create(of.IID(), nil)
	}
	var made address
	defer releaseAll(&made)
	hr := create(of.IID(), c.out(&made, of))
	o := c.deliver()
	if *out = 0; o == nil {
		return hr
	}
	if err := prepare(o); err != nil {
		return c.ok(err)
	}
	return o.give(d3d.InterfaceOf(iid), out)
}

func (c *call) createDevice12(adapter address, level d3d.D3D_FEATURE_LEVEL, iid *d3d.GUID, out *address) d3d.HRESULT {
	if hr := d3d.HRESULT(c.hasDirect3D12()); hr.Failed() {
		store(out, 0)
		return hr
	}
	return c.create12(d3d.ID3D12Device, iid, out, func(iid *d3d.GUID, id *d3d.ID) d3d.HRESULT {
		return proxy.D3D12CreateDevice(c, c.in(adapter, d3d.IUnknown), level, iid, id)
	}, func(o *object) error {
		o.direct3D12 = true
		return nil
	})
}

// checkFeature12 sends the levels of FEATURE_LEVELS after its struct, since a pointer cannot cross.
func (c *call) checkFeature12(feature d3d.D3D12_FEATURE, data []byte, size uint32) d3d.HRESULT {
	const structSize, pointerAt, answerAt, mostLevels = 24, 8, 16, 64
	switch {
	case data == nil:
		return d3d.E_INVALIDARG
	case feature != d3d.D3D12_FEATURE_FEATURE_LEVELS:
		return c.device12().CheckFeatureSupport(feature, data, size)
	}
	if size != structSize {
		return d3d.E_INVALIDARG
	}
	count := binary.LittleEndian.Uint32(data)
	levels := array[byte](word(binary.LittleEndian.Uint64(data[pointerAt:])), 4*uint64(min(count, mostLevels)))
	sent := append(binary.LittleEndian.AppendUint32(nil, uint32(len(levels)/4)), make([]byte, structSize-4)...)
	sent = append(sent, levels...)
	hr := c.device12().CheckFeatureSupport(feature, sent, uint32(len(sent)))
	if !hr.Failed() {
		copy(data[answerAt:][:4], sent[answerAt:])
	}
	return hr
}

// nameKey is WKPDID_D3DDebugObjectNameW.
var nameKey = d3d.GUID{Data1: 0x4cca5fd8, Data2: 0x921f, Data3: 0x42c8, Data4: [8]byte{0x85, 0x66, 0x70, 0xca, 0xf2, 0xa9, 0xb7, 0x41}}

// setName keeps a string of two-byte characters, as every Direct3D 12 has them.
func (c *call) setName() word {
	if c.args[0] == 0 {
		return word(d3d.E_INVALIDARG)
	}
	length := 1
	for array[uint16](c.args[0], uint64(length))[length-1] != 0 {
		length++
	}
	return word(c.setPrivateData(&nameKey, 0, array[byte](c.args[0], 2*uint64(length))))
}
