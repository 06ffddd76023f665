package pci

import (
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// Kinds of virtio capability (4.1.4).
const (
	capCommon = 1
	capNotify = 2
	capISR    = 3
	capDevice = 4
	capShared = 8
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

// Registers is a part of a BAR. Each access is made once, with a width of 1, 2 or 4 bytes.
type Registers interface {
	Load(at, width int) uint32
	Store(at, width int, value uint32)
}

// A Place is a part of a BAR.
type Place struct {
	BAR          int
	Offset, Size uint64
}

// Function is a virtio-gpu PCI function, however its registers are reached. It has
// the methods of frontend.Transport that need nothing but those.
type Function struct {
	common, notify, isr, device Registers
	notifyStep                  uint32
	doorbells                   [2]int // offsets in notify
}

// Find walks the capability list in a configuration space, and has open reach each
// structure. It returns where the host-visible window is; its size is 0 if there is none.
func (f *Function) Find(config [256]byte, open func(Place) (Registers, error)) (window Place, err error) {
	const firstCapability, vendorSpecific, longest = 0x34, 9, 24
	space, le := append(config[:], make([]byte, longest)...), binary.LittleEndian
	structures := map[byte]*Registers{capCommon: &f.common, capNotify: &f.notify, capISR: &f.isr, capDevice: &f.device}
	for at, hops := space[firstCapability], 0; at != 0 && hops < 64; at, hops = space[int(at)+1], hops+1 {
		c := space[at:]
		kind, id := c[3], c[5]
		place := Place{int(c[4]), uint64(le.Uint32(c[8:])), uint64(le.Uint32(c[12:]))}
		switch {
		case c[0] != vendorSpecific:
		case kind == capShared && id == virtiogpu.ShmHostVisible:
			window = Place{place.BAR, place.Offset | uint64(le.Uint32(c[16:]))<<32, place.Size | uint64(le.Uint32(c[20:]))<<32}
		case structures[kind] != nil:
			if *structures[kind], err = open(place); err != nil {
				return window, err
			}
			if delete(structures, kind); kind == capNotify {
				f.notifyStep = le.Uint32(c[16:])
			}
		}
	}
	if len(structures) > 0 {
		return window, errors.New("it lacks a virtio 1 capability")
	}
	return window, nil
}

// TakeInterrupt lowers the INTx line, and says what it was raised for (4.1.4.5).
func (f *Function) TakeInterrupt() (queues, config bool) {
	cause := f.isr.Load(0, 1)
	return cause&1 != 0, cause&2 != 0
}

// ClearEvents writes events_clear.
func (f *Function) ClearEvents(events uint32) { f.device.Store(4, 4, events) }

func (f *Function) store64(at int, value uint64) {
	f.common.Store(at, 4, uint32(value))
	f.common.Store(at+4, 4, uint32(value>>32))
}

// Features implements frontend.Transport.
func (f *Function) Features() (features uint64) {
	for half := range uint32(2) {
		f.common.Store(deviceFeatureSelect, 4, half)
		features |= uint64(f.common.Load(deviceFeature, 4)) << (32 * half)
	}
	return features
}

// Config implements frontend.Transport.
func (f *Function) Config() (virtiogpu.Config, error) {
	return virtiogpu.Config{EventsRead: f.device.Load(0, 4), NumScanouts: f.device.Load(8, 4), NumCapsets: f.device.Load(12, 4)}, nil
}

// QueueSize implements frontend.Transport.
func (f *Function) QueueSize(queue int) uint16 {
	f.common.Store(queueSelect, 2, uint32(queue))
	return uint16(f.common.Load(queueSize, 2))
}

// StartQueues accepts features, sets up both queues and lets the device run (3.1.1).
func (f *Function) StartQueues(features uint64, rings [2]frontend.Ring) error {
	const found = statusAcknowledge | statusDriver
	f.common.Store(deviceStatus, 1, found)
	for half := range uint32(2) {
		f.common.Store(driverFeatureSelect, 4, half)
		f.common.Store(driverFeature, 4, uint32(features>>(32*half)))
	}
	f.common.Store(deviceStatus, 1, found|statusFeaturesOK)
	if f.common.Load(deviceStatus, 1)&statusFeaturesOK == 0 {
		return fmt.Errorf("the device refuses features %#x", features)
	}
	for i, r := range rings {
		f.common.Store(queueSelect, 2, uint32(i))
		f.common.Store(queueSize, 2, uint32(r.Size))
		f.store64(queueDesc, r.Desc)
		f.store64(queueDriver, r.Avail)
		f.store64(queueDevice, r.Used)
		f.doorbells[i] = int(f.common.Load(queueNotifyOff, 2)) * int(f.notifyStep)
		f.common.Store(queueEnable, 2, 1)
	}
	f.common.Store(deviceStatus, 1, found|statusFeaturesOK|statusDriverOK)
	return nil
}

// Kick implements frontend.Transport.
func (f *Function) Kick(queue int) { f.notify.Store(f.doorbells[queue], 2, uint32(queue)) }

// Reset implements frontend.Transport.
func (f *Function) Reset() error {
	f.common.Store(deviceStatus, 1, 0)
	for deadline := time.Now().Add(time.Minute); f.common.Load(deviceStatus, 1) != 0; time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return errors.New("the device does not finish its reset")
		}
	}
	return nil
}
