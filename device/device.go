// Package device is a virtio-gpu device (virtio 1.3, section 5.7) that knows no
// socket: a transport hands it commands, and gives it a Window and a Display.
//
// It trusts neither the guest nor the plugins that render for it. Each command
// is answered. A command that needs a plugin's answer, such as a copy from GPU
// memory, waits for it with a deadline, and so do later commands that name the
// same resources. All others take effect in queue order, at once. Replies may be
// out of order, except that fences keep their order within a timeline. So a held
// fence, a slow viewer or a stuck renderer delays only what depends on it.
//
// Device.mu is the first lock after Device.saving. The locks of a link, the replies, the screen, the
// mapper, guest memory and the clock come after it, and whoever holds one of those
// does not take Device.mu. A copy of pixels lends it to turns; see loan.
// Command.Complete is called with the replies' lock held.
//
// Structs here may gain fields, and sets of constants new values. The interfaces
// that a transport implements gain no methods: a new ability is a further
// interface, which the device looks for.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"log/slog"
	"math/bits"
	"os"
	"sync"
	"sync/atomic"

	"github.com/google/btree"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/awake"
	"github.com/nereid-gpu/nereid/renderer"
	"github.com/nereid-gpu/nereid/virtqueue"
)

const maxRefreshRate = 240

// Config is what a device is made from. Zero fields stand for defaults.
type Config struct {
	// Plugins serve the capability sets. No two may serve the same one.
	Plugins []renderer.Plugin
	// HostMemory is the size of the host-visible window, a power of two. Default 8 GiB.
	HostMemory uint64
	// Outputs is the number of monitors, 1 to 16. Default 1.
	Outputs int
	// RefreshRate is in Hz, up to 240. Default 60.
	RefreshRate int
	// Resolution is the size of each output until the viewer asks for another.
	// By default it is the viewer's first size, or 1280 by 800 with no viewer.
	Resolution image.Point
	// LargeModes offers modes whose frame is over 16 MiB to the Windows driver
	// too. Other drivers always get them.
	LargeModes bool
	// DMABuf sends frames that are dma-bufs to the viewer as such.
	DMABuf bool
	// LossySave lets Save go on without the contexts that cannot be saved. Their
	// programs find their GPU lost after a restore.
	LossySave bool
	// Limits bounds what the guest may hold.
	Limits Limits
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// OnEvent, if set, is called for each event, from any goroutine. It must
	// neither block nor call the device.
	OnEvent func(Event)
}

func (c *Config) fill() error {
	c.HostMemory = cmp.Or(c.HostMemory, 8<<30)
	c.Outputs = cmp.Or(c.Outputs, 1)
	c.RefreshRate = cmp.Or(c.RefreshRate, 60)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	switch {
	case bits.OnesCount64(c.HostMemory) != 1 || c.HostMemory < uint64(os.Getpagesize()):
		return fmt.Errorf("host memory of %d bytes is not a power of two of at least a page; try --hostmem=8G", c.HostMemory)
	case c.Outputs < 1 || c.Outputs > virtiogpu.MaxScanouts:
		return fmt.Errorf("a device has 1 to %d outputs, not %d", virtiogpu.MaxScanouts, c.Outputs)
	case c.Resolution != (image.Point{}) && (min(c.Resolution.X, c.Resolution.Y) < 1 || max(c.Resolution.X, c.Resolution.Y) > maxSide):
		return fmt.Errorf("a resolution is 1x1 to %dx%[1]d, not %dx%d", maxSide, c.Resolution.X, c.Resolution.Y)
	case c.RefreshRate < 1 || c.RefreshRate > maxRefreshRate:
		return fmt.Errorf("the refresh rate must be 1 to %d Hz, not %d", maxRefreshRate, c.RefreshRate)
	}
	return nil
}

// Device is one virtio-gpu device. Its methods may be called from any goroutine.
type Device struct {
	// windows is set while the guest runs the Windows driver.
	windows atomic.Bool

	cfg     Config
	log     *slog.Logger
	plugins []*plugin
	keeper  *plugin   // that owns resources, or nil
	capsets []*served // by id

	// These have their own locks, which are taken after mu, so that a long copy
	// under mu delays neither a fence nor the viewer.
	memory  virtqueue.Memory
	replies replies
	screen  *screen
	mapper  mapper
	loan    loan
	clock   awake.Clock    // for deadlines; it stands still while the VM is paused or the process stopped
	links   sync.WaitGroup // the goroutines that talk to plugins
	queued  atomic.Int64   // bytes in the queues of all links

	// saving is held by Save and Restore, and by what must not happen during them. It comes before mu.
	saving sync.Mutex

	mu          sync.Mutex // never held while waiting for anything
	closed      bool
	paused      bool
	off3D       bool
	lossySave   bool
	frozen      bool   // the contexts have been restored, and wait for Resume
	saveError   string // of the last Save or Restore
	limits      Limits
	stats       Stats
	serial      uint64 // the last number given to a resource, a context or a call
	current     request
	contexts    map[uint32]*context
	ended       []ContextInfo // failed and destroyed, oldest first
	resources   map[uint32]*resource
	resourceIDs *btree.BTreeG[uint32]  // in order, so that a page of them is quick to list
	allocations map[uint64]*allocation // by key
	fenceCheck  *awake.Timer           // pending while fences are over a limit
	window      *blob.Window
	scanouts    []scanout
	cursors     []cursorSource // by output
	attachments uint64         // of resources to contexts
	running     map[*link]struct{}
	overflow    bool    // a link's queue has passed its bounds
	account     account // of the whole VM
	host        hostShare
	waiting     waitList
	spare       *blob.Memory // for the next copy through a plugin
	trace       *trace

	// Since the last reset:
	used        bool // a command has come
	rendered    bool // a Neptune renderer was started
	unusedReads int  // reads of the Neptune capset before that
}

