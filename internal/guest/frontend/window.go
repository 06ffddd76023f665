package frontend

import (
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// window is the host-visible region. It refuses what QEMU refuses, and reads as
// zeros where nothing is mapped.
type window struct {
	channel   *net.UnixConn
	beforeMap func(vhostmsg.Mapping, *os.File)
	bytes     []byte
	// restored has the result of each SHMEM_RESTORED.
	restored chan error

	mu     sync.Mutex
	mapped []span // sorted
}

// serve carries out the back end's requests until its channel closes.
func (w *window) serve() {
	for {
		m, err := vhostmsg.Read(w.channel)
		if err != nil {
			return
		}
		if w.beforeMap == nil || m.Request != vhostmsg.ShmemMap {
			err = vhostmsg.Ack(w.channel, m, w.apply(m) == nil)
		} else if err = vhostmsg.Ack(w.channel, m, true); err == nil {
			if mapping, _, err := vhostmsg.Decode[vhostmsg.Mapping](m.Payload); err == nil && len(m.Files) == 1 {
				w.beforeMap(mapping, m.Files[0])
			}
			err = w.apply(m)
		}
		m.Close()
		if err != nil {
			return
		}
	}
}

func (w *window) apply(m vhostmsg.Message) error {
	if m.Request == vhostmsg.ShmemRestored {
		select {
		case w.restored <- vhostmsg.Status(m.Payload):
		default:
		}
		return nil
	}
	mapping, _, err := vhostmsg.Decode[vhostmsg.Mapping](m.Payload)
	if err != nil {
		return err
	}
	s, size := span{mapping.Offset, mapping.Length}, uint64(len(w.bytes))
	if mapping.Region != virtiogpu.ShmHostVisible || s.size == 0 || s.offset > size || s.size > size-s.offset {
		return errors.New("the range is outside the window")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	// The first mapping that ends above the start of s.
	i, _ := slices.BinarySearchFunc(w.mapped, s, func(x, s span) int {
		if x.end() <= s.offset {
			return -1
		}
		return 1
	})
	switch {
	case m.Request == vhostmsg.ShmemUnmap && i < len(w.mapped) && w.mapped[i] == s:
		w.mapped = slices.Delete(w.mapped, i, i+1)
		return blank(w.bytes[s.offset:s.end()])
	case m.Request == vhostmsg.ShmemMap && len(m.Files) == 1 && (i == len(w.mapped) || w.mapped[i].offset >= s.end()):
		if err := w.overlay(s, m.Files[0], mapping.FileOffset); err != nil {
			return err
		}
		w.mapped = slices.Insert(w.mapped, i, s)
		return nil
	}
	return errors.New("the request does not fit what is mapped")
}

func (w *window) overlay(s span, f *os.File, offset uint64) error {
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if size := uint64(info.Size()); offset > size || s.size > size-offset {
		return fmt.Errorf("the file has only %d bytes", size)
	}
	fd, err := unixfd.Number(f)
	if err != nil {
		return err
	}
	return overlay(w.bytes[s.offset:s.end()], fd, offset)
}

func (w *window) count() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return len(w.mapped)
}

func (w *window) clear() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.mapped) == 0 {
		return nil
	}
	w.mapped = nil
	return blank(w.bytes)
}

func (w *window) release() {
	unixfd.Unmap(w.bytes)
	w.bytes = nil
}
