package vulkan

// #include "image.h"
import "C"

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// withNumber calls f with the descriptor of a file.
func withNumber(file *os.File, f func(fd C.int) error) error {
	defer runtime.KeepAlive(file)
	fd, err := unixfd.Number(file)
	if err != nil {
		return err
	}
	return f(C.int(fd))
}

func (m *Image) bufferOnMemfd(memfd *os.File, size uint64) error {
	if !m.device.GPU.ImportsMemfd {
		return errNoHostMemory
	}
	return withNumber(memfd, func(fd C.int) error {
		return resultError("importing it", C.nereid_twin_on_memfd(m.c, C.uint64_t(size), fd))
	})
}

var (
	errNoHostMemory = errors.New("the driver imports no host memory")
	errNoDMABuf     = errors.New("the driver has no dma-bufs")
)

func (m *Image) bufferOnDMABuf(dmabuf *os.File, size uint64) error {
	if !m.device.GPU.SharesDMABuf {
		return errNoDMABuf
	}
	return withNumber(dmabuf, func(fd C.int) error {
		return resultError("importing it", C.nereid_twin_on_dma_buf(m.c, C.uint64_t(size), fd))
	})
}

func (m *Image) bufferOnUdmabuf(memfd *os.File, size uint64) error {
	if !m.device.GPU.SharesDMABuf {
		return errNoDMABuf
	}
	return withNumber(memfd, func(fd C.int) error {
		made := C.nereid_udmabuf(fd, C.uint64_t(size))
		if made < 0 {
			return fmt.Errorf("/dev/udmabuf: %w", unix.Errno(-made))
		}
		dmabuf := os.NewFile(uintptr(made), "udmabuf")
		defer unixfd.Close(dmabuf)
		return m.bufferOnDMABuf(dmabuf, size)
	})
}

func (m *Image) bufferAsDMABuf(size uint64) (*os.File, error) {
	if !m.device.GPU.SharesDMABuf {
		return nil, errNoDMABuf
	}
	var fd C.int
	if err := resultError("exporting it", C.nereid_twin_as_dma_buf(m.c, C.uint64_t(size), &fd)); err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), "nereid-twin"), nil
}

func (m *Image) stagedBuffer(size uint64) ([]byte, error) {
	if err := resultError("allocating a buffer", C.nereid_twin_staged(m.c, C.uint64_t(size))); err != nil {
		return nil, err
	}
	staged := unsafe.Slice((*byte)(m.c.twin.staged), size)
	clear(staged) // the GPU never writes between the rows, and those bytes are copied too
	return staged, nil
}

func (m *Image) dropBuffer() { C.nereid_drop_twin(m.c) }

// Prepare records the copies between the twin and its image. The library must leave the image in
// the given layout at the end of each submission.
func (t *Twin) Prepare(layout uint32) error {
	family, rowTexels := C.uint32_t(t.image.device.QueueFamily), C.uint32_t(t.Rows.Stride/t.Rows.TexelBytes)
	return resultError("recording a twin's copies", C.nereid_record_copies(t.image.c, family, C.uint32_t(layout), rowTexels))
}

// appendCopy has the GPU copy the image to the twin's buffer, or back, just before it signals.
func (t *Twin) appendCopy(at Signal, toTwin bool) error {
	commands := t.image.c.twin.from_twin
	if toTwin {
		commands = t.image.c.twin.to_twin
	}
	if !C.nereid_append(C.uintptr_t(t.image.device.Queue), C.uintptr_t(at.Semaphore), C.uint64_t(at.Value), commands) {
		return ErrOutOfMemory
	}
	return nil
}

// WriteCount returns the word after the rows, in which others count their writes to the twin.
func (t *Twin) WriteCount() *atomic.Uint32 {
	return (*atomic.Uint32)(unsafe.Pointer(&t.mapped[t.Rows.CountOffset()]))
}