// New makes a device. It starts no renderer until the guest needs one.
func New(cfg Config) (*Device, error) {
	if err := cfg.fill(); err != nil {
		return nil, err
	}
	d := &Device{
		cfg:         cfg,
		log:         cfg.Logger,
		lossySave:   cfg.LossySave,
		limits:      cfg.Limits.withDefaults(),
		contexts:    map[uint32]*context{},
		resources:   map[uint32]*resource{},
		resourceIDs: btree.NewOrderedG[uint32](32),
		allocations: map[uint64]*allocation{},
		window:      blob.NewWindow(cfg.HostMemory),
		scanouts:    make([]scanout, cfg.Outputs),
		cursors:     make([]cursorSource, cfg.Outputs),
		running:     map[*link]struct{}{},
		host:        newHostShare(),
	}
	d.screen = d.newScreen()
	if err := d.addPlugins(cfg.Plugins); err != nil {
		return nil, err
	}
	return d, nil
}

// Close forgets all that the guest made, and waits until the renderers have
// ended. The transport must unblock its Window and Display itself.
func (d *Device) Close() error {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.mu.Lock()
	d.closed = true
	d.forget()
	d.dropTrace()
	d.mu.Unlock()
	d.SetDisplay(nil)
	d.SetWindow(nil)
	d.screen.wait()
	d.mapper.wait()
	d.links.Wait()
	return d.memory.Close()
}

// Memory returns the guest's RAM, which the transport fills in and keeps current.
func (d *Device) Memory() *virtqueue.Memory { return &d.memory }

// Features returns the virtio-gpu feature bits to offer.
func (d *Device) Features() uint64 {
	return virtiogpu.FeatureVirgl | virtiogpu.FeatureEDID | virtiogpu.FeatureResourceUUID |
		virtiogpu.FeatureResourceBlob | virtiogpu.FeatureContextInit
}

// HostMemory returns the size of the host-visible window.
func (d *Device) HostMemory() uint64 { return d.cfg.HostMemory }

// ReadConfig returns the 20 bytes of the configuration space.
func (d *Device) ReadConfig() []byte {
	return virtiogpu.Append(nil, virtiogpu.Config{
		NumScanouts:   uint32(d.cfg.Outputs),
		NumCapsets:    uint32(len(d.capsets)),
		BlobAlignment: uint32(os.Getpagesize()),
	})
}

// WriteConfig takes the guest's write to the configuration space. The only
// writable field clears events, and the one event there is, a change of the
// viewer's size, is raised and cleared by the monitor; so nothing changes.
func (d *Device) WriteConfig(uint32, []byte) {}

// SetWindow gives the device its host-visible window, or takes it away.
func (d *Device) SetWindow(w Window) { d.mapper.setWindow(w) }

// SetDisplay replaces the viewer, and sends it the picture. Nil means none. A
// call to the old one may still be in progress.
func (d *Device) SetDisplay(v Display) { d.screen.setDisplay(v) }

// Pause tells the device that the queues have stopped. All state is kept,
// renderers run on, and the deadlines of commands wait.
func (d *Device) Pause() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.paused = true
	d.clock.Pause()
	if d.keeper != nil {
		_ = d.memory.Access(func(v virtqueue.View) error { // fails only if the monitor has cut its own log short
			v.WroteAll()
			return nil
		})
	}
}

// Resume tells the device that the queues run again.
func (d *Device) Resume() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.paused {
		d.paused = false
		d.clock.Resume()
		d.screen.repaint()
		if d.frozen {
			d.frozen = false
			d.thaw()
		}
		d.runWaiting()
	}
}

// Reset forgets all that the guest made, and the commands not yet answered. It
// does not unmap blobs: a monitor empties the window by itself at a reset. It
// returns once a plugin that has guest RAM has ended, or after a second at most.
func (d *Device) Reset() {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.mu.Lock()
	d.paused = false
	d.clock.Resume()
	used := d.used
	d.forget()
	if d.keeper != nil {
		defer d.keeper.ending.await() // keeps a last transfer out of the next boot's memory
	}
	defer d.mu.Unlock()
	if used { // QEMU resets a device several times in a row
		d.stats.Resets++
		d.log.Info("device reset")
		d.emit(Event{Kind: EventReset})
	}
}

func (d *Device) forget() {
	d.replies.forget()
	d.fenceCheck.Stop()
	d.fenceCheck = nil
	d.mapper.forget()
	d.waiting = waitList{}
	for i := range d.scanouts {
		d.disable(i)
		d.cursors[i].change(surface{}, image.Point{})
	}
	d.screen.hideCursors()
	for _, c := range d.contexts {
		d.destroyContext(c)
	}
	for _, p := range d.plugins {
		p.stop(errors.New("the device was reset"))
	}
	for id, ok := d.resourceIDs.Max(); ok; id, ok = d.resourceIDs.Max() {
		d.freeResource(d.resources[id])
	}
	d.spare.Release()
	d.spare = nil
	d.window = blob.NewWindow(d.cfg.HostMemory)
	d.used, d.rendered, d.unusedReads, d.frozen = false, false, 0, false
}

func (d *Device) emit(e Event) {
	if d.cfg.OnEvent != nil {
		d.cfg.OnEvent(e)
	}
}

func (d *Device) nextSerial() uint64 {
	d.serial++
	return d.serial
}
