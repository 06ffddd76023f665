package d3d12

import (
	"math"
	"slices"
	"unique"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// rootSignature is an ID3D12RootSignature.
type rootSignature struct {
	object
	host       vkd3d.Object
	parameters []rootsig.Parameter
	samplers   []d3d.D3D12_STATIC_SAMPLER_DESC
	// layout is the serialized form. A pipeline works with any signature that has the same.
	layout unique.Handle[string]
}

func (s *rootSignature) destroy() { s.host.Release() }

func (s *session) registerRootSignatures(h *dispatch.Hooks) {
	on(h, func(d *device, r request, m *msg12.ID3D12Device_CreateRootSignature) error {
		signature, err := d.newRootSignature(m.BlobWithRootSignature[:m.BlobLengthInBytes])
		if err != nil {
			return err
		}
		return r.give(signature, m.Riid, m.RootSignature)
	})
	dispatch.Handle(h, func(_ *dispatch.Call, m *msg12.D3D12SerializeRootSignature) {
		m.Ret = s.serialize(output{m.BlobSize, &m.BlobData}, output{m.ErrorBlobSize, &m.ErrorBlobData}, func(l *vkd3d.Library) ([]byte, []byte, d3d.HRESULT) {
			return l.Serialize(m.RootSignature, m.Version)
		})
	})
	dispatch.Handle(h, func(_ *dispatch.Call, m *msg12.D3D12SerializeVersionedRootSignature) {
		m.Ret = s.serialize(output{m.BlobSize, &m.BlobData}, output{m.ErrorBlobSize, &m.ErrorBlobData}, func(l *vkd3d.Library) ([]byte, []byte, d3d.HRESULT) {
			if version := m.RootSignature.Version; version != d3d.D3D_ROOT_SIGNATURE_VERSION_1_0 && version != d3d.D3D_ROOT_SIGNATURE_VERSION_1_1 {
				return nil, nil, d3d.E_INVALIDARG
			}
			return l.SerializeVersioned(m.RootSignature)
		})
	})
}

// output is a serializer's result. Its size comes in as the guest's room.
type output struct {
	size *uint32
	data *[]byte
}

// put gives the size alone if the data does not fit.
func (o output) put(data []byte) (fits bool) {
	if fits = len(data) <= int(*o.size); fits {
		*o.data = data
	} else {
		*o.data = nil
	}
	*o.size = uint32(len(data))
	return fits
}

func (s *session) serialize(blobOut, textOut output, run func(*vkd3d.Library) (blob, text []byte, hr d3d.HRESULT)) d3d.HRESULT {
	var blob, text []byte
	hr := d3d.DXGI_ERROR_UNSUPPORTED
	if g, err := s.open(); err == nil {
		blob, text, hr = run(g.library)
	}
	if textOut.put(text); !blobOut.put(blob) {
		return d3d.InsufficientBuffer
	}
	return hr
}

// newRootSignature takes any container that has one, such as a shader's.
func (d *device) newRootSignature(container []byte) (*rootSignature, error) {
	serialized := rootsig.In(container)
	parsed, ok := rootsig.Parse(serialized)
	s := &rootSignature{parameters: parsed.Parameters, samplers: parsed.Samplers, layout: unique.Make(string(serialized))}
	if !ok || !allowed(parsed) {
		return nil, invalid("the bytes hold no root signature that Direct3D allows")
	}
	if !d.gpu.library.Proton && !fitsPushConstants(parsed) {
		return nil, refused(d3d.E_OUTOFMEMORY, "vkd3d has no room for so many root constants beside the tables")
	}
	f := new(vkd3d.Frame)
	var err error
	if s.host, err = d.gpu.device.Create(f, d3d.SlotID3D12Device_CreateRootSignature, d3d.ID3D12RootSignature,
		0, vkd3d.First(f, container), uint64(len(container))); err != nil {
		return nil, err
	}
	d.gpu.begin(s, d3d.ID3D12RootSignature, d)
	return s, nil
}

// allowed reports whether Direct3D allows a signature. A local one is for ray tracing, which is not offered.
func allowed(s rootsig.Signature) bool {
	const lastVisibility, lastMode = d3d.D3D12_SHADER_VISIBILITY_PIXEL, d3d.D3D12_TEXTURE_ADDRESS_MODE_MIRROR_ONCE
	const most = d3d.D3D12_MAX_SHADER_VISIBLE_DESCRIPTOR_HEAP_SIZE_TIER_2
	for _, sampler := range s.Samplers {
		if sampler.ShaderVisibility > lastVisibility || max(sampler.AddressU-1, sampler.AddressV-1, sampler.AddressW-1) >= lastMode {
			return false
		}
	}
	var cost uint64
	for _, p := range s.Parameters {
		switch p.Type {
		case d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE:
			cost++
		case d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS:
			cost += uint64(max(p.Constants, 1))
		default:
			cost += 2
		}
		if p.Visibility > lastVisibility || slices.ContainsFunc(p.Ranges, func(r d3d.D3D12_DESCRIPTOR_RANGE1) bool {
			count, offset := r.NumDescriptors, r.OffsetInDescriptorsFromTableStart
			return r.RangeType > d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER || (r.RangeType == d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SAMPLER) != p.IsSamplers() ||
				count != math.MaxUint32 && (count-1 >= most || count-1 > math.MaxUint32-r.BaseShaderRegister) ||
				offset >= most && offset != d3d.D3D12_DESCRIPTOR_RANGE_OFFSET_APPEND
		}) {
			return false
		}
	}
	return s.Flags&d3d.D3D12_ROOT_SIGNATURE_FLAG_LOCAL_ROOT_SIGNATURE == 0 &&
		cost <= d3d.D3D12_MAX_ROOT_COST && len(s.Samplers) <= d3d.D3D12_MAX_LIVE_STATIC_SAMPLERS
}

// fitsPushConstants reports whether vkd3d stays within the 256 bytes that drivers have. It gives each
// table a word, and each parameter of constants a multiple of four.
func fitsPushConstants(s rootsig.Signature) bool {
	var constants, tables uint64
	for _, p := range s.Parameters {
		if constants += alignUp(uint64(p.Constants), 4); p.Type == d3d.D3D12_ROOT_PARAMETER_TYPE_DESCRIPTOR_TABLE {
			tables++
		}
	}
	return constants+tables <= 256/4
}
