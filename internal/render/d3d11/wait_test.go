package d3d11

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func (a *app) newRing() *link.Ring {
	a.t.Helper()
	r, err := a.link.NewRing()
	must(a.t, err)
	return r
}

func TestACallWaitsForASlowRingToCreateItsObject(t *testing.T) {
	a := start(t)
	slow := a.newRing()
	open := a.gate(slow, 2)
	a.copyToLateBuffer(func(create []byte) {
		slow.Write(create)
		time.Sleep(1500 * time.Millisecond) // over the second for which an unpublished creation is awaited
		open()
	})
}

func TestACallWaitsForARingThatTheDeviceHasYetToHearOf(t *testing.T) {
	a := start(t)
	a.copyToLateBuffer(func(create []byte) {
		time.Sleep(50 * time.Millisecond)
		a.newRing().Write(create)
	})
}

// copyToLateBuffer sends a copy, and only then has publish send the creation of its destination.
func (a *app) copyToLateBuffer(publish func(create []byte)) {
	t := a.t
	id, want := d3d.ID(a.link.NewID()), pattern(64, 5)
	desc := d3d.D3D11_BUFFER_DESC{ByteWidth: 64, Usage: d3d.D3D11_USAGE_STAGING, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_READ}
	create := a.encode(a.ID, 0, &msg.ID3D11Device_CreateBuffer{Desc: &desc, Buffer: &id})
	a.Immediate.CopyResource(id, a.buffer(d3d.D3D11_USAGE_DEFAULT, 64, want))
	a.ring.Write(transport.Append(nil, 0, 0, transport.EventRegister{}))
	publish(create)
	slot := a.slot(64, 0)
	hr, _ := a.mapInto(slot, transport.Map{ContextID: uint64(a.Immediate.ID), ResourceID: uint64(id), Access: transport.AccessRead})
	if must(t, hr.Err()); string(slot.Bytes[:64]) != string(want) {
		t.Error("the copy was dropped")
	}
}

func TestRingsThatAwaitObjectsWhichNobodyCreatesGoOn(t *testing.T) {
	a := start(t)
	rings := []*link.Ring{a.newRing(), a.newRing()}
	for i, r := range rings {
		r.Write(a.encode(a.Immediate.ID, 0, &msg.ID3D11DeviceContext_GenerateMips{ShaderResourceView: d3d.ID(1<<40 + i)}))
	}
	for _, r := range rings {
		testenv.Eventually(t, "the call to be dropped", func() bool { return r.Passed(r.Position()) })
	}
}

func TestAViewWhoseCreationFailedUnbindsItsSlot(t *testing.T) {
	a := start(t)
	var good, broken, failed d3d.ID
	a.CreateRenderTargetView(a.shared(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 0).ID, nil, &good)
	a.CreateTexture2D(new(textureDesc(d3d.DXGI_FORMAT_UNKNOWN, 0, 0, d3d.D3D11_USAGE_DEFAULT)), nil, &broken)
	a.CreateRenderTargetView(broken, nil, &failed)
	a.Immediate.OMSetRenderTargets(1, []d3d.ID{good}, 0)
	a.Immediate.OMSetRenderTargets(1, []d3d.ID{failed}, 0)
	bound := make([]d3d.ID, 1)
	if a.Immediate.OMGetRenderTargets(1, bound, nil); bound[0] != 0 || failed == 0 {
		t.Errorf("view %d is bound after view %d was", bound[0], failed)
	}
}

func TestAWaitThatCanNeverEndDoesNotHoldItsTimeline(t *testing.T) {
	a := start(t)
	a.arm(5, 32)
	dropped := a.submitFence(32)
	proxy.AsID3D11Fence(a.Conn, 1<<40).SetEventOnCompletion(1, 5)
	a.retired(dropped)

	f := a.fence()
	a.arm(6, 32)
	orphan := a.submitFence(32)
	f.SetEventOnCompletion(1, 6)
	a.held(a.fence(), 32, 1)
	a.ring.Release(uint64(f.ID))
	a.retired(orphan)
}

