package check_test

import (
	"math"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

const (
	rgba  = d3d.DXGI_FORMAT_R8G8B8A8_UNORM
	depth = d3d.DXGI_FORMAT_D32_FLOAT
	nv12  = d3d.DXGI_FORMAT_NV12
	bc1   = d3d.DXGI_FORMAT_BC1_UNORM
)

type change func(*layout.Resource)

// texture is 16 by 16, with one level and one layer, until it is changed.
func texture(format layout.Format, changes ...change) *check.Info {
	info := &check.Info{Resource: layout.Resource{
		Kind: layout.Texture2D, Format: format, Width: 16, Height: 16, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1,
	}}
	for _, change := range changes {
		change(&info.Resource)
	}
	return info
}

func buffer(size, miscFlags uint32) *check.Info {
	return texture(0, func(r *layout.Resource) { r.Kind, r.Width, r.Height, r.MiscFlags = layout.Buffer, size, 1, miscFlags })
}

func wide(n uint32) change    { return func(r *layout.Resource) { r.Width = n } }
func layers(n uint32) change  { return func(r *layout.Resource) { r.ArraySize = n } }
func samples(n uint32) change { return func(r *layout.Resource) { r.Samples = n } }
func bound(to uint32) change  { return func(r *layout.Resource) { r.BindFlags = to } }
func misc(bits uint32) change { return func(r *layout.Resource) { r.MiscFlags = bits } }

func staging(r *layout.Resource) {
	r.Usage, r.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, d3d.D3D11_CPU_ACCESS_READ
}

// A boundary is a call that Direct3D accepts, and its nearest neighbour that DXVK must never see.
type boundary struct{ accepted, refused d3d.HRESULT }

func checkBoundaries(t *testing.T, boundaries map[string]boundary) {
	t.Helper()
	for name, b := range boundaries {
		if b.accepted != d3d.S_OK || !b.refused.Failed() {
			t.Errorf("%s: the good call gets %v and the bad one %v", name, b.accepted, b.refused)
		}
	}
}

func TestTextureDescriptions(t *testing.T) {
	create := func(format layout.Format, changes ...change) d3d.HRESULT {
		return check.Texture(&texture(format, changes...).Resource)
	}
	cube, largest := misc(d3d.D3D11_RESOURCE_MISC_TEXTURECUBE), func(r *layout.Resource) { r.Width, r.Height = 16384, 16384 }
	checkBoundaries(t, map[string]boundary{
		"no width":                 {create(rgba, wide(1)), create(rgba, wide(0))},
		"too wide":                 {create(rgba, wide(16384)), create(rgba, wide(16385))},
		"too many layers":          {create(rgba, layers(2048)), create(rgba, layers(2049))},
		"a format with no memory":  {create(rgba, staging), create(d3d.DXGI_FORMAT_R1_UNORM, staging)},
		"a cube of five faces":     {create(rgba, cube, layers(6)), create(rgba, cube, layers(5))},
		"an oblong cube":           {create(rgba, cube, layers(6)), create(rgba, cube, layers(6), wide(32))},
		"mapped samples":           {create(rgba, samples(4)), create(rgba, samples(4), staging)},
		"unordered samples":        {create(rgba, samples(4)), create(rgba, samples(4), bound(d3d.D3D11_BIND_UNORDERED_ACCESS))},
		"half a chroma sample":     {create(nv12, wide(18)), create(nv12, wide(17))},
		"depth as a colour target": {create(depth, bound(d3d.D3D11_BIND_DEPTH_STENCIL)), create(depth, bound(d3d.D3D11_BIND_RENDER_TARGET))},
		"a compressed target":      {create(bc1, bound(d3d.D3D11_BIND_SHADER_RESOURCE)), create(bc1, bound(d3d.D3D11_BIND_RENDER_TARGET))},
		"a pitch that wraps":       {create(rgba, largest, staging), create(d3d.DXGI_FORMAT_R32G32B32A32_FLOAT, largest, staging)},
	})
}

func TestViews(t *testing.T) {
	view := func(of *check.Info, format d3d.DXGI_FORMAT, dimension d3d.D3D_SRV_DIMENSION, words ...uint32) d3d.HRESULT {
		desc := d3d.D3D11_SHADER_RESOURCE_VIEW_DESC{Format: format, ViewDimension: dimension}
		copy(desc.Union[:], words)
		return check.ShaderResourceView(of, &desc)
	}
	const flat, array, cubes, elements = d3d.D3D11_SRV_DIMENSION_TEXTURE2D, d3d.D3D11_SRV_DIMENSION_TEXTURE2DARRAY,
		d3d.D3D11_SRV_DIMENSION_TEXTURECUBEARRAY, d3d.D3D11_SRV_DIMENSION_BUFFER
	viewable := bound(d3d.D3D11_BIND_SHADER_RESOURCE | d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_UNORDERED_ACCESS | d3d.D3D11_BIND_DEPTH_STENCIL)
	plain, typeless, data := texture(rgba, viewable, layers(2)), texture(d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS, viewable), buffer(64, 0)
	viewable(&data.Resource)
	cube := texture(rgba, viewable, layers(12), misc(d3d.D3D11_RESOURCE_MISC_TEXTURECUBE))
	video := func(of *check.Info) d3d.HRESULT {
		return check.VideoInputView(of, &d3d.D3D11_VIDEO_PROCESSOR_INPUT_VIEW_DESC{ViewDimension: d3d.D3D11_VPIV_DIMENSION_TEXTURE2D})
	}
	checkBoundaries(t, map[string]boundary{
		"a level that is not there": {view(plain, rgba, flat, 0, math.MaxUint32), view(plain, rgba, flat, 1, 1)},
		"no levels":                 {view(plain, rgba, flat, 0, 1), view(plain, rgba, flat, 0, 0)},
		"a layer that is not there": {view(plain, rgba, array, 0, 1, 1, 1), view(plain, rgba, array, 0, 1, 2, 1)},
		"a cube past the last face": {view(cube, rgba, cubes, 0, 1, 6, 1), view(cube, rgba, cubes, 0, 1, 7, 1)},
		"a typeless view":           {view(typeless, rgba, flat, 0, 1), check.RenderTargetView(typeless, nil)},
		"elements past the end":     {view(data, rgba, elements, 8, 8), view(data, rgba, elements, 8, 9)},
		"elements that wrap":        {view(data, rgba, elements, 15, 1), view(data, rgba, elements, math.MaxUint32, 2)},
		"elements of no size":       {view(data, rgba, elements, 0, 1), view(data, d3d.DXGI_FORMAT_UNKNOWN, elements, 0, 1)},
		"a buffer as a texture":     {check.DepthStencilView(texture(depth, viewable), nil), check.DepthStencilView(data, nil)},
		"no resource":               {check.UnorderedAccessView(plain, nil), check.UnorderedAccessView(nil, nil)},
		"a view of staging":         {check.ShaderResourceView(plain, nil), check.ShaderResourceView(texture(rgba, staging), nil)},
		"video from staging":        {video(texture(nv12)), video(texture(nv12, staging))},
	})
}

func TestCopiesAndData(t *testing.T) {
	plain, data, pool := texture(rgba), buffer(64, 0), buffer(1<<16, d3d.D3D11_RESOURCE_MISC_TILE_POOL)
	chroma := func(x uint32) d3d.HRESULT { return check.CopyRegion(texture(nv12), x, 0, texture(nv12), nil) }
	resolve := func(to *check.Info) d3d.HRESULT { return check.Resolve(to, 0, texture(rgba, samples(4)), 0, rgba) }
	mapped := func(subresource uint32, how d3d.D3D11_MAP) d3d.HRESULT {
		_, hr := check.Map(&texture(rgba, staging).Resource, subresource, how)
		return hr
	}
	update := func(right uint32, size uint64) d3d.HRESULT {
		if _, err := check.Update(&plain.Resource, 0, &layout.Box{Right: right, Bottom: 2, Back: 1}, 100, 0, size); err != nil {
			return d3d.E_INVALIDARG
		}
		return d3d.S_OK
	}
	tiles := func(size d3d.D3D11_TILE_REGION_SIZE) d3d.HRESULT {
		return check.CopyTiles(texture(rgba, misc(d3d.D3D11_RESOURCE_MISC_TILED)), &size, buffer(1<<16, 0), 0)
	}
	oneTile := tiles(d3d.D3D11_TILE_REGION_SIZE{NumTiles: 1})
	checkBoundaries(t, map[string]boundary{
		"a buffer into a texture":    {check.CopyResource(data, data), check.CopyResource(plain, data)},
		"a tile pool":                {check.ResizeTilePool(pool, 1<<17), check.ResizeTilePool(data, 1<<17)},
		"half a chroma sample":       {chroma(2), chroma(1)},
		"a resolve into more pixels": {resolve(plain), resolve(texture(rgba, wide(32)))},
		"a resolve into staging":     {resolve(plain), resolve(texture(rgba, staging))},
		"a map of no subresource":    {mapped(0, d3d.D3D11_MAP_READ), mapped(1, d3d.D3D11_MAP_READ)},
		"a map without access":       {mapped(0, d3d.D3D11_MAP_READ), mapped(0, d3d.D3D11_MAP_WRITE)},
		"a box outside":              {update(16, 1000), update(17, 1000)},
		"data that ends too soon":    {update(16, 164), update(16, 163)},
		"tiles past the buffer":      {oneTile, tiles(d3d.D3D11_TILE_REGION_SIZE{NumTiles: 2})},
		"a box of no tiles":          {oneTile, tiles(d3d.D3D11_TILE_REGION_SIZE{NumTiles: 1, BUseBox: 1})},
		"a barrier on staging":       {check.TileBarrier(nil, nil), check.TileBarrier(nil, texture(rgba, staging))},
	})
}

func TestPipelineArguments(t *testing.T) {
	name := d3d.CString("POSITION")
	input := func(e d3d.D3D11_INPUT_ELEMENT_DESC) d3d.HRESULT {
		return check.InputLayout([]d3d.D3D11_INPUT_ELEMENT_DESC{e}, 1)
	}
	goodInput := input(d3d.D3D11_INPUT_ELEMENT_DESC{SemanticName: name, Format: rgba, InputSlot: 31})
	output := func(slot, components uint8, stride uint32) d3d.HRESULT {
		entries := []d3d.D3D11_SO_DECLARATION_ENTRY{{SemanticName: name, OutputSlot: slot, ComponentCount: components}}
		return check.StreamOutput(entries, 1, []uint32{stride}, 1, 0)
	}
	checkBoundaries(t, map[string]boundary{
		"slots past the end":       {check.Slots(12, 4, 16), check.Slots(13, 4, 16)},
		"slots that wrap":          {check.Slots(0, 16, 16), check.Slots(math.MaxUint32, 2, 16)},
		"nine render targets":      {check.OutputMerger(d3d.D3D11_KEEP_RENDER_TARGETS_AND_DEPTH_STENCIL, 63, 1), check.OutputMerger(9, 0, 0)},
		"unaligned constants":      {check.ConstantRanges([]uint32{0, 16}), check.ConstantRanges([]uint32{0, 8})},
		"an unknown topology":      {check.Topology(64), check.Topology(65)},
		"too many groups":          {check.ThreadGroups(65535, 1, 1), check.ThreadGroups(1, 65536, 1)},
		"arguments past the end":   {check.BufferWords(buffer(64, 0), 44, 20), check.BufferWords(buffer(64, 0), 48, 20)},
		"arguments in no buffer":   {check.BufferWords(buffer(20, 0), 0, 20), check.BufferWords(nil, 0, 20)},
		"a negative output":        {check.Output(math.MaxInt32), check.Output(math.MaxInt32 + 1)},
		"an element with no name":  {goodInput, input(d3d.D3D11_INPUT_ELEMENT_DESC{Format: rgba})},
		"an element in no slot":    {goodInput, input(d3d.D3D11_INPUT_ELEMENT_DESC{SemanticName: name, Format: rgba, InputSlot: 32})},
		"a compressed element":     {goodInput, input(d3d.D3D11_INPUT_ELEMENT_DESC{SemanticName: name, Format: bc1})},
		"output to a fifth buffer": {output(3, 4, 16), output(4, 4, 16)},
		"five components":          {output(0, 4, 32), output(0, 5, 32)},
		"output past its stride":   {output(0, 4, 16), output(0, 4, 12)},
		"a missing rectangle":      {check.VideoRect(0, nil), check.VideoRect(1, nil)},
	})
}
