package d3d11

import (
	"bytes"
	"encoding/binary"
	"image/color"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// move saves the device and restores it, twice, so that each test also saves what has been restored.
// The second save comes before the context has run again. The test's own goroutine is the whole guest.
func (m *machine) move(apps ...*app) {
	m.t.Helper()
	for range 2 {
		var state bytes.Buffer
		must(m.t, m.conn.Save(&state))
		must(m.t, m.conn.Load(&state))
	}
	must(m.t, m.conn.Resume())
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, a := range apps {
		for _, s := range m.sessions {
			if s.ID() == a.s.ID() {
				a.s = s
			}
		}
	}
}

func (a *app) ids() int {
	a.s.history.sweep() // its lock shows the race detector that the table has been made
	return a.s.Table.Len()
}

func (a *app) shader(name string, create func([]byte, uint64, d3d.ID, *d3d.ID) d3d.HRESULT) (id d3d.ID) {
	code, err := os.ReadFile(name)
	must(a.t, err)
	must(a.t, create(code, uint64(len(code)), 0, &id).Err())
	return id
}

// coverer sets a context up so that Draw(3, 0) covers a target of 8 by 8. It keeps no id of the shader.
func (a *app) coverer(context proxy.ID3D11DeviceContext) {
	shader := a.shader("dxvk/convert.vs_cover.dxbc", a.CreateVertexShader)
	context.VSSetShader(shader, nil, 0)
	context.IASetPrimitiveTopology(d3d.D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST)
	context.RSSetViewports(1, []d3d.D3D11_VIEWPORT{{Width: 8, Height: 8, MaxDepth: 1}})
	a.Client.Release(shader)
}

func (a *app) texture(format d3d.DXGI_FORMAT, bind, samples uint32, pixels []byte) d3d.ID {
	a.t.Helper()
	desc := textureDesc(format, 8, 8, d3d.D3D11_USAGE_DEFAULT)
	desc.BindFlags, desc.SampleDesc.Count = bind, samples
	var initial []client.Data
	if pixels != nil {
		initial = append(initial, client.Data{Bytes: pixels, RowPitch: uint32(len(pixels) / 8)})
	}
	id, err := a.NewTexture2D(&desc, initial...)
	must(a.t, err)
	return id
}

const drawn = d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE

// copier sets a context up so that Draw(3, 0) copies pixels to target. Only the bindings keep the objects.
func (a *app) copier(context proxy.ID3D11DeviceContext, target d3d.ID, pixels []byte) {
	var source, view d3d.ID
	texture, shader := a.texture(rgba, drawn, 1, pixels), a.shader("dxvk/convert.ps_copy.dxbc", a.CreatePixelShader)
	a.CreateShaderResourceView(texture, nil, &source)
	a.CreateRenderTargetView(target, nil, &view)
	a.coverer(context)
	context.PSSetShader(shader, nil, 0)
	context.PSSetShaderResources(0, 1, []d3d.ID{source})
	context.OMSetRenderTargets(1, []d3d.ID{view}, 0)
	a.Client.Release(texture, shader, source, view)
}

func TestObjectsThatOnlyABindingKeepsAreRestored(t *testing.T) {
	inBothVersions(t, func(t *testing.T, a *app) {
		want, target := pattern(256, 1), a.texture(rgba, drawn, 1, nil)
		a.copier(a.Immediate.ID3D11DeviceContext, target, want)
		a.move(a)
		a.Immediate.Draw(3, 0)
		a.expect(target, want)
	})
}

func TestContentsOfEveryKindAreRestored(t *testing.T) {
	a := start(t)
	want := map[d3d.ID][][]byte{}
	add := func(id d3d.ID, err error) {
		must(t, err)
		desc, _ := a.Client.Layout(id)
		for sub := range desc.Mips() * desc.Layers() {
			extent, _ := desc.Subresource(sub)
			rows := extent.Tight(pattern(int(extent.Size()), byte(sub)))
			must(t, a.Immediate.Update(id, sub, nil, client.Data{Bytes: rows.Data, RowPitch: rows.RowPitch, DepthPitch: rows.DepthPitch}).Err())
			want[id] = append(want[id], rows.Data)
		}
	}
	for usage := range d3d.D3D11_USAGE(d3d.D3D11_USAGE_STAGING + 1) {
		contents := pattern(5<<20+4, byte(usage))
		want[a.buffer(usage, len(contents), contents)] = [][]byte{contents}
	}
	for _, format := range []d3d.DXGI_FORMAT{rgba, d3d.DXGI_FORMAT_BC1_UNORM, d3d.DXGI_FORMAT_R8_UNORM} {
		desc := textureDesc(format, 20, 12, d3d.D3D11_USAGE_DEFAULT)
		desc.MipLevels, desc.ArraySize, desc.BindFlags = 5, 2, 0
		add(a.NewTexture2D(&desc))
	}
	add(a.NewTexture2D(new(textureDesc(d3d.DXGI_FORMAT_NV12, 18, 6, d3d.D3D11_USAGE_DEFAULT))))
	add(a.NewTexture2D(new(textureDesc(rgba, 1001, 999, d3d.D3D11_USAGE_STAGING))))
	add(a.NewTexture1D(&d3d.D3D11_TEXTURE1D_DESC{Width: 33, MipLevels: 3, ArraySize: 2, Format: rgba}))
	add(a.NewTexture3D(&d3d.D3D11_TEXTURE3D_DESC{Width: 130, Height: 70, Depth: 90, MipLevels: 3, Format: rgba}))
	for _, misc := range []uint32{d3d.D3D11_RESOURCE_MISC_SHARED, transport.MiscLinearExport} {
		desc := textureDesc(rgba, 20, 12, d3d.D3D11_USAGE_DEFAULT)
		desc.MiscFlags = misc
		add(a.NewTexture2D(&desc))
	}
	a.move(a)
	for id, contents := range want {
		a.expect(id, contents...)
	}
}

func (a *app) result(query d3d.ID, size int) []byte {
	a.t.Helper()
	result := make([]byte, size)
	must(a.t, a.Immediate.WaitData(query, result))
	return result
}

func (a *app) count(query d3d.ID) uint64 { return binary.LittleEndian.Uint64(a.result(query, 8)) }

func (a *app) newQuery(kind d3d.D3D11_QUERY) d3d.ID {
	id, err := a.NewQuery(kind)
	must(a.t, err)
	return id
}

// Each sample gets a stencil of its own, and half of them a depth. Occlusion queries then count them.
func TestEachSampleIsRestored(t *testing.T) {
	a := start(t)
	c := a.Immediate
	colours, resolved := a.texture(rgba, d3d.D3D11_BIND_RENDER_TARGET, 4, nil), a.texture(rgba, drawn, 1, nil)
	var depths d3d.ID
	a.CreateDepthStencilView(a.texture(d3d.DXGI_FORMAT_D24_UNORM_S8_UINT, d3d.D3D11_BIND_DEPTH_STENCIL, 4, nil), nil, &depths)
	state := func(depth, stencil d3d.D3D11_COMPARISON_FUNC, write uint8) (id d3d.ID) {
		const keep = d3d.D3D11_STENCIL_OP_KEEP
		face := d3d.D3D11_DEPTH_STENCILOP_DESC{StencilFailOp: keep, StencilDepthFailOp: keep, StencilPassOp: d3d.D3D11_STENCIL_OP_REPLACE, StencilFunc: stencil}
		a.CreateDepthStencilState(&d3d.D3D11_DEPTH_STENCIL_DESC{
			DepthEnable: 1, DepthWriteMask: d3d.D3D11_DEPTH_WRITE_MASK(write & 1), DepthFunc: depth,
			StencilEnable: 1, StencilReadMask: 0xff, StencilWriteMask: write, FrontFace: face, BackFace: face,
		}, &id)
		return id
	}
	const always, equal = d3d.D3D11_COMPARISON_ALWAYS, d3d.D3D11_COMPARISON_EQUAL
	a.copier(c.ID3D11DeviceContext, colours, bytes.Repeat([]byte{200}, 256))
	var view d3d.ID
	a.CreateRenderTargetView(colours, nil, &view)
	c.OMSetRenderTargets(1, []d3d.ID{view}, depths)
	c.ClearDepthStencilView(depths, d3d.D3D11_CLEAR_DEPTH|d3d.D3D11_CLEAR_STENCIL, 0.75, 0x81)
	depthOf := func(sample uint32) []d3d.D3D11_VIEWPORT {
		return []d3d.D3D11_VIEWPORT{{Width: 8, Height: 8, MinDepth: 0.25 * float32(sample), MaxDepth: 1}}
	}
	for sample := range uint32(3) {
		c.OMSetBlendState(0, nil, 1<<sample)
		c.OMSetDepthStencilState(state(always, always, 0xff), 0x5a+sample)
		c.RSSetViewports(1, depthOf(sample))
		c.Draw(3, 0)
	}
	a.move(a)
	c.ResolveSubresource(resolved, 0, colours, 0, rgba)
	a.expect(resolved, bytes.Repeat([]byte{150}, 256))
	query := a.newQuery(d3d.D3D11_QUERY_OCCLUSION)
	for sample, stencil := range []uint32{0x5a, 0x5b, 0x5c, 0x81} {
		c.OMSetDepthStencilState(state(equal, equal, 0), stencil)
		c.RSSetViewports(1, depthOf(uint32(sample)))
		for mask, want := range map[uint32]uint64{1 << sample: 64, 15 &^ (1 << sample): 0} {
			c.OMSetBlendState(0, nil, mask)
			c.Begin(query)
			c.Draw(3, 0)
			c.End(query)
			if got := a.count(query); got != want {
				t.Errorf("%d samples of the mask %#x have the depth and stencil of sample %d, want %d", got, mask, sample, want)
			}
		}
	}
}

func TestQueriesKeepWhatTheyHaveCounted(t *testing.T) {
	a := start(t)
	c := a.Immediate
	a.copier(c.ID3D11DeviceContext, a.texture(rgba, drawn, 1, nil), pattern(256, 1))
	ended, begun, early, late := a.newQuery(d3d.D3D11_QUERY_OCCLUSION), a.newQuery(d3d.D3D11_QUERY_OCCLUSION), a.newQuery(d3d.D3D11_QUERY_TIMESTAMP), a.newQuery(d3d.D3D11_QUERY_TIMESTAMP)
	statistics, unused := a.newQuery(d3d.D3D11_QUERY_PIPELINE_STATISTICS), a.newQuery(d3d.D3D11_QUERY_OCCLUSION)
	a.texture(rgba, drawn, 4, nil) // saving this takes draws, which no query may count
	var predicate d3d.ID
	a.CreatePredicate(&d3d.D3D11_QUERY_DESC{Query: d3d.D3D11_QUERY_OCCLUSION_PREDICATE}, &predicate)
	for _, query := range []d3d.ID{ended, begun, statistics, predicate} {
		c.Begin(query)
	}
	c.Draw(3, 0)
	c.End(ended)
	c.End(predicate)
	c.End(early)
	must(t, a.conn.Save(io.Discard)) // the context that was saved runs on too
	must(t, a.conn.Resume())
	c.Draw(3, 0)
	a.move(a)
	c.Draw(3, 0)
	for _, query := range []d3d.ID{begun, statistics, late} {
		c.End(query)
	}
	vertices := binary.LittleEndian.Uint64(a.result(statistics, 88))
	if got := []uint64{a.count(ended), a.count(begun), vertices}; !slices.Equal(got, []uint64{64, 192, 9}) {
		t.Errorf("the queries have counted %d, want 64 and 192 samples and 9 vertices", got)
	}
	if passed := a.count(late) - a.count(early); passed == 0 || passed > 1<<40 {
		t.Errorf("the timestamps are %d apart", int64(passed))
	}
	asked := make([]byte, 8)
	if hr := c.ID3D11DeviceContext.GetData(ended, asked, 8, 0); hr != d3d.S_OK || asked[0] != 64 {
		t.Errorf("GetData gives %v and %v", hr, asked)
	}
	if hr := c.ID3D11DeviceContext.GetData(unused, asked, 8, 0); hr != d3d.DXGI_ERROR_INVALID_CALL {
		t.Errorf("a query that was never issued gives %v", hr)
	}
	if a.copies(func() { c.SetPredication(predicate, 1); a.move(a) }) {
		t.Error("a true predicate skips nothing")
	}
	c.Begin(begun)
	c.End(begun)
	if got := a.count(begun); got != 0 {
		t.Errorf("a query that was issued anew has counted %d", got)
	}
}

func TestCountersOfViewsAndOfStreamOutputAreRestored(t *testing.T) {
	a := start(t)
	c := a.Immediate
	structured, err := a.NewBuffer(&d3d.D3D11_BUFFER_DESC{
		ByteWidth: 400, BindFlags: d3d.D3D11_BIND_UNORDERED_ACCESS, MiscFlags: d3d.D3D11_RESOURCE_MISC_BUFFER_STRUCTURED, StructureByteStride: 4,
	}, nil)
	must(t, err)
	var view, streamer d3d.ID
	desc := d3d.D3D11_UNORDERED_ACCESS_VIEW_DESC{ViewDimension: d3d.D3D11_UAV_DIMENSION_BUFFER}
	*desc.Buffer() = d3d.D3D11_BUFFER_UAV{NumElements: 100, Flags: d3d.D3D11_BUFFER_UAV_FLAG_APPEND}
	a.CreateUnorderedAccessView(structured, &desc, &view)
	c.CSSetUnorderedAccessViews(0, 1, []d3d.ID{view}, []uint32{37})

	streamed, err := a.NewBuffer(&d3d.D3D11_BUFFER_DESC{ByteWidth: 1024, BindFlags: d3d.D3D11_BIND_STREAM_OUTPUT | d3d.D3D11_BIND_VERTEX_BUFFER}, nil)
	must(t, err)
	code, err := os.ReadFile("dxvk/convert.vs_cover.dxbc")
	must(t, err)
	entries := []d3d.D3D11_SO_DECLARATION_ENTRY{{SemanticName: d3d.CString("SV_Position"), ComponentCount: 4}}
	a.CreateGeometryShaderWithStreamOutput(code, uint64(len(code)), entries, 1, []uint32{24}, 1, d3d.D3D11_SO_NO_RASTERIZED_STREAM, 0, &streamer)
	a.coverer(c.ID3D11DeviceContext)
	c.IASetPrimitiveTopology(d3d.D3D11_PRIMITIVE_TOPOLOGY_POINTLIST)
	c.GSSetShader(streamer, nil, 0)
	c.SOSetTargets(1, []d3d.ID{streamed}, []uint32{0})
	c.Draw(5, 0)
	a.move(a)
	c.Draw(2, 0) // it appends
	c.SOSetTargets(0, nil, nil)
	c.GSSetShader(0, nil, 0)
	a.move(a)

	statistics := a.newQuery(d3d.D3D11_QUERY_PIPELINE_STATISTICS)
	c.IASetVertexBuffers(0, 1, []d3d.ID{streamed}, []uint32{24}, []uint32{0})
	c.Begin(statistics)
	c.DrawAuto()
	c.End(statistics)
	if got := binary.LittleEndian.Uint64(a.result(statistics, 88)); got != 7 {
		t.Errorf("DrawAuto draws %d vertices, want 7", got)
	}
	counter := a.buffer(d3d.D3D11_USAGE_DEFAULT, 4, nil)
	c.CopyStructureCount(counter, 0, view)
	a.expect(counter, []byte{37, 0, 0, 0})
}

// The commands are published at once, so that each context's small writes and copies come as runs.
func TestSmallWritesOfTwoDeferredContextsAreRestoredInOrder(t *testing.T) {
	a := start(t)
	const writes, size = 300, 16
	pixels, results := pattern(writes*size, 1), a.buffer(d3d.D3D11_USAGE_DEFAULT, writes*size, nil)
	small, large := a.buffer(d3d.D3D11_USAGE_DYNAMIC, size, nil), a.buffer(d3d.D3D11_USAGE_DYNAMIC, 4096, nil)
	slot := a.slot(writes*size+4096, 0)
	copy(slot.Bytes, pixels)
	var contexts [2]*client.Context
	for i := range contexts {
		var err error
		contexts[i], err = a.NewDeferredContext()
		must(t, err)
	}
	const ringID = 1
	open := a.gate(a.ring, ringID)
	for i := range uint32(writes) {
		context, buffer, width := contexts[i/7%2], small, uint64(size)
		if i%11 == 0 {
			buffer, width = large, 4096
		}
		link.Send(a.ring, 0, transport.Unmap{
			ContextID: uint64(context.ID), ResourceID: uint64(buffer), Access: transport.AccessWrite | transport.AccessDiscard,
			BlobID: slot.Blob, BlobOffset: slot.Offset + i*size, ByteSize: width,
		})
		context.CopySubresourceRegion(results, 0, i*size, 0, 0, buffer, 0, &d3d.D3D11_BOX{Right: size, Bottom: 1, Back: 1})
	}
	open()
	a.sync()
	clear(slot.Bytes)
	a.Client.Release(small)
	a.move(a)
	for _, context := range contexts {
		var list d3d.ID
		must(t, context.FinishCommandList(0, &list).Err())
		a.Immediate.ExecuteCommandList(list, 0)
	}
	a.expect(results, pixels)
}

func TestDeferredContextsAndCommandListsAreRestored(t *testing.T) {
	a := start(t)
	deferred, err := a.NewDeferredContext()
	must(t, err)
	outer, err := a.NewDeferredContext()
	must(t, err)
	pixels, target := pattern(256, 1), a.texture(rgba, drawn, 1, nil)
	dynamic, results := a.buffer(d3d.D3D11_USAGE_DYNAMIC, 4096, nil), a.buffer(d3d.D3D11_USAGE_DEFAULT, 48, nil)
	write := func(how d3d.D3D11_MAP, at uint32) {
		data, hr := deferred.Map(dynamic, 0, how, 0)
		must(t, hr.Err())
		copy(data.Bytes[at:], pixels[at:][:16])
		deferred.Unmap(dynamic, 0)
		deferred.CopySubresourceRegion(results, 0, at, 0, 0, dynamic, 0, &d3d.D3D11_BOX{Left: at, Right: at + 16, Bottom: 1, Back: 1})
	}
	var inner, first, second d3d.ID
	a.copier(deferred.ID3D11DeviceContext, target, pixels)
	write(d3d.D3D11_MAP_WRITE_DISCARD, 0)
	write(d3d.D3D11_MAP_WRITE_NO_OVERWRITE, 16)
	must(t, deferred.Update(results, 0, &d3d.D3D11_BOX{Left: 32, Right: 48, Bottom: 1, Back: 1}, client.Data{Bytes: pixels[32:48]}).Err())
	must(t, deferred.FinishCommandList(1, &inner).Err())
	outer.ExecuteCommandList(inner, 0)
	must(t, outer.FinishCommandList(0, &first).Err())
	a.sync()
	a.Client.Release(inner)
	outer.Close()
	deferred.Draw(3, 0) // with the state that the first list left
	a.move(a)
	must(t, deferred.FinishCommandList(0, &second).Err())
	a.move(a)
	a.expect(results, make([]byte, 48))
	a.Immediate.ExecuteCommandList(first, 0)
	a.Immediate.ExecuteCommandList(second, 0)
	a.expect(results, pixels[:48])
	a.expect(target, pixels)
}

func TestContextStatesThatAreSwappedOutAreRestored(t *testing.T) {
	a := start(t)
	device1, context1 := proxy.AsID3D11Device1(a.Conn, a.as(a.ID, d3d.ID3D11Device1)), proxy.AsID3D11DeviceContext1(a.Immediate.Conn, a.as(a.Immediate.ID, d3d.ID3D11DeviceContext1))
	var original, other d3d.ID
	must(t, device1.CreateDeviceContextState(0, []d3d.D3D_FEATURE_LEVEL{d3d.D3D_FEATURE_LEVEL_11_0}, 1, d3d.D3D11_SDK_VERSION, d3d.ID3D11Device.IID(), nil, &other).Err())
	target := a.texture(rgba, drawn, 1, nil)
	a.copier(a.Immediate.ID3D11DeviceContext, target, pattern(256, 1))
	context1.SwapDeviceContextState(other, &original)
	a.copier(a.Immediate.ID3D11DeviceContext, target, pattern(256, 2))
	a.move(a)
	for _, seed := range []byte{2, 1} {
		a.Immediate.Draw(3, 0)
		a.expect(target, pattern(256, seed))
		context1.SwapDeviceContextState(original, nil)
	}
}

func TestIDsAndPrivateDataAreRestored(t *testing.T) {
	a := start(t)
	texture, key := a.texture(rgba, drawn, 1, nil), &d3d.GUID{Data1: 7}
	surface, again := a.as(texture, d3d.IDXGISurface), a.as(texture, d3d.IDXGISurface)
	child := proxy.AsID3D11DeviceChild(a.Conn, texture)
	for _, text := range []string{"first", "second"} {
		must(t, child.SetPrivateData(key, uint32(len(text)), []byte(text)).Err())
	}
	a.sync()
	before := a.ids()
	a.move(a)
	if now := a.ids(); now != before || a.s.Status.Objects.Load() != uint64(before) {
		t.Errorf("there are %d ids, and there were %d", now, before)
	}
	a.Client.Release(again)
	if ref, hr := a.Client.QueryInterface(surface, d3d.ID3D11Texture2D.IID()); hr != d3d.S_OK || ref.ID != texture || ref.Primary != texture {
		t.Errorf("the surface's texture is %+v (%v), want %d", ref, hr, texture)
	}
	data, size := make([]byte, 16), uint32(16)
	if hr := child.GetPrivateData(key, &size, data); hr != d3d.S_OK || string(data[:size]) != "second" {
		t.Errorf("the private data is %q (%v)", data[:size], hr)
	}
}

func TestOpenMapsAreRestored(t *testing.T) {
	a := boot(t, testOptions(t, 2)).launch(client.Options{BindEagerly: true})
	staging, bound := a.buffer(d3d.D3D11_USAGE_STAGING, 64, pattern(64, 1)), a.buffer(d3d.D3D11_USAGE_DYNAMIC, mib, nil)
	for range 3 {
		_, hr := a.Immediate.Map(bound, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
		must(t, hr.Err())
		a.Immediate.Unmap(bound, 0)
	}
	appended, hr := a.Immediate.Map(bound, 0, d3d.D3D11_MAP_WRITE_NO_OVERWRITE, 0)
	must(t, hr.Err())
	open, hr := a.Immediate.Map(staging, 0, d3d.D3D11_MAP_READ_WRITE, 0)
	must(t, hr.Err())
	want, large := slices.Concat(pattern(32, 2), pattern(64, 1)[32:]), pattern(mib, 3)
	copy(open.Bytes, want[:16])
	copy(appended.Bytes, large[:mib/2])
	if a.move(a); a.boundBlobs() == 0 {
		t.Error("no blob is bound")
	}
	copy(open.Bytes[16:], want[16:32])
	copy(appended.Bytes[mib/2:], large[mib/2:])
	a.Immediate.Unmap(staging, 0)
	a.Immediate.Unmap(bound, 0)
	a.expect(staging, want)
	a.expect(bound, large)
}

func TestAFenceInFlightIsAnsweredOnlyOnceItIsSignalled(t *testing.T) {
	const token, timeline = 9, 40
	a := start(t)
	f := a.fence()
	f.finish(t, 3)
	a.arm(token, timeline)
	f.SetEventOnCompletion(5, token)
	retirement := a.submitFence(timeline)
	a.held(f, timeline, 1)
	a.move(a)
	f.finish(t, 4)
	a.held(f, timeline, 1)
	f.signal(5)
	a.retired(retirement)
}

func TestCommandsThatWaitAreExecutedAfterTheRestore(t *testing.T) {
	a := start(t)
	source, target := a.buffer(d3d.D3D11_USAGE_DEFAULT, 16, pattern(16, 1)), a.buffer(d3d.D3D11_USAGE_DEFAULT, 16, nil)
	a.sync()
	second := a.newRing()
	open := a.gate(second, 2)
	position := second.Write(a.encode(a.Immediate.ID, 0, &msg.ID3D11DeviceContext_CopyResource{DstResource: target, SrcResource: source}))
	a.Client.Release(source) // it waits for the second ring
	a.move(a)
	a.expect(target, make([]byte, 16))
	before := a.ids()
	open()
	testenv.Eventually(t, "the ring moves on", func() bool { return second.Passed(position) && a.ids() < before })
	a.expect(target, pattern(16, 1))
}

func TestSharedTexturesOutliveTheirCreatorAndStayShared(t *testing.T) {
	for name, misc := range map[string]uint32{"in GPU memory": 0, "with a twin": transport.MiscLinearExport} {
		t.Run(name, func(t *testing.T) {
			creator := start(t)
			m := creator.machine
			writer, reader := m.launch(client.Options{}), m.launch(client.Options{})
			kept, freed := creator.shared(rgba, misc), creator.shared(rgba, misc)
			written, read := []d3d.ID{writer.open(kept), writer.open(freed)}, []d3d.ID{reader.open(kept), reader.open(freed)}
			creator.clear(kept.ID, 1, 2, 3)
			creator.clear(freed.ID, 1, 2, 3)
			creator.fence().finish(t, 1)
			writer.scanOut(kept, vgpu.FormatR8G8B8A8)
			// Only the renderers hold the second texture now.
			must(t, m.driver.Do(t.Context(), unrefCommand(freed.Blob.ID())))
			creator.quit()
			m.move(writer, reader)
			if got := reader.onScreen(); got != (color.RGBA{1, 2, 3, 255}) {
				t.Errorf("the screen shows %v", got)
			}
			for i := range written {
				reader.expect(read[i], bytes.Repeat([]byte{1, 2, 3, 255}, 64*64))
				writer.clear(written[i], 4, 5, 6)
				writer.Immediate.Flush()
				reader.expect(read[i], bytes.Repeat([]byte{4, 5, 6, 255}, 64*64))
			}
		})
	}
}

func unrefCommand(id uint32) []byte {
	return frontend.Request(virtiogpu.Header{Type: virtiogpu.CmdResourceUnref}, virtiogpu.Resource{ResourceID: id})
}

func TestAKeyedMutexStaysHeld(t *testing.T) {
	a := start(t)
	b := a.launch(client.Options{})
	desc := textureDesc(rgba, 4, 4, d3d.D3D11_USAGE_DEFAULT)
	desc.MiscFlags = d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX
	shared, err := a.NewSharedTexture(desc)
	must(t, err)
	mine, theirs := a.as(shared.ID, d3d.IDXGIKeyedMutex), b.as(b.open(shared), d3d.IDXGIKeyedMutex)
	must(t, proxy.AsIDXGIKeyedMutex(a.Conn, mine).AcquireSync(0, 0).Err())
	position := b.ring.Write(b.encode(theirs, 0, &msg.IDXGIKeyedMutex_AcquireSync{Key: 7, DwMilliseconds: 1 << 30}))
	if a.move(a, b); b.ring.Passed(position) {
		t.Error("the mutex was taken while it was held")
	}
	if hr := proxy.AsIDXGIKeyedMutex(a.Conn, mine).ReleaseSync(7); hr != d3d.S_OK {
		t.Errorf("the holder's release gave %v", hr)
	}
	if hr := proxy.AsIDXGIKeyedMutex(b.Conn, theirs).ReleaseSync(0); hr != d3d.S_OK {
		t.Errorf("the waiter did not get the mutex: %v", hr)
	}
}

// Neither objects nor command lists that have come and gone leave anything.
func TestWhatIsKeptForASaveFollowsTheLiveObjects(t *testing.T) {
	a := start(t)
	deferred, err := a.NewDeferredContext()
	must(t, err)
	target := a.texture(rgba, drawn, 1, nil)
	play := func(rounds int) (nodes, living int) {
		for range rounds {
			var list d3d.ID
			a.copier(deferred.ID3D11DeviceContext, target, pattern(256, 1))
			must(t, deferred.FinishCommandList(1, &list).Err())
			a.Immediate.ExecuteCommandList(list, 0)
			a.Client.Release(list)
		}
		a.expect(target, make([]byte, 256))
		a.s.history.mu.Lock()
		nodes = len(a.s.history.byObject)
		a.s.history.mu.Unlock()
		return nodes, len(a.s.history.living())
	}
	_, few := play(2)
	// The library lets go of the last rounds' objects in its own time.
	if unswept, many := play(500); many > few+20 || unswept > few+200 {
		t.Errorf("%d objects are remembered after 500 rounds, and %d before a sweep; there were %d after two", many, unswept, few)
	}
}

func TestTheDemoDrawsOnAsIfNothingHadHappened(t *testing.T) {
	a := start(t)
	target := a.shared(d3d.DXGI_FORMAT_B8G8R8A8_UNORM, 0).ID
	demo, err := scene.NewDemo(a.Device, 64, 64)
	must(t, err)
	must(t, demo.Draw(target, 1))
	want, err := scene.ReadBack(a.Device, target)
	must(t, err)
	must(t, demo.Draw(target, 2))
	a.move(a)
	must(t, demo.Draw(target, 1))
	a.expect(target, want...)
}

func TestAGPUThatLacksSomethingIsRefusedByName(t *testing.T) {
	a := start(t)
	library, err := realLibrary("")
	must(t, err)
	a.sync()
	now := library.AbilitiesOf(a.hostDevice().object)
	for want, change := range map[string]func(*dxvk.Abilities){
		"feature level 15_0":                   func(was *dxvk.Abilities) { was.FeatureLevel = 0xf000 },
		"sample counts 0x40 of DXGI format 28": func(was *dxvk.Abilities) { was.Formats[rgba][2] |= 64 },
		"field 1 of D3D11_FEATURE 1":           func(was *dxvk.Abilities) { was.Options[d3d.D3D11_FEATURE_DOUBLES][0] = 2 },
	} {
		was := library.AbilitiesOf(a.hostDevice().object)
		was.GPU = "a better GPU"
		change(&was)
		if err := now.Cover(was); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), was.GPU) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
