package d3d12

import (
	"math"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

func registerFootprints(h *dispatch.Hooks) {
	answer(h, func(d *device, m *msg12.ID3D12Device_GetResourceAllocationInfo) {
		m.Ret = d.gpu.allocateAll(m.ResourceDescs[:m.NumResourceDescs], nil)
	})
	answer(h, func(d *device, m *msg12.ID3D12Device4_GetResourceAllocationInfo1) {
		m.Ret = d.gpu.allocateAll(m.ResourceDescs[:m.NumResourceDescs], m.ResourceAllocationInfo1)
	})
	answer(h, func(d *device, m *msg12.ID3D12Device8_GetResourceAllocationInfo2) {
		descs := make([]d3d.D3D12_RESOURCE_DESC, m.NumResourceDescs)
		for i := range descs {
			descs[i] = *m.ResourceDescs[i].Older()
		}
		m.Ret = d.gpu.allocateAll(descs, m.ResourceAllocationInfo1)
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device_GetCopyableFootprints) error {
		d.gpu.footprints(m, r.ReplyRoom())
		return nil
	})
	on(h, func(d *device, r request, m *msg12.ID3D12Device8_GetCopyableFootprints1) error {
		plain := msg12.ID3D12Device_GetCopyableFootprints{
			ResourceDesc: m.ResourceDesc.Older(), FirstSubresource: m.FirstSubresource, NumSubresources: m.NumSubresources,
			BaseOffset: m.BaseOffset, Layouts: m.Layouts, NumRows: m.NumRows, RowSizeInBytes: m.RowSizeInBytes, TotalBytes: m.TotalBytes,
		}
		d.gpu.footprints(&plain, r.ReplyRoom())
		m.Layouts, m.NumRows, m.RowSizeInBytes = plain.Layouts, plain.NumRows, plain.RowSizeInBytes
		return nil
	})
}

// allocationInfo is for a description that has been checked.
func (g *gpu) allocationInfo(desc d3d.D3D12_RESOURCE_DESC) d3d.D3D12_RESOURCE_ALLOCATION_INFO {
	f := new(vkd3d.Frame)
	return vkd3d.Get[d3d.D3D12_RESOURCE_ALLOCATION_INFO](g.device, f, d3d.SlotID3D12Device_GetResourceAllocationInfo, 0, 1, vkd3d.Address(f, &desc))
}

// allocateAll lays resources out one after another. A size of all ones says that one cannot exist.
func (g *gpu) allocateAll(descs []d3d.D3D12_RESOURCE_DESC, each []d3d.D3D12_RESOURCE_ALLOCATION_INFO1) (all d3d.D3D12_RESOURCE_ALLOCATION_INFO) {
	for i, desc := range descs {
		one := d3d.D3D12_RESOURCE_ALLOCATION_INFO{SizeInBytes: math.MaxUint64, Alignment: placement}
		if g.checkResource(&desc) == nil {
			one = g.allocationInfo(desc)
		}
		if one.SizeInBytes > largest || one.Alignment == 0 {
			return one
		}
		offset := alignUp(all.SizeInBytes, one.Alignment)
		if all.SizeInBytes, all.Alignment = offset+one.SizeInBytes, max(all.Alignment, one.Alignment); each != nil {
			each[i] = d3d.D3D12_RESOURCE_ALLOCATION_INFO1{Offset: offset, Alignment: one.Alignment, SizeInBytes: one.SizeInBytes}
		}
	}
	all.SizeInBytes = alignUp(all.SizeInBytes, max(all.Alignment, 1))
	return all
}

// footprints leaves out the arrays that the guest has not asked for. The command does not name them,
// but the guest makes room for only those, and each choice has a size of its own.
func (g *gpu) footprints(m *msg12.ID3D12Device_GetCopyableFootprints, room int) {
	var f vkd3d.Frame
	defer f.Done()
	m.ResourceDesc.MipLevels = uint16(layout.OfResource12(m.ResourceDesc).MipLevels) // vkd3d takes 0 for none, and not for all
	g.device.Call(d3d.SlotID3D12Device_GetCopyableFootprints, vkd3d.Address(&f, m.ResourceDesc), uint64(m.FirstSubresource), uint64(m.NumSubresources),
		m.BaseOffset, vkd3d.First(&f, m.Layouts), vkd3d.First(&f, m.NumRows), vkd3d.First(&f, m.RowSizeInBytes), vkd3d.Address(&f, m.TotalBytes))

	const fixed, perLayout, perRowSize, perRowCount = 48, 28, 8, 4
	each := (room - fixed) / max(int(m.NumSubresources), 1)
	wanted := func(size int) bool {
		if each < size {
			return false
		}
		each -= size
		return true
	}
	if !wanted(perLayout) {
		m.Layouts = nil
	}
	if !wanted(perRowSize) {
		m.RowSizeInBytes = nil
	}
	if !wanted(perRowCount) {
		m.NumRows = nil
	}
}
