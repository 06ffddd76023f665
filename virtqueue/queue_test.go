package virtqueue_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"os"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// The layout is worked out here from the specification, not taken from the package.
const (
	queueSize                      = 8
	availAddr, usedAddr            = 0x82, 0x100 // the first is aligned no more than it must be
	usedEventAddr, availEventAddr  = availAddr + 4 + 2*queueSize, usedAddr + 4 + 8*queueSize
	tableAddr, dataAddr, guestSize = 0x200, 0x1000, 0x2000

	next, write, indirect = 1, 2, 4
)

var le = binary.LittleEndian

type desc struct {
	addr        uint64
	len         uint32
	flags, next uint16
}

// guest is a driver that writes its rings by hand.
type guest struct {
	t          testing.TB
	file       *os.File
	ram        []byte
	memory     *virtqueue.Memory
	queue      *virtqueue.Queue
	interrupts int
}

func newGuest(t testing.TB, eventIdx bool) *guest {
	g := &guest{t: t, file: newFile(t, guestSize)}
	var err error
	g.ram, err = unixfd.Map(g.file, 0, guestSize)
	must(t, err)
	t.Cleanup(func() { unixfd.Unmap(g.ram) })
	g.memory = newMemory(t, region(t, g.file, 0, guestSize, 0))
	cfg := virtqueue.Config{Size: queueSize, Avail: availAddr, Used: usedAddr, EventIdx: eventIdx}
	g.queue, err = virtqueue.New(g.memory, cfg, 0, func() { g.interrupts++ })
	must(t, err)
	return g
}

func (g *guest) put(table int, descs ...desc) {
	for i, d := range descs {
		b := g.ram[table+16*i:]
		le.PutUint64(b, d.addr)
		le.PutUint32(b[8:], d.len)
		le.PutUint16(b[12:], d.flags)
		le.PutUint16(b[14:], d.next)
	}
}

// chain links descs in the main table from head on.
func (g *guest) chain(head uint16, descs ...desc) uint16 {
	for i := range len(descs) - 1 {
		descs[i].flags, descs[i].next = descs[i].flags|next, head+uint16(i)+1
	}
	g.put(16*int(head), descs...)
	return head
}

func (g *guest) offer(head uint16) {
	index := le.Uint16(g.ram[availAddr+2:])
	le.PutUint16(g.ram[availAddr+4+2*(index%queueSize):], head)
	le.PutUint16(g.ram[availAddr+2:], index+1)
}

func (g *guest) pop() *virtqueue.Chain {
	g.t.Helper()
	c, err := g.queue.Pop()
	if c == nil {
		g.t.Fatalf("no chain: %v", err)
	}
	return c
}

// expectUsed checks the last entry of the used ring, and how many there are.
func (g *guest) expectUsed(count uint16, head, written uint32) {
	g.t.Helper()
	entry := g.ram[usedAddr+4+8*((count-1)%queueSize):]
	if n := le.Uint16(g.ram[usedAddr+2:]); n != count || le.Uint32(entry) != head || le.Uint32(entry[4:]) != written {
		g.t.Fatalf("%d used, ending in % x; want %d, chain %d with %d bytes", n, entry[:8], count, head, written)
	}
}

func TestSplitRequestAndReply(t *testing.T) {
	g := newGuest(t, false)
	copy(g.ram[dataAddr:], "worldhello ")
	g.put(tableAddr,
		desc{dataAddr, 0, next, 2},
		desc{dataAddr + 0x100, 2, write | next, 3},
		desc{dataAddr, 5, next, 1},
		desc{dataAddr + 0x200, 3, write, 0})
	g.offer(g.chain(3, desc{addr: dataAddr + 5, len: 6}, desc{addr: tableAddr, len: 64, flags: indirect}))
	c := g.pop()
	got := make([]byte, 7)
	must(t, c.ReadAt(got, 4))
	if string(got) != "o world" || c.Readable() != 11 || c.Writable() != 5 || c.Descriptors() != 2 {
		t.Fatalf("read %q of %d bytes, with room for %d, in %d descriptors", got, c.Readable(), c.Writable(), c.Descriptors())
	}
	for _, off := range []int{-1, 5, math.MaxInt} {
		if err := c.ReadAt(got, off); !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("offset %d: got %v", off, err)
		}
	}
	c.Complete([]byte("too long"))
	g.expectUsed(1, 3, 5)
	if a, b := g.ram[dataAddr+0x100:][:3], g.ram[dataAddr+0x200:][:4]; string(a) != "to\x00" || string(b) != "o l\x00" {
		t.Errorf("the reply is %q and %q", a, b)
	}
}

