package d3d12

import (
	"cmp"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// formats is what the GPU can do with each format.
type formats [d3d.DXGI_FORMAT_B4G4R4A4_UNORM + 1]formatSupport

type formatSupport struct {
	uses, uavUses uint32
	// familyUses is what a texture of the format may be used for, through any view.
	familyUses uint32
	// samples has the bit of each sample count.
	samples uint32
	status  d3d.HRESULT
}

const (
	useTarget = d3d.D3D12_FORMAT_SUPPORT1_RENDER_TARGET
	useDepth  = d3d.D3D12_FORMAT_SUPPORT1_DEPTH_STENCIL
	useUAV    = d3d.D3D12_FORMAT_SUPPORT1_TYPED_UNORDERED_ACCESS_VIEW
	useSample = d3d.D3D12_FORMAT_SUPPORT1_SHADER_LOAD
	// useMultisample are the uses that need more than one sample.
	useMultisample = d3d.D3D12_FORMAT_SUPPORT1_MULTISAMPLE_RENDERTARGET | d3d.D3D12_FORMAT_SUPPORT1_MULTISAMPLE_RESOLVE |
		d3d.D3D12_FORMAT_SUPPORT1_MULTISAMPLE_LOAD
)

func (all *formats) of(format d3d.DXGI_FORMAT) formatSupport {
	if int(format) >= len(all) {
		return formatSupport{status: d3d.E_FAIL}
	}
	return all[format]
}

// ask makes the library's answers agree. Windows refuses a device on which a typeless format has
// other sample counts than its family, or on which those contradict the format's uses.
func (all *formats) ask(g *gpu) {
	familySamples, familyUses := map[layout.Format]uint32{}, map[layout.Format]uint32{}
	for i := range all {
		f, format, name := &all[i], layout.Format(i), d3d.DXGI_FORMAT(i)
		support := d3d.D3D12_FEATURE_DATA_FORMAT_SUPPORT{Format: name}
		if f.status = ask(g, d3d.D3D12_FEATURE_FORMAT_SUPPORT, &support); format.Block().Planar() {
			f.status = d3d.E_FAIL
		}
		if f.status.Failed() {
			continue
		}
		f.uses, f.uavUses, f.samples = uint32(support.Support1), uint32(support.Support2)&^d3d.D3D12_FORMAT_SUPPORT2_TILED, 1
		if format.Block().Bytes == 12 { // which is optional, and has no twin
			f.uses &^= useTarget | d3d.D3D12_FORMAT_SUPPORT1_BLENDABLE | useMultisample
		}
		family := check.Family(format)
		familyUses[family] |= f.uses
		if f.uses&(useTarget|useDepth) == 0 || check.Typeless(format) {
			continue
		}
		for count := uint32(2); count <= d3d.D3D12_MAX_MULTISAMPLE_SAMPLE_COUNT; count *= 2 {
			levels := d3d.D3D12_FEATURE_DATA_MULTISAMPLE_QUALITY_LEVELS{Format: name, SampleCount: count}
			if ask(g, d3d.D3D12_FEATURE_MULTISAMPLE_QUALITY_LEVELS, &levels); levels.NumQualityLevels > 0 {
				f.samples |= count
			}
		}
		familySamples[family] = cmp.Or(familySamples[family], f.samples) & f.samples
	}
	for i := range all {
		f, format := &all[i], layout.Format(i)
		if f.status.Failed() {
			continue
		}
		family := check.Family(format)
		f.familyUses = familyUses[family]
		drawable := f.uses&(useTarget|useDepth) != 0
		if drawable || check.Typeless(format) {
			f.samples = max(familySamples[family], 1)
		}
		if drawable && f.samples > 1 {
			f.uses |= d3d.D3D12_FORMAT_SUPPORT1_MULTISAMPLE_RENDERTARGET
		} else if drawable {
			f.uses &^= useMultisample
		}
	}
}

func (f formatSupport) hasSamples(count uint32) bool {
	return count&(count-1) == 0 && f.samples&count != 0
}

func blockOf(format d3d.DXGI_FORMAT) layout.Block { return layout.Format(format).Block() }

func familyOf(format d3d.DXGI_FORMAT) d3d.DXGI_FORMAT {
	return d3d.DXGI_FORMAT(check.Family(layout.Format(format)))
}

func isTypeless(format d3d.DXGI_FORMAT) bool { return check.Typeless(layout.Format(format)) }

func isDepthFormat(format d3d.DXGI_FORMAT) bool { return layout.Format(format).DepthStencil() }

func hasStencil(format d3d.DXGI_FORMAT) bool {
	return familyOf(format) == d3d.DXGI_FORMAT_R24G8_TYPELESS || familyOf(format) == d3d.DXGI_FORMAT_R32G8X24_TYPELESS
}

// isElement reports whether a format can describe the elements of a buffer.
func isElement(format d3d.DXGI_FORMAT) bool {
	block := blockOf(format)
	return block.Width == 1 && !block.Planar() && !isDepthFormat(format) && !isTypeless(format)
}
