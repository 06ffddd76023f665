package d3d11

import (
	"bytes"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var multiRing = client.Options{Options: link.Options{MultiRing: true}}

// bareRing adds a ring that the test writes by hand.
func (a *app) bareRing(id uint64, heartbeat time.Duration) (mem []byte) {
	a.t.Helper()
	blob, err := a.link.GPU().CreateShared(4096)
	must(a.t, err)
	a.t.Cleanup(func() { _ = blob.Close() })
	create := transport.StandardRing(id, blob.ID(), 2048)
	create.HeartbeatPeriod = uint32(heartbeat.Microseconds())
	must(a.t, a.link.GPU().Submit(transport.Append(nil, 0, 0, create)))
	return blob.Bytes()
}

func status(mem []byte) uint32 { return transport.Word32(mem, transport.RingStatusOffset).Load() }

// The guest's watchdog gives up on a ring that shows no sign of life.
func TestHeartbeatFromCreationAndDuringALongCall(t *testing.T) {
	a := boot(t, testOptions(t, 2)).launch(multiRing)
	slow := a.bareRing(100, time.Hour)
	testenv.Eventually(t, "the first tick of a slow heartbeat", func() bool { return status(slow)&transport.StatusAlive != 0 })

	f := a.fence()
	a.sync()
	mem := a.bareRing(101, time.Millisecond)
	call := transport.Header{Type: opSetEventOnCompletion, ObjectID: uint64(f.ID), Size: 40}.Append(nil)
	copy(mem[transport.RingBufferOffset:], append(call, 1)) // waits for the value 1, with no event
	transport.Word32(mem, transport.RingTailOffset).Store(40)
	testenv.Eventually(t, "the call has begun", func() bool { return a.s.Status.LastCall.Load() == uint32(opSetEventOnCompletion) })
	before := status(mem) >> 8
	testenv.Eventually(t, "ten more ticks", func() bool { return status(mem)>>8 >= before+10 })
	head := transport.Word32(mem, transport.RingHeadOffset)
	if head.Load() != 0 {
		t.Fatal("the call ended before its fence was signalled")
	}
	f.signal(1)
	testenv.Eventually(t, "the call ends", func() bool { return head.Load() == 40 })
}

// createBlob makes and maps a page under an id of the test's choice.
func createBlob(t *testing.T, d *frontend.Driver, context, id uint32) (virtiogpu.MapInfo, []byte) {
	t.Helper()
	header := func(command virtiogpu.Type) virtiogpu.Header {
		return virtiogpu.Header{Type: command, CtxID: context}
	}
	must(t, d.Do(t.Context(), frontend.Request(header(virtiogpu.CmdResourceCreateBlob),
		virtiogpu.ResourceCreateBlob{ResourceID: id, BlobMem: 2, BlobFlags: 1, Size: 4096})))
	offset := uint64(len(d.Window()) - 4096)
	info, err := frontend.Query[virtiogpu.MapInfo](t.Context(), d,
		frontend.Request(header(virtiogpu.CmdResourceMapBlob), virtiogpu.ResourceMapBlob{ResourceID: id, Offset: offset}))
	must(t, err)
	return info, d.Window()[offset:]
}

// A ring cannot be created on memory that an earlier resource left dirty.
func TestNewRingBlobIsZeroUnderAReusedID(t *testing.T) {
	a := boot(t, testOptions(t, 2)).connect(client.Options{})
	id := a.driver.NewResourceID()
	for ringID := uint64(100); ringID < 103; ringID++ {
		_, mem := createBlob(t, a.driver, a.s.ID(), id)
		if !bytes.Equal(mem, make([]byte, 4096)) {
			t.Fatalf("the blob of ring %d is not zero", ringID)
		}
		cmd := transport.Append(nil, 0, 0, transport.EventRegister{})
		copy(mem[transport.RingBufferOffset:], cmd)
		transport.Word32(mem, transport.RingTailOffset).Store(uint32(len(cmd)))
		must(t, a.link.GPU().Submit(transport.Append(nil, 0, 0, transport.StandardRing(ringID, id, 2048))))
		testenv.Eventually(t, "the ring runs in the new memory", func() bool { return transport.Word32(mem, 0).Load() == uint32(len(cmd)) })
		must(t, a.link.GPU().Submit(transport.Append(nil, 0, 0, transport.RingDestroy{RingID: ringID})))
		must(t, a.driver.Do(t.Context(), frontend.Request(a.driver.Fenced(virtiogpu.Header{Type: virtiogpu.CmdResourceUnref}), virtiogpu.Resource{ResourceID: id})))
	}
}

// A ring and the attach of a blob travel on different threads.
func TestRingNamesABlobCreatedJustBefore(t *testing.T) {
	a := boot(t, testOptions(t, 2)).connect(client.Options{})
	blob, err := a.link.GPU().CreateShared(4096)
	must(t, err)
	link.Send(a.ring, 0, transport.SetReplyStream{ResourceID: blob.ID(), Size: 8})
	end := a.ring.Write(transport.Append(nil, 0, transport.FlagReply, transport.CreateHeap{}))
	must(t, a.ring.Poll(func() bool { return a.ring.Passed(end) }))
	if hr, _, err := transport.DecodeReply[transport.Result](blob.Bytes(), transport.TypeCreateHeap); err != nil || d3d.HRESULT(hr) != d3d.E_NOTIMPL {
		t.Errorf("the new blob holds the reply %#x, %v", hr, err)
	}
	must(t, blob.Close())
}

// Drivers do not wait for creation, so they go on using an object that was never made.
func TestFailedCreateLeavesTheContextAlive(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		var texture, view d3d.ID
		a.CreateTexture2D(new(textureDesc(d3d.DXGI_FORMAT_UNKNOWN, 0, 0, d3d.D3D11_USAGE_DEFAULT)), nil, &texture)
		a.CreateRenderTargetView(texture, nil, &view)
		if texture == 0 || view == 0 {
			t.Fatal("creation waited for its result")
		}
		a.Immediate.OMSetRenderTargets(1, []d3d.ID{view}, 0)
		a.Immediate.ClearRenderTargetView(view, &[4]float32{})
		a.ring.Write(transport.AppendUpdate(nil, a.link.Version(), uint64(texture), transport.Update{}, make([]byte, 16)))
		a.Client.Release(view, texture)
		a.expect(a.buffer(d3d.D3D11_USAGE_DEFAULT, 64, pattern(64, 1)), pattern(64, 1))
	})
}

