package d3d11

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// The guest may offer blobs for a large dynamic buffer. A DISCARD then makes one of them the buffer's
// memory, and the guest appends to it with no command at all. Package client has the guest's side.

// These bound the blobs of one buffer and of a context. Past them a buffer's contents are copied.
const maxBufferBlobs, maxBoundBlobs = 64, 4096

// boundBlob is a blob that the GPU can read.
type boundBlob struct {
	storage vulkan.Storage
	key     uint64
	pages   []byte
	// end lets the blob go, once the storage is free.
	end func()
}

// boundBlobs counts a context's, and keeps those of released buffers until the GPU has finished.
type boundBlobs struct {
	mu      sync.Mutex
	count   int
	retired []boundBlob
}

func (b *boundBlobs) reserve() bool {
	b.retire()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.count == maxBoundBlobs {
		return false
	}
	b.count++
	return true
}

func (b *boundBlobs) cancel() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.count--
}

// retire takes blobs over, and frees all that are no longer in use.
func (b *boundBlobs) retire(blobs ...boundBlob) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.retired = slices.DeleteFunc(append(b.retired, blobs...), func(blob boundBlob) bool {
		freed := blob.storage.Free()
		if freed {
			b.count--
			blob.end()
		}
		return freed
	})
}

var errDeclined = errors.New("the buffer's contents will be copied")

func (ch *channel) bindBuffer(h transport.Header, c transport.BindBuffer) error {
	switch err := ch.tryBind(d3d.ID(h.ObjectID), c); {
	case errors.Is(err, errDeclined):
		return ch.Result(h, d3d.E_NOTIMPL)
	case err != nil:
		return ch.Refuse(h, err)
	}
	return ch.Result(h, d3d.S_OK)
}

func (ch *channel) tryBind(id d3d.ID, c transport.BindBuffer) error {
	s := ch.s
	// A trace would not hold what the guest writes to the blob.
	if s.WireVersion() == 1 || s.Recording() || s.Replaying() {
		return errDeclined
	}
	o, ptr, err := ch.Stream().Lookup(id, d3d.ID3D11Buffer)
	if err != nil {
		return err
	}
	blob, err := ch.Blob(c.BlobID)
	if err != nil {
		return err
	}
	pages, _ := blob.From(0)
	if c.ByteSize == 0 || c.ByteSize > uint64(len(pages)) || c.Cookie == transport.NoCookie || c.Reserved != 0 {
		return fmt.Errorf("%d bytes of resource %d cannot be bound with cookie %#x", c.ByteSize, c.BlobID, c.Cookie)
	}
	return s.bind(o, ptr, blob, c.Cookie)
}

// bind gives the buffer at ptr one more blob.
func (s *session) bind(o *dispatch.Object, ptr uintptr, blob *executor.Blob, cookie uint32) error {
	pages, _ := blob.From(0)
	d, err := s.deviceOf(o)
	size := vulkan.PageAlign(uint64(o.Info.Resource.Width))
	if err != nil || !dxvk.Bindable(&o.Info.Resource) || size > uint64(len(pages)&^(os.Getpagesize()-1)) || !s.bound.reserve() {
		return errDeclined
	}
	storage, err := d.sharing.NewStorage(pages[:size])
	if err != nil {
		s.bound.cancel()
		return errDeclined
	}
	release := s.Hold(blob.Hold())
	made := boundBlob{storage, blob.Key(), pages, func() {
		release()
		blob.Drop()
	}}
	err = errDeclined
	s.objects.with(ptr, func(st *state) {
		if _, taken := st.blobs[cookie]; !taken && len(st.blobs) < maxBufferBlobs {
			// A map may be reading the old set, without the lock.
			blobs := map[uint32]boundBlob{cookie: made}
			maps.Copy(blobs, st.blobs)
			st.blobs, err = blobs, nil
		}
	})
	if err != nil {
		s.bound.retire(made)
	}
	return err
}

// discardToBlob moves a buffer to one of its blobs that the GPU has finished with, and returns that
// one's cookie. The caller holds the context.
func discardToBlob(t target, blobs map[uint32]boundBlob) uint32 {
	// The lowest cookies are the likeliest to be in the processor's cache.
	for _, cookie := range slices.Sorted(maps.Keys(blobs)) {
		if dxvk.DiscardTo(t.context, t.resource, blobs[cookie].storage) {
			return cookie
		}
	}
	return transport.NoCookie
}

// tryMapBlob serves a DISCARD on the immediate context, and reports false if the guest must use its slot.
func (ch *channel) tryMapBlob(h transport.Header, t target) (transport.MapReply, bool) {
	var blobs map[uint32]boundBlob
	if ch.s.objects.with(uintptr(t.resource), func(st *state) { blobs = st.blobs }); len(blobs) == 0 {
		return transport.MapReply{}, false
	}
	ch.enterLibrary(h.Type, t)
	cookie := discardToBlob(t, blobs)
	t.lock.Unlock()
	return transport.MapReply{RowPitch: t.desc.Width, DepthPitch: t.desc.Width, Cookie: cookie}, cookie != transport.NoCookie
}
