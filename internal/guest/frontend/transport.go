package frontend

import "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"

// The queues of a GPU.
const (
	ControlQueue = 0
	CursorQueue  = 1
)

// PageSize is the unit in which guest RAM is contiguous.
const PageSize = 4096

// Ring is where one virtqueue lies in guest RAM.
type Ring struct {
	Size              uint16
	Desc, Avail, Used uint64 // guest physical addresses
}

// Listener hears from a transport, on the transport's goroutines.
type Listener interface {
	// Interrupt says that a queue may have replies.
	Interrupt(queue int)
	// Lost says that the device has gone.
	Lost(cause error)
}

// Transport joins a driver to a device.
type Transport interface {
	// RAM returns memory that the device can reach, all of it the driver's to use.
	RAM() []byte
	// Addr returns the guest physical address of a byte of RAM.
	Addr(offset uint64) uint64
	// Window returns the host-visible region, or nil if the device has none.
	Window() []byte
	// Features returns the feature bits that the device offers.
	Features() uint64
	// Config reads the configuration space.
	Config() (virtiogpu.Config, error)
	// QueueSize returns the size that the device gives a queue.
	QueueSize(queue int) uint16
	// Start accepts features, sets up both queues and lets the device run.
	Start(features uint64, rings [2]Ring, l Listener) error
	// Kick tells the device that a queue has commands.
	Kick(queue int)
	// Reset resets the device, which then leaves the rings alone.
	Reset() error
}
