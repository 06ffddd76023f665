package link

import (
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// windows hands out fresh ranges of one blob to a ring's replies or large commands. It is
// used only while the ring is held.
type windows struct {
	blob vgpu.Blob
	next int
	// The blob is used in parts, so that the guest fills one while the host reads others.
	// free has the ring position at which each is free again.
	part int
	free [parts]uint32
}

const parts = 4

func (w *windows) take(r *Ring, size int) (transport.Window, []byte, error) {
	if err := r.link.Err(); err != nil {
		return transport.Window{}, nil, err
	}
	if size > maxPiece {
		return transport.Window{}, nil, errTooLarge
	}
	if w.blob == nil || size > len(w.blob.Bytes())/parts {
		if err := w.grow(r, size); err != nil {
			return transport.Window{}, nil, err
		}
	}
	mem := w.blob.Bytes()
	if each := len(mem) / parts; w.next+size > (w.part+1)*each {
		w.free[w.part] = r.Position()
		w.part = (w.part + 1) % parts
		w.next = w.part * each
		if free := w.free[w.part]; !r.Passed(free) && !r.await(free) {
			return transport.Window{}, nil, r.link.Err()
		}
	}
	at := w.next
	w.next += roundUp(size, transport.SlotAlignment)
	return transport.Window{ResourceID: w.blob.ID(), Offset: uint32(at), Size: uint32(size)}, mem[at : at+size], nil
}

func (w *windows) grow(r *Ring, need int) error {
	size := firstWindowBlob
	for size < parts*need {
		size *= 2
	}
	if w.blob != nil {
		if err := r.Drain(); err != nil {
			return err
		}
		if err := w.close(); err != nil {
			return err
		}
	}
	blob, err := r.link.gpu.CreateShared(uint64(size))
	if err != nil {
		return err
	}
	*w = windows{blob: blob}
	for i := range w.free {
		w.free[i] = r.Position()
	}
	return r.announceBlobs()
}

func (w *windows) close() error {
	blob := w.blob
	if blob == nil {
		return nil
	}
	w.blob = nil
	return blob.Close()
}
