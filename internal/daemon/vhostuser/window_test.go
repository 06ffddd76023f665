package vhostuser_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

var page = uint64(os.Getpagesize())

// blob returns the descriptor of a page that starts with text.
func (b *bench) blob(text string) int {
	b.t.Helper()
	f, err := unixfd.Memfd("test-blob", page)
	b.must(err)
	b.t.Cleanup(func() { unixfd.Close(f) })
	_, err = f.WriteString(text)
	b.must(err)
	fd, err := unixfd.Number(f)
	b.must(err)
	return fd
}

func (b *bench) mapLater(text string) <-chan error {
	fd, done := b.blob(text), make(chan error, 1)
	go func() { done <- b.Window().Map(fd, 0, page) }()
	return done
}

func (b *bench) shows(offset uint64, text string) {
	b.t.Helper()
	if got := string(b.conn.Window()[offset:][:len(text)]); got != text {
		b.t.Fatalf("the window shows %q at %#x, want %q", got, offset, text)
	}
}

func withHook(hook func(vhostmsg.Mapping, *os.File)) frontend.Options {
	return frontend.Options{ConnOptions: frontend.ConnOptions{BeforeMap: hook}}
}

func TestMapReturnsOnlyOnceItHasTakenEffect(t *testing.T) {
	b := newBench(t, withHook(func(vhostmsg.Mapping, *os.File) { time.Sleep(20 * time.Millisecond) }))
	for _, text := range []string{"first", "second"} {
		b.must(b.Window().Map(b.blob(text), page, page))
		b.shows(page, text)
		b.must(b.Window().Unmap(page, page))
		b.shows(page, "\x00")
	}
}

// Stock QEMU sends each mapped blob back in a memory table, and serves nothing
// else until that is acknowledged.
func TestEchoedBlobsNeitherDeadlockNorGetMapped(t *testing.T) {
	var b *bench
	b = newBench(t, withHook(func(m vhostmsg.Mapping, f *os.File) {
		echoed := vhostmsg.MemRegion{GuestAddr: 1<<40 + m.Offset, Size: m.Length, UserAddr: 1 << 20}
		if err := b.conn.SetMemTable([]vhostmsg.MemRegion{echoed}, f); err != nil {
			t.Error(err)
		}
	}))
	const blobs = 20
	for i := range uint64(blobs) {
		b.must(b.Window().Map(b.blob(fmt.Sprint(i)), i*page, page))
		b.ping(control)
	}
	maps, err := os.ReadFile("/proc/self/maps")
	b.must(err)
	// The front end, in this process too, has one mapping of each.
	if n := strings.Count(string(maps), "test-blob"); n != blobs {
		t.Errorf("%d blobs have %d mappings", blobs, n)
	}
	if n := strings.Count(string(maps), "guest-ram"); n != 2 {
		t.Errorf("guest RAM has %d mappings", n)
	}
}

func TestBadMapsFail(t *testing.T) {
	b := newBench(t, frontend.Options{})
	fd := b.blob("kept")
	b.must(b.Window().Map(fd, 0, page))
	for name, r := range map[string][2]uint64{
		"odd length": {page, 100}, "odd offset": {page + 1, page}, "empty": {page, 0},
		"overlap": {0, page}, "outside": {b.HostMemory(), page}, "short file": {page, 2 * page},
	} {
		if b.Window().Map(fd, r[0], r[1]) == nil {
			t.Errorf("%s: mapped", name)
		}
	}
	b.shows(0, "kept")
}

func TestMapWaitsWhileStopped(t *testing.T) {
	b := newBench(t, frontend.Options{})
	b.must(b.conn.Pause())
	done := b.mapLater("after")
	select {
	case err := <-done:
		t.Fatalf("a request reached a stopped front end: %v", err)
	case <-time.After(50 * time.Millisecond):
	}
	b.must(b.conn.Resume())
	b.must(receive(b, done))
	b.shows(0, "after")
}

func TestMapThatCrossesAResetIsUndone(t *testing.T) {
	arrived, proceed := make(chan error, 2), make(chan struct{})
	b := newBench(t, withHook(func(vhostmsg.Mapping, *os.File) {
		arrived <- nil
		<-proceed
	}))
	done := b.mapLater("old")
	b.must(receive(b, arrived))
	b.must(b.driver.Reset()) // must not wait for the map
	close(proceed)
	b.must(receive(b, done))
	if n := b.conn.Mappings(); n != 0 {
		t.Fatalf("%d mappings outlived the reset", n)
	}
	b.must(b.Window().Map(b.blob("new"), 0, page))
	b.shows(0, "new")
}
