package d3d12

import (
	"bytes"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

func askHost[T any](a *app, feature d3d.D3D12_FEATURE, question T) T {
	data := []T{question}
	a.CheckFeatureSupport(feature, bytesOf(data), uint32(sizeOf[T]()))
	return data[0]
}

func TestFeatureLevelsComeBackWithNoPointerToGuestsOfBothSizes(t *testing.T) {
	a := start(t)
	const older, served, later = d3d.D3D_FEATURE_LEVEL_10_0, d3d.D3D_FEATURE_LEVEL_11_0, d3d.D3D_FEATURE_LEVEL_12_1
	for _, c := range []struct{ sent, want []uint32 }{
		{[]uint32{3, 0, 0xdead, 0xbeef, 0, 0, older, served, later}, []uint32{3, 0, 0, 0, served, 0, older, served, later}},
		{[]uint32{3, 0xdead, 0, older, served, later}, []uint32{3, 0, served, older, served, later}},
	} {
		a.ok(a.CheckFeatureSupport(d3d.D3D12_FEATURE_FEATURE_LEVELS, bytesOf(c.sent), uint32(4*len(c.sent))))
		if !bytes.Equal(bytesOf(c.sent), bytesOf(c.want)) {
			t.Errorf("the answer is %#x, not %#x", c.sent, c.want)
		}
	}
}

func TestMultisampleAnswersAgreeWithAFormatsFamilyAndItsSupport(t *testing.T) {
	a := start(t)
	levels := func(format d3d.DXGI_FORMAT, samples uint32) uint32 {
		return askHost(a, d3d.D3D12_FEATURE_MULTISAMPLE_QUALITY_LEVELS, d3d.D3D12_FEATURE_DATA_MULTISAMPLE_QUALITY_LEVELS{Format: format, SampleCount: samples}).NumQualityLevels
	}
	multisampled := 0
	for format := d3d.DXGI_FORMAT(1); format <= d3d.DXGI_FORMAT_B4G4R4A4_UNORM; format++ {
		support := askHost(a, d3d.D3D12_FEATURE_FORMAT_SUPPORT, d3d.D3D12_FEATURE_DATA_FORMAT_SUPPORT{Format: format}).Support1
		drawable, some := support&(useTarget|useDepth) != 0, false
		for samples := uint32(2); samples <= 32; samples++ {
			own, family := levels(format, samples), levels(familyOf(format), samples)
			if some = some || own > 0; own > family || drawable && own != family {
				t.Errorf("with %d samples, format %d has %d levels and its family %d", samples, format, own, family)
			}
		}
		if claimed := support&d3d.D3D12_FORMAT_SUPPORT1_MULTISAMPLE_RENDERTARGET != 0; claimed != (some && drawable) {
			t.Errorf("format %d has the support %#x, and whether it has levels is %v", format, support, some)
		} else if claimed {
			multisampled++
		}
	}
	if multisampled == 0 {
		t.Error("no format is multisampled")
	}
}

func TestFootprintsHaveOnlyTheArraysThatTheGuestHasRoomFor(t *testing.T) {
	a := start(t)
	desc := client.Texture12(side, side, rgba)
	desc.MipLevels = 0
	for wanted := range 8 {
		var total uint64
		layouts, rows, sizes := two[d3d.D3D12_PLACED_SUBRESOURCE_FOOTPRINT](wanted&1), two[uint32](wanted&2), two[uint64](wanted&4)
		a.GetCopyableFootprints(&desc, 0, 2, 0, layouts, rows, sizes, &total)
		must(t, a.Client.Err())
		if layouts != nil && layouts[1].Offset != 4*side*side || rows != nil && rows[1] != side/2 || sizes != nil && sizes[1] != 2*side ||
			total != 4*side*side+256*(side/2-1)+2*side {
			t.Errorf("for the arrays %03b the answer is %+v, %v, %v and %d", wanted, layouts, rows, sizes, total)
		}
	}
}

func two[T any](wanted int) []T {
	if wanted == 0 {
		return nil
	}
	return make([]T, 2)
}

func TestTheCapsetOffersDirect3D12OnlyWithALibrary(t *testing.T) {
	m := &machine{t: t}
	absent := m.renderers()
	absent.Backends[1] = New(func() (*vkd3d.Library, error) { return nil, os.ErrNotExist })
	for want, source := range map[bool]renderer.Source{true: m.renderers(), false: absent} {
		plugin, err := renderer.Probe(t.Context(), source)
		must(t, err)
		if flags := le.Uint32(plugin.Hello.Capsets[0].Data[4:]); flags&capset.NeptuneDirect3D12 != 0 != want {
			t.Errorf("the capset has the flags %#x where a library's presence is %v", flags, want)
		}
	}
}

func TestTheMethodPageSaysWhatIsServed(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(testenv.Root(), "docs/methods.md"))
	must(t, err)
	said := map[transport.Type][]byte{}
	for _, row := range regexp.MustCompile(`(?m)^\|[^|]+\| \W?0x(\w+)\W? \| ([^|]+)\|`).FindAllSubmatch(page, -1) {
		op, err := strconv.ParseUint(string(row[1]), 16, 32)
		must(t, err)
		said[transport.Type(op)] = row[2]
	}
	var routes executor.Routes
	new(session).Register(&routes)
	for _, method := range msg12.Methods {
		if treatment := said[method.Op]; treatment == nil || routes.Hooks.Serves(method.Op) != bytes.HasPrefix(treatment, []byte("served")) {
			t.Errorf("the page has %q for %s", treatment, method.Name)
		}
	}
}
