package d3d11

import (
	"bytes"
	"encoding/binary"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// testQuery is a query whose slot the test watches.
type testQuery struct {
	id      d3d.ID
	state   *atomic.Uint64
	result  []byte
	version uint32
}

func (a *app) query(kind d3d.D3D11_QUERY, size uint32) *testQuery {
	q := &testQuery{}
	a.CreateQuery(&d3d.D3D11_QUERY_DESC{Query: kind}, &q.id)
	slot := a.slot(transport.QuerySlotSize, 0xCC)
	q.state, q.result = transport.Word64(slot.Bytes, 0), slot.Bytes[transport.QueryResultOffset:]
	link.Send(a.ring, uint64(q.id), transport.RegisterQuery{ResourceID: slot.Blob, Offset: slot.Offset, DataSize: size})
	return q
}

func (q *testQuery) end(context proxy.ID3D11DeviceContext) {
	q.version++
	q.state.Store(transport.QueryState(q.version, false))
	context.End(q.id)
}

func (q *testQuery) ready() bool { return q.state.Load() == transport.QueryState(q.version, true) }

func (q *testQuery) value() uint64 { return binary.LittleEndian.Uint64(q.result) }

func (a *app) hostDevice() *gpuDevice {
	d := (*a.s.objects.devices.Load())[0]
	d.opened.Do(d.open)
	return d
}

// The slot keeps its old result until the new one is written, and DXVK writes only one byte of a BOOL.
func TestReusedQueryNeverShowsThePreviousResult(t *testing.T) {
	a := start(t)
	event, clock := a.query(d3d.D3D11_QUERY_EVENT, 4), a.query(d3d.D3D11_QUERY_TIMESTAMP, 8)
	var previous uint64
	for range 100 {
		copy(event.result, []byte{0xCC, 0xCC, 0xCC, 0xCC})
		clock.end(a.Immediate.ID3D11DeviceContext)
		event.end(a.Immediate.ID3D11DeviceContext)
		a.Immediate.Flush()
		testenv.Eventually(t, "both are ready", func() bool { return event.ready() && clock.ready() })
		if !bytes.Equal(event.result[:5], []byte{1, 0, 0, 0, 0xCC}) {
			t.Fatalf("the event's result is %x", event.result[:5])
		}
		if clock.value() <= previous {
			t.Fatalf("timestamp %d came after %d", clock.value(), previous)
		}
		previous = clock.value()
	}
}

// Only the immediate context can be asked for the result.
func TestQueryEndedOnADeferredContextCompletes(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		deferred, err := a.NewDeferredContext()
		must(t, err)
		clock, f := a.query(d3d.D3D11_QUERY_TIMESTAMP, 8), a.fence()
		var previous uint64
		for round := range uint64(3) {
			var list d3d.ID
			clock.end(deferred.ID3D11DeviceContext)
			must(t, deferred.FinishCommandList(0, &list).Err())
			if f.finish(t, round+1); clock.ready() {
				t.Fatal("the query has a result before its command list has run")
			}
			a.Immediate.ExecuteCommandList(list, 0)
			a.Client.Release(list)
			testenv.Eventually(t, "the query is ready", clock.ready)
			if clock.value() <= previous {
				t.Fatalf("timestamp %d came after %d", clock.value(), previous)
			}
			previous = clock.value()
		}
	})
}

// The guest reads its slots and sends nothing, so nothing else would make the renderer write them.
func TestFeedbackAdvancesOnBusyAndSleepingRings(t *testing.T) {
	a := start(t)
	q, f := a.query(d3d.D3D11_QUERY_EVENT, 4), a.fence()

	f.signal(1)
	q.end(a.Immediate.ID3D11DeviceContext)
	for deadline := time.Now().Add(patience); !q.ready() || f.slot.Completed() != 1; {
		for range 1000 {
			a.Immediate.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_POINTLIST)
		}
		if time.Now().After(deadline) {
			t.Fatal("no feedback under a saturated ring")
		}
	}

	f.signal(2)
	q.end(a.Immediate.ID3D11DeviceContext)
	defer a.gate(a.ring, 1)() // the ring's thread sleeps from here on
	testenv.Eventually(t, "feedback comes to a sleeping ring", func() bool { return q.ready() && f.slot.Completed() == 2 })
}

