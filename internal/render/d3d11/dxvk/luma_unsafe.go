package dxvk

import (
	"fmt"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// UpdateLuma writes the luma of a box that check.LumaUpdate gave, and keeps its chroma. DXVK only
// updates both planes at once, so the box goes through a staging texture. It waits for the GPU,
// which only an immediate context can do.
func UpdateLuma(context, texture com.Object, desc *layout.Resource, subresource uint32, box layout.Box, luma layout.Memory) error {
	device := getObject(texture, d3d.SlotID3D11DeviceChild_GetDevice)
	defer device.Release()
	part := layout.Resource{
		Kind: layout.Texture2D, Format: desc.Format, Width: box.Right - box.Left, Height: box.Bottom - box.Top, MipLevels: 1, ArraySize: 1, Samples: 1,
		Usage: d3d.D3D11_USAGE_STAGING, CPUAccessFlags: d3d.D3D11_CPU_ACCESS_READ | d3d.D3D11_CPU_ACCESS_WRITE,
	}
	staging, err := CreatePlain(device, part)
	if err != nil {
		return err
	}
	defer staging.Release()
	const copyRegion = d3d.SlotID3D11DeviceContext_CopySubresourceRegion
	context.Call(copyRegion, uintptr(staging), 0, 0, 0, 0, uintptr(texture), uintptr(subresource), uintptr(unsafe.Pointer(&box)))
	m, hr := Map(context, staging, &part, 0, d3d.D3D11_MAP_READ_WRITE, 0)
	if hr.Failed() {
		return fmt.Errorf("reading the chroma of a box: %w", hr.Err())
	}
	layout.Extent{Width: part.Width, Height: part.Height, Depth: 1, Block: layout.Block{Width: 1, Height: 1, Bytes: desc.Format.Block().Bytes}}.Copy(m, luma)
	Unmap(context, staging, 0)
	context.Call(copyRegion, uintptr(texture), uintptr(subresource), uintptr(box.Left), uintptr(box.Top), 0, uintptr(staging), 0, 0)
	return nil
}
