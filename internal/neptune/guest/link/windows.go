package link

import (
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/vgpu"
)

// windows hands out fresh ranges of one blob to a ring's replies or large commands. It is
// used only while the ring is held.
type windows struct {
	blob vgpu.Blob
	next int
	// The blob is used in halves, so that the guest fills one while the host reads the other.
	// free is the ring position at which the half not in use is free again.
	half int
	free uint32
}

func (w *windows) take(r *Ring, size int) (transport.Window, []byte, error) {
	if err := r.link.Err(); err != nil {
		return transport.Window{}, nil, err
	}
	if size > maxPiece {
		return transport.Window{}, nil, errTooLarge
	}
	if w.blob == nil || size > len(w.blob.Bytes())/2 {
		if err := w.grow(r, size); err != nil {
			return transport.Window{}, nil, err
		}
	}
	mem := w.blob.Bytes()
	if half := len(mem) / 2; w.next+size > (w.half+1)*half {
		if !r.Passed(w.free) && !r.await(w.free) {
			return transport.Window{}, nil, r.link.Err()
		}
		w.half ^= 1
		w.next, w.free = w.half*half, r.Position()
	}
	at := w.next
	w.next += roundUp(size, transport.SlotAlignment)
	return transport.Window{ResourceID: w.blob.ID(), Offset: uint32(at), Size: uint32(size)}, mem[at : at+size], nil
}

func (w *windows) grow(r *Ring, need int) error {
	size := firstWindowBlob
	for size < 2*need {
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
	*w = windows{blob: blob, free: r.Position()}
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
