package rootsig_test

import (
	"encoding/binary"
	"reflect"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
)

// container has a signature of version 1.0, with three constants and a table of one range.
func container() []byte {
	const dxbc, rts0 = 0x43425844, 0x30535452
	data, _ := binary.Append(nil, binary.LittleEndian, []uint32{ // words have a fixed size
		dxbc, 0, 0, 0, 0, 1, 132, 1, 36, rts0, 88,
		1, 2, 24, 0, 0, 1,
		1, 0, 48, 0, 5, 60,
		7, 8, 3,
		1, 68, 1, 4, 2, 9, 6,
	})
	return data
}

func TestASignatureIsReadInTheTermsOfTheLaterVersion(t *testing.T) {
	want := rootsig.Signature{Version: d3d.D3D_ROOT_SIGNATURE_VERSION_1_0, Flags: 1, Parameters: []rootsig.Parameter{
		{Type: d3d.D3D12_ROOT_PARAMETER_TYPE_32BIT_CONSTANTS, Register: 7, Space: 8, Constants: 3},
		{Visibility: d3d.D3D12_SHADER_VISIBILITY_PIXEL, Ranges: []d3d.D3D12_DESCRIPTOR_RANGE1{{
			RangeType: d3d.D3D12_DESCRIPTOR_RANGE_TYPE_UAV, NumDescriptors: 4, BaseShaderRegister: 2, RegisterSpace: 9, OffsetInDescriptorsFromTableStart: 6,
			Flags: d3d.D3D12_DESCRIPTOR_RANGE_FLAG_DESCRIPTORS_VOLATILE | d3d.D3D12_DESCRIPTOR_RANGE_FLAG_DATA_VOLATILE,
		}}},
	}}
	serialized := rootsig.In(container())
	if got, ok := rootsig.Parse(serialized); !ok || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	for size := range serialized {
		if _, ok := rootsig.Parse(serialized[:size]); ok {
			t.Errorf("the first %d bytes were accepted", size)
		}
	}
}

// FuzzParse requires that parts which overlap cannot make a signature much larger than its limits.
func FuzzParse(f *testing.F) {
	f.Add(container())
	f.Fuzz(func(t *testing.T, data []byte) {
		s, ok := rootsig.Parse(rootsig.In(data))
		items := len(s.Samplers)
		for _, p := range s.Parameters {
			items += 1 + len(p.Ranges)
		}
		if ok && items > 1<<14 {
			t.Errorf("%d bytes have %d items", len(data), items)
		}
	})
}
