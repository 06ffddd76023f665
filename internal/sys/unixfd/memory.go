package unixfd

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// Memfd returns size bytes of zeroed shared memory that no holder can resize.
func Memfd(name string, size uint64) (*os.File, error) {
	if size > math.MaxInt64 {
		return nil, fmt.Errorf("shared memory of %d bytes is too large", size)
	}
	fd, err := unix.MemfdCreate(name, unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, os.NewSyscallError("memfd_create", err)
	}
	if err = unix.Ftruncate(fd, int64(size)); err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_GROW|unix.F_SEAL_SEAL)
	}
	if err != nil {
		_ = unix.Close(fd)
		return nil, fmt.Errorf("shared memory of %d bytes: %w", size, err)
	}
	return os.NewFile(uintptr(fd), name), nil
}

// CheckSealed returns an error unless the first size bytes of f can be mapped
// and will never fault: f must be ordinary shared memory, sealed against
// shrinking, and long enough.
func CheckSealed(f *os.File, size uint64) error {
	defer runtime.KeepAlive(f)
	fd, err := Number(f)
	if err != nil {
		return err
	}
	// Seals come first, since the size means nothing until it is fixed.
	seals, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0)
	if err != nil || seals&unix.F_SEAL_SHRINK == 0 {
		return errors.New("file is not a memfd sealed against shrinking")
	}
	// Huge pages take seals too, but fault when their pool runs out.
	var fs unix.Statfs_t
	if err := unix.Fstatfs(fd, &fs); err != nil || fs.Type != unix.TMPFS_MAGIC {
		return errors.New("file is not ordinary shared memory")
	}
	var st unix.Stat_t
	if err := unix.Fstat(fd, &st); err != nil {
		return os.NewSyscallError("fstat", err)
	}
	if uint64(st.Size) < size {
		return fmt.Errorf("file has %d bytes, but %d are claimed", st.Size, size)
	}
	return nil
}

// Map maps size bytes of f from offset, shared and writable. The mapping
// outlives f; Unmap frees it.
func Map(f *os.File, offset, size uint64) ([]byte, error) {
	defer runtime.KeepAlive(f)
	if size == 0 || size > math.MaxInt || offset > math.MaxInt64 {
		return nil, fmt.Errorf("cannot map %d bytes at offset %d", size, offset)
	}
	fd, err := Number(f)
	if err != nil {
		return nil, err
	}
	mem, err := unix.Mmap(fd, int64(offset), int(size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %d bytes at offset %d: %w", size, offset, err)
	}
	return mem, nil
}

// MapSealed maps the first size bytes of a file that passes CheckSealed.
func MapSealed(f *os.File, size uint64) ([]byte, error) {
	if err := CheckSealed(f, size); err != nil {
		return nil, err
	}
	return Map(f, 0, size)
}

// Unmap frees a mapping made by Map. It ignores nil.
func Unmap(mem []byte) {
	if mem == nil {
		return
	}
	if err := unix.Munmap(mem); err != nil {
		panic("unixfd: not a live mapping: " + err.Error())
	}
}
