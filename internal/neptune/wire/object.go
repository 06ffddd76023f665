package wire

import (
	"fmt"
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// MaxSlots is the most objects that one Direct3D 11 call binds in one array.
const MaxSlots = d3d.D3D11_COMMONSHADER_INPUT_RESOURCE_SLOT_COUNT

// Ref tells a guest which id an object is filed under.
type Ref struct {
	ID d3d.ID
	// Primary is the oldest live id of the same object.
	Primary d3d.ID
	Type    d3d.Interface
}

// Input is a non-NULL object that a command names.
type Input struct {
	// Slot is where the message holds the id.
	Slot *d3d.ID
	Type d3d.Interface
}

// Output is an object that a call may return.
type Output struct {
	// Slot is where the message holds the id, or nil for a NULL parameter.
	Slot   *d3d.ID
	Minted d3d.ID
	Type   d3d.Interface
	// Ref is what the reply says of it, if the method has refs.
	Ref Ref
}

// Object walks the id of an input object.
func Object(c *Coder, name string, p *d3d.ID, of d3d.Interface, null Null) {
	if c.mode == encoding && c.depth > 0 && c.Resolve != nil {
		p = new(c.Resolve(*p))
	}
	Int(c, name, p)
	switch {
	case c.mode != decoding || c.replying:
	case *p != 0:
		c.Inputs = append(c.Inputs, Input{p, of})
	case null == Required:
		c.Missing = name
	}
}

// Objects walks an array of input objects.
func Objects(c *Coder, name string, p *[]d3d.ID, count uint64, of d3d.Interface) {
	c.inflate(*p, count)
	List(c, name, p, count, func(c *Coder, _ string, id *d3d.ID) { Object(c, "", id, of, Nullable) })
}

// Inflation returns the bytes that a version 1 guest adds to the size of a
// command for a NULL array of objects.
func Inflation(v Version, count uint64) int {
	if v >= V2 || count > MaxSlots {
		return 0
	}
	return 8 * int(count)
}

func (c *Coder) inflate(ids []d3d.ID, count uint64) {
	if c.mode == encoding && ids == nil {
		c.unsent += uint64(Inflation(c.Version, count))
	}
}

// CoversSlots is Covers for a parameter that binds objects to slots. A host
// spells NULL out as empty slots, because its library might follow the pointer.
// With keep, a count of all ones asks to leave the slots as they are.
func CoversSlots(c *Coder, name string, p *[]d3d.ID, count uint64, keep bool) {
	switch {
	case *p == nil && keep && count == math.MaxUint32:
	case *p == nil && c.Host && count > 0 && count <= MaxSlots:
		*p = make([]d3d.ID, count)
	default:
		Covers(c, name, *p, count, Optional)
	}
}

// OutObject walks the id that a guest mints for a result.
func OutObject(c *Coder, name string, p **d3d.ID, of d3d.Interface, null Null) {
	id := At(*p)
	if c.mode == encoding && c.Mint != nil && *p != nil {
		id = c.Mint()
	}
	Int(c, name, &id)
	// Only version 2 hands the library a NULL, and only where it expects one.
	if c.mode == decoding && (id != 0 || null == Required || c.Version < V2) {
		*p = &id
	}
	if c.mode != printing {
		c.Outputs = append(c.Outputs, Output{Slot: *p, Minted: id, Type: of})
	}
}

// OutObjects walks an array of minted ids.
func OutObjects(c *Coder, name string, p *[]d3d.ID, count uint64, of d3d.Interface) {
	c.inflate(*p, count)
	List(c, name, p, count, func(c *Coder, _ string, slot *d3d.ID) {
		id := *slot
		if c.mode == encoding && c.Mint != nil {
			id = c.Mint()
		}
		Int(c, "", &id)
		store(c, slot, id)
		if c.mode != printing {
			c.Outputs = append(c.Outputs, Output{Slot: slot, Minted: id, Type: of})
		}
	})
	if c.mode == encoding {
		*p = sent(c, name, *p, count)
	}
}

// CoversOutputs is Covers for minted ids, of which version 2 allows none to spare.
func CoversOutputs(c *Coder, name string, ids []d3d.ID, count uint64, null Null) {
	if c.mode == decoding && c.Version >= V2 && uint64(len(ids)) > count {
		c.failf(name, "has %d ids but a count of %d", len(ids), count)
	}
	Covers(c, name, ids, count, null)
}

// ObjectRef walks the ref of the next output object, in version 2.
func ObjectRef(c *Coder, name string) {
	if c.Version < V2 || c.nextRef == len(c.Outputs) {
		return
	}
	ref := &c.Outputs[c.nextRef].Ref
	c.nextRef++
	if c.mode == printing {
		c.text(name, fmt.Sprintf(`{"id":"%#x","primary_id":"%#x","type":%d}`, ref.ID, ref.Primary, ref.Type))
		return
	}
	Int(c, name, &ref.ID)
	Int(c, name, &ref.Primary)
	store(c, &ref.Type, d3d.Interface(c.word(name, 8, uint64(ref.Type))))
}

// ObjectRefs walks the refs of an array: as many as the command had ids.
func ObjectRefs(c *Coder, name string, ids []d3d.ID) {
	if c.Version >= V2 {
		Fixed(c, name, ids, func(c *Coder, _ string, _ *d3d.ID) { ObjectRef(c, "") })
	}
}
