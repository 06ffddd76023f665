// Package virtqueue is the device's side of guest memory and of split
// virtqueues (virtio 1.3, section 2.7).
//
// The guest is hostile: it may change any byte at any time, so every index and
// length is loaded once and then checked. The monitor is trusted to describe
// guest memory truthfully, but it may replace the description, or shrink a file
// behind it, while the device works. Neither ever crashes the process.
package virtqueue

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrAddress is wrapped by every error about an address that guest memory does
// not cover, or no longer covers.
var ErrAddress = errors.New("address outside guest memory")

// Region is one stretch of guest physical memory and the file that holds it.
type Region struct {
	Addr   uint64 // guest physical address of the first byte
	Size   uint64
	File   *os.File
	Offset uint64 // position of the first byte in File
}

// Memory is a guest's physical memory. The zero value is empty and ready for
// use. Its methods may be called from any goroutine.
type Memory struct {
	// mu is held for reading only while bytes are copied, so a new table never
	// waits for anything that waits for the monitor.
	mu      sync.RWMutex
	regions []*region
	removed int    // of the regions, at their end; see RemoveRegion
	tables  uint64 // how many there have been
	missed  atomic.Bool
	log     []atomic.Uint32 // see SetLog
}

// region is mapped on first use: stock QEMU 11.1 echoes every mapped blob back
// as guest memory, and those are never touched.
type region struct {
	Region
	dev, ino uint64

	once    sync.Once
	mapping []byte
	bytes   []byte
	err     error
}

// SetRegions replaces the memory table and takes over the regions' files, also
// when it fails. A region that the old table had too keeps its mapping.
func (m *Memory) SetRegions(regions []Region) error {
	next, err := checkRegions(regions)
	if err != nil {
		closeRegions(regions)
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, old := range m.regions {
		for i, r := range next {
			if r.Addr == old.Addr && r.Size == old.Size && r.Offset == old.Offset && r.dev == old.dev && r.ino == old.ino {
				next[i], old = old, r
				break
			}
		}
		old.release()
	}
	m.regions, m.removed = next, 0
	m.tables++
	return nil
}

func checkRegions(regions []Region) ([]*region, error) {
	next := make([]*region, 0, len(regions))
	for _, r := range regions {
		if r.Size == 0 || r.Size > math.MaxUint64-r.Addr || r.Size > math.MaxInt64 || r.Offset > math.MaxInt64-r.Size {
			return nil, fmt.Errorf("memory region at %#x: size %#x at file offset %#x is out of range", r.Addr, r.Size, r.Offset)
		}
		for _, o := range next {
			if r.Addr < o.Addr+o.Size && o.Addr < r.Addr+r.Size {
				return nil, fmt.Errorf("memory regions at %#x and %#x overlap", o.Addr, r.Addr)
			}
		}
		info, err := r.File.Stat()
		if err != nil {
			return nil, fmt.Errorf("memory region at %#x: %w", r.Addr, err)
		}
		n := &region{Region: r}
		if st, ok := info.Sys().(*syscall.Stat_t); ok {
			n.dev, n.ino = st.Dev, st.Ino
		}
		next = append(next, n)
	}
	return next, nil
}

func closeRegions(regions []Region) {
	for _, r := range regions {
		_ = r.File.Close()
	}
}

// Regions returns the current table with new descriptors, which the caller
// closes. It serves renderers that work on guest memory themselves.
func (m *Memory) Regions() ([]Region, error) {
	m.mu.RLock()
	defer m.mu.RUnlock()
	out := make([]Region, 0, len(m.regions))
	for _, r := range m.regions {
		fd, err := unix.FcntlInt(r.File.Fd(), unix.F_DUPFD_CLOEXEC, 0)
		if err != nil {
			closeRegions(out)
			return nil, fmt.Errorf("memory region at %#x: %w", r.Addr, err)
		}
		dup := r.Region
		dup.File = os.NewFile(uintptr(fd), r.File.Name())
		out = append(out, dup)
	}
	return out, nil
}

// Close empties the table and frees its mappings and files.
func (m *Memory) Close() error { return m.SetRegions(nil) }

func (r *region) mmap() {
	var st unix.Statfs_t
	page := uint64(os.Getpagesize())
	if unix.Fstatfs(int(r.File.Fd()), &st) == nil && uint32(st.Type) == unix.HUGETLBFS_MAGIC {
		page = uint64(st.Bsize)
	}
	skip := r.Offset % page
	length := (skip + r.Size + page - 1) / page * page
	r.mapping, r.err = unix.Mmap(int(r.File.Fd()), int64(r.Offset-skip), int(length),
		unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED|unix.MAP_NORESERVE)
	if r.err != nil {
		return
	}
	// The guest's secrets do not belong in the device's core dump.
	_ = unix.Madvise(r.mapping, unix.MADV_DONTDUMP)
	// With shmem_enabled=advise, the pages that the device touches first are huge only if it asks too.
	_ = unix.Madvise(r.mapping, unix.MADV_HUGEPAGE)
	r.bytes = r.mapping[skip : skip+r.Size]
}

func (r *region) release() {
	if r.mapping != nil {
		_ = unix.Munmap(r.mapping)
	}
	_ = r.File.Close()
}

// Access calls f with a view of guest memory that stays mapped until f returns.
// If a file was truncated under the view, f is cut short at the faulting access
// and Access returns ErrAddress. f must only copy: it must not block, take locks
// or call methods of Memory, Queue or Chain.
func (m *Memory) Access(f func(View) error) (err error) {
	m.mu.RLock()
	defer m.leave(debug.SetPanicOnFault(true), &err)
	return f(View{m})
}

// leave ends an access. It must be deferred directly, so that it can recover.
func (m *Memory) leave(panicOnFault bool, err *error) {
	debug.SetPanicOnFault(panicOnFault)
	m.mu.RUnlock()
	if p := recover(); p != nil {
		if _, fault := p.(interface{ Addr() uintptr }); !fault {
			panic(p)
		}
		*err = fmt.Errorf("the file behind it was truncated: %w", ErrAddress)
	}
}

// ReadAt fills p from guest physical address addr.
func (m *Memory) ReadAt(p []byte, addr uint64) error {
	return m.Access(func(v View) error { return v.ReadAt(p, addr) })
}

// WriteAt copies p to guest physical address addr.
func (m *Memory) WriteAt(p []byte, addr uint64) error {
	return m.Access(func(v View) error { return v.WriteAt(p, addr) })
}

// Check reports whether the table covers size bytes at addr.
func (m *Memory) Check(addr, size uint64) error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	for size > 0 {
		r := m.find(addr)
		if r == nil {
			return outside(addr)
		}
		n := min(size, r.Addr+r.Size-addr)
		addr, size = addr+n, size-n
	}
	return nil
}

