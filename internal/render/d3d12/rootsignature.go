package d3d12

import (
	"unique"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// rootSignature is an ID3D12RootSignature.
type rootSignature struct {
	object
	host       vkd3d.Object
	parameters []check.RootParameter
	// layout is the serialized form. A pipeline works with any signature that has the same.
	layout unique.Handle[string]
}

func (s *rootSignature) destroy() { s.host.Release() }

// insufficientBuffer is HRESULT_FROM_WIN32(ERROR_INSUFFICIENT_BUFFER).
const insufficientBuffer d3d.HRESULT = 0x8007007A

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
		return insufficientBuffer
	}
	return hr
}

// newRootSignature takes any container that has one, such as a shader's.
func (d *device) newRootSignature(container []byte) (*rootSignature, error) {
	serialized := check.RootSignature(container)
	s := &rootSignature{parameters: check.RootParameters(serialized), layout: unique.Make(string(serialized))}
	if s.parameters == nil {
		return nil, invalid("the bytes hold no root signature that Direct3D allows")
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
