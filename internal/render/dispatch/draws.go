package dispatch

import (
	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Draw and DrawIndexed take only numbers, and DXVK merges a run of either into
// one draw, for less than a call of a directFunc costs.
const (
	opDrawIndexed, drawIndexedSize = 0xFF004C05, transport.HeaderSize + 12
	opDraw, drawSize               = 0xFF004C06, transport.HeaderSize + 8
)

// queueDraws queues the draws on the target that b starts with, as the directFunc
// of op would, and returns their size. The loop calls nothing and takes even steps,
// so that no turn has to wait for a load of the one before.
func (s *Stream) queueDraws(b []byte, op uint64) int {
	size, words, slot := uint32(drawSize), 4, d3d.SlotID3D11DeviceContext_Draw
	if op == opDrawIndexed {
		size, words, slot = drawIndexedSize, 5, d3d.SlotID3D11DeviceContext_DrawIndexed
	}
	header, target, id := batch.Header(uint32(op), batch.Short, slot, words), s.target.ptr, uint64(s.targetID)
	n, used := 0, s.used
	for ; n <= len(b)-drawIndexedSize && uint(used) < batchWords; n, used = n+int(size), used+words {
		c := (*[drawIndexedSize]byte)(b[n : n+drawIndexedSize])
		if le.Uint64(c[:]) != op || le.Uint64(c[8:]) != id || le.Uint32(c[16:]) != size {
			break
		}
		// For a Draw the last word is outside the record.
		r := (*[5]uint64)(s.batch[aheadWords+used:])
		r[0], r[1], r[2], r[3] = header, target, uint64(le.Uint32(c[24:])), uint64(le.Uint32(c[28:]))
		r[4] = uint64(int32(le.Uint32(c[32:])))
	}
	s.used, s.calls = used, s.calls+uint64(uint32(n)/size)
	return n
}
