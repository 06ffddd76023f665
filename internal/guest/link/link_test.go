package link

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

func open(t *testing.T, options Options) (*fakeHost, *Link) {
	t.Helper()
	host := &fakeHost{t: t, version: 2}
	l, err := Open(host, options)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		failure := l.Err()
		if err := l.Close(); !errors.Is(err, failure) {
			t.Errorf("closing gave %v, want %v", err, failure)
		}
		if host.open != 0 {
			t.Errorf("%d blobs are left", host.open)
		}
	})
	return host, l
}

// command makes a method call of a given size, whose bytes depend on the object.
func command(object uint64, size int) []byte {
	cmd := transport.Header{Type: 0xFF000000, ObjectID: object, Size: uint32(size)}.Append(nil)
	return append(cmd, bytes.Repeat([]byte{byte(object), byte(object >> 8), 1, 2}, (size-len(cmd))/4)...)
}

func echo(r *Ring, object uint64) (uint32, error) {
	result, _, err := Call[transport.Result](r, object, transport.ExportBlob{})
	return result, err
}

func TestStartsAsTheRealDriversDo(t *testing.T) {
	host, l := open(t, Options{})
	if result, err := echo(l.Primary(), 77); result != 77 || err != nil {
		t.Fatalf("got %d, %v", result, err)
	}
	want := []string{"blob", "RING_CREATE", "blob", "SUBMIT_VQ_SEQNO", "WAIT_VQ_SEQNO", "SET_REPLY_STREAM", "SHARED_EXPORT_BLOB"}
	if diff := cmp.Diff(want, host.steps); diff != "" {
		t.Error(diff)
	}
	if ring, replies := len(host.blobs[0]), len(host.blobs[1]); ring != 2_101_248 || replies != 1<<20 {
		t.Errorf("the blobs have %d and %d bytes", ring, replies)
	}
}

func TestRefusesOtherWireVersions(t *testing.T) {
	if _, err := Open(&fakeHost{t: t, version: 3}, Options{}); err == nil || !strings.Contains(err.Error(), "version 3") {
		t.Errorf("got %v", err)
	}
}

// The commands straddle the buffer's end, pass 2^32, and outgrow the ring and then the upload blob.
func TestCommandsOfEverySizeArriveInOrder(t *testing.T) {
	host, l := open(t, Options{MultiRing: true})
	r, start := l.Primary(), uint32(1<<32-100_000)
	r.head.Store(start)
	r.tail.Store(start)
	r.written, r.limit = start, start
	random := rand.New(rand.NewPCG(1, 2))
	var want [][]byte
	for i := range uint64(1500) {
		size := transport.HeaderSize + 4*random.IntN(1<<random.IntN(15))
		if i%500 == 499 {
			size = int(i) << 11
		}
		want = append(want, command(i, size))
		r.Write(want[i])
		if i%7 == 0 {
			if result, err := echo(r, i); uint64(result) != i || err != nil {
				t.Fatalf("call %d gave %d, %v", i, result, err)
			}
		}
	}
	if err := r.Drain(); err != nil || !cmp.Equal(want, host.received, cmp.Comparer(bytes.Equal)) {
		t.Errorf("%d commands arrived, which differ from the %d sent; error %v", len(host.received), len(want), err)
	}
}

func TestEachCallerGetsItsOwnReply(t *testing.T) {
	_, l := open(t, Options{})
	var wg sync.WaitGroup
	for g := range uint64(4) {
		wg.Go(func() {
			// Enough to go round the reply blob.
			for i := g * 5000; i < (g+1)*5000; i++ {
				if result, err := echo(l.Primary(), i); uint64(result) != i || err != nil {
					t.Errorf("call %d gave %d, %v", i, result, err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func TestAFullRingWaitsForTheHost(t *testing.T) {
	host, l := open(t, Options{MultiRing: true})
	r := l.Primary()
	host.sleep(true)
	const size, count = 1024, 300
	done := make(chan error)
	go func() {
		for i := range uint64(count) {
			r.Write(command(i, size))
		}
		done <- r.Drain()
	}()
	if err := r.Poll(func() bool { return r.Position() == multiRingPrimary }); err != nil {
		t.Fatal(err)
	}
	host.sleep(false)
	if err := <-done; err != nil || len(host.received) != count || !bytes.Equal(host.received[0], command(0, size)) {
		t.Errorf("%d commands arrived; error %v", len(host.received), err)
	}
}

func TestALostHostEndsEveryWait(t *testing.T) {
	for want, status := range map[error]uint32{ErrFatal: transport.StatusFatal, ErrSilent: 0} {
		t.Run(want.Error(), func(t *testing.T) {
			host, l := open(t, Options{Heartbeat: time.Millisecond})
			r := l.Primary()
			host.sleep(true)
			r.status.Or(status)
			if _, err := echo(r, 1); !errors.Is(err, want) {
				t.Errorf("a call gave %v", err)
			}
			// More than the ring holds, small and large.
			for i := range uint64(40) {
				r.Write(command(i, 100_000<<(i%2)))
			}
			if _, err := l.Maps.Get(r, 1); !errors.Is(err, want) {
				t.Errorf("a pool gave %v", err)
			}
		})
	}
}

func TestASlotIsReusedOnlyAfterTheHostHasPassedIt(t *testing.T) {
	host, l := open(t, Options{})
	r := l.Primary()
	get := func() Slot {
		slot, err := l.Maps.Get(r, 100)
		if err != nil || len(slot.Bytes) != 100 || slot.Offset%transport.SlotAlignment != 0 {
			t.Fatalf("got %d bytes at %d, %v", len(slot.Bytes), slot.Offset, err)
		}
		return slot
	}
	first := get()
	host.sleep(true)
	l.Maps.Put(first, r, r.Write(command(1, 32)))
	if get().Offset == first.Offset {
		t.Error("the slot was reused while the host could still read it")
	}
	host.sleep(false)
	if get().Offset != first.Offset {
		t.Error("the slot was not reused")
	}
}
