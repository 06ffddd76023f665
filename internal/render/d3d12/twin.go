package d3d12

import (
	"errors"
	"os"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/exported"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// twin is the linear copy through which a texture is exported. Each list that writes the texture
// ends by copying it there. Others only read the twin: nothing is copied back.
type twin struct {
	shape layout.Resource
	rows  vulkan.Rows
	// ready makes the texture and the rest, at their first use.
	ready func() error
	// pages maps the twin's memory.
	pages func() ([]byte, error)
	// buffer is what the GPU copies to. It is in heap, on pages, or else mapped as staged.
	heap, buffer vkd3d.Object
	staged       []byte
	// resolved stands between a multisampled texture and buffer.
	resolved vkd3d.Object

	// twins.mu guards the rest. file is closed once the device has it.
	file    *os.File
	mapped  []byte
	key     uint64
	release func()
	// changed is for a replay, which shows each frame.
	changed bool
}

// twins has those that have been exported.
type twins struct {
	mu       sync.Mutex
	exported map[*twin]struct{}
}

// newTwin returns nil for a resource that is not to be exported, or cannot be.
func newTwin(r *resource) *twin {
	shape := r.shape
	shape.Samples, shape.BindFlags, shape.MiscFlags = 1, d3d.D3D11_BIND_SHADER_RESOURCE|d3d.D3D11_BIND_RENDER_TARGET, d3d.D3D11_RESOURCE_MISC_SHARED
	if r.heapFlags&d3d.D3D12_HEAP_FLAG_SHARED == 0 || shape.Kind != layout.Texture2D || r.isDepth() || !exported.FitsTwin(shape) ||
		r.shape.Samples > 1 && isTypeless(r.desc.Format) {
		return nil
	}
	t := &twin{shape: shape, rows: exported.TwinRows(shape)}
	t.pages = sync.OnceValues(func() (pages []byte, err error) {
		if t.file, err = unixfd.Memfd("nereid-twin", t.size()); err == nil {
			t.mapped, err = unixfd.Map(t.file, 0, t.size())
		}
		return t.mapped, err
	})
	return t
}

func (t *twin) size() uint64 { return alignUp(t.rows.Size(), placement) }

// attach gives the GPU a way to the twin.
func (t *twin) attach(r *resource) error {
	g := r.gpu
	pages, err := t.pages()
	if err != nil {
		return err
	}
	if t.heap, t.buffer, err = g.importHeap(pages); err != nil {
		if err := r.chargeFor(t.size()); err != nil {
			return err
		}
		err = g.library.Zeroed(g.clearing, func() (err error) {
			t.buffer, err = g.newHostBuffer(d3d.D3D12_HEAP_TYPE_READBACK, d3d.D3D12_RESOURCE_STATE_COPY_DEST, t.size())
			return err
		})
		if err == nil {
			t.staged, err = mapHost(t.buffer, t.rows.CountOffset())
		}
	}
	if err != nil || r.shape.Samples == 1 {
		return err
	}
	desc := r.desc
	desc.SampleDesc, desc.Alignment = d3d.DXGI_SAMPLE_DESC{Count: 1}, 0
	if err = r.chargeFor(t.size()); err == nil {
		t.resolved, err = g.newHostCommitted(d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE_DEFAULT}, desc, d3d.D3D12_RESOURCE_STATE_RESOLVE_DEST)
	}
	return err
}

// free ignores nil.
func (t *twin) free(g *gpu) {
	if t == nil {
		return
	}
	g.twins.mu.Lock()
	delete(g.twins.exported, t)
	g.twins.mu.Unlock()
	t.resolved.Release()
	t.buffer.Release()
	t.heap.Release()
	unixfd.Unmap(t.mapped)
	if unixfd.Close(t.file); t.release != nil {
		t.release()
	}
}

// writes notes that the list changes a resource. If no barrier has told the state, it is that of this use.
func (l *list) writes(r *resource, state d3d.D3D12_RESOURCE_STATES) {
	if _, known := l.commands.written[r]; r.twin == nil || known {
		return
	}
	if l.commands.written == nil {
		l.commands.written = map[*resource]d3d.D3D12_RESOURCE_STATES{}
	}
	l.commands.written[r] = state
}

