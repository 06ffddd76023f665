package native

import (
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// receive turns one registration of an id into one reference of the program's.
// It returns nil for an id that stands for an empty slot.
func (c *call) receive(ref wire.Ref, want d3d.Interface) *face {
	if c.Version() == wire.V1 && !c.creating() && want.Is(d3d.ID3D11DeviceChild) {
		if ref.Primary = c.recognize(ref.ID); ref.Primary == 0 {
			c.host.Release(ref.ID)
			return nil
		}
	}
	graph.Lock()
	var f *face
	known, kept := graph.byID[ref.Primary], true
	if again := graph.byID[ref.ID]; again != nil {
		known = again
	}
	if known != nil {
		f, kept = known.object.accept(ref, want)
	} else {
		f = newObject(ref.ID, want, c.object.owner()).main
		if f.object.direct3D12 = c.object != nil && c.object.direct3D12; !f.object.direct3D12 && !want.Is(d3d.ID3D11DeviceChild) && !want.Is(d3d.IDXGIDeviceSubObject) {
			f.object.device = nil
		}
		f.object.origin = originOn(c.lane)
		// Each creation of Direct3D 12 has waited for its reply.
		f.object.setReady(c.lane == c.host.Primary() || f.object.direct3D12)
	}
	f.object.addRef()
	graph.unlock()
	if !kept {
		c.host.Release(ref.ID)
	} else if known == nil {
		c.welcome(f)
	}
	return f
}

// accept gives the face for an interface that the host has confirmed, and
// reports whether that took over the registration. The graph must be locked.
func (o *object) accept(ref wire.Ref, want d3d.Interface) (f *face, kept bool) {
	if f = o.find(want); f != nil {
		return f, false
	}
	for _, f = range o.faces {
		// A program expects one pointer for all versions of an interface.
		has := d3d.Interface(f.known.Load())
		if want.Is(has) && (f.id == ref.ID || o.direct3D12 || want.FirstVersion() == has.FirstVersion() || f == o.main && has.Is(d3d.ID3D11DeviceChild)) {
			f.become(want)
			return f, false
		}
	}
	return o.addFace(ref.ID, want), true
}

// welcome prepares an object that has just got its first id.
func (c *call) welcome(f *face) {
	c.shareAnswers(f.object)
	if f.is(d3d.ID3D11DeviceContext) && c.creating() {
		graph.Lock()
		f.object.startRecording(c.lane.AdoptDeferredContext(f.id), true)
		graph.unlock()
	}
	// Every method that creates a view takes its resource first.
	if f.is(d3d.ID3D11View) && c.creating() && c.args[0] != 0 {
		graph.Lock()
		f.object.held, f.object.whole = address(c.args[0]).object().hold(), c.whole
		graph.unlock()
	}
	if c.Version() == wire.V1 && f.is(d3d.ID3D11DeviceChild) {
		tag := binary.LittleEndian.AppendUint64(nil, uint64(f.id))
		proxy.AsID3D11DeviceChild(c.Conn, f.id).SetPrivateData(&tagKey, uint32(len(tag)), tag)
	}
}

// tagKey names the private data, on the host, that holds an object's main id.
var tagKey = d3d.GUID{Data1: 0x5f0c6a1e, Data2: 0x93b4, Data3: 0x4d27, Data4: [8]byte{0x8a, 0x61, 0x2c, 0xe7, 0x40, 0x9d, 0xb3, 0x15}}

// recognize finds out what a version 1 getter does not say: the id that its
// object already has, or 0 if it returned NULL.
func (c *call) recognize(id d3d.ID) d3d.ID {
	probe, hr := c.host.QueryInterface(id, d3d.IUnknown.IID())
	if hr.Failed() {
		return 0
	}
	c.host.Release(probe.ID)
	var tag [8]byte
	size := uint32(len(tag))
	if proxy.AsID3D11DeviceChild(c.Conn, id).GetPrivateData(&tagKey, &size, tag[:]) != d3d.S_OK {
		return id
	}
	return d3d.ID(binary.LittleEndian.Uint64(tag[:]))
}

func (c *call) queryInterface() word {
	iid, out := pointer[d3d.GUID](c.args[0]), pointer[address](c.args[1])
	switch {
	case out == nil:
		return word(d3d.E_POINTER)
	case !known(iid, out):
		return word(d3d.E_NOINTERFACE)
	case c.object.kept != nil && c.object.kept.blob == nil && d3d.InterfaceOf(iid) == d3d.IUnknown: // as the deserializers of Windows do
		*out = 0
		return word(d3d.E_NOINTERFACE)
	}
	return word(c.object.give(d3d.InterfaceOf(iid), out))
}

// query returns an interface of the object, and asks the host the first time.
func (o *object) query(want d3d.Interface) (*face, d3d.HRESULT) {
	graph.Lock()
	f := o.find(want)
	graph.unlock()
	switch {
	case f != nil:
		return f, d3d.S_OK
	case o.main.id == 0:
		return nil, d3d.E_NOINTERFACE
	}
	ref, hr := o.lane().QueryInterface(o.main.id, want.IID())
	if hr.Failed() {
		return nil, hr
	}
	graph.Lock()
	f, kept := o.accept(ref, want)
	graph.unlock()
	if !kept {
		connection().Release(ref.ID)
	}
	return f, d3d.S_OK
}

// give hands the program a reference to an interface of the object.
func (o *object) give(want d3d.Interface, out *address) d3d.HRESULT {
	if out == nil {
		return d3d.E_INVALIDARG
	}
	f, hr := o.query(want)
	if *out = 0; f != nil {
		graph.Lock()
		defer graph.unlock()
		o.addRef()
		*out = f.address
	}
	return hr
}

func (c *call) getDevice(out *address) { c.object.owner().give(d3d.ID3D11Device, out) }

func (c *call) getDeviceAs(iid *d3d.GUID, out *address) d3d.HRESULT {
	return c.object.owner().give(d3d.InterfaceOf(iid), out)
}

func (c *call) getParent(iid *d3d.GUID, out *address) d3d.HRESULT {
	want := d3d.InterfaceOf(iid)
	switch o := c.object; {
	case o.swapChain != nil:
		return o.held.give(want, out)
	case o.device != nil && c.Version() == wire.V1:
		// The host would answer with a new id, which could not be told to be the device's.
		return o.device.give(want, out)
	}
	defer c.keepParent()
	return proxy.AsIDXGIObject(c, c.id).GetParent(iid, c.out(out, want))
}

func (c *call) getResource(out *address) {
	if resource := c.object.held; resource != nil {
		resource.give(d3d.ID3D11Resource, out)
	} else {
		proxy.AsID3D11View(c, c.id).GetResource(c.out(out, d3d.ID3D11Resource))
	}
}
