package scene

import (
	"errors"
	"sync"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// dynamic changes a constant buffer, a vertex buffer and a texture between draws that the GPU
// has yet to run, each of which must see its own contents.
func dynamic(s *stage) {
	p := newPainter(s)
	for n := range 256 {
		p.fill(cell(n, 16), numbered(n))
	}
	p.expectCells("discarded constants", 16, everyCell)

	// Five texels are not a pitch that any host would keep.
	const width, height = 5, 3
	desc := texture(width, height, rgba8, shaderResource)
	desc.Usage, desc.CPUAccessFlags = d3d.D3D11_USAGE_DYNAMIC, d3d.D3D11_CPU_ACCESS_WRITE
	picture := s.own(s.NewTexture2D(desc))
	view := s.shaderView(picture)
	for n := range 16 {
		data, hr := s.ctx.Map(picture, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		if !s.check("map a texture", hr.Err()) {
			return
		}
		c := numbered(n)
		eachRow(data, layout.Extent{Width: width, Height: height, Depth: 1, Block: layout.Format(rgba8).Block()}, func(row []byte) {
			for x := range width {
				copy(row[4*x:], c[:])
			}
		})
		s.ctx.Unmap(picture, 0)
		p.show(cell(n, 4), view, 0)
	}
	p.expectCells("discarded texture", 4, everyCell)

	// Instances are appended to a small buffer, which is discarded whenever it is full. It
	// starts with initial data that the first appends must leave alone.
	const capacity = 10
	seeds := cells(64, 8)
	buffer := s.own(s.NewBuffer(&d3d.D3D11_BUFFER_DESC{
		ByteWidth: capacity * seedSize, Usage: d3d.D3D11_USAGE_DYNAMIC,
		BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_WRITE,
	}, append(cells(1, 8), make([]byte, (capacity-1)*seedSize)...)))
	p.clear()
	p.useInstances(buffer)
	for n := 1; n < 64; n++ {
		at, how := n%capacity, d3d.D3D11_MAP(d3d.D3D11_MAP_WRITE_NO_OVERWRITE)
		if at == 0 {
			how = d3d.D3D11_MAP_WRITE_DISCARD
		}
		data, hr := s.ctx.Map(buffer, 0, how, 0)
		if !s.check("map vertices", hr.Err()) {
			return
		}
		copy(data.Bytes[at*seedSize:], seeds[n*seedSize:][:seedSize])
		s.ctx.Unmap(buffer, 0)
		if n == 1 {
			s.ctx.DrawInstanced(4, 1, 0, 0)
		}
		s.ctx.DrawInstanced(4, 1, 0, uint32(at))
	}
	p.expectCells("appended vertices", 8, everyCell)
}

// deferred records four command lists at once, and runs three of them.
func deferred(s *stage) {
	const threads, each, skipped = 4, 64, 2
	p := newPainter(s)
	var (
		lists, counts [threads]d3d.ID
		errs          [threads]error
		wg            sync.WaitGroup
	)
	marks := s.own(s.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 4 * threads, BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER}, make([]byte, 4*threads)))
	canUpdate := s.Client.Link().Version() > 1
	for t := range threads {
		counts[t] = s.own(s.NewQuery(d3d.D3D11_QUERY_OCCLUSION))
		wg.Go(func() {
			ctx, err := s.NewDeferredContext()
			if err != nil {
				errs[t] = err
				return
			}
			defer ctx.Close()
			p.bind(ctx)
			ctx.Begin(counts[t])
			for n := t * each; n < (t+1)*each; n++ {
				err = errors.Join(err, discard(ctx, p.constants, pack(rectangle{Seed: patch(cell(n, 16), numbered(n))})))
				ctx.Draw(4, 0)
			}
			ctx.End(counts[t])
			if canUpdate {
				box := d3d.D3D11_BOX{Left: uint32(4 * t), Right: uint32(4*t + 4), Bottom: 1, Back: 1}
				err = errors.Join(err, ctx.Update(marks, 0, &box, client.Data{Bytes: pack(uint32(100 + t))}).Err())
			}
			errs[t] = errors.Join(err, ctx.FinishCommandList(0, &lists[t]).Err())
		})
	}
	wg.Wait()
	for t := range threads {
		s.own(lists[t], errs[t])
	}
	p.expectCells("before any list runs", 16, func(int) bool { return false })

	var want [threads]uint32
	for t, list := range lists {
		if t != skipped {
			s.ctx.ExecuteCommandList(list, 0)
			expect(s, "samples counted by a list", result[uint64](s, counts[t]), side*side/threads)
			want[t] = uint32(100 + t)
		}
	}
	p.expectCells("command lists", 16, func(n int) bool { return n/each != skipped })
	if canUpdate {
		s.expectBytes("updates recorded in lists", s.read(marks), pack(want))
	}
}
