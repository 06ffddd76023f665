package dxvk

import (
	"encoding/binary"
	"errors"
	"runtime"
	"time"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// This file reaches the counters that Direct3D keeps out of sight. The caller of each function holds
// the immediate context, whose state stays as it is.

// QueryResult waits for the result of a query, and returns nil if it has not been ended.
func QueryResult(context, query com.Object) []byte {
	result := make([]byte, max(uint32(query.Call(d3d.SlotID3D11Asynchronous_GetDataSize)), 1))
	for nap := time.Microsecond; ; nap = min(2*nap, time.Millisecond) {
		switch context.Try(d3d.SlotID3D11DeviceContext_GetData, uintptr(query), uintptr(unsafe.Pointer(&result[0])), uintptr(len(result)), 0) {
		case d3d.S_OK:
			return result
		case d3d.S_FALSE:
			context.Call(d3d.SlotID3D11DeviceContext_Flush)
			time.Sleep(nap)
		default:
			return nil
		}
	}
}

func (s *scratch) query(kind d3d.D3D11_QUERY) com.Object {
	desc := d3d.D3D11_QUERY_DESC{Query: kind}
	return s.create(s.device, d3d.SlotID3D11Device_CreateQuery, uintptr(unsafe.Pointer(&desc)))
}

// firstWord waits for a query, and returns the number that its result starts with.
func (s *scratch) firstWord(context, query com.Object) uint64 {
	if s.err == nil {
		if result := QueryResult(context, query); result != nil {
			return binary.LittleEndian.Uint64(result)
		}
		s.err = errors.New("the GPU gave no result for a query")
	}
	return 0
}

// Clock returns the GPU's timestamp, and how many it counts in a second.
func Clock(context com.Object) (now, frequency uint64, err error) {
	s := newScratch(context)
	defer s.release()
	stamp, disjoint := s.query(d3d.D3D11_QUERY_TIMESTAMP), s.query(d3d.D3D11_QUERY_TIMESTAMP_DISJOINT)
	context.Call(d3d.SlotID3D11DeviceContext_End, uintptr(stamp))
	context.Call(d3d.SlotID3D11DeviceContext_End, uintptr(disjoint))
	now, frequency = s.firstWord(context, stamp), s.firstWord(context, disjoint)
	return now, frequency, s.err
}

// StructureCount returns the counter of an unordered access view, and whether it has one.
func StructureCount(context, view com.Object) (count uint32, has bool, err error) {
	var desc struct{ format, dimension, first, elements, flags uint32 }
	view.Call(d3d.SlotID3D11UnorderedAccessView_GetDesc, uintptr(unsafe.Pointer(&desc)))
	if desc.dimension != d3d.D3D11_UAV_DIMENSION_BUFFER || desc.flags&(d3d.D3D11_BUFFER_UAV_FLAG_APPEND|d3d.D3D11_BUFFER_UAV_FLAG_COUNTER) == 0 {
		return 0, false, nil
	}
	s := newScratch(context)
	defer s.release()
	word := layout.Resource{Kind: layout.Buffer, Width: 4, Height: 1, Depth: 1, MipLevels: 1, Usage: d3d.D3D11_USAGE_STAGING, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_READ}
	staging := s.resource(word)
	if s.err != nil {
		return 0, true, s.err
	}
	context.Call(d3d.SlotID3D11DeviceContext_CopyStructureCount, uintptr(staging), 0, uintptr(view))
	m, hr := Map(context, staging, &word, 0, d3d.D3D11_MAP_READ, 0)
	if hr.Failed() {
		return 0, true, hr.Err()
	}
	defer Unmap(context, staging, 0)
	return binary.LittleEndian.Uint32(m.Data), true, nil
}

// Streamed returns how many bytes of a buffer stream output has filled, and the stride by which
// DrawAuto would divide that. No call gives either, so a DrawAuto is watched and its vertices counted.
func Streamed(context, buffer com.Object) (bytes, stride uint32, err error) {
	s := newScratch(context)
	defer s.release()
	c, statistics := s.create(s.device, d3d.SlotID3D11Device_CreateDeferredContext, 0), s.query(d3d.D3D11_QUERY_PIPELINE_STATISTICS)
	vertexShader := s.shader(d3d.SlotID3D11Device_CreateVertexShader, coverShader)
	if s.err != nil {
		return 0, 0, s.err
	}
	var zero uint32
	c.Call(d3d.SlotID3D11DeviceContext_VSSetShader, uintptr(vertexShader), 0, 0)
	c.Call(d3d.SlotID3D11DeviceContext_IASetPrimitiveTopology, d3d.D3D11_PRIMITIVE_TOPOLOGY_POINTLIST)
	c.Call(d3d.SlotID3D11DeviceContext_IASetVertexBuffers, 0, 1, uintptr(unsafe.Pointer(&buffer)), uintptr(unsafe.Pointer(&zero)), uintptr(unsafe.Pointer(&zero)))
	c.Call(d3d.SlotID3D11DeviceContext_Begin, uintptr(statistics))
	c.Call(d3d.SlotID3D11DeviceContext_DrawAuto)
	c.Call(d3d.SlotID3D11DeviceContext_End, uintptr(statistics))
	stride = vulkan.CountStreamWords(func() {
		_ = s.execute(c, context) // s keeps the error
		bytes = 4 * uint32(s.firstWord(context, statistics))
	})
	return bytes, stride, s.err
}

// SetStreamed undoes Streamed. DXVK learns the stride only from a draw, so it makes one of no primitive.
func SetStreamed(context, buffer com.Object, bytes, stride uint32) error {
	s := newScratch(context)
	defer s.release()
	c := s.create(s.device, d3d.SlotID3D11Device_CreateDeferredContext, 0)
	var vertexShader, streamer com.Object
	if stride != 0 {
		var pin runtime.Pinner
		defer pin.Unpin()
		entry := &struct {
			stream             uint32
			name               *byte
			index              uint32
			first, count, slot uint8
		}{name: &[]byte("SV_Position\x00")[0], count: 1}
		pin.Pin(entry.name)
		vertexShader = s.shader(d3d.SlotID3D11Device_CreateVertexShader, coverShader)
		streamer = s.create(s.device, d3d.SlotID3D11Device_CreateGeometryShaderWithStreamOutput, uintptr(unsafe.Pointer(&coverShader[0])), uintptr(len(coverShader)),
			uintptr(unsafe.Pointer(entry)), 1, uintptr(unsafe.Pointer(&stride)), 1, d3d.D3D11_SO_NO_RASTERIZED_STREAM, 0)
	}
	if s.err != nil {
		return s.err
	}
	c.Call(d3d.SlotID3D11DeviceContext_SOSetTargets, 1, uintptr(unsafe.Pointer(&buffer)), uintptr(unsafe.Pointer(&bytes)))
	if stride != 0 {
		cover(c, vertexShader, 1, 1)
		c.Call(d3d.SlotID3D11DeviceContext_GSSetShader, uintptr(streamer), 0, 0)
		c.Call(d3d.SlotID3D11DeviceContext_Draw, 1, 0)
	}
	return s.execute(c, context)
}