// DXVK does no locking, so a poll beside another call can crash the driver.
func TestPollingNeitherFlushesNorOverlapsACall(t *testing.T) {
	a := start(t)
	q := a.query(d3d.D3D11_QUERY_EVENT, 4)
	q.end(a.Immediate.ID3D11DeviceContext)
	testenv.Eventually(t, "the query is ready", q.ready)
	d := a.hostDevice()
	if point := d.timeline.Completed(); point != 0 {
		t.Errorf("polling made %d submissions of its own", point)
	}

	// With the context in use, a result that is there for the asking stays
	// unpublished: by the timer, and by the thread that follows the GPU.
	var hostQuery *query
	a.s.objects.mu.Lock()
	for _, st := range a.s.objects.byPtr {
		if st.query != nil {
			hostQuery = st.query
		}
	}
	a.s.objects.mu.Unlock()
	d.lock.Lock()
	q.version++
	hostQuery.end(true, true)
	d.reach(milestone{})
	time.Sleep(20 * minPoll)
	overlapped := q.ready()
	d.lock.Unlock()
	if overlapped {
		t.Error("the query was polled while the context was in use")
	}
	testenv.Eventually(t, "the query is ready again", q.ready)
}

func TestGetDataPublishesEveryPendingQueryBeforeItReplies(t *testing.T) {
	a := start(t)
	var earlier []*testQuery
	for range 20 {
		earlier = append(earlier, a.query(d3d.D3D11_QUERY_EVENT, 4))
		earlier[len(earlier)-1].end(a.Immediate.ID3D11DeviceContext)
	}
	last := a.query(d3d.D3D11_QUERY_EVENT, 4)
	last.end(a.Immediate.ID3D11DeviceContext)
	testenv.Eventually(t, "GetData succeeds", func() bool {
		return a.Immediate.ID3D11DeviceContext.GetData(last.id, make([]byte, 4), 4, 0) == d3d.S_OK
	})
	for i, q := range earlier {
		if !q.ready() {
			t.Errorf("query %d is unpublished", i)
		}
	}
}

func TestSlotIsLeftAloneOnceItsQueryIsGone(t *testing.T) {
	a := start(t)
	released, unregistered, f := a.query(d3d.D3D11_QUERY_EVENT, 4), a.query(d3d.D3D11_QUERY_EVENT, 4), a.fence()
	released.end(a.Immediate.ID3D11DeviceContext)
	a.ring.Release(uint64(released.id))
	link.Send(a.ring, uint64(unregistered.id), transport.UnregisterQuery{})
	a.sync()
	released.state.Store(7)
	unregistered.end(a.Immediate.ID3D11DeviceContext)
	f.finish(t, 1)
	testenv.Eventually(t, "nothing is pending", func() bool { return a.hostDevice().queries.count.Load() == 0 })
	if released.state.Load() != 7 || unregistered.ready() {
		t.Errorf("the slots hold %#x and %#x", released.state.Load(), unregistered.state.Load())
	}
}

// Two frames are in flight, so results are published between a frame's calls as well as after them.
func TestQueriesOfOverlappingFramesGetTheirOwnResults(t *testing.T) {
	const frames, each = 3, 80
	a := start(t)
	var clocks [frames][each]*testQuery
	for i := range frames * each {
		clocks[i/each][i%each] = a.query(d3d.D3D11_QUERY_TIMESTAMP, 8)
	}
	var previous uint64
	for frame := range 200 {
		for _, q := range clocks[(frame+1)%frames] {
			if q.version == 0 {
				break
			}
			must(t, a.ring.Poll(q.ready))
			if q.value() < previous {
				t.Fatalf("in frame %d, timestamp %d came after %d", frame, q.value(), previous)
			}
			previous = q.value()
		}
		for _, q := range clocks[frame%frames] {
			q.end(a.Immediate.ID3D11DeviceContext)
		}
		a.Immediate.Flush()
	}
	if previous == 0 {
		t.Error("no timestamp was read")
	}
}

func TestWhereThreadsSpin(t *testing.T) {
	testenv.AsOnALargeHost(t, "Quer(y|ies)|Feedback|Polling|Fence")
}