func TestAddressOutsideRAMFailsOnlyItsCommand(t *testing.T) {
	g := newGuest(t, false)
	g.offer(g.chain(0, desc{addr: 1 << 40, len: 4}, desc{addr: guestSize, len: 4, flags: write}))
	c := g.pop()
	if err := c.ReadAt(make([]byte, 4), 0); !errors.Is(err, virtqueue.ErrAddress) {
		t.Errorf("got %v", err)
	}
	c.Complete([]byte("four"))
	g.expectUsed(1, 0, 0)
	g.offer(0)
	g.pop()
}

// Linux describes a large command page by page, however many that takes.
func TestLargeCommandDoesNotBreakTheQueue(t *testing.T) {
	const pages, tableAt = 64 << 20 / 4096, 1 << 20
	table := make([]byte, 0, 16*pages)
	for i := range pages {
		table = le.AppendUint16(le.AppendUint16(le.AppendUint32(le.AppendUint64(table, dataAddr), 4096), next), uint16(i+1))
	}
	table[len(table)-4] = 0
	g, file := newGuest(t, false), newFile(t, 16*pages)
	must(t, g.memory.SetRegions([]virtqueue.Region{region(t, g.file, 0, guestSize, 0), region(t, file, tableAt, 16*pages, 0)}))
	must(t, g.memory.WriteAt(table, tableAt))

	g.offer(g.chain(0, desc{addr: tableAt, len: 1 << 24, flags: indirect}))
	c := g.pop()
	if err := c.ReadAt(nil, 0); err == nil || !strings.Contains(err.Error(), "more than") {
		t.Errorf("reading a million descriptors: %v", err)
	}
	c.Complete([]byte("no room"))
	g.expectUsed(1, 0, 0)

	g.offer(g.chain(0, desc{addr: tableAt, len: 16 * pages, flags: indirect}))
	must(t, g.pop().ReadAt(make([]byte, 1), 64<<20-1))
}

func TestHostileRingsBreakTheQueue(t *testing.T) {
	for name, c := range map[string]struct {
		main, table []desc
		spoil       func(*guest)
		want        string
	}{
		"loop":             {main: []desc{{flags: next, next: 1}, {flags: next}}, want: "loop"},
		"indirect loop":    {main: []desc{{tableAddr, 16, indirect, 0}}, table: []desc{{flags: next}}, want: "loop"},
		"next beyond":      {main: []desc{{flags: next, next: queueSize}}, want: "beyond"},
		"nested":           {main: []desc{{tableAddr, 16, indirect, 0}}, table: []desc{{tableAddr, 16, indirect, 0}}, want: "nested"},
		"chained indirect": {main: []desc{{tableAddr, 16, indirect | next, 1}}, want: "chained"},
		"ragged table":     {main: []desc{{tableAddr, 17, indirect, 0}}, want: "indirect table"},
		"table outside":    {main: []desc{{guestSize, 16, indirect, 0}}, want: "outside"},
		"address wraps":    {main: []desc{{math.MaxUint64, 2, 0, 0}}, want: "outside"},
		"read after write": {main: []desc{{flags: write | next, next: 1}, {}}, want: "follows"},
		"length overflows": {main: []desc{{0, math.MaxInt32, next, 1}, {len: 1}}, want: "2 GiB"},
		"head beyond":      {spoil: func(g *guest) { le.PutUint16(g.ram[availAddr+4:], queueSize) }, want: "beyond"},
		"index runs ahead": {spoil: func(g *guest) { le.PutUint16(g.ram[availAddr+2:], queueSize+1) }, want: "offers 9"},
		"offered twice":    {spoil: func(g *guest) { g.pop(); g.offer(0) }, want: "again"},
	} {
		t.Run(name, func(t *testing.T) {
			g := newGuest(t, false)
			g.put(0, c.main...)
			g.put(tableAddr, c.table...)
			g.offer(0)
			if c.spoil != nil {
				c.spoil(g)
			}
			for range 2 {
				if chain, err := g.queue.Pop(); chain != nil || err == nil || !strings.Contains(err.Error(), c.want) {
					t.Fatalf("got %v, want an error about %q", err, c.want)
				}
				clear(g.ram) // mending the ring does not mend the queue
			}
		})
	}
}

