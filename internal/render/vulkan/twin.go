package vulkan

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Route is a way for the GPU to reach memory that other processes can map.
type Route uint8

// The routes, in the order in which they are tried.
const (
	// RouteMemfd imports a memfd's pages as host memory. RADV offers that and then fails; NVK lacks it.
	RouteMemfd Route = iota + 1
	// RouteUdmabuf imports a dma-buf that /dev/udmabuf makes of a memfd.
	RouteUdmabuf
	// RouteDMABuf uses cached memory of the driver's own, as a dma-buf.
	RouteDMABuf
	// RouteStaged has the processor copy between a memfd and a buffer of the driver's. It always
	// works, but the caller must wait for the GPU in each frame.
	RouteStaged
)

func (r Route) String() string {
	return [...]string{"no route", "a memfd", "a udmabuf", "a dma-buf", "a staging buffer"}[r]
}

// Rows places an image's texels in a twin. They start at its first byte.
type Rows struct{ TexelBytes, Stride, Height uint32 }

// NewRows returns rows whose stride suits every GPU's copies and displays. A texel's size must be a power of two.
func NewRows(width, height, texelBytes uint32) Rows {
	return Rows{texelBytes, uint32(alignUp(uint64(width)*uint64(texelBytes), 256)), height}
}

func (r Rows) span() uint64 { return uint64(r.Stride) * uint64(r.Height) }

// CountOffset returns the place of the twin's WriteCount.
func (r Rows) CountOffset() uint64 { return alignUp(r.span(), 4) }

// Size returns the bytes of the twin's file, which are whole pages.
func (r Rows) Size() uint64 { return PageAlign(r.CountOffset() + 4) }

// PageAlign rounds a size up to whole pages.
func PageAlign(size uint64) uint64 { return alignUp(size, uint64(os.Getpagesize())) }

func alignUp(n, step uint64) uint64 { return (n + step - 1) / step * step }

// Signal is a value that the library is about to signal on a timeline semaphore.
type Signal struct {
	Semaphore Handle
	Value     uint64
}

// Twin is a linear copy of an image, in memory that the device can map. Rendering straight into
// such memory is some twenty times slower than into video memory, and a copy costs far less.
type Twin struct {
	Route Route
	// Skipped says why each earlier route failed.
	Skipped []error
	Rows    Rows
	// File is a dma-buf on RouteDMABuf, and otherwise a sealed memfd, unless OpenTwin was given a dma-buf.
	File *os.File

	image          *Image
	mapped, staged []byte
}

// NewTwin gives an image of one colour subresource a twin of zeros, on the first route that works.
func (m *Image) NewTwin(rows Rows) (*Twin, error) {
	memfd, err := unixfd.Memfd("nereid-twin", rows.Size())
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrOutOfMemory, err)
	}
	t := &Twin{Rows: rows, File: memfd, image: m}
	return t.try(map[Route]func() error{RouteMemfd: t.onMemfd, RouteUdmabuf: t.onUdmabuf, RouteDMABuf: t.asDMABuf, RouteStaged: t.stage})
}

// OpenTwin gives an image a twin on memory that another process has made, which is a dma-buf or a
// memfd. The file stays the caller's.
func (m *Image) OpenTwin(rows Rows, file *os.File, isDMABuf bool) (*Twin, error) {
	t := &Twin{Rows: rows, image: m}
	routes := map[Route]func() error{RouteMemfd: t.onMemfd, RouteUdmabuf: t.onUdmabuf, RouteStaged: t.stage}
	var err error
	if isDMABuf {
		routes = map[Route]func() error{RouteDMABuf: func() error { return m.bufferOnDMABuf(t.File, rows.Size()) }, RouteStaged: t.stage}
		err = checkLength(file, rows.Size())
	} else {
		err = unixfd.CheckSealed(file, rows.Size())
	}
	if err == nil {
		t.File, err = unixfd.Dup(file)
	}
	if err != nil {
		return nil, err
	}
	return t.try(routes)
}

func checkLength(dmabuf *os.File, size uint64) error {
	if end, err := dmabuf.Seek(0, io.SeekEnd); err != nil || uint64(end) < size {
		return fmt.Errorf("the dma-buf has %d bytes, and needs %d", end, size)
	}
	return nil
}

// try takes the first of the routes that works. Whatever the error, it goes on to the next.
func (t *Twin) try(routes map[Route]func() error) (*Twin, error) {
	for t.Route = RouteMemfd; t.Route <= RouteStaged; t.Route++ {
		if routes[t.Route] == nil {
			continue
		}
		err := routes[t.Route]()
		if err == nil && t.mapped == nil {
			t.mapped, err = unixfd.Map(t.File, 0, t.Rows.Size())
		}
		if err == nil {
			return t, nil
		}
		t.image.dropBuffer()
		t.Skipped = append(t.Skipped, fmt.Errorf("%v: %w", t.Route, err))
	}
	t.Close()
	return nil, errors.Join(t.Skipped...)
}

func (t *Twin) onMemfd() error   { return t.image.bufferOnMemfd(t.File, t.Rows.Size()) }
func (t *Twin) onUdmabuf() error { return t.image.bufferOnUdmabuf(t.File, t.Rows.Size()) }

func (t *Twin) stage() (err error) {
	t.staged, err = t.image.stagedBuffer(t.Rows.span())
	return err
}

func (t *Twin) asDMABuf() error {
	dmabuf, err := t.image.bufferAsDMABuf(t.Rows.Size())
	if err != nil {
		return err
	}
	if err = checkLength(dmabuf, t.Rows.Size()); err == nil {
		t.mapped, err = unixfd.Map(dmabuf, 0, t.Rows.Size())
	}
	if err != nil {
		unixfd.Close(dmabuf)
		return err
	}
	clear(t.mapped) // a driver's memory may hold what another program left in it
	unixfd.Close(t.File)
	t.File = dmabuf
	return nil
}

// Store has the GPU copy the image into the twin, after the library's work and before the signal.
// On RouteStaged the caller must wait for that signal, and then call FinishStore.
func (t *Twin) Store(at Signal) error { return t.appendCopy(at, true) }

// FinishStore completes a Store on RouteStaged, and does nothing on another route.
func (t *Twin) FinishStore() { copy(t.mapped, t.staged) }

// Load has the GPU copy the twin into the image, after the library's work and before the signal.
// On RouteStaged the GPU must have finished the last Load.
func (t *Twin) Load(at Signal) error {
	copy(t.staged, t.mapped)
	return t.appendCopy(at, false)
}

// Close frees the twin's file and mapping. Its buffer goes with the image. It ignores nil.
func (t *Twin) Close() {
	if t != nil {
		unixfd.Unmap(t.mapped)
		unixfd.Close(t.File)
	}
}
