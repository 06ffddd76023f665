package vhostuser_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const control, cursor = frontend.ControlQueue, frontend.CursorQueue

// Small RAM lets a test compare all of it.
var routes = map[string]frontend.ConnOptions{"gpu": {RAM: 1 << 20}, "test device": {RAM: 1 << 20, TestDevice: true}}

func onEachRoute(t *testing.T, test func(*testing.T, *bench)) {
	for name, o := range routes {
		t.Run(name, func(t *testing.T) { test(t, newBench(t, frontend.Options{ConnOptions: o})) })
	}
}

func TestCommandsFlowWithEachDriversHabits(t *testing.T) {
	for name, o := range map[string]frontend.DriverOptions{
		"linux":       {},
		"windows":     {Windows: true},
		"no indirect": {Decline: vring.FeatureIndirectDesc},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, frontend.Options{DriverOptions: o})
			var calls []*frontend.Call
			for i := range 2000 { // far more than the queue holds
				calls = append(calls, b.send(control, fmt.Sprint("command ", i)))
			}
			for i, c := range calls {
				b.expect(c, fmt.Sprint("command ", i))
			}
			long := strings.Repeat("0123456789abcde", 34000) // 250 descriptors on Windows
			b.expect(b.send(control, long), long)
			b.ping(cursor)
		})
	}
}

func TestHeldCommandDelaysNothing(t *testing.T) {
	b := newBench(t, frontend.Options{})
	call, held := b.hold()
	for range 600 {
		b.ping(control)
	}
	held.Complete([]byte("late"))
	b.expect(call, "late")
}

func TestPauseKeepsCommandsAndLeavesRAMAlone(t *testing.T) {
	onEachRoute(t, func(t *testing.T, b *bench) {
		during, heldDuring := b.hold()
		after, heldAfter := b.hold()
		b.must(b.conn.Pause())
		early := b.send(control, "kicked while stopped")
		before := bytes.Clone(b.conn.RAM())
		heldDuring.Complete([]byte("one"))
		if !b.paused.Load() || !bytes.Equal(before, b.conn.RAM()) {
			t.Fatalf("paused is %v, or guest RAM changed while stopped", b.paused.Load())
		}
		b.must(b.conn.Resume())
		b.expect(during, "one")
		b.expect(early, "kicked while stopped")
		heldAfter.Complete([]byte("two"))
		b.expect(after, "two")
		b.ping(control) // fails if any chain came back twice
		if n := b.resets.Load(); n != 0 || b.paused.Load() {
			t.Errorf("%d resets, and paused is %v", n, b.paused.Load())
		}
	})
}

func TestResetIsNoticedAndSparesTheRings(t *testing.T) {
	onEachRoute(t, func(t *testing.T, b *bench) {
		call, held := b.hold()
		b.must(b.driver.Reset())
		if _, err := call.Wait(b.ctx); !errors.Is(err, frontend.ErrReset) || b.resets.Load() != 1 {
			t.Fatalf("the call ended with %v after %d resets", err, b.resets.Load())
		}
		held.Complete([]byte("old!"))
		b.ping(control)
		if bytes.Contains(b.conn.RAM(), []byte("old!")) {
			t.Error("a reply from before the reset reached guest RAM")
		}
	})
}

func TestWrappedIndexTellsPauseFromReset(t *testing.T) {
	b := newBench(t, frontend.Options{ConnOptions: frontend.ConnOptions{TestDevice: true}})
	var last *frontend.Call
	for range 1 << 16 {
		last = b.send(control, "x")
	}
	b.expect(last, "x")
	b.must(b.conn.Pause())
	b.must(b.conn.Resume())
	if b.resets.Load() != 0 {
		t.Fatal("a pause was taken for a reset")
	}
	b.must(b.driver.Reset())
	if b.resets.Load() != 1 {
		t.Fatal("a reset was taken for a pause")
	}
	b.ping(control)
}

// watchFaults gives a queue its error descriptor. What it returns reports whether
// that has been signalled.
func (b *bench) watchFaults(queue uint64) func() bool {
	fd, err := unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	b.must(err)
	f := os.NewFile(uintptr(fd), "faults")
	b.t.Cleanup(func() { _ = f.Close() })
	b.must(b.conn.Command(vhostmsg.SetVringErr, vhostmsg.Encode(queue), f))
	return func() bool {
		n, _ := unix.Read(fd, make([]byte, 8))
		return n == 8
	}
}

func TestQueueThatCannotStartIsReported(t *testing.T) {
	b := newBench(t, frontend.Options{})
	faulted := b.watchFaults(cursor)
	for _, m := range []struct {
		request vhostmsg.Request
		number  uint32
	}{{vhostmsg.SetVringEnable, 0}, {vhostmsg.SetVringNum, 3}, {vhostmsg.SetVringEnable, 1}} {
		b.must(b.conn.Command(m.request, vhostmsg.Encode(vhostmsg.VringState{Index: cursor, Num: m.number})))
	}
	if !faulted() || b.logged("not a power of two") != 1 {
		t.Error("a queue of three entries was not reported")
	}
	b.ping(control)
}