func TestBadConfigs(t *testing.T) {
	g := newGuest(t, false)
	for _, cfg := range []virtqueue.Config{
		{}, {Size: 3}, {Size: 2048}, {Size: 8, Desc: 8}, {Size: 8, Avail: 1}, {Size: 8, Used: 2},
		{Size: 8, Desc: guestSize - 16}, {Size: 8, Avail: guestSize - 20}, {Size: 8, Used: guestSize - 68},
	} {
		if _, err := virtqueue.New(g.memory, cfg, 0, nil); err == nil {
			t.Errorf("%+v was accepted", cfg)
		}
	}
}

func TestEventIdx(t *testing.T) {
	g := newGuest(t, true)
	le.PutUint16(g.ram[usedEventAddr:], 1) // interrupt at the second entry only
	var chains []*virtqueue.Chain
	for head := range uint16(3) {
		g.offer(head)
		if empty, err := g.queue.Arm(); empty || err != nil {
			t.Fatalf("Arm missed a chain: %v", err)
		}
		chains = append(chains, g.pop())
	}
	if empty, err := g.queue.Arm(); !empty || err != nil || le.Uint16(g.ram[availEventAddr:]) != 3 {
		t.Fatalf("empty is %v, avail_event %d, %v", empty, le.Uint16(g.ram[availEventAddr:]), err)
	}
	for i, want := range []int{0, 1, 1} {
		chains[2-i].Complete(nil)
		g.expectUsed(uint16(i+1), uint32(2-i), 0)
		if g.interrupts != want {
			t.Errorf("%d interrupts after %d replies, want %d", g.interrupts, i+1, want)
		}
	}
}

func TestEmptyLeavesNotificationsOffAndHidesNoError(t *testing.T) {
	g := newGuest(t, false)
	if _, err := g.queue.Arm(); err != nil {
		t.Fatal(err)
	}
	if g.offer(0); g.queue.Empty() {
		t.Error("a queue with a chain is empty")
	}
	if g.pop(); !g.queue.Empty() || g.ram[usedAddr] != 1 {
		t.Errorf("after Pop, empty is %v and the flags are %d", g.queue.Empty(), g.ram[usedAddr])
	}
	if n := testing.AllocsPerRun(100, func() { g.queue.Empty() }); n != 0 {
		t.Errorf("a worker that spins on Empty makes %v allocations a look", n)
	}
	if g.queue.Stop(); g.queue.Empty() {
		t.Error("a stopped queue would keep its worker spinning")
	}
}

func TestFlagsSuppressNotifications(t *testing.T) {
	g := newGuest(t, false)
	for _, noInterrupt := range []byte{0, 1} {
		g.ram[availAddr] = noInterrupt
		if _, err := g.queue.Arm(); err != nil || g.ram[usedAddr] != 0 {
			t.Fatalf("an armed queue has flags %d, %v", g.ram[usedAddr], err)
		}
		g.offer(0)
		g.pop().Complete(nil)
		if g.interrupts != 1 || g.ram[usedAddr] != 1 {
			t.Errorf("%d interrupts, and flags %d while busy", g.interrupts, g.ram[usedAddr])
		}
	}
}

