package check

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

const (
	tileBytes = 64 << 10
	// maxTiles is a terabyte: all of a GPU's address space for tiled resources.
	maxTiles = 1 << 24
)

func isTiled(resource *Info) bool {
	return resourceOf(resource).MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED != 0
}

// badRegion reports a region that DXVK would divide by zero for, or walk almost
// for ever.
func badRegion(size d3d.D3D11_TILE_REGION_SIZE) bool {
	box := uint64(size.Width) * uint64(size.Height) * uint64(size.Depth)
	return size.NumTiles-1 >= maxTiles || size.BUseBox != 0 && box != uint64(size.NumTiles)
}

// UpdateTileMappings checks the regions of a tiled resource.
//
//nereid:check ID3D11DeviceContext2.UpdateTileMappings(TiledResource, TiledResourceRegionSizes)
func UpdateTileMappings(resource *Info, sizes []d3d.D3D11_TILE_REGION_SIZE) d3d.HRESULT {
	return valid(isTiled(resource) && !slices.ContainsFunc(sizes, badRegion))
}

// CopyTileMappings checks a region of two tiled resources.
//
//nereid:check ID3D11DeviceContext2.CopyTileMappings(DestTiledResource, SourceTiledResource, TileRegionSize)
func CopyTileMappings(dst, src *Info, size *d3d.D3D11_TILE_REGION_SIZE) d3d.HRESULT {
	return valid(isTiled(dst) && isTiled(src) && !badRegion(*size))
}

// CopyTiles checks a region of a tiled resource against a buffer.
//
//nereid:check ID3D11DeviceContext2.CopyTiles(TiledResource, TileRegionSize, Buffer, BufferStartOffsetInBytes)
func CopyTiles(resource *Info, size *d3d.D3D11_TILE_REGION_SIZE, buffer *Info, offset uint64) d3d.HRESULT {
	room := uint64(resourceOf(buffer).Width)
	return valid(isTiled(resource) && !badRegion(*size) && offset <= room && uint64(size.NumTiles)*tileBytes <= room-offset)
}

// ResizeTilePool checks a pool's new size.
//
//nereid:check ID3D11DeviceContext2.ResizeTilePool(TilePool, NewSizeInBytes)
func ResizeTilePool(pool *Info, size uint64) d3d.HRESULT {
	if size > maxTiles*tileBytes {
		return d3d.E_OUTOFMEMORY
	}
	return valid(isTilePool(resourceOf(pool)))
}

// TileBarrier checks that each side is NULL, a tiled resource or a view of one.
//
//nereid:check ID3D11DeviceContext2.TiledResourceBarrier(TiledResourceOrViewAccessBeforeBarrier, TiledResourceOrViewAccessAfterBarrier)
func TileBarrier(before, after *Info) d3d.HRESULT {
	return valid((before == nil || isTiled(before)) && (after == nil || isTiled(after)))
}
