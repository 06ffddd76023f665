package check_test

import (
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

func TestStreamOutputStrides(t *testing.T) {
	entries := []d3d.D3D11_SO_DECLARATION_ENTRY{{SemanticName: d3d.CString("A"), ComponentCount: 4, OutputSlot: 1}}
	for name, test := range map[string]struct {
		strides []uint32
		want    d3d.HRESULT
	}{
		"implied":                  {nil, d3d.S_OK},
		"roomy":                    {[]uint32{0, 64}, d3d.S_OK},
		"nonsense in unused slots": {[]uint32{63, 16, 1, 1 << 20}, d3d.S_OK},
		"too short":                {[]uint32{16, 12}, d3d.E_INVALIDARG},
		"unaligned":                {[]uint32{16, 63}, d3d.E_INVALIDARG},
		"too long":                 {[]uint32{16, 1 << 20}, d3d.E_INVALIDARG},
	} {
		if got := check.StreamOutput(entries, 1, test.strides, uint32(len(test.strides)), 0); got != test.want {
			t.Errorf("%s: got %v, want %v", name, got, test.want)
		}
	}
}