func TestBrokenQueueStopsAlone(t *testing.T) {
	b := newBench(t, frontend.Options{})
	controlFaulted, cursorFaulted := b.watchFaults(control), b.watchFaults(cursor)
	call, held := b.hold()
	b.driver.SendChain(control, frontend.Descriptor{Flags: vring.DescNext})
	testenv.Eventually(b.t, "the loop is logged", func() bool { return b.logged("form a loop") == 1 })
	testenv.Eventually(b.t, "the front end is told", controlFaulted)
	b.ping(cursor)
	held.Complete([]byte("done"))
	b.expect(call, "done")
	b.must(b.conn.Pause())
	b.must(b.conn.Resume())
	b.must(b.driver.Reset())
	b.ping(control)
	if cursorFaulted() {
		t.Error("a sound queue was reported")
	}
}

func TestFrontEndGoingAwayResetsAndFrees(t *testing.T) {
	var b *bench
	t.Run("session", func(t *testing.T) {
		b = newBench(t, frontend.Options{})
		b.ping(control)
	})
	regions, err := b.memory.Regions()
	if err != nil || len(regions) != 0 || b.resets.Load() != 1 || b.Window() != nil {
		t.Errorf("left %d regions (%v) and window %v after %d resets", len(regions), err, b.Window(), b.resets.Load())
	}
}

func TestOffersNoMemorySlots(t *testing.T) {
	b := newBench(t, frontend.Options{})
	reply, err := b.conn.Ask(vhostmsg.GetProtocolFeatures, nil)
	b.must(err)
	features, _, err := vhostmsg.Decode[uint64](reply)
	b.must(err)
	const configureMemSlots = 1 << 15
	if features&configureMemSlots != 0 {
		t.Errorf("protocol features are %#x", features)
	}
	if config, err := b.conn.Config(); err != nil || config.NumCapsets != 3 {
		t.Errorf("configuration is %+v, %v", config, err)
	}
}

func TestToleratesFeaturesItDidNotOffer(t *testing.T) {
	b := newBench(t, frontend.Options{})
	const ringReset = 1 << 40
	b.must(b.conn.Command(vhostmsg.SetFeatures, vhostmsg.Encode(b.driver.Features()|vhostmsg.FeatureProtocol|ringReset)))
	b.ping(control)
}

func TestBadRequestsAreRefusedAndChangeNothing(t *testing.T) {
	b := newBench(t, frontend.Options{})
	for name, m := range map[string]vhostmsg.Message{
		"unknown":          {Request: 999},
		"short":            {Request: vhostmsg.SetVringAddr, Payload: []byte{1}},
		"third queue":      {Request: vhostmsg.SetVringNum, Payload: vhostmsg.Encode(vhostmsg.VringState{Index: 2, Num: 4})},
		"kick without fd":  {Request: vhostmsg.SetVringKick, Payload: vhostmsg.Encode(uint64(0))},
		"table without fd": {Request: vhostmsg.SetMemTable, Payload: vhostmsg.Encode(vhostmsg.MemTable{Count: 1})},
		"no display":       {Request: vhostmsg.GPUSetSocket},
		"config size":      {Request: vhostmsg.SetConfig, Payload: vhostmsg.Encode(vhostmsg.Config{Size: 1 << 31})},
	} {
		if err := b.conn.Command(m.Request, m.Payload); !errors.Is(err, vhostmsg.ErrRefused) {
			t.Errorf("%s: got %v", name, err)
		}
		b.ping(control)
	}
}

func TestDiagnoses(t *testing.T) {
	restart := func(b *bench) {
		for range 3 {
			for _, on := range []uint32{0, 1} {
				b.must(b.conn.Command(vhostmsg.SetVringEnable, vhostmsg.Encode(vhostmsg.VringState{Num: on})))
			}
		}
	}
	for name, c := range map[string]struct {
		options frontend.Options
		setUp   func(*bench)
		cure    string
		times   int
	}{
		"unshared RAM": {cure: "share=on", times: 1, setUp: func(b *bench) {
			b.must(b.conn.Command(vhostmsg.SetMemTable, vhostmsg.Encode(vhostmsg.MemTable{})))
		}},
		"packed rings": {cure: "packed=on", times: 1, setUp: func(b *bench) {
			b.must(b.conn.Command(vhostmsg.SetFeatures, vhostmsg.Encode(vring.FeatureRingPacked)))
		}},
		"IOMMU": {cure: "iommu_platform=on", times: 1, setUp: func(b *bench) {
			b.must(b.conn.Command(vhostmsg.SetFeatures, vhostmsg.Encode(uint64(1<<33))))
		}},
		"replies in order": {cure: "in_order=on", times: 1, setUp: func(b *bench) {
			b.must(b.conn.Command(vhostmsg.SetFeatures, vhostmsg.Encode(uint64(1<<35))))
		}},
		"no blobs": {cure: "Nereid's patches", times: 1, options: frontend.Options{ConnOptions: frontend.ConnOptions{NoWindow: true}}},
		"firmware": {cure: "level=", options: frontend.Options{DriverOptions: frontend.DriverOptions{Decline: 0xff}}},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBench(t, c.options)
			if c.setUp != nil {
				c.setUp(b)
			}
			restart(b)
			if n := b.logged(c.cure); n != c.times {
				t.Errorf("%q was logged %d times, want %d", c.cure, n, c.times)
			}
		})
	}
}

func TestWhereWorkersSpin(t *testing.T) {
	testenv.AsOnALargeHost(t, "CommandsFlow|HeldCommand|Pause|ResetIsNoticed|BrokenQueue")
}
