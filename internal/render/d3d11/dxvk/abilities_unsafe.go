package dxvk

import (
	"fmt"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Abilities is what a program can have been told of its device. It is stored data; see package saved.
type Abilities struct {
	GPU          string `cbor:"1,keyasint"`
	FeatureLevel uint32 `cbor:"2,keyasint"`
	// Formats has, for each DXGI format, its two masks of support and the mask of its sample counts.
	Formats [][3]uint32 `cbor:"3,keyasint"`
	// Options has the answers to CheckFeatureSupport. Each word is a flag or a tier.
	Options map[uint32][]uint32 `cbor:"4,keyasint"`
}

const formatCount = d3d.DXGI_FORMAT_B4G4R4A4_UNORM + 1

// optionWords has the length of each feature's answer, and how many of its words tell of an ability.
var optionWords = map[uint32][2]int{
	d3d.D3D11_FEATURE_DOUBLES: {1, 1}, d3d.D3D11_FEATURE_D3D10_X_HARDWARE_OPTIONS: {1, 1}, d3d.D3D11_FEATURE_D3D11_OPTIONS: {14, 14},
	d3d.D3D11_FEATURE_D3D11_OPTIONS1: {4, 4}, d3d.D3D11_FEATURE_D3D11_OPTIONS2: {8, 7}, d3d.D3D11_FEATURE_D3D11_OPTIONS3: {1, 1},
}

// AbilitiesOf asks an ID3D11Device.
func (l *Library) AbilitiesOf(device com.Object) Abilities {
	const checkFeature = d3d.SlotID3D11Device_CheckFeatureSupport
	a := Abilities{GPU: l.GPU.Name, FeatureLevel: uint32(device.Call(d3d.SlotID3D11Device_GetFeatureLevel)), Options: map[uint32][]uint32{}}
	for format := range uint32(formatCount) {
		var support, counts, levels uint32
		more := [2]uint32{format}
		device.Call(d3d.SlotID3D11Device_CheckFormatSupport, uintptr(format), uintptr(unsafe.Pointer(&support)))
		device.Call(checkFeature, d3d.D3D11_FEATURE_FORMAT_SUPPORT2, uintptr(unsafe.Pointer(&more)), unsafe.Sizeof(more))
		for count := uint32(2); count <= d3d.D3D11_MAX_MULTISAMPLE_SAMPLE_COUNT && support != 0; count *= 2 {
			if device.Call(d3d.SlotID3D11Device_CheckMultisampleQualityLevels, uintptr(format), uintptr(count), uintptr(unsafe.Pointer(&levels))); levels != 0 {
				counts |= count
			}
		}
		a.Formats = append(a.Formats, [3]uint32{support, more[1], counts})
	}
	for feature, words := range optionWords {
		answer := make([]uint32, words[0])
		device.Call(checkFeature, uintptr(feature), uintptr(unsafe.Pointer(&answer[0])), uintptr(4*len(answer)))
		a.Options[feature] = answer[:words[1]]
	}
	return a
}

// Cover returns an error that names something which was offered and which a lacks.
func (a Abilities) Cover(was Abilities) error {
	lacks := func(what string) error {
		return fmt.Errorf("%s lacks %s, which the program was told of on %s", a.GPU, what, was.GPU)
	}
	if a.FeatureLevel < was.FeatureLevel {
		return lacks(fmt.Sprintf("feature level %d_%d", was.FeatureLevel>>12, was.FeatureLevel>>8&0xf))
	}
	for format, masks := range was.Formats[:min(len(was.Formats), len(a.Formats))] {
		for i, name := range []string{"D3D11_FORMAT_SUPPORT", "D3D11_FORMAT_SUPPORT2", "sample counts"} {
			if missing := masks[i] &^ a.Formats[format][i]; missing != 0 {
				return lacks(fmt.Sprintf("the %s %#x of DXGI format %d", name, missing, format))
			}
		}
	}
	for feature, words := range a.Options {
		for i, word := range was.Options[feature][:min(len(was.Options[feature]), len(words))] {
			if words[i] < word {
				return lacks(fmt.Sprintf("field %d of D3D11_FEATURE %d", i+1, feature))
			}
		}
	}
	return nil
}