// copyToTwins ends a list.
func (l *list) copyToTwins() {
	const copying, resolving, resolvedInto = d3d.D3D12_RESOURCE_STATE_COPY_SOURCE, d3d.D3D12_RESOURCE_STATE_RESOLVE_SOURCE, d3d.D3D12_RESOURCE_STATE_RESOLVE_DEST
	c := l.commands
	for r, state := range c.written {
		l.setPredicate(nil, 0, 0)
		t, source := r.twin, r.host
		if t.resolved != 0 {
			if l.kind != d3d.D3D12_COMMAND_LIST_TYPE_DIRECT {
				l.failure = errors.New("only a direct list can write a multisampled texture that is shared")
				return
			}
			c.transition(r.host, allSubresources, state, resolving)
			c.call(d3d.SlotID3D12GraphicsCommandList_ResolveSubresource, uint64(t.resolved), 0, uint64(r.host), 0, uint64(r.desc.Format))
			c.transition(r.host, allSubresources, resolving, state)
			source, state = t.resolved, resolvedInto
		}
		from := &d3d.D3D12_TEXTURE_COPY_LOCATION{Resource: d3d.ID(source), Type: d3d.D3D12_TEXTURE_COPY_TYPE_SUBRESOURCE_INDEX}
		to := &d3d.D3D12_TEXTURE_COPY_LOCATION{Resource: d3d.ID(t.buffer), Type: d3d.D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT}
		to.PlacedFootprint().Footprint = d3d.D3D12_SUBRESOURCE_FOOTPRINT{Format: r.desc.Format, Width: t.shape.Width, Height: t.shape.Height, Depth: 1, RowPitch: t.rows.Stride}
		c.transition(source, allSubresources, state, copying)
		c.call(d3d.SlotID3D12GraphicsCommandList_CopyTextureRegion, vkd3d.Address(&c.frame, to), 0, 0, 0, vkd3d.Address(&c.frame, from), 0)
		c.transition(source, allSubresources, copying, state)
	}
}

// publishTwins follows the GPU's work on a recording.
func (r *recording) publishTwins() {
	for texture := range r.written {
		t := texture.twin
		copy(t.mapped, t.staged)
		transport.Word32(t.mapped[t.rows.CountOffset():], 0).Add(1)
		r.gpu.twins.mu.Lock()
		t.changed = true
		r.gpu.twins.mu.Unlock()
	}
	if len(r.written) > 0 {
		r.gpu.s.Status.Frames.Add(1)
	}
}

// settle waits for the submitted lists that write the twin with this key.
func (g *gpu) settle(key uint64) {
	g.await(func(st step) bool {
		g.twins.mu.Lock()
		defer g.twins.mu.Unlock()
		for _, r := range st.lists {
			for texture := range r.written {
				if texture.twin.key == key {
					return true
				}
			}
		}
		return false
	})
}

// export serves SHARED_EXPORT_BLOB. Other contexts see a Direct3D 11 texture.
func (ch *channel) export(h transport.Header, r *resource, c transport.ExportBlob) error {
	t, all := r.twin, &r.gpu.twins
	if t == nil || c.BlobID == 0 {
		return invalid("the resource was not made for sharing, or is not one colour picture")
	}
	var window []byte
	_, err := t.pages()
	if err == nil && !ch.s.Replaying() {
		_, window, err = ch.Window(c.DataResourceID, c.DataOffset, transport.ExportRecordSize)
	}
	if err != nil {
		return err
	}
	if !all.add(t) {
		return invalid("the texture has been exported already")
	}
	if ch.s.Replaying() {
		return nil
	}
	key, release, err := ch.s.Export(d3d.ID(h.ObjectID), renderer.Export{BlobID: c.BlobID, WriteCount: t.rows.CountOffset(), Memory: renderer.Memory{
		Kind: renderer.MemoryShared, Size: t.size(), File: t.file, Texture: renderer.Texture{
			Width: t.shape.Width, Height: t.shape.Height, Stride: t.rows.Stride, Format: exported.DisplayFormat(t.shape.Format),
			GPU: r.gpu.library.GPU().UUID, Description: exported.Origin{Desc: t.shape}.Encode(),
		},
	}})
	all.mu.Lock()
	defer all.mu.Unlock()
	if err != nil {
		delete(all.exported, t)
		return err
	}
	unixfd.Close(t.file)
	t.file, t.key, t.release = nil, key, release
	record := transport.ExportRecord{AllocationSize: t.size(), PlaneCount: 1, TextureLayout: d3d.D3D11_TEXTURE_LAYOUT_ROW_MAJOR}
	record.Planes[0].Pitch = uint64(t.rows.Stride)
	record.Append(window[:0])
	return nil
}

func (all *twins) add(t *twin) bool {
	all.mu.Lock()
	defer all.mu.Unlock()
	_, again := all.exported[t]
	if all.exported == nil {
		all.exported = map[*twin]struct{}{}
	}
	all.exported[t] = struct{}{}
	return !again
}
