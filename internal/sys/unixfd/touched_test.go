package unixfd_test

import (
	"os"
	"testing"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

func TestTouchedEndsAfterTheLastPageInUse(t *testing.T) {
	page := os.Getpagesize()
	size := 1024*page + 10
	memory, err := unixfd.NewTouched("test", uint64(size))
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	for range 2 {
		if end := memory.End(); end != 0 {
			t.Fatalf("unused memory ends at %d", end)
		}
		for _, c := range []struct{ at, end int }{{5, page}, {page, 2 * page}, {700*page - 1, 700 * page}, {9 * page, 700 * page}, {size - 1, size}} {
			memory.Bytes[c.at] = 0
			if end := memory.End(); end != c.end {
				t.Errorf("after a write at %d the end is %d, want %d", c.at, end, c.end)
			}
		}
		memory.Forget()
	}
}
