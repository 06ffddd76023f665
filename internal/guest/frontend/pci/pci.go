// Package pci drives a virtio-gpu PCI device from user space in a Linux guest, with
// no GPU driver in the kernel (virtio 1.3, section 4.1). Like the Windows driver,
// it takes its interrupts over INTx.
//
// It needs root, the uio_pci_generic module, and a machine with no IOMMU.
package pci

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Offsets in the common configuration structure (4.1.4.3).
const (
	deviceFeatureSelect = 0
	deviceFeature       = 4
	driverFeatureSelect = 8
	driverFeature       = 12
	deviceStatus        = 20
	queueSelect         = 22
	queueSize           = 24
	queueEnable         = 28
	queueNotifyOff      = 30
	queueDesc           = 32
	queueDriver         = 40
	queueDevice         = 48
)

// Bits of the device's status (2.1).
const (
	statusAcknowledge = 1
	statusDriver      = 2
	statusDriverOK    = 4
	statusFeaturesOK  = 8
)

// Bits of the interrupt status (4.1.4.5).
const (
	isrQueue  = 1
	isrConfig = 2
)

// Device is the guest's virtio-gpu device. It implements frontend.Transport.
type Device struct {
	path        string // in sysfs
	config, uio *os.File
	bars        [6][]byte
	ram         []byte
	frames      []uint64 // the guest physical address of each page of ram

	common, notify, isr, device registers
	notifyStep                  uint32
	window                      []byte
	doorbells                   [2]int // offsets in notify

	listener   atomic.Pointer[frontend.Listener]
	interrupts atomic.Uint64
	changed    chan struct{}
	handler    sync.WaitGroup
}

// Open takes the first virtio-gpu device from the kernel, and pins ram bytes of
// memory for its driver.
func Open(ram int) (*Device, error) {
	d := &Device{changed: make(chan struct{}, 1)}
	if err := d.open(ram); err != nil {
		d.release()
		return nil, fmt.Errorf("virtio-gpu on PCI: %w", err)
	}
	d.handler.Go(d.handleInterrupts)
	return d, nil
}

func (d *Device) open(ram int) error {
	if err := d.claim(); err != nil {
		return err
	}
	if err := d.findStructures(); err != nil {
		return err
	}
	if err := d.pin(ram); err != nil {
		return err
	}
	if err := d.enable(); err != nil {
		return err
	}
	return d.Reset()
}

// enable turns on memory, bus mastering and INTx.
func (d *Device) enable() error {
	const command, memory, busMaster = 4, 2, 4
	_, err := d.config.WriteAt(binary.LittleEndian.AppendUint16(nil, memory|busMaster), command)
	return err
}

func (d *Device) handleInterrupts() {
	for {
		var count [4]byte
		_, err := d.uio.Read(count[:])
		l := d.listener.Load()
		if err == nil {
			d.interrupts.Add(1)
			cause := d.isr.load8(0) // reading lowers the line
			if cause&isrQueue != 0 && l != nil {
				(*l).Interrupt(frontend.ControlQueue)
				(*l).Interrupt(frontend.CursorQueue)
			}
			if cause&isrConfig != 0 {
				select {
				case d.changed <- struct{}{}:
				default:
				}
			}
			// The kernel masks INTx at each interrupt, in the command register's upper half.
			_, err = d.config.WriteAt([]byte{0}, 5)
		}
		if err != nil {
			if l != nil {
				(*l).Lost(err)
			}
			return
		}
	}
}

// Interrupts returns the number of INTx interrupts so far.
func (d *Device) Interrupts() uint64 { return d.interrupts.Load() }

// ConfigChanged has a value after a configuration interrupt.
func (d *Device) ConfigChanged() <-chan struct{} { return d.changed }

// ClearEvents writes events_clear.
func (d *Device) ClearEvents(events uint32) { d.device.store32(4, events) }

// RAM implements frontend.Transport.
func (d *Device) RAM() []byte { return d.ram }

// Addr implements frontend.Transport.
func (d *Device) Addr(offset uint64) uint64 {
	return d.frames[offset/frontend.PageSize] + offset%frontend.PageSize
}

// Window implements frontend.Transport.
func (d *Device) Window() []byte { return d.window }

// Features implements frontend.Transport.
func (d *Device) Features() (features uint64) {
	for half := range uint32(2) {
		d.common.store32(deviceFeatureSelect, half)
		features |= uint64(d.common.load32(deviceFeature)) << (32 * half)
	}
	return features
}

// Config implements frontend.Transport.
func (d *Device) Config() (virtiogpu.Config, error) {
	return virtiogpu.Config{EventsRead: d.device.load32(0), NumScanouts: d.device.load32(8), NumCapsets: d.device.load32(12)}, nil
}

// QueueSize implements frontend.Transport.
func (d *Device) QueueSize(queue int) uint16 {
	d.common.store16(queueSelect, uint16(queue))
	return d.common.load16(queueSize)
}

// Start implements frontend.Transport (3.1.1).
func (d *Device) Start(features uint64, rings [2]frontend.Ring, l frontend.Listener) error {
	const found = statusAcknowledge | statusDriver
	d.listener.Store(&l)
	d.common.store8(deviceStatus, found)
	for half := range uint32(2) {
		d.common.store32(driverFeatureSelect, half)
		d.common.store32(driverFeature, uint32(features>>(32*half)))
	}
	d.common.store8(deviceStatus, found|statusFeaturesOK)
	if d.common.load8(deviceStatus)&statusFeaturesOK == 0 {
		return fmt.Errorf("the device refuses features %#x", features)
	}
	for i, r := range rings {
		d.common.store16(queueSelect, uint16(i))
		d.common.store16(queueSize, r.Size)
		d.common.store64(queueDesc, r.Desc)
		d.common.store64(queueDriver, r.Avail)
		d.common.store64(queueDevice, r.Used)
		d.doorbells[i] = int(d.common.load16(queueNotifyOff)) * int(d.notifyStep)
		d.common.store16(queueEnable, 1)
	}
	d.common.store8(deviceStatus, found|statusFeaturesOK|statusDriverOK)
	return nil
}

// Kick implements frontend.Transport.
func (d *Device) Kick(queue int) { d.notify.store16(d.doorbells[queue], uint16(queue)) }

// Reset implements frontend.Transport.
func (d *Device) Reset() error {
	d.common.store8(deviceStatus, 0)
	for deadline := time.Now().Add(time.Minute); d.common.load8(deviceStatus) != 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("the device does not finish its reset")
		}
	}
	return nil
}

// Close resets the device and frees its memory, which nobody may touch again.
func (d *Device) Close() error {
	err := d.Reset()
	d.release()
	return err
}

func (d *Device) release() {
	unixfd.Close(d.uio)
	d.handler.Wait()
	unixfd.Close(d.config)
	for _, bar := range d.bars {
		unixfd.Unmap(bar)
	}
	unixfd.Unmap(d.ram)
}
