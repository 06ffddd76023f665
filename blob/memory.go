// Package blob owns the host memory behind blob resources, and keeps the books
// of the window through which a guest sees it.
//
// A guest, a plugin and the monitor may all hold a blob's file, and none of them
// is trusted with it: only a file that can never shrink is mapped here.
package blob

import (
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Memory is a file that holds a blob. It starts with one reference, and is freed
// with the last. Its methods may be called from any goroutine that holds one.
type Memory struct {
	file     *os.File
	size     uint64
	mappable bool
	refs     atomic.Int64

	mu    sync.Mutex
	bytes []byte
}

func adopt(f *os.File, size uint64, mappable bool) *Memory {
	m := &Memory{file: f, size: size, mappable: mappable}
	m.refs.Store(1)
	return m
}

// New returns size bytes of zeroed shared memory.
func New(size uint64) (*Memory, error) {
	f, err := unixfd.Memfd("nereid-blob", size)
	if err != nil {
		return nil, err
	}
	return adopt(f, size, true), nil
}

// Shared takes over f, unless it is not a sealed, writable memfd of at least size bytes.
func Shared(f *os.File, size uint64) (*Memory, error) {
	bytes, err := unixfd.MapSealed(f, size)
	if err != nil {
		return nil, err
	}
	m := adopt(f, size, true)
	m.bytes = bytes
	return m, nil
}

// DMABuf takes over f, unless it is not a dma-buf of at least size bytes.
func DMABuf(f *os.File, size uint64) (*Memory, error) {
	fd, err := unixfd.Number(f)
	if err != nil {
		return nil, err
	}
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil || fs.Type != unix.DMA_BUF_MAGIC {
		return nil, errors.New("file is not a dma-buf")
	}
	if end, err := f.Seek(0, io.SeekEnd); err != nil || uint64(end) < size {
		return nil, fmt.Errorf("dma-buf has %d bytes, but %d are claimed", end, size)
	}
	return adopt(f, size, true), nil
}

// Opaque takes over f, which only a GPU driver understands. It is never mapped.
func Opaque(f *os.File, size uint64) *Memory { return adopt(f, size, false) }

// File returns the file, which stays m's.
func (m *Memory) File() *os.File { return m.file }

// Size returns the number of bytes.
func (m *Memory) Size() uint64 { return m.size }

// Mappable reports whether the memory can be read and written without a GPU.
func (m *Memory) Mappable() bool { return m.mappable }

// Bytes returns the memory itself, mapping it on first use.
func (m *Memory) Bytes() ([]byte, error) {
	if !m.mappable {
		return nil, errors.New("the memory is private to the host's GPU driver")
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	var err error
	if m.bytes == nil {
		m.bytes, err = unixfd.Map(m.file, 0, m.size)
	}
	return m.bytes, err
}

// Retain adds a reference and returns m.
func (m *Memory) Retain() *Memory {
	m.refs.Add(1)
	return m
}

// Release drops a reference. It ignores a nil m.
func (m *Memory) Release() {
	if m == nil {
		return
	}
	switch refs := m.refs.Add(-1); {
	case refs == 0:
		unixfd.Unmap(m.bytes)
		unixfd.Close(m.file)
	case refs < 0:
		panic("blob: memory released too often")
	}
}
