package d3d11

import (
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// BenchmarkRing is for profiling the way from the ring to the library. The draws
// are empty, so the library does next to nothing. "nereid bench" has the
// comparisons with C.
func BenchmarkRing(b *testing.B) {
	a := start(b)
	constants, err := a.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 64, BindFlags: d3d.D3D11_BIND_CONSTANT_BUFFER}, nil)
	must(b, err)
	slot, f, buffers := a.slot(64, 1), a.fence(), []d3d.ID{constants}
	update := transport.AppendUpdate(nil, 2, uint64(constants), transport.Update{}, make([]byte, 64))
	unmap := transport.Append(nil, 0, 0, transport.Unmap{
		ContextID: uint64(a.Immediate.ID), ResourceID: uint64(a.buffer(d3d.D3D11_USAGE_DYNAMIC, 64, nil)),
		BlobID: slot.Blob, BlobOffset: slot.Offset, ByteSize: 64, Access: transport.AccessDiscard,
	})
	draw := func() {
		a.Immediate.VSSetConstantBuffers(0, 1, buffers)
		a.Immediate.Draw(0, 0)
	}
	var signalled uint64
	for _, c := range []struct {
		name string
		step func()
	}{
		{"draw", func() { a.Immediate.Draw(0, 0) }},
		{"update and draw", func() { a.ring.Write(update); draw() }},
		{"discard and draw", func() { a.ring.Write(unmap); draw() }},
		{"round trip", a.sync},
		{"fence", func() { signalled++; f.finish(b, signalled) }},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c.step()
			}
			f.GetCompletedValue()
		})
	}
}
