// Package device is a virtio-gpu device that knows no socket.
package device

import (
	"errors"
	"image"
	"log/slog"
	"os"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// ErrNoContext is wrapped by errors about a context id that is not in use.
var ErrNoContext = errors.New("no such context")

// Config is what a device is made from. Zero fields stand for defaults.
type Config struct {
	// HostMemory is the size of the host-visible window, a power of two. Default 8 GiB.
	HostMemory uint64
	// Outputs is the number of monitors, 1 to 16. Default 1.
	Outputs int
	// RefreshRate is in Hz, up to 240. Default 60.
	RefreshRate int
	// LargeModes lets the device offer modes whose frame is over 16 MiB.
	LargeModes bool
	// DMABuf sends frames that are dma-bufs to the viewer as such.
	DMABuf bool
	// Limits bounds what the guest may hold.
	Limits Limits
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// OnEvent, if set, is called for each event, from any goroutine. It must
	// neither block nor call the device.
	OnEvent func(Event)
}

// Device is one virtio-gpu device. Its methods may be called from any goroutine.
type Device struct {
	cfg    Config
	memory virtqueue.Memory
}

// New makes a device.
func New(cfg Config) (*Device, error) { return &Device{cfg: cfg}, nil }

// Close resets the device and ends its renderers and goroutines.
func (d *Device) Close() error { return nil }

// Memory returns the guest's RAM, which the transport fills in and keeps current.
func (d *Device) Memory() *virtqueue.Memory { return &d.memory }

// Features returns the virtio-gpu feature bits to offer.
func (d *Device) Features() uint64 { return 0 }

// HostMemory returns the size of the host-visible window.
func (d *Device) HostMemory() uint64 { return d.cfg.HostMemory }

// ReadConfig returns the 20 bytes of the configuration space.
func (d *Device) ReadConfig() []byte { return nil }

// WriteConfig handles the guest's write to the configuration space.
func (d *Device) WriteConfig(offset uint32, data []byte) {}

// SetWindow gives the device its host-visible window, or takes it away.
func (d *Device) SetWindow(w Window) {}

// SetDisplay replaces the viewer; nil means none. The picture is sent again.
func (d *Device) SetDisplay(v Display) {}

// Control takes the next command of the control queue.
func (d *Device) Control(c Command) {}

// Cursor takes the next command of the cursor queue.
func (d *Device) Cursor(c Command) {}

// Pause tells the device that the queues have stopped.
func (d *Device) Pause() {}

// Resume tells the device that the queues run again.
func (d *Device) Resume() {}

// Reset forgets all that the guest made.
func (d *Device) Reset() {}

// Info describes the device.
func (d *Device) Info() Info { return Info{} }

// Capsets lists the capability sets.
func (d *Device) Capsets() []CapsetInfo { return nil }

// Contexts lists the contexts by id.
func (d *Device) Contexts() []ContextInfo { return nil }

// Resources lists the resources by id.
func (d *Device) Resources() []ResourceInfo { return nil }

// Fences lists the pending fences, oldest first.
func (d *Device) Fences() []FenceInfo { return nil }

// Stats returns the counters.
func (d *Device) Stats() Stats { return Stats{} }

// Limits returns the limits in force.
func (d *Device) Limits() Limits { return d.cfg.Limits.withDefaults() }

// SetLimits replaces the limits.
func (d *Device) SetLimits(l Limits) {}

// KillContext ends a context's renderer.
func (d *Device) KillContext(id uint32) error { return ErrNoContext }

// Screendump returns what an output shows.
func (d *Device) Screendump(output int) (*image.RGBA, error) { return nil, errors.ErrUnsupported }

// TraceFilter selects the context to record.
type TraceFilter struct {
	Capset capset.ID // 0 matches any
	Name   string    // empty matches any
}

// StartTrace takes over f, and hands it to the next matching context that is used.
func (d *Device) StartTrace(f *os.File, filter TraceFilter) error { return errors.ErrUnsupported }

// StopTrace ends the recording, and returns the id of its context, or 0 if none had matched.
func (d *Device) StopTrace() (uint32, error) { return 0, errors.ErrUnsupported }
