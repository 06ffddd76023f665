package dxvk

import (
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	cacheSlots = 32
	// slotBytes bounds a slot. DXVK only ever adds to its cache, and a guest can
	// make up shaders without end.
	slotBytes = 1 << 30
	// cutMark is in a slot whose files were emptied under DXVK, and so lack their headers.
	cutMark = "cut"
)

// A cacheSlot is the folder of one renderer's shader cache, or "" for none. DXVK
// does not lock its cache files on Linux, so two renderers must not write the same ones.
type cacheSlot string

// claimCacheSlot finds a slot in dir, and keeps it until the process ends.
func claimCacheSlot(dir string) cacheSlot {
	for i := 0; dir != "" && i < cacheSlots; i++ {
		slot := filepath.Join(dir, "dxvk-"+strconv.Itoa(i))
		if os.MkdirAll(slot, 0o700) != nil {
			break
		}
		fd, err := unix.Open(slot, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			break
		}
		if unix.Flock(fd, unix.LOCK_EX|unix.LOCK_NB) == nil {
			claimed := cacheSlot(slot)
			claimed.trim() // its last user may have ended before it looked
			claimed.clearIfCut()
			return claimed
		}
		_ = unix.Close(fd) // nothing was written
	}
	return ""
}

// files lists the slot's files and adds up their sizes. Here and below an error
// is passed over, since a renderer works without its cache.
func (s cacheSlot) files() (paths []string, size int64) {
	entries, _ := os.ReadDir(string(s))
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil {
			paths, size = append(paths, filepath.Join(string(s), entry.Name())), size+info.Size()
		}
	}
	return paths, size
}

func (s cacheSlot) clearIfCut() {
	if _, err := os.Stat(filepath.Join(string(s), cutMark)); err != nil {
		return
	}
	paths, _ := s.files()
	for _, path := range paths {
		_ = os.Remove(path)
	}
}

// trim empties a slot that is full. Removing the files would free nothing while
// DXVK has them open. It checks each shader that it reads back, and compiles a
// lost one again.
func (s cacheSlot) trim() {
	paths, size := s.files()
	if size <= slotBytes {
		return
	}
	for _, path := range paths {
		_ = os.Truncate(path, 0)
	}
	_ = os.WriteFile(filepath.Join(string(s), cutMark), nil, 0o600)
}

// TrimCache keeps the shader cache within its size. Call it now and then.
func (l *Library) TrimCache() {
	if l.cache != "" {
		l.cache.trim()
	}
}
