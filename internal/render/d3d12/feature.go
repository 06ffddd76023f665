package d3d12

import (
	"encoding/binary"
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
)

var le = binary.LittleEndian

// ask is the library's CheckFeatureSupport.
func ask[T any](g *gpu, feature d3d.D3D12_FEATURE, data *T) d3d.HRESULT {
	var f vkd3d.Frame
	defer f.Done()
	return g.device.Try(d3d.SlotID3D12Device_CheckFeatureSupport, uint64(feature), vkd3d.Address(&f, data), uint64(sizeOf[T]()))
}

// feature answers in place for one kind of data, which holds no pointers.
type feature func(g *gpu, which d3d.D3D12_FEATURE, data []byte) d3d.HRESULT

func ownAnswer[T any](serve func(g *gpu, which d3d.D3D12_FEATURE, data *T) d3d.HRESULT) feature {
	return func(g *gpu, which d3d.D3D12_FEATURE, data []byte) d3d.HRESULT {
		if len(data) != sizeOf[T]() {
			return d3d.E_INVALIDARG
		}
		value := []T{valueIn[T](data)}
		defer copy(data, bytesOf(value))
		return serve(g, which, &value[0])
	}
}

// amended is the library's answer, without what is not served.
func amended[T any](amend func(*T)) feature {
	return ownAnswer(func(g *gpu, which d3d.D3D12_FEATURE, data *T) d3d.HRESULT {
		hr := ask(g, which, data)
		if !hr.Failed() {
			amend(data)
		}
		return hr
	})
}

func passed[T any]() feature { return ownAnswer(ask[T]) }

// absent reports none of a set of features.
func absent[T any]() feature {
	return ownAnswer(func(_ *gpu, _ d3d.D3D12_FEATURE, data *T) d3d.HRESULT {
		*data = *new(T)
		return d3d.S_OK
	})
}