func (m *Memory) find(addr uint64) *region {
	for _, r := range m.regions {
		if addr-r.Addr < r.Size {
			return r
		}
	}
	m.missed.Store(true)
	return nil
}

func outside(addr uint64) error { return fmt.Errorf("%#x: %w", addr, ErrAddress) }

// View is guest memory during one call of Memory.Access. Neither it nor any
// slice from it may be used after that call.
type View struct{ m *Memory }

// Bytes returns guest memory from addr on: size bytes, or fewer (at least one,
// unless size is 0) where a region ends first.
func (v View) Bytes(addr, size uint64) ([]byte, error) {
	r := v.m.find(addr)
	if r == nil {
		return nil, outside(addr)
	}
	r.once.Do(r.mmap)
	if r.err != nil {
		return nil, fmt.Errorf("mapping the region at %#x: %w: %w", r.Addr, r.err, ErrAddress)
	}
	b := r.bytes[addr-r.Addr:]
	n := min(size, uint64(len(b)))
	return b[:n:n], nil
}

// ReadAt fills p from guest physical address addr.
func (v View) ReadAt(p []byte, addr uint64) error {
	for len(p) > 0 {
		b, err := v.Bytes(addr, uint64(len(p)))
		if err != nil {
			return err
		}
		n := copy(p, b)
		p, addr = p[n:], addr+uint64(n)
	}
	return nil
}

// WriteAt copies p to guest physical address addr.
func (v View) WriteAt(p []byte, addr uint64) error {
	for len(p) > 0 {
		b, err := v.Bytes(addr, uint64(len(p)))
		if err != nil {
			return err
		}
		n := copy(b, p)
		v.Wrote(addr, uint64(n))
		p, addr = p[n:], addr+uint64(n)
	}
	return nil
}
