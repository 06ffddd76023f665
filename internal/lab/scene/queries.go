package scene

import (
	"context"
	"encoding/binary"
	"image"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// result waits for a query's result.
func result[T any](s *stage, query d3d.ID) T {
	var zero T
	size := binary.Size(zero)
	if size > 8 {
		size = (size + 7) &^ 7 // C pads a struct that holds 64-bit numbers.
	}
	data := make([]byte, size)
	if s.failure() == nil {
		s.check("wait for a query", s.ctx.WaitData(query, data))
	}
	return unpack[T](s, data)
}

// measure runs work between a query's Begin and End.
func measure[T any](s *stage, query d3d.ID, work func()) T {
	s.ctx.Begin(query)
	work()
	s.ctx.End(query)
	return result[T](s, query)
}

func queries(s *stage) {
	p := newPainter(s)
	// A reused query must never show its previous result.
	occlusion, event := s.own(s.NewQuery(d3d.D3D11_QUERY_OCCLUSION)), s.own(s.NewQuery(d3d.D3D11_QUERY_EVENT))
	for n := 1; n <= 8; n++ {
		expect(s, "samples passed", measure[uint64](s, occlusion, func() { p.fill(image.Rect(0, 0, 5*n, 7), red) }), uint64(5*n*7))
		s.ctx.End(event)
		expect(s, "event", result[int32](s, event), 1)
	}

	statistics := measure[d3d.D3D11_QUERY_DATA_PIPELINE_STATISTICS](s, s.own(s.NewQuery(d3d.D3D11_QUERY_PIPELINE_STATISTICS)), func() {
		for range 3 {
			p.fill(whole, green)
		}
	})
	expect(s, "vertices assembled", statistics.IAVertices, 3*4)
	expect(s, "primitives assembled", statistics.IAPrimitives, 3*2)
	expect(s, "a pixel shader ran", statistics.PSInvocations > 0, true)

	before, after := s.own(s.NewQuery(d3d.D3D11_QUERY_TIMESTAMP)), s.own(s.NewQuery(d3d.D3D11_QUERY_TIMESTAMP))
	clock := measure[d3d.D3D11_QUERY_DATA_TIMESTAMP_DISJOINT](s, s.own(s.NewQuery(d3d.D3D11_QUERY_TIMESTAMP_DISJOINT)), func() {
		s.ctx.End(before)
		result[uint64](s, before)
		p.fill(whole, blue)
		s.ctx.End(after)
	})
	expect(s, "the clock has a frequency", clock.Frequency > 0, true)
	expect(s, "time passed", result[uint64](s, after) > result[uint64](s, before), true)

	predicate := s.create(func(id *d3d.ID) d3d.HRESULT {
		return s.CreatePredicate(&d3d.D3D11_QUERY_DESC{Query: d3d.D3D11_QUERY_OCCLUSION_PREDICATE}, id)
	})
	s.Client.AdoptQuery(predicate, d3d.D3D11_QUERY_OCCLUSION_PREDICATE)
	expect(s, "predicate of a draw", measure[int32](s, predicate, func() { p.fill(whole, red) }), 1)
	expect(s, "predicate of a draw off the target", measure[int32](s, predicate, func() { p.fill(whole.Add(image.Pt(side, 0)), red) }), 0)
}

// fences checks that events fire when their fence reaches its value, and no sooner.
func fences(s *stage) {
	p := newPainter(s)
	timeline, err := s.NewTimeline()
	if !s.check("create a fence", err) {
		return
	}
	defer timeline.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()

	// More rounds than there are event timelines.
	const rounds = 40
	late, err := timeline.Event(rounds + 1)
	if !s.check("set an event", err) {
		return
	}
	fired := make(chan error, 1)
	go func() { fired <- late.Wait(ctx) }()
	// An event behind the late one on its timeline would rightly wait for it, so only the
	// other 31 are used; after those the fence's slot is watched.
	for round := uint64(1); round <= rounds && s.failure() == nil; round++ {
		p.fill(whole, numbered(int(round)))
		expect(s, "value before the signal", timeline.Completed(), round-1)
		var event *link.Event
		if round < 32 {
			event, err = timeline.Event(round)
			s.check("set an event", err)
		}
		timeline.Signal()
		if event != nil {
			s.check("wait for an event", event.Wait(ctx))
		}
		s.check("watch the fence", s.Client.Link().Primary().Poll(func() bool { return timeline.Completed() >= round || ctx.Err() != nil }))
		expect(s, "value after the signal", timeline.Completed(), round)
	}
	expect(s, "events fired before their value", len(fired), 0)
	if timeline.Signal(); s.failure() != nil {
		cancel()
	}
	s.check("wait for the late event", <-fired)
}
