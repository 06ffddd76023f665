// Package capset names the capability sets of virtio-gpu and gives the layouts
// of those that Nereid reads or writes. A capability set tells a guest driver
// which command protocol a context can speak, and what the host supports of it.
package capset

import (
	"encoding/binary"
	"fmt"
)

// ID identifies a capability set (virtio 1.3, section 5.7.6.8).
type ID uint32

// The capability sets that Nereid and its own plugins serve.
const (
	Virgl   ID = 1
	Virgl2  ID = 2
	Venus   ID = 4
	Neptune ID = 7
)

// String returns the usual name of the capability set.
func (id ID) String() string {
	switch id {
	case Virgl:
		return "virgl"
	case Virgl2:
		return "virgl2"
	case Venus:
		return "venus"
	case Neptune:
		return "neptune"
	}
	return fmt.Sprintf("capset-%d", uint32(id))
}

// MaxSize is the most data that a capability set can hold: Windows offers one
// page for the reply, header included.
const MaxSize = 4096 - 24

// Set is one capability set.
type Set struct {
	ID ID
	// MaxVersion is the highest version that a guest may ask for.
	MaxVersion uint32
	// Data is what the guest reads.
	Data []byte
}

// NoOpenGL returns a virgl2 set that claims no capability. Its presence makes
// the Windows driver present through virgl copies, and its emptiness makes Mesa
// (22.3 to 26.2) fall back to software rendering.
func NoOpenGL() Set {
	return Set{ID: Virgl2, MaxVersion: 2, Data: make([]byte, 1408)}
}

const neptuneSize = 60

// NeptuneCaps is the content of the Neptune capability set.
type NeptuneCaps struct {
	// WireVersion must equal the guest driver's exactly.
	WireVersion uint32
	// Flags announces optional features. Zero describes a Direct3D 11 host.
	Flags uint32
}

// NeptuneDirect3D12 is the flag of a host that serves Direct3D 12.
const NeptuneDirect3D12 = 1 << 0

// NeptuneBoundBuffers is the flag of a host that takes blobs as the memory of dynamic buffers.
const NeptuneBoundBuffers = 1 << 7

// Set encodes c.
func (c NeptuneCaps) Set() Set {
	data := make([]byte, neptuneSize)
	binary.LittleEndian.PutUint32(data, c.WireVersion)
	binary.LittleEndian.PutUint32(data[4:], c.Flags)
	return Set{ID: Neptune, Data: data}
}

// ParseNeptune decodes the data of a Neptune capability set.
func ParseNeptune(data []byte) (NeptuneCaps, error) {
	if len(data) < neptuneSize {
		return NeptuneCaps{}, fmt.Errorf("the Neptune capset has %d bytes, not %d", len(data), neptuneSize)
	}
	return NeptuneCaps{
		WireVersion: binary.LittleEndian.Uint32(data),
		Flags:       binary.LittleEndian.Uint32(data[4:]),
	}, nil
}
