package triton

import (
	"context"
	_ "embed"
	"encoding/binary"
	"errors"
	"image"
	"runtime"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

const bgra = d3d.DXGI_FORMAT_B8G8R8A8_UNORM

var (
	//go:embed frame.vs_corner.dxbc
	vertexShader []byte
	//go:embed frame.ps_picture.dxbc
	pixelShader []byte

	le = binary.LittleEndian
)

func littleEndian[T uint32 | float32](values []T) []byte {
	data, _ := binary.Append(nil, le, values) // these types have a fixed size
	return data
}

// Steps12 lists the moments of Replay12 in order.
func Steps12() []Step {
	return []Step{
		{"composed by Direct3D 11", flipped(1)},
		{"copied by the kernel driver", wallpaper.with(content, windowAt, content.bounds())},
		newMode,
	}
}

// Replay12 is Replay for the first frame of a Direct3D 12 program.
func Replay12(ctx context.Context, driver *frontend.Driver, look func(Step) error) error {
	return run(ctx, driver, Steps12(), look, (*replay).direct3D12)
}

func (r *replay) direct3D12() (err error) {
	r.setMode(screenSize)
	r.paint(wallpaper)
	c, err := client.Open(r.kernel, client.Options{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.Close()) }()
	d, err := start12(c)
	if err != nil {
		return err
	}
	companion, err := d.firstFrame(r.ctx)
	if err != nil {
		return err
	}
	return scene.WithDevice(r.kernel, client.Options{}, func(compositor *client.Device) (err error) {
		ch := chain{device: compositor}
		opened, errOpen := compositor.OpenShared(vgpu.Handle{ID: companion.Blob.ID()}, companion.Description)
		primary, errPrimary := compositor.NewSharedTexture(texture(screenSize, bgra, transport.MiscLinearExport))
		ch.done, err = compositor.NewTimeline()
		if err := errors.Join(err, errOpen, errPrimary); err != nil {
			return err
		}
		if err := errors.Join(r.flip(ch, primary, 1, opened), r.step()); err != nil {
			return err
		}
		pane := &surface{id: companion.Blob.ID()}
		r.blt(r.primary, pane, windowAt, content.bounds())
		r.tick()
		r.forget(pane)
		return r.step()
	})
}

// firstFrame draws the window's content, presents it, and returns the back buffer's companion after the gate.
func (d *device12) firstFrame(ctx context.Context) (*client.Shared, error) {
	desc := client.Texture12(uint32(windowSize.X), uint32(windowSize.Y), bgra)
	d.GetResourceAllocationInfo(0, 1, []d3d.D3D12_RESOURCE_DESC{desc})
	back, errBack := d.NewTexture(desc, 0)
	companion, errCompanion := d.NewSharedTexture(desc)
	var allocator, id d3d.ID
	d.CreateCommandAllocator(d3d.D3D12_COMMAND_LIST_TYPE_DIRECT, d3d.ID3D12CommandAllocator.IID(), &allocator)
	d.CreateCommandList(0, d3d.D3D12_COMMAND_LIST_TYPE_DIRECT, allocator, 0, d3d.ID3D12GraphicsCommandList.IID(), &id)
	l := proxy.AsID3D12GraphicsCommandList(d.Conn, id)
	if err := errors.Join(errBack, errCompanion, d.bindPipeline(l), d.bindContent(l)); err != nil {
		return nil, err
	}
	target := d.descriptors(d3d.D3D12_DESCRIPTOR_HEAP_TYPE_RTV, 0).GetCPUDescriptorHandleForHeapStart()
	d.CreateRenderTargetView(back, nil, target)
	change(l, back, 0, d3d.D3D12_RESOURCE_STATE_RENDER_TARGET)
	l.OMSetRenderTargets(1, []d3d.D3D12_CPU_DESCRIPTOR_HANDLE{target}, 1, nil)
	l.RSSetViewports(1, []d3d.D3D12_VIEWPORT{{Width: float32(windowSize.X), Height: float32(windowSize.Y), MaxDepth: 1}})
	l.RSSetScissorRects(1, []d3d.RECT{{Right: int32(windowSize.X), Bottom: int32(windowSize.Y)}})
	l.DrawInstanced(4, 1, 0, 0)
	change(l, back, d3d.D3D12_RESOURCE_STATE_RENDER_TARGET, 0)
	drawn, err := d.submit(l)
	if err != nil {
		return nil, err
	}
	l.Reset(allocator, 0)
	l.CopyResource(companion.ID, back)
	presented, err := d.submit(l)
	if err != nil {
		return nil, err
	}
	return companion, errors.Join(drawn.Wait(ctx), presented.Wait(ctx))
}

func change(l proxy.ID3D12GraphicsCommandList, r d3d.ID, from, to d3d.D3D12_RESOURCE_STATES) {
	l.ResourceBarrier(1, []d3d.D3D12_RESOURCE_BARRIER{client.Transition(r, from, to)})
}

func (d *device12) descriptors(t d3d.D3D12_DESCRIPTOR_HEAP_TYPE, flags d3d.D3D12_DESCRIPTOR_HEAP_FLAGS) proxy.ID3D12DescriptorHeap {
	var id d3d.ID
	d.CreateDescriptorHeap(&d3d.D3D12_DESCRIPTOR_HEAP_DESC{Type: t, NumDescriptors: 1, Flags: flags}, d3d.ID3D12DescriptorHeap.IID(), &id)
	d.GetDescriptorHandleIncrementSize(t)
	return proxy.AsID3D12DescriptorHeap(d.Conn, id)
}

func (d *device12) bindPipeline(l proxy.ID3D12GraphicsCommandList) error {
	picture := &d3d.D3D12_DESCRIPTOR_RANGE{NumDescriptors: 1}
	defer runtime.KeepAlive(picture)
	var table d3d.D3D12_ROOT_PARAMETER
	*table.DescriptorTable() = d3d.D3D12_ROOT_DESCRIPTOR_TABLE{NumDescriptorRanges: 1, DescriptorRanges: picture}
	signature, err := d.NewRootSignature(&d3d.D3D12_ROOT_SIGNATURE_DESC{
		NumParameters: 1, Parameters: &table, Flags: d3d.D3D12_ROOT_SIGNATURE_FLAG_ALLOW_INPUT_ASSEMBLER_INPUT_LAYOUT,
	})
	desc := client.OpaquePipeline(signature, vertexShader, pixelShader, bgra)
	desc.InputLayout = d3d.D3D12_INPUT_LAYOUT_DESC{
		NumElements: 1, InputElementDescs: &d3d.D3D12_INPUT_ELEMENT_DESC{SemanticName: d3d.CString("CORNER"), Format: d3d.DXGI_FORMAT_R32G32_FLOAT},
	}
	var pipeline d3d.ID
	d.CreateGraphicsPipelineState(&desc, d3d.ID3D12PipelineState.IID(), &pipeline)
	l.SetPipelineState(pipeline)
	l.SetGraphicsRootSignature(signature)
	l.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP)
	return err
}

