package triton

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// This file is the start of Triton's Direct3D 12: what it asks, and its queue.

// device12 sends each creation without waiting, as the driver does. So a failure shows only in the picture.
type device12 struct {
	client.Device12
	queue proxy.ID3D12CommandQueue
	// drain is the queue's own fence, and submissions its last value.
	drain       *client.Fence
	submissions uint64
	gates       *link.Ring
}

func start12(c *client.Client) (*device12, error) {
	if !c.Link().HasDirect3D12() {
		return nil, errors.New("the capset does not offer Direct3D 12")
	}
	var id, queue, fence d3d.ID
	if err := c.Check(proxy.D3D12CreateDevice(c.Conn(), 0, d3d.D3D_FEATURE_LEVEL_11_0, d3d.ID3D12Device.IID(), &id)); err != nil {
		return nil, err
	}
	d := &device12{Device12: c.AdoptDevice12(id)}
	if err := cmp.Or(d.askFeatures(), d.askFormats()); err != nil {
		return nil, err
	}
	_, err := d.NewRootSignature(new(d3d.D3D12_ROOT_SIGNATURE_DESC))
	if err != nil {
		return nil, fmt.Errorf("the empty root signature: %w", err)
	}
	d.CreateCommandQueue(new(d3d.D3D12_COMMAND_QUEUE_DESC), d3d.ID3D12CommandQueue.IID(), &queue)
	d.CreateFence(0, 0, d3d.ID3D12Fence.IID(), &fence)
	d.queue = proxy.AsID3D12CommandQueue(c.Conn(), queue)
	d.drain, err = c.AdoptFence12(fence, 0)
	return d, err
}

// ask returns nil for a failure.
func (d *device12) ask(feature d3d.D3D12_FEATURE, question ...uint32) []uint32 {
	data := littleEndian(question)
	if d.CheckFeatureSupport(feature, data, uint32(len(data))).Failed() {
		return nil
	}
	for i := range question {
		question[i] = le.Uint32(data[4*i:])
	}
	return question
}

func (d *device12) askFeatures() error {
	const options, architecture, uma, heapTier = 0, 16, 2, 14
	// Each is a feature and the number of its words. The driver does without most of the answers.
	for _, f := range [][2]int{{options, 15}, {architecture, 5}, {6, 2}, {8, 6}, {18, 2}, {21, 5}, {23, 3}, {27, 3}, {30, 5}, {32, 2}, {37, 6}, {40, 1}, {27, 3}} {
		switch answer := d.ask(d3d.D3D12_FEATURE(f[0]), make([]uint32, f[1])...); {
		case f[0] == options && (answer == nil || answer[heapTier] < 2):
			return fmt.Errorf("the options %v let no heap hold both buffers and textures", answer)
		case f[0] == architecture && (answer == nil || answer[uma] != 0):
			return fmt.Errorf("the architecture %v would have Windows map textures", answer)
		}
	}
	for _, list := range []uint32{d3d.D3D12_COMMAND_LIST_TYPE_DIRECT, d3d.D3D12_COMMAND_LIST_TYPE_COMPUTE, d3d.D3D12_COMMAND_LIST_TYPE_COPY} {
		d.ask(d3d.D3D12_FEATURE_COMMAND_QUEUE_PRIORITY, list, 0, 0)
	}
	for model := uint32(0x69); d.ask(d3d.D3D12_FEATURE_SHADER_MODEL, model) == nil; model-- {
		if model == 0x51 {
			return errors.New("the host has no shader model")
		}
	}
	probe := client.Texture12(1, 1, d3d.DXGI_FORMAT_R8G8B8A8_UNORM)
	probe.Layout, probe.Flags = d3d.D3D12_TEXTURE_LAYOUT_ROW_MAJOR, 0
	mappable := custom(d3d.D3D12_CPU_PAGE_PROPERTY_WRITE_BACK, d3d.D3D12_MEMORY_POOL_L0)
	if !proxy.AsID3D12Device(answered{d.Conn}, d.ID).CreateCommittedResource(mappable, 0, &probe, 0, nil, d3d.ID3D12Resource.IID(), new(d3d.ID)).Failed() {
		return errors.New("a texture in rows can be made, which would have Windows map textures")
	}
	return nil
}

// answered is a connection on which a creation asks for a reply.
type answered struct{ proxy.Conn }

func (answered) SyncCreation() bool { return true }

func (d *device12) askFormats() error {
	const levels = 3
	for format := uint32(1); format <= d3d.DXGI_FORMAT_B4G4R4A4_UNORM; format++ {
		support := d.ask(d3d.D3D12_FEATURE_FORMAT_SUPPORT, format, 0, 0)
		some := false
		for samples := uint32(2); samples <= 32; samples *= 2 {
			answer := d.ask(d3d.D3D12_FEATURE_MULTISAMPLE_QUALITY_LEVELS, format, samples, 0, 0)
			some = some || answer != nil && answer[levels] > 0
		}
		if support != nil && support[1]&d3d.D3D12_FORMAT_SUPPORT1_MULTISAMPLE_RENDERTARGET != 0 && !some {
			return fmt.Errorf("format %d is multisampled, but has no count of samples", format)
		}
	}
	return d.Client.Err()
}

func custom(page d3d.D3D12_CPU_PAGE_PROPERTY, pool d3d.D3D12_MEMORY_POOL) *d3d.D3D12_HEAP_PROPERTIES {
	return &d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE_CUSTOM, CPUPageProperty: page, MemoryPoolPreference: pool}
}

// submit closes and runs a list, and returns its gate.
func (d *device12) submit(l proxy.ID3D12GraphicsCommandList) (_ *link.Event, err error) {
	l.Close()
	d.queue.ExecuteCommandLists(1, []d3d.ID{l.ID})
	d.submissions++
	d.queue.Signal(d.drain.ID, d.submissions)
	if d.gates == nil {
		if d.gates, err = d.Client.Link().NewRing(); err != nil {
			return nil, err
		}
	}
	return d.gates.NewGate(uint64(d.drain.ID), d.submissions)
}
