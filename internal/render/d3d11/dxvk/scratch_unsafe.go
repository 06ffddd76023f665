package dxvk

import (
	"runtime"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// scratch makes objects that are needed for one operation, and keeps the first error.
type scratch struct {
	device com.Object
	made   []com.Object
	err    error
}

// newScratch makes its objects on the device of context.
func newScratch(context com.Object) *scratch {
	device := getObject(context, d3d.SlotID3D11DeviceChild_GetDevice)
	return &scratch{device: device, made: []com.Object{device}}
}

// create calls a method whose last parameter returns a new object.
//
//go:uintptrescapes
func (s *scratch) create(on com.Object, slot int, args ...uintptr) (object com.Object) {
	if s.err == nil {
		pin, out := new(runtime.Pinner), new(com.Object)
		pin.Pin(out)
		defer pin.Unpin()
		s.err = on.Try(slot, append(args, uintptr(unsafe.Pointer(out)))...).Err()
		object, s.made = *out, append(s.made, *out)
	}
	return object
}

func (s *scratch) texture(format layout.Format, extent layout.Extent) com.Object {
	return s.resource(layout.Resource{
		Kind: layout.Texture2D, Format: format, Width: extent.Width, Height: extent.Height, MipLevels: 1, ArraySize: 1, Samples: 1,
		BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE,
	})
}

func (s *scratch) resource(desc layout.Resource) (resource com.Object) {
	if s.err == nil {
		resource, s.err = CreatePlain(s.device, desc)
		s.made = append(s.made, resource)
	}
	return resource
}

func (s *scratch) shader(slot int, code []byte) com.Object {
	return s.create(s.device, slot, uintptr(unsafe.Pointer(&code[0])), uintptr(len(code)), 0)
}

func (s *scratch) release() {
	for _, object := range s.made {
		object.Release()
	}
}

// execute runs what a deferred context has recorded, and leaves the state of context as it was.
func (s *scratch) execute(recorder, context com.Object) error {
	if list := s.create(recorder, d3d.SlotID3D11DeviceContext_FinishCommandList, 0); s.err == nil {
		const restoreState = 1
		context.Call(d3d.SlotID3D11DeviceContext_ExecuteCommandList, uintptr(list), restoreState)
	}
	return s.err
}

// cover sets up a deferred context so that a draw of three vertices covers a target.
func cover(recorder, vertexShader com.Object, width, height uint32) {
	viewport := d3d.D3D11_VIEWPORT{Width: float32(width), Height: float32(height), MaxDepth: 1}
	recorder.Call(d3d.SlotID3D11DeviceContext_VSSetShader, uintptr(vertexShader), 0, 0)
	recorder.Call(d3d.SlotID3D11DeviceContext_RSSetViewports, 1, uintptr(unsafe.Pointer(&viewport)))
	recorder.Call(d3d.SlotID3D11DeviceContext_IASetPrimitiveTopology, d3d.D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST)
}
