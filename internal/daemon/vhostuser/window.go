package vhostuser

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

type windowState int

const (
	windowReset windowState = iota
	windowRunning
	windowStopped // for a pause or for a reset; that shows later
	windowClosed
)

// window maps blobs into QEMU's host-visible region, over the back end's channel.
//
// Requests wait while the rings are stopped, because stock QEMU 11.1 crashes on
// one that it reads then.
//
// At a reset QEMU drops all mappings itself, but a request that was on its way
// is carried out afterwards, and would block its offset for the next driver. So
// mappings made since the rings stopped are remembered, and undone after a reset.
type window struct {
	conn    *net.UnixConn
	inPlace bool // QEMU acknowledges a change only once it is made
	sweeper sync.WaitGroup

	channel sync.Mutex // held for a request and its answer, so never by the session

	mu     sync.Mutex
	change sync.Cond // of state
	state  windowState
	resets uint64
	late   []vhostmsg.Mapping // made while stopped
	stale  []vhostmsg.Mapping // to be undone
}

var errReset = errors.New("the device was reset")

func newWindow(conn *net.UnixConn, running, inPlace bool) *window {
	w := &window{conn: conn, inPlace: inPlace}
	w.change.L = &w.mu
	if running {
		w.state = windowRunning
	}
	return w
}

// await waits out a pause, and returns the number of resets so far.
func (w *window) await() (uint64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	resets := w.resets
	for w.state == windowStopped && w.resets == resets {
		w.change.Wait()
	}
	if w.state != windowRunning || w.resets != resets {
		return 0, errReset
	}
	return resets, nil
}

// Map implements device.Window.
func (w *window) Map(fd int, offset, size uint64) error {
	// Stock QEMU takes any length, and then maps a part of a page wrongly.
	if page := uint64(os.Getpagesize()); size == 0 || offset%page != 0 || size%page != 0 {
		return fmt.Errorf("%d bytes at offset %#x are not whole pages of %d bytes", size, offset, page)
	}
	dup, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return os.NewSyscallError("dup", err)
	}
	f := os.NewFile(uintptr(dup), "blob")
	defer unixfd.Close(f)

	resets, err := w.await()
	if err != nil {
		return err
	}
	w.channel.Lock()
	defer w.channel.Unlock()
	w.sweep()
	m := vhostmsg.Mapping{Region: virtiogpu.ShmHostVisible, Offset: offset, Length: size, Flags: vhostmsg.MappingWritable}
	if err := w.request(vhostmsg.ShmemMap, m, f); err != nil {
		return fmt.Errorf("QEMU did not map %d bytes at offset %#x: %w", size, offset, err)
	}
	w.mu.Lock()
	switch {
	case w.resets != resets:
		w.stale = append(w.stale, m)
	case w.state == windowStopped:
		w.late = append(w.late, m)
	}
	w.mu.Unlock()
	w.sweep()
	return nil
}

// Unmap implements device.Window.
func (w *window) Unmap(offset, size uint64) error {
	if _, err := w.await(); errors.Is(err, errReset) {
		return nil // QEMU has dropped the mapping
	}
	w.channel.Lock()
	defer w.channel.Unlock()
	m := vhostmsg.Mapping{Region: virtiogpu.ShmHostVisible, Offset: offset, Length: size}
	if err := w.request(vhostmsg.ShmemUnmap, m); err != nil {
		return fmt.Errorf("QEMU did not unmap %d bytes at offset %#x: %w", size, offset, err)
	}
	return nil
}

// request returns once the guest can see the change. Stock QEMU 11.1 acknowledges
// it before making it, so a second request follows, which it reads only afterwards:
// the removal of a shared object with the null UUID, refused without a word.
func (w *window) request(r vhostmsg.Request, m vhostmsg.Mapping, files ...*os.File) error {
	if err := vhostmsg.CallAck(w.conn, r, vhostmsg.Encode(m), files...); err != nil || w.inPlace {
		return err
	}
	var null [16]byte
	if err := vhostmsg.CallAck(w.conn, vhostmsg.SharedObjectRemove, null[:]); !errors.Is(err, vhostmsg.ErrRefused) {
		return err
	}
	return nil
}

// sweep undoes stale mappings. The caller holds w.channel.
func (w *window) sweep() {
	w.mu.Lock()
	var stale []vhostmsg.Mapping
	if w.state == windowRunning {
		stale, w.stale = w.stale, nil
	}
	w.mu.Unlock()
	for _, m := range stale {
		_ = w.request(vhostmsg.ShmemUnmap, m) // refused if the reset caught it after all
	}
}

// setState never waits for QEMU. It does nothing for a nil window.
func (w *window) setState(state windowState) {
	if w == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case state == windowReset:
		w.resets++
		w.stale = append(w.stale, w.late...)
	case state == windowRunning && len(w.stale) > 0:
		w.sweeper.Go(func() {
			w.channel.Lock()
			defer w.channel.Unlock()
			w.sweep()
		})
	}
	w.state, w.late = state, nil
	w.change.Broadcast()
}

// restore lets remap's requests through although the rings are stopped, and then tells QEMU how
// they went. QEMU serves nothing else until it hears that.
func (w *window) restore(remap func() error) {
	w.setState(windowRunning)
	w.sweeper.Go(func() {
		result := succeeded
		if remap() != nil {
			result = failed
		}
		w.channel.Lock()
		defer w.channel.Unlock()
		w.sweep()
		w.mu.Lock()
		if w.state == windowRunning {
			w.state = windowStopped
		}
		w.mu.Unlock()
		_ = vhostmsg.CallAck(w.conn, vhostmsg.ShmemRestored, result) // fails only if QEMU has gone
	})
}

// close fails the request under way. It does nothing for a nil window.
func (w *window) close() {
	if w != nil {
		w.setState(windowClosed)
		_ = w.conn.Close()
		w.sweeper.Wait()
	}
}