// A release that overtook a use on another ring would be a use after free.
func TestReleaseWaitsForUsesOnOtherRings(t *testing.T) {
	a := start(t)
	want := pattern(64, 3)
	source, slot := a.buffer(d3d.D3D11_USAGE_STAGING, 64, want), a.slot(64, 0)
	other, err := a.link.NewRing()
	must(t, err)
	a.sync()
	objects := a.s.Status.Objects.Load()

	open := a.gate(other, 2)
	link.Send(other, 0, transport.Map{
		ContextID: uint64(a.Immediate.ID), ResourceID: uint64(source), Access: transport.AccessRead, BlobID: slot.Blob, BlobOffset: slot.Offset,
	})
	a.ring.Release(uint64(source))
	a.sync() // the ring that carries the release does not block
	if a.s.Status.Objects.Load() != objects {
		t.Fatal("the buffer was released while another ring had yet to use it")
	}
	open()
	must(t, other.Drain())
	if !bytes.Equal(slot.Bytes, want) {
		t.Errorf("the other ring read %v", slot.Bytes)
	}
	testenv.Eventually(t, "the release takes effect", func() bool { return a.s.Status.Objects.Load() == objects-1 })
}

// Write-combined mappings are not coherent, and atomics on them fault on ARM.
func TestSharedMemoryIsCached(t *testing.T) {
	a := boot(t, testOptions(t, 2)).connect(client.Options{})
	const cached = 1
	if info, _ := createBlob(t, a.driver, a.s.ID(), a.driver.NewResourceID()); info.MapInfo != cached {
		t.Errorf("map_info is %d", info.MapInfo)
	}
}

func TestScenesOnManyRingsNotifiedByClock(t *testing.T) {
	options := multiRing
	options.NotifyByClock = true
	a := boot(t, testOptions(t, 2)).launch(options)
	for _, name := range []string{"deferred", "dynamic", "queries"} {
		must(t, scene.Run(a.Device, name))
	}
}

