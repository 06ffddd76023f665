package dxvk

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// getObject calls a method whose one parameter returns an object.
func getObject(o com.Object, slot int) (out com.Object) {
	o.Call(slot, uintptr(unsafe.Pointer(&out)))
	return out
}

// ImmediateContext returns a new reference to an ID3D11Device's own context.
func ImmediateContext(device com.Object) com.Object {
	return getObject(device, d3d.SlotID3D11Device_GetImmediateContext)
}

// Inspect returns what the checks need to know of an object, given as one of
// its interfaces.
func Inspect(o com.Object, as d3d.Interface) (info check.Info) {
	// A guest may use an object as any descendant of the interface that it has.
	if as == d3d.IUnknown || as == d3d.ID3D11DeviceChild {
		for _, kind := range []d3d.Interface{d3d.ID3D11Resource, d3d.ID3D11View, d3d.ID3D11DeviceContext, d3d.ID3D11DeviceChild, d3d.ID3D11Device} {
			if kind == d3d.ID3D11DeviceChild && as == kind {
				break
			}
			if typed, hr := o.Query(kind.IID()); !hr.Failed() {
				defer typed.Release()
				o, as = typed, kind
				break
			}
		}
	}
	switch {
	case as.Is(d3d.ID3D11Resource):
		info.Resource = Describe(o)
	case as.Is(d3d.ID3D11View):
		if resource := getObject(o, d3d.SlotID3D11View_GetResource); resource != 0 {
			info.Resource = Describe(resource)
			resource.Release()
		}
	case as.Is(d3d.ID3D11DeviceContext):
		info.Deferred = uint32(o.Call(d3d.SlotID3D11DeviceContext_GetType)) == d3d.D3D11_DEVICE_CONTEXT_DEFERRED
	case as.Is(d3d.ID3D11Device):
		info.Device = uintptr(o)
	}
	if as.Is(d3d.ID3D11DeviceChild) {
		device := getObject(o, d3d.SlotID3D11DeviceChild_GetDevice)
		info.Device = uintptr(device)
		device.Release()
	}
	return info
}

// descWords has room for the description of any resource, all of whose fields
// are 32-bit.
type descWords [12]uint32

// descFields lists a resource's fields in the order of its kind's description.
func descFields(r *layout.Resource) []*uint32 {
	format, quality := (*uint32)(&r.Format), new(uint32)
	switch r.Kind {
	case layout.Buffer:
		return []*uint32{&r.Width, &r.Usage, &r.BindFlags, &r.CPUAccessFlags, &r.MiscFlags, &r.StructureByteStride}
	case layout.Texture1D:
		return []*uint32{&r.Width, &r.MipLevels, &r.ArraySize, format, &r.Usage, &r.BindFlags, &r.CPUAccessFlags, &r.MiscFlags}
	case layout.Texture2D:
		return []*uint32{&r.Width, &r.Height, &r.MipLevels, &r.ArraySize, format, &r.Samples, quality, &r.Usage, &r.BindFlags, &r.CPUAccessFlags, &r.MiscFlags}
	case layout.Texture3D:
		return []*uint32{&r.Width, &r.Height, &r.Depth, &r.MipLevels, format, &r.Usage, &r.BindFlags, &r.CPUAccessFlags, &r.MiscFlags}
	}
	return nil
}

func wordsOf(r layout.Resource) (words descWords) {
	for i, field := range descFields(&r) {
		words[i] = *field
	}
	return words
}

// Describe returns the description of an ID3D11Resource.
func Describe(resource com.Object) layout.Resource {
	r := layout.Resource{Height: 1, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1}
	resource.Call(d3d.SlotID3D11Resource_GetType, uintptr(unsafe.Pointer(&r.Kind)))
	var words descWords
	// GetDesc is the first method of all four kinds.
	resource.Call(d3d.SlotID3D11Buffer_GetDesc, uintptr(unsafe.Pointer(&words)))
	for i, field := range descFields(&r) {
		*field = words[i]
	}
	if Bindable(&r) {
		r.BindFlags &^= BindStorage
	}
	return r
}

// CreatePlain makes an ordinary resource of zeros.
func CreatePlain(device com.Object, desc layout.Resource) (resource com.Object, err error) {
	// The four methods are in the order of the kinds.
	words, slot := wordsOf(desc), d3d.SlotID3D11Device_CreateBuffer+int(desc.Kind-layout.Buffer)
	hr := device.Try(slot, uintptr(unsafe.Pointer(&words)), 0, uintptr(unsafe.Pointer(&resource)))
	return resource, hr.Err()
}

// validatePlain returns the error that CreatePlain would, without making a texture.
func validatePlain(device com.Object, desc layout.Resource) error {
	words := wordsOf(desc)
	return device.Try(d3d.SlotID3D11Device_CreateTexture2D, uintptr(unsafe.Pointer(&words)), 0, 0).Err()
}

func firstAdapter(factory com.Object) (adapter com.Object, err error) {
	hr := factory.Try(d3d.SlotIDXGIFactory_EnumAdapters, 0, uintptr(unsafe.Pointer(&adapter)))
	return adapter, hr.Err()
}

func createFence(device5 com.Object) (fence com.Object, err error) {
	// The flags are 0: DXVK's headers give FLAG_NONE a value that it does not know.
	hr := device5.Try(d3d.SlotID3D11Device5_CreateFence, 0, 0, uintptr(unsafe.Pointer(d3d.ID3D11Fence.IID())), uintptr(unsafe.Pointer(&fence)))
	return fence, hr.Err()
}

// setTag and tagOf keep a number in an ID3D11DeviceChild; 0 is none.
func setTag(o com.Object, key *d3d.GUID, tag uint64) error {
	return o.Try(d3d.SlotID3D11DeviceChild_SetPrivateData, uintptr(unsafe.Pointer(key)), unsafe.Sizeof(tag), uintptr(unsafe.Pointer(&tag))).Err()
}

func tagOf(o com.Object, key *d3d.GUID) (tag uint64) {
	size := uint32(unsafe.Sizeof(tag))
	o.Call(d3d.SlotID3D11DeviceChild_GetPrivateData, uintptr(unsafe.Pointer(key)), uintptr(unsafe.Pointer(&size)), uintptr(unsafe.Pointer(&tag)))
	return tag
}

// keepAlive makes an ID3D11DeviceChild hold a reference to another object.
func keepAlive(holder, o com.Object) d3d.HRESULT {
	return holder.Try(d3d.SlotID3D11DeviceChild_SetPrivateDataInterface, uintptr(unsafe.Pointer(keepKey)), uintptr(o))
}
