package virtiogpu_test

import (
	"math"
	"testing"

	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

func TestBytesOfA3DResource(t *testing.T) {
	const r8, rgba32f, bc1, bc7, rgb8, most = 64, 31, 105, 255, 66, math.MaxUint32
	for name, c := range map[string]struct {
		resource gpu.ResourceCreate3D
		want     uint64
	}{
		"buffer":            {gpu.ResourceCreate3D{Format: r8, Width: 1000, Height: 1}, 1000},
		"staging buffer":    {gpu.ResourceCreate3D{Format: r8, Bind: 1 << 19, Width: 1 << 20, Height: 1}, 4096},
		"one byte a texel":  {gpu.ResourceCreate3D{Target: 2, Format: r8, Width: 8192, Height: 8192}, 64 << 20},
		"padded channels":   {gpu.ResourceCreate3D{Target: 2, Format: rgb8, Width: 3, Height: 5}, 60},
		"floats with mips":  {gpu.ResourceCreate3D{Target: 2, Format: rgba32f, Width: 8, Height: 2, LastLevel: 3}, 16 * (16 + 4 + 2 + 1)},
		"blocks with mips":  {gpu.ResourceCreate3D{Target: 2, Format: bc1, Width: 10, Height: 4, LastLevel: 3}, 8 * (3 + 2 + 1 + 1)},
		"cube of blocks":    {gpu.ResourceCreate3D{Target: 4, Format: bc7, Width: 8, Height: 8, ArraySize: 6, LastLevel: 1}, 6 * 16 * (4 + 1)},
		"volume with mips":  {gpu.ResourceCreate3D{Target: 3, Format: r8, Width: 4, Height: 4, Depth: 4, LastLevel: 2}, 64 + 8 + 1},
		"samples":           {gpu.ResourceCreate3D{Target: 2, Format: gpu.FormatR16G16B16A16Float, Width: 2, Height: 2, NrSamples: 4}, 128},
		"an unknown format": {gpu.ResourceCreate3D{Target: 2, Format: most, Width: 1, Height: 1}, 16},
		"empty":             {gpu.ResourceCreate3D{Target: 2, Format: r8, Width: 1}, 0},
		"absurd": {
			gpu.ResourceCreate3D{Target: 3, Format: r8, Width: most, Height: most, Depth: most, ArraySize: most, LastLevel: most, NrSamples: most}, 1 << 62,
		},
	} {
		if got := c.resource.Bytes(); got != c.want {
			t.Errorf("%s: %d bytes, want %d", name, got, c.want)
		}
	}
}
