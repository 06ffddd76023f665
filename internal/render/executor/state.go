package executor

import "github.com/nereid-gpu/nereid/internal/render/executor/ring"

// This file lists the values of a saved context, which are stored data; see package saved. First
// comes a savedContext, then each API's values, then any number of savedChannels.

type savedContext struct {
	// APIs counts those whose values follow. A later release may have more.
	APIs   int         `cbor:"1,keyasint"`
	Events savedEvents `cbor:"2,keyasint"`
	Gone   ring.Gone   `cbor:"3,keyasint"`
	// Exports has the blob id of each exported object.
	Exports map[uint64]uint64 `cbor:"4,keyasint,omitempty"`
	// Failed has the ids whose creation has failed.
	Failed []uint64 `cbor:"5,keyasint,omitempty"`
}

// Place is a part of a blob.
type Place struct {
	Key    uint64 `cbor:"1,keyasint"`
	Offset uint32 `cbor:"2,keyasint,omitempty"`
	Size   uint32 `cbor:"3,keyasint,omitempty"`
}

// savedChannel is followed by Pending bytes of commands. They are deferred releases for the first,
// and a submit for each later one that is not of a ring.
type savedChannel struct {
	Ring    *savedRing `cbor:"1,keyasint,omitempty"`
	Pending uint32     `cbor:"2,keyasint,omitempty"`
	// Reply is what is left of the reply window, and ReplySize what that had at first.
	Reply     *Place `cbor:"3,keyasint,omitempty"`
	ReplySize uint32 `cbor:"4,keyasint,omitempty"`
}

type savedRing struct {
	// Create is the RING_CREATE.
	Create   []byte        `cbor:"1,keyasint"`
	Key      uint64        `cbor:"2,keyasint"`
	Position ring.Position `cbor:"3,keyasint"`
}

// savedEvents names each arm by its place in Arms, from 1.
type savedEvents struct {
	Arms      []savedArm      `cbor:"1,keyasint,omitempty"`
	Tokens    []savedToken    `cbor:"2,keyasint,omitempty"`
	Timelines []savedTimeline `cbor:"3,keyasint,omitempty"`
}

type savedArm struct {
	Token   uint64 `cbor:"1,keyasint,omitempty"`
	Claimed bool   `cbor:"2,keyasint,omitempty"`
	Fired   bool   `cbor:"3,keyasint,omitempty"`
}

type savedToken struct {
	Token      uint64   `cbor:"1,keyasint"`
	Registered uint32   `cbor:"2,keyasint,omitempty"`
	Arms       []uint32 `cbor:"3,keyasint,omitempty"`
	Early      uint32   `cbor:"4,keyasint,omitempty"`
}

type savedTimeline struct {
	Index  uint8    `cbor:"1,keyasint"`
	Arms   []uint32 `cbor:"2,keyasint,omitempty"`
	Fences []uint64 `cbor:"3,keyasint,omitempty"`
}
