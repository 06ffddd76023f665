package dxvk

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAFullCacheSlotStartsAfresh(t *testing.T) {
	dir := t.TempDir()
	slot := cacheSlot(filepath.Join(dir, "dxvk-0"))
	if err := os.Mkdir(string(slot), 0o700); err != nil {
		t.Fatal(err)
	}
	shaders, err := os.Create(filepath.Join(string(slot), "shaders"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = shaders.Close() }()
	l := Library{cache: slot}
	for _, c := range []struct{ size, want int64 }{{slotBytes, slotBytes}, {slotBytes + 1, 0}, {100, 100}} {
		if err := shaders.Truncate(c.size); err != nil {
			t.Fatal(err)
		}
		l.TrimCache()
		if info, err := shaders.Stat(); err != nil || info.Size() != c.want {
			t.Fatalf("a file of %d bytes became %+v (%v), want %d bytes", c.size, info, err, c.want)
		}
	}
	if claimed := claimCacheSlot(dir); claimed != slot {
		t.Fatalf("claimed %q", claimed)
	}
	if paths, _ := slot.files(); len(paths) != 0 {
		t.Errorf("the next renderer finds %v", paths)
	}
}
