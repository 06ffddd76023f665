package dispatch

import (
	"encoding/binary"
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

var le = binary.LittleEndian

// directFunc is the generated draw path of one method. It decodes and checks a
// command's body, fills in r, and returns the words that it used. If anything
// is amiss it returns 0, and the general path works out what.
type directFunc func(s *Stream, r *[maxRecord]uint64, body []byte) int

// directRoutes finds a directFunc by interface id and method index.
type directRoutes [256]*[256]directFunc

var noDirectFuncs [256]directFunc

func newDirectRoutes(hooks *Hooks) (d directRoutes) {
	for i := range d {
		d[i] = &noDirectFuncs
	}
	for op, r := range routes() {
		if r.direct == nil || hooks.byOp[op] != nil {
			continue
		}
		of := uint8(op >> 8)
		if d[of] == &noDirectFuncs {
			d[of] = new([256]directFunc)
		}
		d[of][uint8(op)] = r.direct
	}
	return d
}

// queueDirect queues the draw calls at the start of b, and returns the rest.
func (s *Stream) queueDirect(b []byte) []byte {
	const methodWithoutFlags = 0xFF00
	for len(b) >= transport.HeaderSize {
		typeAndFlags, id := le.Uint64(b), d3d.ID(le.Uint64(b[8:]))
		if typeAndFlags>>16 != methodWithoutFlags || id == 0 {
			break
		}
		direct := s.table.direct[uint8(typeAndFlags>>8)][uint8(typeAndFlags)]
		if direct == nil || id != s.targetID && !s.retarget(id) {
			break
		}
		if s.used >= batchWords {
			s.Sync()
		}
		size := int(le.Uint32(b[16:]))
		if size < transport.HeaderSize || size > len(b) || size%4 != 0 {
			break
		}
		r := s.record()
		r[1] = s.target.ptr
		words := direct(s, r, b[transport.HeaderSize:size])
		if words == 0 {
			break
		}
		s.used += words
		s.calls++
		b = b[size:]
	}
	return b
}

// retarget sends draw calls to the context id, as the latest version of its
// interface that it is known to have.
func (s *Stream) retarget(id d3d.ID) bool {
	o := s.buckets.find(id)
	if o == nil || !o.Type.Is(d3d.ID3D11DeviceContext) {
		return false
	}
	if o.lock != s.lock {
		s.switchTo(o.lock)
	}
	s.targetID, s.target = id, &o.own
	for v := s.target; v != nil; v = v.next.Load() {
		if v.rank > s.target.rank {
			s.target = v
		}
	}
	return true
}

// object returns the view of id whose rank is from first to first+span, or nil.
// The object must be of the target's device.
func (s *Stream) object(id uint64, first, span uint8) *view {
	if id == 0 {
		return &nullView
	}
	o := s.buckets.find(d3d.ID(id))
	if o == nil || o.own.device != s.target.device {
		return nil
	}
	return o.own.find(first, span)
}

// objects resolves an array of ids, as object does, into pointers.
func (s *Stream) objects(pointers []uint64, ids []byte, first, span uint8) bool {
	for i, id := range elements[uint64](ids)[:len(pointers)] {
		var ptr uint64
		if id != 0 {
			o := s.buckets.find(d3d.ID(id))
			if o == nil || o.own.device != s.target.device {
				return false
			}
			v := o.own.find(first, span)
			if v == nil {
				return false
			}
			ptr = v.ptr
		}
		pointers[i] = ptr
	}
	return true
}

// length reads an array's length. Empty and NULL are the same to a draw call.
func length(b []byte) uint64 {
	if n := le.Uint64(b); n != wire.PresentButEmpty {
		return n
	}
	return 0
}

func floatAt(b []byte) float32 { return math.Float32frombits(le.Uint32(b)) }

// floats packs the arguments of a batch.Floats record.
func floats(a, b float32) uint64 {
	return uint64(math.Float32bits(a)) | uint64(math.Float32bits(b))<<32
}

func floatResult(bits uint64) float32 { return math.Float32frombits(uint32(bits)) }
