// Package pci drives a virtio-gpu PCI device from user space in a Linux guest, with
// no GPU driver in the kernel (virtio 1.3, section 4.1). Like the Windows driver,
// it takes its interrupts over INTx.
//
// It needs root, the uio_pci_generic module, and a machine with no IOMMU.
package pci

import (
	"encoding/binary"
	"fmt"
	"os"
	"sync"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Device is the guest's virtio-gpu device. It implements frontend.Transport.
type Device struct {
	path        string // in sysfs
	config, uio *os.File
	bars        [6][]byte
	ram         []byte
	frames      []uint64 // the guest physical address of each page of ram

	Function
	window []byte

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
			queues, config := d.TakeInterrupt()
			if queues && l != nil {
				(*l).Interrupt(frontend.ControlQueue)
				(*l).Interrupt(frontend.CursorQueue)
			}
			if config {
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

// RAM implements frontend.Transport.
func (d *Device) RAM() []byte { return d.ram }

// Addr implements frontend.Transport.
func (d *Device) Addr(offset uint64) uint64 {
	return d.frames[offset/frontend.PageSize] + offset%frontend.PageSize
}

// Window implements frontend.Transport.
func (d *Device) Window() []byte { return d.window }

// Start implements frontend.Transport.
func (d *Device) Start(features uint64, rings [2]frontend.Ring, l frontend.Listener) error {
	d.listener.Store(&l)
	return d.StartQueues(features, rings)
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