func TestDrainingRingsDoNotCountAgainstTheLimit(t *testing.T) {
	a := start(t)
	f := a.fence()
	a.limit(device.Limits{ContextRings: 3})
	wait := a.encode(f.ID, 0, &msg.ID3D11Fence_SetEventOnCompletion{Value: 1})
	for id := uint64(100); id < 108; id++ {
		mem := a.bareRing(id, time.Hour)
		copy(mem[transport.RingBufferOffset:], wait)
		transport.Word32(mem, transport.RingTailOffset).Store(uint32(len(wait)))
		must(t, a.link.GPU().Submit(transport.Append(nil, 0, 0, transport.RingDestroy{RingID: id})))
	}
	testenv.Eventually(t, "eight rings to be draining", func() bool { return a.s.Rings.Len()-a.s.Rings.Live() == 8 })
	f.finish(t, 1)
	testenv.Eventually(t, "the rings to end", func() bool { return a.s.Rings.Len() == 2 })
}

func TestQuiesceStopsEveryChannelBeforeACommandThatHasHadNoEffect(t *testing.T) {
	a := start(t)
	f := a.fence()
	mem := a.bareRing(100, time.Hour)
	testenv.Eventually(t, "the ring to exist", func() bool { return status(mem) != 0 })
	forQueue, forFence := a.newRing(), a.newRing()
	a.sync()
	earlier := transport.Append(nil, 0, 0, transport.EventRegister{})
	stops := map[*link.Ring]uint32{a.ring: a.ring.Position()}
	for _, r := range []*link.Ring{forQueue, forFence} {
		r.Write(earlier)
		stops[r] = r.Position()
	}
	open := a.gate(forQueue, 2)
	forFence.Write(a.encode(f.ID, 0, &msg.ID3D11Fence_SetEventOnCompletion{Value: 1}))
	testenv.Eventually(t, "the rings to reach their waits", func() bool {
		return a.s.Status.LastCall.Load() == uint32(opSetEventOnCompletion) && forQueue.Passed(stops[forQueue])
	})

	resume, err := a.s.Quiesce(t.Context())
	must(t, err)
	if _, err := a.s.Quiesce(t.Context()); err == nil {
		t.Error("a second Quiesce was accepted")
	}
	open()
	must(t, a.link.GPU().Submit(transport.Append(nil, 0, 0, transport.RingWriteExtra{RingID: 100, Value: 42})))
	a.ring.Write(a.encode(f.context.ID, 0, &msg.ID3D11DeviceContext4_Signal{Fence: f.ID, Value: 1}))
	// An attach is still served, and the device sends it behind those commands.
	blob, err := a.link.GPU().CreateShared(4096)
	must(t, err)
	attached, err := a.s.AwaitBlob(blob.ID(), testenv.Patience)
	must(t, err)
	attached.Drop()
	extra := transport.Word32(mem, transport.RingBufferOffset+2048)
	for r, stop := range stops {
		if !r.Passed(stop) || r.Passed(stop+1) || extra.Load() != 0 || f.slot.Completed() != 0 {
			t.Fatalf("a command took effect while the context was quiesced, or head is not at %d", stop)
		}
	}

	resume()
	for r := range stops {
		must(t, r.Drain())
	}
	testenv.Eventually(t, "the context channel to go on", func() bool { return extra.Load() == 42 })
}

func TestQuiesceGivesUpOnAStreamThatIsPartlyExecuted(t *testing.T) {
	a := boot(t, testOptions(t, 2)).connect(client.Options{})
	gate := transport.Seqno{RingID: 1, Seqno: 1 << 20}
	slot := a.slot(128, 0)
	stream := transport.Append(transport.Append(slot.Bytes[:0], 0, 0, transport.EventRegister{Token: 9}), 0, 0, transport.WaitVQSeqno(gate))
	link.Send(a.ring, 0, transport.ExecuteStream{ResourceID: slot.Blob, Offset: slot.Offset, Size: uint32(len(stream))})
	testenv.Eventually(t, "the stream to begin", func() bool { return a.s.Events.InUse() == 1 })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if _, err := a.s.Quiesce(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("Quiesce gave %v", err)
	}
	must(t, a.link.GPU().Submit(transport.Append(nil, 0, 0, transport.SubmitVQSeqno(gate))))
	a.sync()
}
