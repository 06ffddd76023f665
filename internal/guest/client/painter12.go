package client

import (
	"cmp"
	"errors"
	"fmt"
	"runtime"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// painter12 draws one of Direct3D 12's back buffers into a swap chain's image, which converts any
// format. It records a list once for each pair of the two, and runs that again and again.
type painter12 struct {
	Device12
	queue   proxy.ID3D12CommandQueue
	config  SwapChainConfig
	buffers []d3d.ID
	fence   *Fence
	last    uint64

	// The rest is made at the first Present. made has all that is to be released.
	signature, pipeline, allocator, views, target d3d.ID
	viewed                                        []bool
	lists                                         map[pairing]d3d.ID
	made                                          []d3d.ID
}

type pairing struct {
	image  *image
	buffer int
}

// NewSwapChain12 creates a swap chain that presents on a queue, and its back buffers. The caller
// releases those, but not before the last Present.
func (c *Client) NewSwapChain12(device, queue d3d.ID, config SwapChainConfig, buffers int) (_ *SwapChain, ids []d3d.ID, err error) {
	p := &painter12{Device12: c.AdoptDevice12(device), queue: proxy.AsID3D12CommandQueue(c.primary, queue), config: config, lists: map[pairing]d3d.ID{}, viewed: make([]bool, buffers)}
	desc := Texture12(config.Width, config.Height, config.Format)
	if config.BindFlags&d3d.D3D11_BIND_UNORDERED_ACCESS != 0 {
		desc.Flags |= d3d.D3D12_RESOURCE_FLAG_ALLOW_UNORDERED_ACCESS
	}
	for len(p.buffers) < buffers && err == nil {
		var id d3d.ID
		id, err = p.NewTexture(desc, 0)
		p.buffers = append(p.buffers, id)
	}
	var fence d3d.ID
	if err = cmp.Or(err, c.Check(p.CreateFence(0, 0, d3d.ID3D12Fence.IID(), &fence))); err == nil {
		p.fence, err = c.AdoptFence12(fence, 0)
	}
	if err != nil {
		c.Release(append(p.buffers, fence)...)
		return nil, nil, err
	}
	p.made = []d3d.ID{fence}
	return c.newSwapChain(config, p, p.fence), p.buffers, nil
}

func (p *painter12) prepare(img *image) (err error) {
	if img.Shared, err = p.NewSharedTexture(Texture12(p.config.Width, p.config.Height, d3d.DXGI_FORMAT_B8G8R8A8_UNORM)); err != nil {
		return err
	}
	if p.made = append(p.made, img.ID); p.pipeline == 0 {
		err = p.makePipeline()
	}
	return err
}

func (p *painter12) makePipeline() (err error) {
	source := &d3d.D3D12_DESCRIPTOR_RANGE{RangeType: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SRV, NumDescriptors: 1}
	defer runtime.KeepAlive(source)
	var table d3d.D3D12_ROOT_PARAMETER
	*table.DescriptorTable() = d3d.D3D12_ROOT_DESCRIPTOR_TABLE{NumDescriptorRanges: 1, DescriptorRanges: source}
	if p.signature, err = p.NewRootSignature(&d3d.D3D12_ROOT_SIGNATURE_DESC{NumParameters: 1, Parameters: &table}); err != nil {
		return err
	}
	views := d3d.D3D12_DESCRIPTOR_HEAP_DESC{NumDescriptors: uint32(len(p.buffers)), Flags: d3d.D3D12_DESCRIPTOR_HEAP_FLAG_SHADER_VISIBLE}
	target := d3d.D3D12_DESCRIPTOR_HEAP_DESC{Type: d3d.D3D12_DESCRIPTOR_HEAP_TYPE_RTV, NumDescriptors: 1}
	desc := OpaquePipeline(p.signature, coverShader, shaderFor(p.config.Format), d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
	err = p.Client.Check(cmp.Or(
		p.CreateDescriptorHeap(&views, d3d.ID3D12DescriptorHeap.IID(), &p.views),
		p.CreateDescriptorHeap(&target, d3d.ID3D12DescriptorHeap.IID(), &p.target),
		p.CreateCommandAllocator(d3d.D3D12_COMMAND_LIST_TYPE_DIRECT, d3d.ID3D12CommandAllocator.IID(), &p.allocator),
		p.CreateGraphicsPipelineState(&desc, d3d.ID3D12PipelineState.IID(), &p.pipeline),
	))
	p.made = append(p.made, p.signature, p.views, p.target, p.allocator, p.pipeline)
	return err
}

func (p *painter12) paint(img *image, buffer int) (_ uint64, err error) {
	if pair := (pairing{img, buffer}); img.Shared != nil {
		if p.lists[pair] == 0 {
			if p.lists[pair], err = p.record(pair); err != nil {
				return 0, fmt.Errorf("record a copy of back buffer %d: %w", buffer, err)
			}
		}
		p.queue.ExecuteCommandLists(1, []d3d.ID{p.lists[pair]})
	}
	p.last++
	p.queue.Signal(p.fence.ID, p.last)
	return p.last, nil
}

func (p *painter12) record(pair pairing) (id d3d.ID, err error) {
	const sampling, drawing = d3d.D3D12_RESOURCE_STATE_PIXEL_SHADER_RESOURCE, d3d.D3D12_RESOURCE_STATE_RENDER_TARGET
	if err := p.Client.Check(p.CreateCommandList(0, d3d.D3D12_COMMAND_LIST_TYPE_DIRECT, p.allocator, p.pipeline, d3d.ID3D12GraphicsCommandList.IID(), &id)); err != nil {
		return 0, err
	}
	p.made = append(p.made, id)
	views, source := proxy.AsID3D12DescriptorHeap(p.Conn, p.views), p.buffers[pair.buffer]
	offset := uint64(pair.buffer) * uint64(p.GetDescriptorHandleIncrementSize(d3d.D3D12_DESCRIPTOR_HEAP_TYPE_CBV_SRV_UAV))
	if !p.viewed[pair.buffer] { // the GPU may be reading it
		p.viewed[pair.buffer] = true
		p.CreateShaderResourceView(source, nil, d3d.D3D12_CPU_DESCRIPTOR_HANDLE{Ptr: views.GetCPUDescriptorHandleForHeapStart().Ptr + offset})
	}
	target := proxy.AsID3D12DescriptorHeap(p.Conn, p.target).GetCPUDescriptorHandleForHeapStart()
	p.CreateRenderTargetView(pair.image.ID, nil, target)

	l := proxy.AsID3D12GraphicsCommandList(p.Conn, id)
	l.ResourceBarrier(2, []d3d.D3D12_RESOURCE_BARRIER{Transition(source, 0, sampling), Transition(pair.image.ID, 0, drawing)})
	l.SetDescriptorHeaps(1, []d3d.ID{p.views})
	l.SetGraphicsRootSignature(p.signature)
	l.SetGraphicsRootDescriptorTable(0, d3d.D3D12_GPU_DESCRIPTOR_HANDLE{Ptr: views.GetGPUDescriptorHandleForHeapStart().Ptr + offset})
	l.OMSetRenderTargets(1, []d3d.D3D12_CPU_DESCRIPTOR_HANDLE{target}, 0, nil)
	l.RSSetViewports(1, []d3d.D3D12_VIEWPORT{{Width: float32(p.config.Width), Height: float32(p.config.Height), MaxDepth: 1}})
	l.RSSetScissorRects(1, []d3d.RECT{{Right: int32(p.config.Width), Bottom: int32(p.config.Height)}})
	l.IASetPrimitiveTopology(d3d.D3D_PRIMITIVE_TOPOLOGY_TRIANGLESTRIP)
	l.DrawInstanced(4, 1, 0, 0)
	l.ResourceBarrier(2, []d3d.D3D12_RESOURCE_BARRIER{Transition(source, sampling, 0), Transition(pair.image.ID, drawing, 0)})
	return id, p.Client.Check(l.Close())
}

func (*painter12) read(*image) (Picture, func(), error) {
	return Picture{}, nil, errors.New("the host has exported a picture that the guest cannot map")
}

func (p *painter12) close([]*image) { p.Client.Release(p.made...) }
