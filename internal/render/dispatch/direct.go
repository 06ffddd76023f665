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

func newDirectRoutes(routes Routes, hooks *Hooks) (d directRoutes) {
	for i := range d {
		d[i] = &noDirectFuncs
	}
	for op, r := range routes {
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

// queueDirect queues the draw calls at the start of b, and returns their size.
func (s *Stream) queueDirect(b []byte) (n int) {
	const methodWithoutFlags = 0xFF00
	for n <= len(b)-transport.HeaderSize {
		header := (*[transport.HeaderSize]byte)(b[n : n+transport.HeaderSize])
		typeAndFlags, id := le.Uint64(header[:]), d3d.ID(le.Uint64(header[8:]))
		direct := s.direct[uint8(typeAndFlags>>8)][uint8(typeAndFlags)]
		size := int(le.Uint32(header[16:]))
		start, end := n+transport.HeaderSize, n+size
		if typeAndFlags>>16 != methodWithoutFlags || direct == nil || size%4 != 0 || end < start || end > len(b) {
			break
		}
		// Starting over keeps these rare calls from costing the loop its registers.
		if id != s.targetID || id == 0 || s.used >= batchWords {
			if !s.retarget(id) {
				break
			}
			continue
		}
		words := direct(s, s.record(), b[start:end])
		if words == 0 {
			break
		}
		s.used += words
		s.calls++
		n = end
		// A draw that is followed by another of its kind starts a run.
		if typeAndFlags-opDrawIndexed <= opDraw-opDrawIndexed && end < len(b) && b[end] == uint8(typeAndFlags) {
			n += s.queueDraws(b[end:], typeAndFlags)
		}
	}
	return n
}

// use makes the draw path serve a family's recorders, and no other's.
func (s *Stream) use(f *family) {
	if f != s.family {
		s.Sync()
		s.family, s.direct, s.targetID = f, f.direct, 0
	}
}

// retarget sends draw calls to the recorder id, as the latest version of its
// interface that it is known to have, and makes room in the batch.
func (s *Stream) retarget(id d3d.ID) bool {
	o := s.buckets.find(id)
	if o == nil || s.only != 0 && id != s.only || o.family != s.family || !o.Type.Is(s.family.Recorder) || s.Watches(o.lock) {
		return false
	}
	if o.lock != s.lock || s.used >= batchWords {
		s.switchTo(o.lock)
	}
	s.targetID, s.target, s.device = id, &o.own, kindOf(o, d3d.IUnknown)
	s.metDeferred, s.retargeted = s.metDeferred || o.Info.Deferred, true
	for v := s.target; v != nil; v = v.next.Load() {
		if v.kind > s.target.kind {
			s.target = v
		}
	}
	return true
}

// object returns the view of id whose rank is from first to first+span, or nil.
// The object must be of the target's device.
func (s *Stream) object(id uint64, first, span kind) *view {
	if id == 0 {
		return &nullView
	}
	o := s.buckets.find(d3d.ID(id))
	if o == nil {
		return nil
	}
	return o.own.find(s.device+first, span)
}

type slots = [wire.MaxSlots]uint64

// objects resolves up to MaxSlots ids, as object does, into pointers.
func (s *Stream) objects(pointers *slots, ids []byte, first, span kind) bool {
	first += s.device
	for i, id := range idsIn(ids) {
		v := &nullView
		if id != 0 {
			o := s.buckets.find(id)
			if o == nil {
				return false
			}
			if v = &o.own; v.kind-first > span {
				if v = v.find(first, span); v == nil {
					return false
				}
			}
		}
		pointers[i&(wire.MaxSlots-1)] = v.ptr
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
