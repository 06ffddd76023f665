package msg12

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// A pipeline stream is C memory: records that start at multiples of eight bytes, each a type and
// then a payload at its own alignment. On the wire it is a count, and each record's type and
// payload in the ordinary encoding.

// maxRecords is above the number of types, each of which a stream may have once.
const maxRecords = 64

// Record is one part of a pipeline stream.
type Record struct {
	Type    d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE
	payload unsafe.Pointer
}

// Payload returns what a record of T's type holds.
func Payload[T any](r Record) *T { return (*T)(r.payload) }

// payloadKind is the layout and the encoding of one type of record.
type payloadKind struct {
	offset, size uintptr
	walk         func(*wire.Coder, Record)
}

func kindOf[T any](walk wire.Walker[T]) payloadKind {
	var v T
	return payloadKind{max(4, unsafe.Alignof(v)), unsafe.Sizeof(v), func(c *wire.Coder, r Record) { walk(c, "Payload", Payload[T](r)) }}
}

func (k payloadKind) length() uintptr { return (k.offset + k.size + 7) &^ 7 }

var payloadKinds = func() map[d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE]payloadKind {
	shader, number := kindOf(walkD3D12_SHADER_BYTECODE), kindOf(wire.Int[uint32])
	return map[d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE]payloadKind{
		0: kindOf(func(c *wire.Coder, name string, id *d3d.ID) {
			wire.Object(c, name, id, d3d.ID3D12RootSignature, wire.Nullable)
		}),
		1: shader, 2: shader, 3: shader, 4: shader, 5: shader, 6: shader, 24: shader, 25: shader,
		9: number, 13: number, 14: number, 16: number, 18: number, 20: number,
		7: kindOf(walkD3D12_STREAM_OUTPUT_DESC), 8: kindOf(walkD3D12_BLEND_DESC),
		10: kindOf(walkD3D12_RASTERIZER_DESC), 27: kindOf(walkD3D12_RASTERIZER_DESC1), 28: kindOf(walkD3D12_RASTERIZER_DESC2),
		11: kindOf(walkD3D12_DEPTH_STENCIL_DESC), 21: kindOf(walkD3D12_DEPTH_STENCIL_DESC1), 26: kindOf(walkD3D12_DEPTH_STENCIL_DESC2),
		12: kindOf(walkD3D12_INPUT_LAYOUT_DESC), 15: kindOf(walkD3D12_RT_FORMAT_ARRAY), 17: kindOf(walkDXGI_SAMPLE_DESC),
		19: kindOf(walkD3D12_CACHED_PIPELINE_STATE), 22: kindOf(walkD3D12_VIEW_INSTANCING_DESC),
	}
}()

// Records splits a stream. It returns false if a record has an unknown type or is cut off.
func Records(stream *d3d.D3D12_PIPELINE_STATE_STREAM_DESC) (records []Record, ok bool) {
	start, size := unsafe.Pointer(stream.PipelineStateSubobjectStream), uintptr(stream.SizeInBytes)
	for at := uintptr(0); at < size; {
		if start == nil || size-at < 4 {
			return nil, false
		}
		r := Record{Type: *(*d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE)(unsafe.Add(start, at))}
		kind, known := payloadKinds[r.Type]
		if !known || size-at < kind.offset+kind.size {
			return nil, false
		}
		r.payload = unsafe.Add(start, at+kind.offset)
		records, at = append(records, r), at+kind.length()
	}
	return records, true
}

// StreamBuilder lays a stream out. What its payloads point to must be kept alive by other means.
type StreamBuilder struct {
	// words has room for maxRecords of the largest payload, so that none ever moves.
	words *[maxRecords * (unsafe.Sizeof(d3d.D3D12_BLEND_DESC{})/8 + 2)]uint64
	size  uintptr
	count int
}

// Add appends a record of zeros. It returns false if the type is unknown or the stream is full.
func (b *StreamBuilder) Add(t d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE) (Record, bool) {
	kind, known := payloadKinds[t]
	if !known || b.count == maxRecords {
		return Record{}, false
	}
	if b.words == nil {
		b.words = new([len(b.words)]uint64)
	}
	start := unsafe.Pointer(&b.words[b.size/8])
	*(*d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE)(start) = t
	b.size, b.count = b.size+kind.length(), b.count+1
	return Record{t, unsafe.Add(start, kind.offset)}, true
}

// Stream returns the records so far.
func (b *StreamBuilder) Stream() d3d.D3D12_PIPELINE_STATE_STREAM_DESC {
	return d3d.D3D12_PIPELINE_STATE_STREAM_DESC{SizeInBytes: uint64(b.size), PipelineStateSubobjectStream: (*byte)(unsafe.Pointer(b.words))}
}

func walkD3D12_PIPELINE_STATE_STREAM_DESC(c *wire.Coder, name string, v *d3d.D3D12_PIPELINE_STATE_STREAM_DESC) {
	if !c.Open(name) {
		return
	}
	defer c.Close()
	if c.Version < wire.V2 { // which carries nothing of the stream
		wire.Int(c, "SizeInBytes", &v.SizeInBytes)
		wire.Unsized(c, "pPipelineStateSubobjectStream")
		return
	}
	records, ok := Records(v)
	if !ok {
		c.Refuse(name, "has a record that is cut off or of an unknown type")
	}
	var decoded StreamBuilder
	wire.List(c, "Records", &records, uint64(len(records)), func(c *wire.Coder, _ string, r *Record) {
		if !c.Open("") {
			return
		}
		defer c.Close()
		if wire.Enum(c, "Type", &r.Type); r.payload == nil {
			if *r, ok = decoded.Add(r.Type); !ok {
				c.Refuse(name, "has a record of an unknown type, or too many")
				return
			}
		}
		payloadKinds[r.Type].walk(c, *r)
	})
	if decoded.count > 0 {
		*v = decoded.Stream()
	}
}