func TestRepliesWaitOutAStop(t *testing.T) {
	g := newGuest(t, false)
	for head := range uint16(2) {
		g.offer(g.chain(head, desc{addr: dataAddr + 4*uint64(head), len: 4, flags: write}))
	}
	first, second := g.pop(), g.pop()
	base, before := g.queue.Stop(), bytes.Clone(g.ram)
	reply := []byte("bbbb")
	second.Complete(reply)
	first.Complete(append(reply[:0], "aaaa"...))
	if _, err := g.queue.Pop(); base != 2 || !errors.Is(err, virtqueue.ErrStopped) || !bytes.Equal(before, g.ram) {
		t.Fatalf("base %d, %v, or RAM changed", base, err)
	}
	g.queue.Resume()
	g.expectUsed(2, 0, 4)
	if got := string(g.ram[dataAddr:][:8]); got != "aaaabbbb" || g.interrupts != 1 {
		t.Errorf("got %q with %d interrupts", got, g.interrupts)
	}
}

// roundTrip returns a function that carries one command through a new queue.
func roundTrip(t testing.TB) func() {
	g := newGuest(t, true)
	g.chain(0, desc{addr: dataAddr, len: 48}, desc{addr: dataAddr, len: 24, flags: write})
	buf := make([]byte, 48)
	return func() {
		g.offer(0)
		c, err := g.queue.Pop()
		if err != nil || c.ReadAt(buf, 0) != nil {
			t.Fatalf("the command was lost: %v", err)
		}
		c.Complete(buf[:24])
	}
}

func TestCommandsDoNotAllocate(t *testing.T) {
	if n := testing.AllocsPerRun(70000, roundTrip(t)); n != 0 { // enough to wrap the indices
		t.Errorf("%v allocations for each command", n)
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for one := roundTrip(b); b.Loop(); {
		one()
	}
}

// FuzzChains fills the rings and tables with the input. The queue must come to an
// end, and return each chain that it took.
func FuzzChains(f *testing.F) {
	for _, d := range []desc{
		{dataAddr, 8, next, 1},
		{tableAddr, 32, indirect, 0},
		{tableAddr, 1 << 20, indirect, 0},
		{usedAddr, 64, write, 0},
		{flags: next},
	} {
		g := newGuest(f, false)
		g.put(0, d, desc{dataAddr, 8, write, 0})
		g.put(tableAddr, desc{dataAddr, 8, next, 1}, desc{0, 64, write, 0})
		g.offer(0)
		f.Add(bytes.Clone(g.ram[:tableAddr+64]), d.flags == next)
	}
	f.Fuzz(func(t *testing.T, ram []byte, eventIdx bool) {
		g := newGuest(t, eventIdx)
		copy(g.ram, ram)
		held := map[*virtqueue.Chain]bool{}
		for {
			c, _ := g.queue.Pop()
			if c == nil {
				break
			}
			if held[c] || c.Readable() < 0 || c.Writable() < 0 {
				t.Fatalf("a chain came twice, or with sizes %d and %d", c.Readable(), c.Writable())
			}
			held[c] = true
		}
		for c := range held {
			buf := make([]byte, min(c.Readable(), guestSize))
			switch err := c.ReadAt(buf, 0); {
			case err == nil, errors.Is(err, virtqueue.ErrAddress):
			case !strings.Contains(err.Error(), "indirect table has more than"):
				t.Fatal(err)
			case c.Readable() != 0 || c.Writable() != 0:
				t.Fatalf("a chain too long to follow has sizes %d and %d", c.Readable(), c.Writable())
			}
			c.Complete(buf)
		}
		if n := le.Uint16(g.ram[usedAddr+2:]); len(held) > 0 && int(n) != len(held) {
			t.Fatalf("%d of %d chains were returned", n, len(held))
		}
	})
}
