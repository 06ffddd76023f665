package d3d11

import (
	"bytes"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Each UNMAP is published together with a good one, and so is offered the short way.
func TestRewriteKeepsTheChecksOfAnyUnmap(t *testing.T) {
	const size = 16
	a := start(t)
	slot, old := a.slot(64, 7), pattern(size, 1)
	good := transport.Unmap{
		ContextID: uint64(a.Immediate.ID), ResourceID: uint64(a.buffer(d3d.D3D11_USAGE_DYNAMIC, size, nil)),
		BlobID: slot.Blob, BlobOffset: slot.Offset, ByteSize: size, Access: transport.AccessNoOverwrite,
	}
	for _, c := range []struct {
		name   string
		usage  d3d.D3D11_USAGE
		change func(*transport.Unmap)
		want   []byte
	}{
		{"good", d3d.D3D11_USAGE_DYNAMIC, func(*transport.Unmap) {}, bytes.Repeat([]byte{7}, size)},
		{"longer than the buffer", d3d.D3D11_USAGE_DYNAMIC, func(u *transport.Unmap) { u.ByteSize = 1 << 40 }, bytes.Repeat([]byte{7}, size)},
		{"outside the blob", d3d.D3D11_USAGE_DYNAMIC, func(u *transport.Unmap) { u.BlobOffset = 1<<32 - 8 }, old},
		{"unknown blob", d3d.D3D11_USAGE_DYNAMIC, func(u *transport.Unmap) { u.BlobID = 9999 }, old},
		{"second subresource", d3d.D3D11_USAGE_DYNAMIC, func(u *transport.Unmap) { u.Subresource = 1 }, old},
		{"no context", d3d.D3D11_USAGE_DYNAMIC, func(u *transport.Unmap) { u.ContextID = 0 }, old},
		{"a context as the buffer", d3d.D3D11_USAGE_DYNAMIC, func(u *transport.Unmap) { u.ResourceID = u.ContextID }, old},
		{"immutable", d3d.D3D11_USAGE_IMMUTABLE, func(*transport.Unmap) {}, old},
	} {
		t.Log(c.name)
		buffer, neighbour := a.buffer(c.usage, size, old), a.buffer(c.usage, size, old)
		u := good
		u.ResourceID = uint64(buffer)
		c.change(&u)
		a.ring.Write(transport.Append(transport.Append(nil, 0, 0, good), 0, 0, u))
		a.expect(buffer, c.want)
		a.expect(neighbour, old)
	}
}
