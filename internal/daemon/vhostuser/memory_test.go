package vhostuser_test

import (
	"errors"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/vring"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const dimmBase = 1 << 40

func dimm(firstPage, pages uint64) []byte {
	at := dimmBase + firstPage*page
	return vhostmsg.Encode(vhostmsg.SingleRegion{MemRegion: vhostmsg.MemRegion{GuestAddr: at, Size: pages * page, UserAddr: at}})
}

// plug adds memory whose first byte is mark.
func (b *bench) plug(firstPage, pages uint64, mark byte) error {
	f, err := unixfd.Memfd("test-dimm", pages*page)
	b.must(err)
	defer unixfd.Close(f)
	_, err = f.Write([]byte{mark})
	b.must(err)
	return b.conn.Command(vhostmsg.AddMemReg, dimm(firstPage, pages), f)
}

func (b *bench) firstByte(ofPage uint64) (byte, error) {
	var got [1]byte
	err := b.memory.ReadAt(got[:], dimmBase+ofPage*page)
	return got[0], err
}

func TestMemoryHas509Slots(t *testing.T) {
	b := newBench(t, frontend.Options{})
	reply, err := b.conn.Ask(vhostmsg.GetMaxMemSlots, nil)
	b.must(err)
	if slots, _, _ := vhostmsg.Decode[uint64](reply); slots != 509 {
		t.Fatalf("%d slots are offered", slots)
	}
	for i := range uint64(508) { // the front end's own RAM has one
		b.must(b.plug(i, 1, byte(i)))
	}
	for i := range uint64(508) {
		if got, err := b.firstByte(i); err != nil || got != byte(i) {
			t.Fatalf("region %d starts with %d: %v", i, got, err)
		}
	}
	if err := b.plug(508, 1, 0); !errors.Is(err, vhostmsg.ErrRefused) {
		t.Errorf("the 510th region: %v", err)
	}
	b.must(b.conn.Command(vhostmsg.RemMemReg, dimm(7, 1)))
	for name, err := range map[string]error{
		"removing it twice":  b.conn.Command(vhostmsg.RemMemReg, dimm(7, 1)),
		"an overlapping one": b.plug(7, 2, 0),
		"one with no file":   b.conn.Command(vhostmsg.AddMemReg, dimm(7, 1)),
	} {
		if !errors.Is(err, vhostmsg.ErrRefused) {
			t.Errorf("%s: %v", name, err)
		}
	}
	b.must(b.plug(508, 1, 0))
	b.ping(control)
}

// QEMU changes a region's bounds by removing it and adding its parts.
func TestRemovedMemoryLastsUntilItsPartsHaveCome(t *testing.T) {
	b := newBench(t, frontend.Options{})
	b.must(b.plug(0, 2, 1))
	b.must(b.memory.RemoveRegion(dimmBase, 2*page))
	if _, err := b.firstByte(1); err != nil {
		t.Errorf("just after the removal: %v", err)
	}
	b.must(b.plug(0, 1, 2))
	if got, err := b.firstByte(0); err != nil || got != 2 {
		t.Errorf("the new part starts with %d: %v", got, err)
	}
	testenv.Eventually(b.t, "the rest is gone", func() bool {
		_, err := b.firstByte(1)
		return err != nil
	})
	if got, err := b.firstByte(0); err != nil || got != 2 {
		t.Errorf("in the end the new part starts with %d: %v", got, err)
	}
}

func TestMemoryThatIsNotSharedIsLoggedOnce(t *testing.T) {
	b := newBench(t, frontend.Options{})
	b.ping(control)
	if b.logged("shared") != 0 {
		t.Fatal("shared memory was blamed")
	}
	for range 3 {
		_, err := b.driver.SendChain(control,
			frontend.Descriptor{Addr: dimmBase, Len: 24, Flags: vring.DescNext, Next: 1},
			frontend.Descriptor{Addr: dimmBase, Len: 24, Flags: vring.DescWrite}).Wait(b.ctx)
		b.must(err)
		testenv.Eventually(b.t, "it is logged", func() bool { return b.logged("not shared") > 0 })
	}
	b.must(b.conn.Pause())
	if n := b.logged("share=on"); n != 1 {
		t.Errorf("the cure was logged %d times", n)
	}
}