// cover places a buffer over a whole heap, which is how the driver makes every buffer.
func (d *device12) cover(heap d3d.ID, size uint64) (id d3d.ID, address uint64) {
	d.CreatePlacedResource(heap, 0, new(d3d.Buffer12(size)), 0, nil, d3d.ID3D12Resource.IID(), &id)
	return id, proxy.AsID3D12Resource(d.Conn, id).GetGPUVirtualAddress()
}

// bindContent uploads the texture and the vertices through shared memory.
func (d *device12) bindContent(l proxy.ID3D12GraphicsCommandList) error {
	const writing = d3d.D3D12_RESOURCE_STATE_COPY_DEST
	desc := client.Texture12(uint32(windowSize.X), uint32(windowSize.Y), bgra)
	desc.Flags = 0
	corners, layout, size := littleEndian([]float32{-1, -1, -1, 1, 1, -1, 1, 1}), make([]d3d.D3D12_PLACED_SUBRESOURCE_FOOTPRINT, 1), uint64(0)
	d.GetCopyableFootprints(&desc, 0, 1, d3d.D3D12_TEXTURE_DATA_PLACEMENT_ALIGNMENT, layout, nil, nil, &size)
	shared, memory, errHeap := d.NewSharedHeap(layout[0].Offset+size+uint64(layout[0].Footprint.RowPitch), d3d.D3D12_HEAP_TYPE_CUSTOM, 0)
	picture, errPicture := d.NewTexture(desc, 0)
	if err := errors.Join(errHeap, errPicture); err != nil {
		return err
	}
	upload, _ := d.cover(shared, uint64(len(memory)))
	copy(memory, corners)
	Picture{image.Pt(int(layout[0].Footprint.RowPitch)/4, windowSize.Y), content.at}.drawBGRA(memory[layout[0].Offset:])

	var heap d3d.ID
	properties := custom(d3d.D3D12_CPU_PAGE_PROPERTY_NOT_AVAILABLE, d3d.D3D12_MEMORY_POOL_L1)
	d.CreateHeap(&d3d.D3D12_HEAP_DESC{SizeInBytes: d3d.D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT, Properties: *properties}, d3d.ID3D12Heap.IID(), &heap)
	vertices, address := d.cover(heap, uint64(len(corners)))
	l.CopyBufferRegion(vertices, 0, upload, 0, uint64(len(corners)))
	change(l, vertices, writing, d3d.D3D12_RESOURCE_STATE_VERTEX_AND_CONSTANT_BUFFER)
	l.IASetVertexBuffers(0, 1, []d3d.D3D12_VERTEX_BUFFER_VIEW{{BufferLocation: address, SizeInBytes: uint32(len(corners)), StrideInBytes: 8}})

	from := d3d.D3D12_TEXTURE_COPY_LOCATION{Resource: upload, Type: d3d.D3D12_TEXTURE_COPY_TYPE_PLACED_FOOTPRINT}
	*from.PlacedFootprint() = layout[0]
	l.CopyTextureRegion(&d3d.D3D12_TEXTURE_COPY_LOCATION{Resource: picture}, 0, 0, 0, &from, nil)
	change(l, picture, writing, d3d.D3D12_RESOURCE_STATE_PIXEL_SHADER_RESOURCE)
	views := d.descriptors(d3d.D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV, d3d.D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE)
	d.CreateShaderResourceView(picture, nil, views.GetCPUDescriptorHandleForHeapStart())
	l.SetDescriptorHeaps(1, []d3d.ID{views.ID})
	l.SetGraphicsRootDescriptorTable(0, views.GetGPUDescriptorHandleForHeapStart())
	return nil
}
