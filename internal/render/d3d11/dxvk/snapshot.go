package dxvk

import (
	"errors"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// Snapshot waits for the GPU and returns the first subresource of a 2D texture
// in tight rows.
func Snapshot(device, immediate, texture com.Object) (pixels []byte, stride uint32, err error) {
	desc := Describe(texture)
	extent, ok := desc.Subresource(0)
	if !ok || desc.Kind != layout.Texture2D || desc.Samples > 1 {
		return nil, 0, errors.New("the texture has no rows of pixels to read")
	}
	staging, err := stagingFor(device, desc)
	if err != nil {
		return nil, 0, err
	}
	defer staging.Release()
	pixels = make([]byte, extent.Size())
	whole := layout.Box{Right: desc.Width, Bottom: desc.Height, Back: 1}
	return pixels, uint32(extent.RowBytes()), readBox(immediate, texture, staging, whole, pixels, extent.RowBytes())
}
