package d3d11

import (
	"slices"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/sys/bulk"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// Large copies take another way on a host with four processors or more, which the test's may not have.
func TestCopiesThatAreSharedAmongProcessors(t *testing.T) {
	if !bulk.Pays(mib) {
		testenv.AsOnALargeHost(t, "^"+t.Name()+"$")
		return
	}
	const width, height, left, top = 701, 403, 3, 7
	a := start(t)
	want := pattern(width*height*4, 0)
	texture, err := a.NewTexture2D(new(textureDesc(rgba, width, height, d3d.D3D11_USAGE_DEFAULT)), client.Data{Bytes: want})
	must(t, err)
	buffer := a.buffer(d3d.D3D11_USAGE_DYNAMIC, len(want), nil)
	// The second update of a shape is the first to go through a texture of the renderer's.
	for round := range byte(3) {
		const row = (width - left) * 4
		part := pattern(row*(height-top), round+1)
		box := &d3d.D3D11_BOX{Left: left, Top: top, Right: width, Bottom: height, Back: 1}
		must(t, a.Immediate.Update(texture, 0, box, client.Data{Bytes: part, RowPitch: row}).Err())
		for y := range height - top {
			copy(want[((top+y)*width+left)*4:], part[y*row:][:row])
		}
		a.expect(texture, want)

		mapped, hr := a.Immediate.Map(buffer, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		must(t, hr.Err())
		copy(mapped.Bytes, want)
		a.Immediate.Unmap(buffer, 0)
		a.expect(buffer, want)
	}

	// Triton sends a texture of any size in one UPDATE, which goes in strips.
	const side = 2100
	large, err := a.NewTexture2D(new(textureDesc(rgba, side, side, d3d.D3D11_USAGE_DEFAULT)))
	must(t, err)
	want = pattern(side*side*4, 5)
	head, padding := transport.AppendUpdateHead(nil, 2, uint64(large), transport.Update{RowPitch: side * 4, ByteSize: uint32(len(want))})
	a.ring.Write(slices.Concat(head, want, make([]byte, padding)))
	a.expect(large, want)
}