func TestContextChannelTakesAnyCommandWithoutBlockingAttaches(t *testing.T) {
	a := boot(t, testOptions(t, 2)).connect(client.Options{})
	mem := a.bareRing(100, 0)
	gate := transport.Seqno{RingID: 1, Seqno: 1 << 20}
	wait := transport.Append(nil, 0, 0, transport.WaitPeer{RingID: 1, Seqno: a.ring.Position() + 1})
	copy(mem[transport.RingBufferOffset:], wait)
	transport.Word32(mem, transport.RingTailOffset).Store(uint32(len(wait)))
	stream := transport.Append(nil, 0, 0, transport.RingWaitSeqno{RingID: 100, Seqno: uint32(len(wait))})
	stream = transport.Append(stream, 0, 0, transport.RingWriteExtra{RingID: 100, Value: 42})
	must(t, a.link.GPU().Submit(transport.Append(stream, 0, 0, transport.SubmitVQSeqno(gate))))

	extra := transport.Word32(mem, transport.RingBufferOffset+2048)
	blob, err := a.link.GPU().CreateShared(4096)
	must(t, err)
	attached, err := a.s.AwaitBlob(blob.ID(), patience) // behind the blocked channel
	must(t, err)
	attached.Drop()
	if extra.Load() != 0 {
		t.Fatal("a command overtook RING_WAIT_SEQNO")
	}
	link.Send(a.ring, 0, transport.WaitVQSeqno{RingID: 1})
	testenv.Eventually(t, "the channel goes on", func() bool { return extra.Load() == 42 })
	must(t, blob.Close())
}

func TestBreachesEndOnlyTheirContext(t *testing.T) {
	m := boot(t, testOptions(t, 2))
	neighbour := m.connect(client.Options{})
	header := func(kind transport.Type, size uint32) []byte {
		return transport.Header{Type: kind, Size: size}.Append(nil)
	}
	for name, c := range map[string]struct {
		cmd    []byte
		reason string
	}{
		"unknown transport command": {header(0x00070000, 24), "no such command"},
		"unknown method":            {header(0xFFFEFEFE, 24), "fffefefe"},
		"size past the tail":        {header(transport.TypeRelease, 4096), "cut off"},
		"size under a header":       {header(transport.TypeRelease, 8), "size 8"},
		"short body":                {header(transport.TypeMap, 24), "needs 96"},
		"context command on a ring": {transport.Append(nil, 0, 0, transport.RingNotify{RingID: 1}), "not allowed"},
		"unknown reply blob":        {transport.Append(nil, 0, 0, transport.SetReplyStream{ResourceID: 9999}), "not attached"},
		"reply with no room":        {transport.Append(nil, 0, transport.FlagReply, transport.Map{}), "reply window"},
		"waiting for itself":        {transport.Append(nil, 0, 0, transport.WaitPeer{RingID: 1}), "itself"},
		"nested stream":             {nil, "cannot execute another"},
	} {
		a := m.connect(client.Options{})
		sibling := a.bareRing(100, time.Hour)
		testenv.Eventually(t, "a second ring exists", func() bool { return status(sibling) != 0 })
		if c.cmd == nil {
			slot := a.slot(40, 0)
			c.cmd = transport.Append(slot.Bytes[:0], 0, 0, transport.ExecuteStream{ResourceID: slot.Blob, Offset: slot.Offset, Size: 40})
		}
		a.ring.Write(slices.Clone(c.cmd))
		if err := a.ring.Drain(); !errors.Is(err, link.ErrFatal) {
			t.Errorf("%s: the guest saw %v", name, err)
		}
		if e := m.event(device.EventContextCrashed); !strings.Contains(strings.ToLower(e.Cause), c.reason) || e.Capset != capset.Neptune {
			t.Errorf("%s: reported as %+v", name, e)
		}
		if status(sibling)&transport.StatusFatal == 0 {
			t.Errorf("%s: the context's other ring is not fatal", name)
		}
	}
	neighbour.sync()
}

func TestQueryInterfaceReplyFitsItsWindow(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		var unknown [16]byte
		unknown[8], unknown[15] = 0xC0, 0x46
		if hr := call(a, a.ID, transport.QueryInterface{IID: unknown, GuestID: a.link.NewID()}); hr != d3d.S_OK {
			t.Errorf("with 8 bytes of room: %v", hr)
		}
		hr, ref, err := link.Call[transport.ObjectRef](a.ring, uint64(a.ID), transport.QueryInterface{IID: unknown, GuestID: a.link.NewID()})
		if err != nil || hr != 0 || ref.ID == 0 || ref.PrimaryID != uint64(a.ID) {
			t.Errorf("with 32 bytes of room: %#x, %+v, %v", hr, ref, err)
		}
		if hr := call(a, 9999, transport.QueryInterface{IID: unknown, GuestID: a.link.NewID()}); hr != d3d.E_NOINTERFACE {
			t.Errorf("from an unknown object: %v", hr)
		}
	})
}
