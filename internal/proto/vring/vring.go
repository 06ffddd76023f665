// Package vring is the memory layout of a split virtqueue (virtio 1.3, section
// 2.7), shared by the device's side and the driver's.
package vring

// Feature bits of the transport and the rings (virtio 1.3, section 6).
const (
	FeatureIndirectDesc   uint64 = 1 << 28
	FeatureEventIdx       uint64 = 1 << 29
	FeatureVersion1       uint64 = 1 << 32
	FeatureAccessPlatform uint64 = 1 << 33
	FeatureRingPacked     uint64 = 1 << 34
	FeatureInOrder        uint64 = 1 << 35
)

// Descriptor flags.
const (
	DescNext     = 1
	DescWrite    = 2
	DescIndirect = 4
)

// Quiet is the one flag of either ring: NO_INTERRUPT in the available ring and
// NO_NOTIFY in the used ring.
const Quiet = 1

// DescSize is the size of a descriptor in bytes.
const DescSize = 16

// Offsets of the two fields that begin either ring.
const (
	Flags = 0
	Index = 2
)

// AvailEntry returns the offset of a slot in the available ring. The slot after
// the last is used_event.
func AvailEntry(slot uint16) int { return 4 + 2*int(slot) }

// UsedEntry returns the offset of a slot in the used ring. The slot after the
// last is avail_event.
func UsedEntry(slot uint16) int { return 4 + 8*int(slot) }

// AvailSize returns the size in bytes of the available ring of a queue.
func AvailSize(size uint16) int { return AvailEntry(size) + 2 }

// UsedSize returns the size in bytes of the used ring of a queue.
func UsedSize(size uint16) int { return UsedEntry(size) + 2 }

// NeedEvent reports whether an index that moved from old to now passed event.
func NeedEvent(event, now, old uint16) bool { return now-event-1 < now-old }
