package virtqueue_test

import (
	"bytes"
	"errors"
	"math"
	"os"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/virtqueue"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newFile returns memory that, unlike the device's own, can shrink.
func newFile(t testing.TB, size int64) *os.File {
	fd, err := unix.MemfdCreate("ram", unix.MFD_CLOEXEC)
	must(t, err)
	f := os.NewFile(uintptr(fd), "ram")
	t.Cleanup(func() { unixfd.Close(f) })
	must(t, f.Truncate(size))
	return f
}

func region(t testing.TB, f *os.File, addr, size, offset uint64) virtqueue.Region {
	dup, err := unixfd.Dup(f)
	must(t, err)
	return virtqueue.Region{Addr: addr, Size: size, File: dup, Offset: offset}
}

func newMemory(t testing.TB, regions ...virtqueue.Region) *virtqueue.Memory {
	m := new(virtqueue.Memory)
	t.Cleanup(func() { must(t, m.Close()) })
	must(t, m.SetRegions(regions))
	return m
}

func TestAccessCrossesRegionsButNotHoles(t *testing.T) {
	f := newFile(t, 0x4000)
	m := newMemory(t, region(t, f, 0x1000, 0x1000, 0x3000), region(t, f, 0x2000, 0x800, 0x100))
	must(t, m.WriteAt([]byte("abcd"), 0x1ffe))
	got := make([]byte, 4)
	_, err1 := f.ReadAt(got[:2], 0x3ffe)
	_, err2 := f.ReadAt(got[2:], 0x100)
	if err := errors.Join(err1, err2, m.Check(0x1000, 0x1800)); err != nil || string(got) != "abcd" {
		t.Fatalf("the file holds %q, %v", got, err)
	}
	for _, addr := range []uint64{0, 0xffe, 0x27fe, math.MaxUint64 - 1} {
		for _, err := range []error{m.ReadAt(got, addr), m.WriteAt(got, addr), m.Check(addr, 4)} {
			if !errors.Is(err, virtqueue.ErrAddress) {
				t.Errorf("4 bytes at %#x: got %v", addr, err)
			}
		}
	}
}

func TestBadTableLeavesTheOldOne(t *testing.T) {
	f := newFile(t, 0x2000)
	m := newMemory(t, region(t, f, 0, 0x1000, 0))
	for name, regions := range map[string][]virtqueue.Region{
		"empty":        {region(t, f, 0, 0, 0)},
		"wraps":        {region(t, f, math.MaxUint64-1, 4, 0)},
		"offset wraps": {region(t, f, 0, 4, math.MaxUint64-1)},
		"overlap":      {region(t, f, 0, 0x1000, 0), region(t, f, 0xfff, 0x1000, 0)},
	} {
		if m.SetRegions(regions) == nil {
			t.Errorf("%s: accepted", name)
		}
		if err := regions[0].File.Close(); !errors.Is(err, os.ErrClosed) {
			t.Errorf("%s: the file was left open", name)
		}
		must(t, m.WriteAt([]byte{1}, 0))
	}
}

func TestTruncatedFileIsAnError(t *testing.T) {
	g := newGuest(t, false)
	g.offer(g.chain(0, desc{addr: dataAddr, len: 8}, desc{addr: dataAddr, len: 8, flags: write}))
	c := g.pop()
	must(t, g.file.Truncate(0))
	_, popErr := g.queue.Pop()
	for _, err := range []error{c.ReadAt(make([]byte, 8), 0), g.memory.WriteAt(make([]byte, 1<<12), 0), popErr} {
		if !errors.Is(err, virtqueue.ErrAddress) {
			t.Errorf("got %v", err)
		}
	}
	c.Complete([]byte("lost"))
	must(t, g.memory.SetRegions(nil)) // hangs if a fault left the table locked
}

func TestTableChangesUnderReaders(t *testing.T) {
	const size = 1 << 16
	files := [2]*os.File{newFile(t, size), newFile(t, size)}
	for i, f := range files {
		_, err := f.Write(bytes.Repeat([]byte{byte(i + 1)}, size))
		must(t, err)
	}
	m := newMemory(t, region(t, files[0], 0, size, 0))
	var reader sync.WaitGroup
	reader.Go(func() {
		got := make([]byte, size)
		for range 2000 {
			if err := m.ReadAt(got, 0); err != nil || got[0] == 0 || got[0] != got[size-1] {
				t.Errorf("read %d to %d, %v", got[0], got[size-1], err)
				return
			}
		}
	})
	for i := range 500 {
		must(t, m.SetRegions([]virtqueue.Region{region(t, files[i%2], 0, size, 0)}))
	}
	reader.Wait()
}
