// Package mover saves and restores a device again and again under a guest that has no VM.
//
// A VM's processors stop at any instruction. Here the window is made unreadable instead, and each
// thread that touches it waits in a signal handler until the new device's memory is in its place.
package mover

// #include "stop.h"
import "C"

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime"
	"runtime/debug"
	"sync"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
)

// spareProcessors are for the goroutines that still run. Each stopped one keeps its own.
const spareProcessors = 64

// moving is held for a move. A process has one handler, and so one window that is stopped.
var moving sync.Mutex

// Move stops the guest, saves the device, restores it with new renderers, and lets the guest run on.
func Move(conn *frontend.Conn) error {
	moving.Lock()
	defer moving.Unlock()
	fd, err := unix.MemfdCreate("saved-state", unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	state := os.NewFile(uintptr(fd), "saved-state")
	defer func() { _ = state.Close() }() // it is only memory

	// A collection would wait for the stopped threads.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(spareProcessors))
	if err := conn.Pause(); err != nil {
		return err
	}
	window := conn.Window()
	if failed, err := C.mover_stop(unsafe.Pointer(&window[0]), C.size_t(len(window))); failed != 0 {
		return err
	}
	defer C.mover_go()
	if err := conn.Save(state); err != nil {
		return errors.Join(fmt.Errorf("saving: %w", err), conn.Resume())
	}
	if _, err := state.Seek(0, io.SeekStart); err != nil {
		return err
	}
	if err := conn.Load(state); err != nil {
		return fmt.Errorf("restoring: %w", err)
	}
	return conn.Resume()
}

// Start moves the guest after seeded times. The first is under first, and the bound doubles with
// each move until it passes longest. report hears of each move, and stop waits for the one under way.
func Start(conn *frontend.Conn, seed uint64, first, longest time.Duration, report func(error)) (stop func()) {
	random, stopped := rand.New(rand.NewPCG(seed, 0)), make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() {
		for bound := first; ; bound = min(2*bound, longest) {
			select {
			case <-stopped:
				return
			case <-time.After(time.Duration(random.Int64N(int64(bound)))):
			}
			err := Move(conn)
			if report(err); err != nil {
				return
			}
		}
	})
	return sync.OnceFunc(func() {
		close(stopped)
		running.Wait()
	})
}
