package unixfd_test

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

func TestOnlySealedMemoryIsMapped(t *testing.T) {
	keep := func(f *os.File, err error) *os.File {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { unixfd.Close(f) })
		return f
	}
	sealed := keep(unixfd.Memfd("sealed", 8192))
	fd, err := unix.MemfdCreate("open", unix.MFD_ALLOW_SEALING)
	unsealed := keep(os.NewFile(uintptr(fd), "open"), err)
	plain := keep(os.Create(filepath.Join(t.TempDir(), "plain")))
	if unsealed.Truncate(8192) != nil || plain.Truncate(8192) != nil || sealed.Truncate(0) == nil {
		t.Fatal("only the sealed file should refuse a new size")
	}
	for _, c := range []struct {
		name string
		file *os.File
		size uint64
		ok   bool
	}{
		{"sealed", sealed, 8192, true},
		{"too short", sealed, 8193, false},
		{"empty", sealed, 0, false},
		{"not sealed", unsealed, 8192, false},
		{"plain file", plain, 8192, false},
	} {
		mem, err := unixfd.MapSealed(c.file, c.size)
		if (err == nil) != c.ok {
			t.Errorf("%s: got %v", c.name, err)
		}
		unixfd.Unmap(mem)
	}
}
