package proxy

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// The draw path's generated encoders are made of these. Each put returns the
// room that is left.

func put32(b []byte, v uint32) []byte {
	binary.LittleEndian.PutUint32(b, v)
	return b[4:]
}

func put64(b []byte, v uint64) []byte {
	binary.LittleEndian.PutUint64(b, v)
	return b[8:]
}

func putFloat(b []byte, v float32) []byte { return put32(b, math.Float32bits(v)) }

// putPointer writes n elements, or a NULL if data is nil.
func putPointer(b, data []byte, n uint64) []byte {
	if data == nil {
		return put64(b, 0)
	}
	b = put64(b, n)
	return b[copy(b, data):]
}

func (o IUnknown) putArray(b, data []byte, n uint64) []byte {
	if n == 0 && data != nil && o.Conn.Version() >= wire.V2 {
		n = wire.PresentButEmpty
	}
	return putPointer(b, data, n)
}

// short reports whether an array that is not NULL has fewer than count elements.
func short[T any](s []T, count uint64) bool { return s != nil && uint64(len(s)) < count }

func (o IUnknown) inflation(ids []d3d.ID, count uint64) int {
	if ids != nil || count == 0 {
		return 0
	}
	return wire.Inflation(o.Conn.Version(), count)
}

// begin starts a command and returns the room for its body.
func (o IUnknown) begin(op transport.Type, bodySize int) []byte {
	size := transport.HeaderSize + bodySize
	b := o.Conn.Begin(size, 0)[:size]
	return put64(put64(put64(b, uint64(op)), uint64(o.ID)), uint64(size))
}

// end sends a command, of which rest has not been written.
func (o IUnknown) end(rest []byte) {
	if len(rest) > 0 {
		clear(rest)
	}
	if _, err := o.Conn.End(); err != nil {
		o.Conn.Fail(err)
	}
}

func (o IUnknown) refuse(method string) {
	o.Conn.Fail(fmt.Errorf("%s: an array is shorter than its count, or a required pointer is nil", method))
}
