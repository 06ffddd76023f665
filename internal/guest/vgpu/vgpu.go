// Package vgpu is a virtio-gpu device as a program in the guest sees it: capability sets,
// contexts, blobs, fences and a screen. The Neptune guest client runs on these interfaces.
// Package drm implements them over the guest kernel's driver, and the Go front end
// implements them with no VM.
//
// Every method is safe for concurrent use.
package vgpu

import (
	"context"
	"os"
)

// Device is one virtio-gpu device.
type Device interface {
	// Capset returns version 0 of a capability set, or an error if the device lacks it.
	Capset(id uint32) ([]byte, error)
	// NewContext creates a context that speaks a capability set. The name is for the host's log.
	NewContext(capset uint32, timelines int, name string) (Context, error)
}

// Context is one rendering context. Its commands reach the device in the order of the calls.
type Context interface {
	// CreateShared creates a zeroed, mappable HOST3D blob with blob id 0, attaches it and
	// maps it. The size is a multiple of 4096. The device has answered when it returns.
	CreateShared(size uint64) (Blob, error)
	// ClaimExport creates a mappable, shareable HOST3D blob from the memory that the
	// renderer staged under blobID, and attaches it. Its Bytes are nil if the device cannot
	// map it.
	ClaimExport(blobID, size uint64) (Blob, error)
	// Import attaches a blob that another context shared. Its Bytes may be nil. The blob
	// lives until every holder has closed it. The caller still owns the handle.
	Import(Handle) (Blob, error)
	// Submit queues a SUBMIT_3D without a fence. It need not wait for the device, and does
	// not keep the payload.
	Submit(payload []byte) error
	// SubmitFenced queues a SUBMIT_3D, which may be empty, with a fence on a timeline. It
	// does not wait for the fence.
	SubmitFenced(timeline int, payload []byte) (Fence, error)
	// Scanout shows a blob of this context on the first screen, and returns once the device
	// has taken the picture (SET_SCANOUT_BLOB, then RESOURCE_FLUSH).
	Scanout(Blob, Framebuffer) error
	// Close destroys the context. The caller closes its blobs first.
	Close() error
}

// Blob is one holder's reference to a blob resource.
type Blob interface {
	// ID is the virtio resource id.
	ID() uint32
	// Bytes is the mapped memory, valid until Close.
	Bytes() []byte
	// Share returns a handle for Import. The blob must stay open until it has been imported.
	Share() (Handle, error)
	// Close unmaps and detaches the blob, and frees it if this was its last holder.
	Close() error
}

// Handle names a blob for another context.
type Handle struct {
	// ID is the virtio resource id, which is all that contexts in one process need.
	ID uint32
	// File, where the transport has one, carries the blob to another process. Whoever asked
	// for the handle closes it.
	File *os.File
}

// Fence is the completion of one fenced submission.
type Fence interface {
	// Wait blocks until the device retires the fence or ctx ends. It is called exactly once,
	// and frees the fence either way.
	Wait(ctx context.Context) error
}

// Format is a virtio-gpu pixel format, named in memory order.
type Format uint32

// The formats of displayed blobs.
const (
	FormatB8G8R8A8 Format = 1
	FormatB8G8R8X8 Format = 2
	FormatR8G8B8A8 Format = 67
)

// Framebuffer describes the picture in a blob.
type Framebuffer struct {
	Width, Height  uint32
	Format         Format
	Stride, Offset uint32
}
