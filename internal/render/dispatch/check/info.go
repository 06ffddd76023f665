// Package check refuses the calls that DXVK, which trusts its caller, would not
// survive. The guest is hostile; DXVK and the Vulkan driver are to be protected.
//
// Each check is a plain function whose nereid:check directives name the methods
// that it guards and the arguments that it gets. The generated dispatcher calls
// it once object types, pointers and array lengths are known to be right. S_OK
// lets the call through; with anything else the call is not made, and fails as
// it would on Windows. No check may refuse a call that Direct3D accepts.
package check

import "github.com/nereid-gpu/nereid/internal/neptune/layout"

// Info is what the checks know of an object. It never changes.
type Info struct {
	// Resource describes a resource, or the resource behind a view. Its Kind is
	// 0 for other objects.
	Resource layout.Resource
	// Device is the same for a device and all its children, and 0 for the rest.
	Device uintptr
	// Deferred is set for a context that records command lists.
	Deferred bool
}

// IsTilePool reports a buffer that may only be resized and mapped into tiled resources.
func (i *Info) IsTilePool() bool { return i.Resource.Kind == layout.Buffer && isTilePool(&i.Resource) }
