package native

import (
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
)

// giveKept hands the program a new object that lives in the guest.
func giveKept(of d3d.Interface, kept *keptMemory, out *address) {
	graph.Lock()
	defer graph.unlock()
	o := newObject(0, of, nil)
	o.kept = kept
	o.addRef()
	*out = o.main.address
}

func giveBlob(data []byte, out *address) {
	if store(out, 0); out != nil && len(data) > 0 {
		kept := new(keptMemory)
		kept.blob, kept.size = keep(kept, data), word(len(data))
		giveKept(d3d.ID3D10Blob, kept, out)
	}
}

func (c *call) blobAddress() word { return addressOf(c.object.kept.blob) }
func (c *call) blobSize() word    { return c.object.kept.size }

// serializeRoot is D3D12SerializeRootSignature(description, version, blob, error).
func (c *call) serializeRoot() word {
	return c.serialize(c.args[2], c.args[3], func(blobSize *uint32, blob []byte, textSize *uint32, text []byte) d3d.HRESULT {
		return proxy.D3D12SerializeRootSignature(c, pointer[d3d.D3D12_ROOT_SIGNATURE_DESC](c.args[0]), d3d.D3D_ROOT_SIGNATURE_VERSION(c.args[1]), blobSize, blob, textSize, text)
	})
}

// serializeVersionedRoot is D3D12SerializeVersionedRootSignature(description, blob, error).
func (c *call) serializeVersionedRoot() word {
	return c.serialize(c.args[1], c.args[2], func(blobSize *uint32, blob []byte, textSize *uint32, text []byte) d3d.HRESULT {
		return proxy.D3D12SerializeVersionedRootSignature(c, pointer[d3d.D3D12_VERSIONED_ROOT_SIGNATURE_DESC](c.args[0]), blobSize, blob, textSize, text)
	})
}

func (c *call) serialize(blobOut, textOut word, call func(*uint32, []byte, *uint32, []byte) d3d.HRESULT) word {
	if blobOut == 0 {
		return word(d3d.E_INVALIDARG)
	}
	blob, text, hr := client.Serialize(call)
	if !hr.Failed() {
		giveBlob(blob, pointer[address](blobOut))
	}
	if len(text) > 0 && text[0] == 0 { // the call never reached the host
		text = nil
	}
	giveBlob(text, pointer[address](textOut))
	return word(hr)
}

// deserializeRoot and the next take (data, size, IID, deserializer).
func (c *call) deserializeRoot() word { return c.deserialize(d3d.ID3D12RootSignatureDeserializer) }

func (c *call) deserializeVersionedRoot() word {
	return c.deserialize(d3d.ID3D12VersionedRootSignatureDeserializer)
}

func (c *call) deserialize(as d3d.Interface) word {
	out := pointer[address](c.args[3])
	signature, ok := rootsig.Parse(rootsig.In(array[byte](c.args[0], uint64(c.args[1]))))
	switch store(out, 0); {
	case !ok || out == nil:
		return word(d3d.E_INVALIDARG)
	case d3d.InterfaceOf(pointer[d3d.GUID](c.args[2])) != as:
		return word(d3d.E_NOINTERFACE)
	}
	giveKept(as, keepRootSignature(signature), out)
	return word(d3d.S_OK)
}

func (c *call) rootDesc() word { return addressOf(c.object.kept.roots[0].Desc_1_0()) }

func (c *call) storedRootDesc() word { return addressOf(c.object.kept.roots[c.object.kept.version-1]) }

// rootDescAt is GetRootSignatureDescAtVersion(version, description).
func (c *call) rootDescAt() word {
	out, index := pointer[word](c.args[1]), uint32(c.args[0])-1
	if store(out, 0); out == nil || int(index) >= len(c.object.kept.roots) {
		return word(d3d.E_INVALIDARG)
	}
	*out = addressOf(c.object.kept.roots[index])
	return word(d3d.S_OK)
}

// keepRootSignature lays a signature out in both versions.
func keepRootSignature(s rootsig.Signature) *keptMemory {
	k := &keptMemory{version: s.Version}
	older, newer := make([]d3d.D3D12_ROOT_PARAMETER, len(s.Parameters)), make([]d3d.D3D12_ROOT_PARAMETER1, len(s.Parameters))
	for i, p := range s.Parameters {
		a, b := &older[i], &newer[i]
		a.ParameterType, a.ShaderVisibility, b.ParameterType, b.ShaderVisibility = p.Type, p.Visibility, p.Type, p.Visibility
		switch p.Type {
		case d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE:
			ranges := make([]d3d.D3D12_DESCRIPTOR_RANGE, len(p.Ranges))
			for j, r := range p.Ranges {
				ranges[j] = d3d.D3D12_DESCRIPTOR_RANGE{
					RangeType: r.RangeType, NumDescriptors: r.NumDescriptors, BaseShaderRegister: r.BaseShaderRegister, RegisterSpace: r.RegisterSpace,
					OffsetInDescriptorsFromTableStart: r.OffsetInDescriptorsFromTableStart,
				}
			}
			*a.DescriptorTable() = d3d.D3D12_ROOT_DESCRIPTOR_TABLE{NumDescriptorRanges: uint32(len(ranges)), DescriptorRanges: keep(k, ranges)}
			*b.DescriptorTable() = d3d.D3D12_ROOT_DESCRIPTOR_TABLE1{NumDescriptorRanges: uint32(len(ranges)), DescriptorRanges: keep(k, p.Ranges)}
		case d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS:
			*a.Constants() = d3d.D3D12_ROOT_CONSTANTS{ShaderRegister: p.Register, RegisterSpace: p.Space, Num32BitValues: p.Constants}
			*b.Constants() = *a.Constants()
		default:
			*a.Descriptor() = d3d.D3D12_ROOT_DESCRIPTOR{ShaderRegister: p.Register, RegisterSpace: p.Space}
			*b.Descriptor() = d3d.D3D12_ROOT_DESCRIPTOR1{ShaderRegister: p.Register, RegisterSpace: p.Space, Flags: p.Flags}
		}
	}
	descs := []d3d.D3D12_VERSIONED_ROOT_SIGNATURE_DESC{{Version: d3d.D3D_ROOT_SIGNATURE_VERSION_1_0}, {Version: d3d.D3D_ROOT_SIGNATURE_VERSION_1_1}}
	count, samplerCount, samplers := uint32(len(older)), uint32(len(s.Samplers)), keep(k, s.Samplers)
	*descs[0].Desc_1_0() = d3d.D3D12_ROOT_SIGNATURE_DESC{NumParameters: count, Parameters: keep(k, older), NumStaticSamplers: samplerCount, StaticSamplers: samplers, Flags: s.Flags}
	*descs[1].Desc_1_1() = d3d.D3D12_ROOT_SIGNATURE_DESC1{NumParameters: count, Parameters: keep(k, newer), NumStaticSamplers: samplerCount, StaticSamplers: samplers, Flags: s.Flags}
	k.roots = [...]*d3d.D3D12_VERSIONED_ROOT_SIGNATURE_DESC{keep(k, descs[:1]), keep(k, descs[1:])}
	return k
}