// No GPU is reported as having the processor's memory. Windows would then put textures where
// Triton cannot map them.
var features = map[d3d.D3D12_FEATURE]feature{
	d3d.D3D12_FEATURE_D3D12_OPTIONS: amended(func(o *d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS) {
		o.TiledResourcesTier, o.StandardSwizzle64KBSupported, o.CrossAdapterRowMajorTextureSupported = 0, 0, 0
	}),
	d3d.D3D12_FEATURE_ARCHITECTURE:  amended(func(a *d3d.D3D12_FEATURE_DATA_ARCHITECTURE) { a.UMA, a.CacheCoherentUMA = 0, 0 }),
	d3d.D3D12_FEATURE_ARCHITECTURE1: amended(func(a *d3d.D3D12_FEATURE_DATA_ARCHITECTURE1) { a.UMA, a.CacheCoherentUMA = 0, 0 }),
	d3d.D3D12_FEATURE_ROOT_SIGNATURE: amended(func(r *d3d.D3D12_FEATURE_DATA_ROOT_SIGNATURE) {
		r.HighestVersion = min(r.HighestVersion, d3d.D3D_ROOT_SIGNATURE_VERSION_1_1)
	}),
	// Later models have shaders that index the heaps without a table, and stages that are not served.
	d3d.D3D12_FEATURE_SHADER_MODEL: amended(func(m *d3d.D3D12_FEATURE_DATA_SHADER_MODEL) {
		m.HighestShaderModel = min(m.HighestShaderModel, d3d.D3D_SHADER_MODEL_6_5)
	}),
	d3d.D3D12_FEATURE_D3D12_OPTIONS3: amended(func(o *d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS3) {
		const directBundleComputeAndCopy = 0xf
		o.WriteBufferImmediateSupportFlags, o.ViewInstancingTier = directBundleComputeAndCopy, 0
	}),
	d3d.D3D12_FEATURE_D3D12_OPTIONS4: amended(func(o *d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS4) { o.SharedResourceCompatibilityTier = 0 }),
	d3d.D3D12_FEATURE_FORMAT_SUPPORT: ownAnswer(func(g *gpu, _ d3d.D3D12_FEATURE, s *d3d.D3D12_FEATURE_DATA_FORMAT_SUPPORT) d3d.HRESULT {
		f := g.formats.of(s.Format)
		s.Support1, s.Support2 = d3d.D3D12_FORMAT_SUPPORT1(f.uses), d3d.D3D12_FORMAT_SUPPORT2(f.uavUses)
		return f.status
	}),
	d3d.D3D12_FEATURE_MULTISAMPLE_QUALITY_LEVELS: ownAnswer(qualityLevels),
	d3d.D3D12_FEATURE_FEATURE_LEVELS:             featureLevels,

	d3d.D3D12_FEATURE_FORMAT_INFO:                 passed[d3d.D3D12_FEATURE_DATA_FORMAT_INFO](),
	d3d.D3D12_FEATURE_GPU_VIRTUAL_ADDRESS_SUPPORT: passed[d3d.D3D12_FEATURE_DATA_GPU_VIRTUAL_ADDRESS_SUPPORT](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS1:              passed[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS1](),
	d3d.D3D12_FEATURE_COMMAND_QUEUE_PRIORITY:      passed[d3d.D3D12_FEATURE_DATA_COMMAND_QUEUE_PRIORITY](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS8:              passed[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS8](),

	d3d.D3D12_FEATURE_PROTECTED_RESOURCE_SESSION_SUPPORT: absent[d3d.D3D12_FEATURE_DATA_PROTECTED_RESOURCE_SESSION_SUPPORT](),
	d3d.D3D12_FEATURE_SHADER_CACHE:                       absent[d3d.D3D12_FEATURE_DATA_SHADER_CACHE](),
	d3d.D3D12_FEATURE_EXISTING_HEAPS:                     absent[d3d.D3D12_FEATURE_DATA_EXISTING_HEAPS](),
	d3d.D3D12_FEATURE_SERIALIZATION:                      absent[d3d.D3D12_FEATURE_DATA_SERIALIZATION](),
	d3d.D3D12_FEATURE_CROSS_NODE:                         absent[d3d.D3D12_FEATURE_DATA_CROSS_NODE](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS2:                     absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS2](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS5:                     absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS5](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS6:                     absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS6](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS7:                     absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS7](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS9:                     absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS9](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS10:                    absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS10](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS11:                    absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS11](),
	d3d.D3D12_FEATURE_D3D12_OPTIONS12:                    absent[d3d.D3D12_FEATURE_DATA_D3D12_OPTIONS12](),
}

// checkFeatureSupport answers as a runtime does that is older than the features which it lacks.
func (d *device) checkFeatureSupport(_ request, m *msg12.ID3D12Device_CheckFeatureSupport) error {
	m.Ret = d3d.E_INVALIDARG
	if serve := features[m.Feature]; serve != nil {
		m.Ret = serve(d.gpu, m.Feature, m.FeatureSupportData[:m.FeatureSupportDataSize])
	}
	return nil
}

func qualityLevels(g *gpu, _ d3d.D3D12_FEATURE, q *d3d.D3D12_FEATURE_DATA_MULTISAMPLE_QUALITY_LEVELS) d3d.HRESULT {
	q.NumQualityLevels = 0
	if q.SampleCount == 0 {
		return d3d.E_FAIL
	}
	if q.SampleCount == 1 || q.Flags == 0 && g.formats.of(q.Format).hasSamples(q.SampleCount) {
		q.NumQualityLevels = 1
	}
	return d3d.S_OK
}

// featureLevels takes the struct, whose pointer is of the guest's size, and then the levels.
func featureLevels(g *gpu, _ d3d.D3D12_FEATURE, data []byte) d3d.HRESULT {
	if len(data) < 4 {
		return d3d.E_INVALIDARG
	}
	count := int64(le.Uint32(data))
	size := int64(len(data)) - 4*count
	pointer, known := map[int64]int{24: 8, 12: 4}[size]
	if !known || count == 0 {
		return d3d.E_INVALIDARG
	}
	var best uint32
	most := uint32(g.featureLevel())
	for levels := data[size:]; len(levels) > 0; levels = levels[4:] {
		if level := le.Uint32(levels); level <= most {
			best = max(best, level)
		}
	}
	clear(data[pointer : 2*pointer])
	le.PutUint32(data[2*pointer:], best)
	return d3d.S_OK
}

// featureLevel is at most 11.1, since 12.0 needs tiled resources.
func (g *gpu) featureLevel() d3d.D3D_FEATURE_LEVEL {
	levels := []d3d.D3D_FEATURE_LEVEL{d3d.D3D_FEATURE_LEVEL_11_0, d3d.D3D_FEATURE_LEVEL_11_1}
	data := d3d.D3D12_FEATURE_DATA_FEATURE_LEVELS{NumFeatureLevels: 2, FeatureLevelsRequested: &levels[0]}
	ask(g, d3d.D3D12_FEATURE_FEATURE_LEVELS, &data)
	return data.MaxSupportedFeatureLevel
}

// describe tells a person what the library offers through Nereid.
func (g *gpu) describe() string {
	model := []d3d.D3D12_FEATURE_DATA_SHADER_MODEL{{HighestShaderModel: d3d.D3D_SHADER_MODEL_6_5}}
	features[d3d.D3D12_FEATURE_SHADER_MODEL](g, d3d.D3D12_FEATURE_SHADER_MODEL, bytesOf(model))
	level, highest := g.featureLevel(), model[0].HighestShaderModel
	heaps := "heaps in shared memory"
	if err := g.trySharedHeap(); err != nil {
		heaps = "heaps mapped by copy, which is slow"
	}
	return fmt.Sprintf("%s, feature level %d.%d, shader model %d.%d, %s", g.library.Name, level>>12, level>>8&0xf, highest>>4, highest&0xf, heaps)
}
