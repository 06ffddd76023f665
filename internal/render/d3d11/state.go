package d3d11

import (
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// This file lists the values in which Direct3D 11's part of a context is saved. They are stored
// data; see package saved. They are steps that build the context again. Each object that a step makes
// takes the next number, from 1, and later steps name it by that.

// A step has one field set.
type step struct {
	Call *savedCall `cbor:"1,keyasint,omitempty"`
	Open *savedOpen `cbor:"2,keyasint,omitempty"`
	// Immediate and NewState make the immediate context, and an empty context state, of an object's device.
	Immediate uint32       `cbor:"3,keyasint,omitempty"`
	NewState  uint32       `cbor:"4,keyasint,omitempty"`
	Device    *savedDevice `cbor:"5,keyasint,omitempty"`
	Query     *savedQuery  `cbor:"6,keyasint,omitempty"`
	// Resource is followed by the resource's contents, unless they are in shared memory.
	Resource *savedResource `cbor:"7,keyasint,omitempty"`
	ID       *savedID       `cbor:"8,keyasint,omitempty"`
	Fence    *savedFence    `cbor:"9,keyasint,omitempty"`
	// Skips says that the predicate of this immediate context is met.
	Skips uint32 `cbor:"10,keyasint,omitempty"`
	End   bool   `cbor:"11,keyasint,omitempty"`
}

// savedCall is followed by Size bytes of commands in the context's wire version.
type savedCall struct {
	Size uint32 `cbor:"1,keyasint"`
	// Names has the ids in the commands. They stand for their objects only during this step.
	Names []savedID `cbor:"2,keyasint,omitempty"`
	// Results has the ids under which the commands file the objects that this step makes.
	Results []uint64 `cbor:"3,keyasint,omitempty"`
	// On, unless it is 0, is the device context that takes all the commands, whichever they name. An
	// UPDATE among them has the layout of wire version 2, and may have flagMapped.
	On uint32 `cbor:"4,keyasint,omitempty"`
}

type savedID struct {
	ID     uint64 `cbor:"1,keyasint"`
	Object uint32 `cbor:"2,keyasint"`
	// Interface is the protocol's number for it.
	Interface     uint8  `cbor:"3,keyasint"`
	Registrations uint32 `cbor:"4,keyasint,omitempty"`
}

// savedOpen makes a texture on shared memory, on the device of the object Of.
type savedOpen struct {
	Of  uint32 `cbor:"1,keyasint"`
	Key uint64 `cbor:"2,keyasint"`
	// Format is a DXGI format. It matters for a surface of the kernel driver's.
	Format uint32 `cbor:"3,keyasint"`
}

// savedDevice comes after the first object of each device.
type savedDevice struct {
	Of        uint32         `cbor:"1,keyasint"`
	Abilities dxvk.Abilities `cbor:"2,keyasint"`
	// Clock is above every timestamp that the program has been given.
	Clock     uint64 `cbor:"3,keyasint"`
	Frequency uint64 `cbor:"4,keyasint"`
}

type savedQuery struct {
	Object uint32 `cbor:"1,keyasint"`
	// Result is nil for a query that has never been issued. For one that is Begun, it is the part so far.
	Result []byte     `cbor:"2,keyasint,omitempty"`
	Begun  bool       `cbor:"3,keyasint,omitempty"`
	Slot   *savedSlot `cbor:"4,keyasint,omitempty"`
}

// savedSlot is a feedback slot. Only a query's has the last two fields.
type savedSlot struct {
	ID      uint64         `cbor:"1,keyasint"`
	Place   executor.Place `cbor:"2,keyasint"`
	Wanted  uint32         `cbor:"3,keyasint,omitempty"`
	Version uint32         `cbor:"4,keyasint,omitempty"`
}

type savedResource struct {
	Object uint32 `cbor:"1,keyasint"`
	// Blobs has the key of each bound blob by its cookie, and LivesOn the cookie of the one that the guest appends to.
	Blobs   map[uint32]uint64 `cbor:"2,keyasint,omitempty"`
	LivesOn *uint32           `cbor:"3,keyasint,omitempty"`
	Maps    []savedMap        `cbor:"4,keyasint,omitempty"`
	// Streamed is the bytes that stream output has written, and Stride that of their vertices.
	Streamed  uint32 `cbor:"5,keyasint,omitempty"`
	Stride    uint32 `cbor:"6,keyasint,omitempty"`
	MutexKey  uint64 `cbor:"7,keyasint,omitempty"`
	MutexHeld bool   `cbor:"8,keyasint,omitempty"`
}

// savedMap is a MAP that waits for its UNMAP. Its bytes are in the guest's blob.
type savedMap struct {
	Context     uint32 `cbor:"1,keyasint"`
	Subresource uint32 `cbor:"2,keyasint,omitempty"`
	How         uint32 `cbor:"3,keyasint,omitempty"`
	Size        uint32 `cbor:"4,keyasint,omitempty"`
	InPlace     bool   `cbor:"5,keyasint,omitempty"`
}

// savedFence comes after the fence's ids.
type savedFence struct {
	ID        uint64      `cbor:"1,keyasint"`
	Completed uint64      `cbor:"2,keyasint,omitempty"`
	Slots     []savedSlot `cbor:"3,keyasint,omitempty"`
	// Waits has pairs of a value and the number of an arm.
	Waits [][2]uint64 `cbor:"4,keyasint,omitempty"`
}
