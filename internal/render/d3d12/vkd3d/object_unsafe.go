package vkd3d

import (
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Object is an interface pointer of the library's.
type Object uintptr

// Call calls a method that takes integers and pointers; see Address.
func (o Object) Call(slot int, args ...uint64) uintptr {
	record := [batch.Slack]uint64{batch.Header(0, batch.Long|convention, slot, batch.Slack), uint64(o)}
	copy(record[batch.Prefix:], args)
	var unwatched atomic.Uint32
	return uintptr(com.Run(record[:], &unwatched))
}

// Try is Call for a method that returns an HRESULT.
func (o Object) Try(slot int, args ...uint64) d3d.HRESULT { return d3d.HRESULT(o.Call(slot, args...)) }

// Release drops a reference. It does nothing to a NULL object.
func (o Object) Release() {
	if o != 0 {
		o.Call(d3d.SlotIUnknown_Release)
	}
}

// Frame keeps in place what the arguments of calls point to. It must be live until they have been made.
type Frame struct {
	kept []unsafe.Pointer
	size uintptr
}

// Size is about how many bytes the frame keeps.
func (f *Frame) Size() int { return int(f.size) }

// Address returns p as an argument.
func Address[T any](f *Frame, p *T) uint64 {
	f.kept, f.size = append(f.kept, unsafe.Pointer(p)), f.size+unsafe.Sizeof(*p)
	return uint64(uintptr(unsafe.Pointer(p)))
}

// First returns an array as an argument, which is NULL if the array is empty.
func First[T any](f *Frame, s []T) uint64 {
	if len(s) == 0 {
		return 0
	}
	f.size += uintptr(cap(s)) * unsafe.Sizeof(s[0])
	return Address(f, &s[0])
}

// Done lets go of what the frame keeps.
func (f *Frame) Done() {
	clear(f.kept)
	f.kept, f.size = f.kept[:0], 0
}

// Create calls a method whose last two arguments are an interface and the place for the result.
func (o Object) Create(f *Frame, slot int, of d3d.Interface, args ...uint64) (Object, error) {
	defer f.Done()
	made := new(Object)
	if err := o.Try(slot, append(args, Address(f, of.IID()), Address(f, made))...).Err(); err != nil {
		return 0, err
	}
	return *made, nil
}

// Get calls a method that returns a struct, which takes the place for that as its first argument.
func Get[T any](o Object, f *Frame, slot int, args ...uint64) T {
	defer f.Done()
	result := new(T)
	o.Call(slot, append([]uint64{Address(f, result)}, args...)...)
	return *result
}

// Query returns a new reference to another interface of the object, or 0.
func (o Object) Query(of d3d.Interface) Object {
	result, _ := o.Create(new(Frame), d3d.SlotIUnknown_QueryInterface, of)
	return result
}
