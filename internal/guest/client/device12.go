package client

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Device12 is an ID3D12Device, with what the drivers write by hand for that API.
type Device12 struct {
	proxy.ID3D12Device
	Client *Client
}

// AdoptDevice12 wraps a device that the caller has created.
func (c *Client) AdoptDevice12(id d3d.ID) Device12 {
	return Device12{proxy.AsID3D12Device(c.primary, id), c}
}

// NewSharedHeap makes a heap on a new blob, and returns its memory. Releasing the id also closes the blob.
func (d Device12) NewSharedHeap(size uint64, kind d3d.D3D12_HEAP_TYPE, flags d3d.D3D12_HEAP_FLAGS) (d3d.ID, []byte, error) {
	const step = d3d.D3D12_DEFAULT_RESOURCE_PLACEMENT_ALIGNMENT
	c, size := d.Client, (size+step-1)/step*step
	blob, err := c.primary.ring.NewBlob(size)
	if err != nil {
		return 0, nil, err
	}
	id := c.link.NewID()
	result, _, err := link.Call[transport.Result](c.primary.ring, uint64(d.ID), transport.CreateHeap{
		HeapID: id, BlobID: blob.ID(), Size: size, HeapType: uint32(kind), HeapFlags: uint32(flags),
	})
	if err := c.Check(hresult(result, err)); err != nil {
		return 0, nil, errors.Join(err, blob.Close())
	}
	c.track(d3d.ID(id), &object{blob: blob})
	return d3d.ID(id), blob.Bytes(), nil
}

// Texture12 describes a 2D texture of one picture that can be drawn to.
func Texture12(width, height uint32, format d3d.DXGI_FORMAT) d3d.D3D12_RESOURCE_DESC {
	return d3d.D3D12_RESOURCE_DESC{
		Dimension: d3d.D3D12_RESOURCE_DIMENSION_TEXTURE2D, Width: uint64(width), Height: height, DepthOrArraySize: 1, MipLevels: 1,
		Format: format, SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, Flags: d3d.D3D12_RESOURCE_FLAG_ALLOW_RENDER_TARGET,
	}
}

// NewTexture makes a committed resource in the GPU's memory, in the common state.
func (d Device12) NewTexture(desc d3d.D3D12_RESOURCE_DESC, flags d3d.D3D12_HEAP_FLAGS) (id d3d.ID, err error) {
	hr := d.CreateCommittedResource(&d3d.D3D12_HEAP_PROPERTIES{Type: d3d.D3D12_HEAP_TYPE_DEFAULT}, flags, &desc, 0, nil, d3d.ID3D12Resource.IID(), &id)
	return id, d.Client.Check(hr)
}

// NewSharedTexture creates a texture and exports it. Others open it as one of Direct3D 11.
func (d Device12) NewSharedTexture(desc d3d.D3D12_RESOURCE_DESC) (*Shared, error) {
	id, err := d.NewTexture(desc, d3d.D3D12_HEAP_FLAG_SHARED|transport.MiscLinearExport)
	if err != nil {
		return nil, err
	}
	d.Client.track(id, new(object))
	as11 := SwapChainConfig{Width: uint32(desc.Width), Height: desc.Height}.texture(desc.Format)
	as11.MiscFlags = d3d.D3D11_RESOURCE_MISC_SHARED
	shared, err := d.Client.Export(id, as11)
	if err != nil {
		d.Client.Release(id)
	}
	return shared, err
}

// Serialize calls one of the host's serializers of root signatures, and again if the blob did not
// fit. It returns the blob and the text of any error.
func Serialize(call func(blobSize *uint32, blob []byte, textSize *uint32, text []byte) d3d.HRESULT) (blob, text []byte, hr d3d.HRESULT) {
	const firstRoom, textRoom = 16 << 10, 4 << 10
	blobSize, textSize := uint32(firstRoom), uint32(0)
	for range 2 {
		blob, text, textSize = make([]byte, blobSize), make([]byte, textRoom), textRoom
		if hr = call(&blobSize, blob, &textSize, text); hr != d3d.InsufficientBuffer {
			break
		}
	}
	if textSize > textRoom {
		textSize = 0
	}
	return blob[:min(int(blobSize), len(blob))], text[:textSize], hr
}

// NewRootSignature has the host serialize a description, and makes a signature of the result.
func (d Device12) NewRootSignature(desc *d3d.D3D12_ROOT_SIGNATURE_DESC) (id d3d.ID, err error) {
	blob, text, hr := Serialize(func(blobSize *uint32, blob []byte, textSize *uint32, text []byte) d3d.HRESULT {
		return proxy.D3D12SerializeRootSignature(d.Conn, desc, d3d.D3D_ROOT_SIGNATURE_VERSION_1_0, blobSize, blob, textSize, text)
	})
	if err := d.Client.Check(hr); err != nil {
		return 0, fmt.Errorf("serialize a root signature: %w: %q", err, text)
	}
	hr = d.CreateRootSignature(0, blob, uint64(len(blob)), d3d.ID3D12RootSignature.IID(), &id)
	return id, d.Client.Check(hr)
}

// Transition describes the change of a whole resource's state.
func Transition(resource d3d.ID, from, to d3d.D3D12_RESOURCE_STATES) (b d3d.D3D12_RESOURCE_BARRIER) {
	*b.Transition() = d3d.D3D12_RESOURCE_TRANSITION_BARRIER{
		Resource: resource, Subresource: d3d.D3D12_RESOURCE_BARRIER_ALL_SUBRESOURCES, StateBefore: from, StateAfter: to,
	}
	return b
}

// OpaquePipeline describes one that draws triangles to one target, with no blending, depth or culling.
func OpaquePipeline(signature d3d.ID, vertex, pixel []byte, format d3d.DXGI_FORMAT) d3d.D3D12_GRAPHICS_PIPELINE_STATE_DESC {
	desc := d3d.D3D12_GRAPHICS_PIPELINE_STATE_DESC{
		RootSignature: signature, SampleMask: ^uint32(0), SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1},
		VS:                    d3d.D3D12_SHADER_BYTECODE{ShaderBytecode: &vertex[0], BytecodeLength: uint64(len(vertex))},
		PS:                    d3d.D3D12_SHADER_BYTECODE{ShaderBytecode: &pixel[0], BytecodeLength: uint64(len(pixel))},
		RasterizerState:       d3d.D3D12_RASTERIZER_DESC{FillMode: d3d.D3D12_FILL_MODE_SOLID, CullMode: d3d.D3D12_CULL_MODE_NONE, DepthClipEnable: 1},
		PrimitiveTopologyType: d3d.D3D12_PRIMITIVE_TOPOLOGY_TYPE_TRIANGLE, NumRenderTargets: 1, RTVFormats: [8]d3d.DXGI_FORMAT{format},
	}
	desc.BlendState.RenderTarget[0].RenderTargetWriteMask = d3d.D3D12_COLOR_WRITE_ENABLE_ALL
	return desc
}
