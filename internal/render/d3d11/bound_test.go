package d3d11

import (
	"bytes"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func (a *app) boundBlobs() int {
	a.s.bound.retire()
	a.s.bound.mu.Lock()
	defer a.s.bound.mu.Unlock()
	return a.s.bound.count
}

// Each append is copied away by the GPU, as a draw would read it, and none is looked at until the end.
func TestEveryAppendToABoundBufferIsRead(t *testing.T) {
	const size, appends, piece = mib, 400, 16
	for name, options := range map[string]client.Options{"as Triton binds": {}, "eagerly": {BindEagerly: true}} {
		t.Run(name, func(t *testing.T) {
			a := boot(t, testOptions(t, 2)).launch(options)
			buffer, results := a.buffer(d3d.D3D11_USAGE_DYNAMIC, size, nil), a.buffer(d3d.D3D11_USAGE_STAGING, appends*piece, nil)
			want := pattern(appends*piece, 3)
			for i := range uint32(appends) {
				var how d3d.D3D11_MAP = d3d.D3D11_MAP_WRITE_NO_OVERWRITE
				at := i % 10 * piece
				if at == 0 {
					how = d3d.D3D11_MAP_WRITE_DISCARD
				}
				data, hr := a.Immediate.Map(buffer, 0, how, 0)
				must(t, hr.Err())
				copy(data.Bytes[at:], want[i*piece:][:piece])
				a.Immediate.Unmap(buffer, 0)
				a.Immediate.CopySubresourceRegion(results, 0, i*piece, 0, 0, buffer, 0, &d3d.D3D11_BOX{Left: at, Right: at + piece, Bottom: 1, Back: 1})
				if i%30 == 0 {
					a.Immediate.Flush()
				}
			}
			if a.expect(results, want); a.boundBlobs() == 0 {
				t.Error("no blob was bound")
			}
			var desc d3d.D3D11_BUFFER_DESC
			if proxy.AsID3D11Buffer(a.Conn, buffer).GetDesc(&desc); desc.BindFlags != d3d.D3D11_BIND_SHADER_RESOURCE {
				t.Errorf("the buffer's bind flags are %#x", desc.BindFlags)
			}
			a.Client.Release(buffer)
			a.fence().finish(t, 1)
			testenv.Eventually(t, "the blobs are freed", func() bool { return a.boundBlobs() == 0 })
		})
	}
}

func TestBadBindsAreRefused(t *testing.T) {
	a := start(t)
	large, small := a.buffer(d3d.D3D11_USAGE_DYNAMIC, mib, nil), a.buffer(d3d.D3D11_USAGE_DYNAMIC, 4096, nil)
	blob, err := a.ring.NewBlob(mib)
	must(t, err)
	short, err := a.ring.NewBlob(4096)
	must(t, err)
	for _, c := range []struct {
		name   string
		buffer d3d.ID
		transport.BindBuffer
		want d3d.HRESULT
	}{
		{"no size", large, transport.BindBuffer{BlobID: blob.ID()}, d3d.E_INVALIDARG},
		{"more than the blob", large, transport.BindBuffer{BlobID: short.ID(), ByteSize: mib}, d3d.E_INVALIDARG},
		{"no cookie", large, transport.BindBuffer{BlobID: blob.ID(), ByteSize: mib, Cookie: transport.NoCookie}, d3d.E_INVALIDARG},
		{"reserved", large, transport.BindBuffer{BlobID: blob.ID(), ByteSize: mib, Reserved: 1}, d3d.E_INVALIDARG},
		{"unknown blob", large, transport.BindBuffer{BlobID: 9999, ByteSize: mib}, d3d.E_INVALIDARG},
		{"less than the buffer", large, transport.BindBuffer{BlobID: short.ID(), ByteSize: 4096}, d3d.E_NOTIMPL},
		{"a small buffer", small, transport.BindBuffer{BlobID: blob.ID(), ByteSize: 4096}, d3d.E_NOTIMPL},
		{"a good one", large, transport.BindBuffer{BlobID: blob.ID(), ByteSize: mib}, d3d.S_OK},
		{"its cookie again", large, transport.BindBuffer{BlobID: blob.ID(), ByteSize: mib}, d3d.E_NOTIMPL},
	} {
		if hr := call(a, c.buffer, c.BindBuffer); hr != c.want {
			t.Errorf("%s gave %v, want %v", c.name, hr, c.want)
		}
	}
	if n := a.boundBlobs(); n != 1 {
		t.Errorf("%d blobs are bound", n)
	}
}

func TestAShortDiscardLeavesZeros(t *testing.T) {
	a := start(t)
	f := a.fence()
	for n, size := range []int{256, 64 << 10, 2 * mib} {
		buffer, slot := a.buffer(d3d.D3D11_USAGE_DYNAMIC, size, nil), a.slot(size, 0xAB)
		discard := func(bytes int) {
			link.Send(a.ring, 0, transport.Unmap{
				ContextID: uint64(a.Immediate.ID), ResourceID: uint64(buffer), BlobID: slot.Blob, BlobOffset: slot.Offset,
				ByteSize: uint64(bytes), Access: transport.AccessWrite | transport.AccessDiscard,
			})
		}
		// These leave the library's free memory dirty.
		for i := range 600 * 256 / min(size, 8192) {
			discard(size)
			f.finish(t, uint64(n*1000+i+1))
		}
		discard(4)
		a.expect(buffer, append(bytes.Repeat([]byte{0xAB}, 4), make([]byte, size-4)...))
	}
}
