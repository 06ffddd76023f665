package hostile_test

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// An inventor makes up arguments: mostly plausible, so that objects come to
// exist, and otherwise at or past some edge.
type inventor struct {
	*rand.Rand
	shaders map[string][][]byte // by stage
	fenced  []byte              // zeros, followed by a page that cannot be read

	method string // of the message being made
	count  int    // the length of its arrays
	code   []byte // its shader
}

func newInventor(r *rand.Rand) (*inventor, error) {
	v := &inventor{Rand: r, shaders: map[string][][]byte{}}
	paths, err := filepath.Glob(filepath.Join(testenv.Root(), "internal/lab/scene/shaders/flat.*.dxbc"))
	if err != nil {
		return nil, err
	}
	for _, path := range append(paths, filepath.Join(testenv.Root(), "internal/lab/scene/shaders/compute.cs_square.dxbc")) {
		code, err := os.ReadFile(path)
		if err != nil {
			return nil, err
		}
		_, entry, _ := strings.Cut(filepath.Base(path), ".")
		v.shaders[entry[:1]] = append(v.shaders[entry[:1]], code)
	}
	const size = 1 << 20
	memory, err := unix.Mmap(-1, 0, 2*size, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	v.fenced = memory[:size]
	return v, unix.Mprotect(memory[size:], unix.PROT_NONE)
}

func pick[T comparable](v *inventor, from ...T) T { return from[v.IntN(len(from))] }

// mostly returns a plausible value, or now and then one that no limit allows.
func (v *inventor) mostly(plausible ...uint32) uint32 {
	if v.IntN(16) == 0 {
		return pick[uint32](v, math.MaxInt32, math.MaxInt32+1, math.MaxUint32-1, math.MaxUint32, math.MaxUint32-15)
	}
	return pick(v, plausible...)
}

func (v *inventor) index() uint32 { return v.mostly(0, 0, 0, 0, 0, 0, 1, 1, 2, 3, 4, 6, 8, 16, 32) }
func (v *inventor) size() uint32  { return v.mostly(0, 1, 3, 4, 6, 8, 16, 16, 16, 16, 16, 16, 64) }

func (v *inventor) box() d3d.D3D11_BOX {
	return d3d.D3D11_BOX{Left: v.index(), Top: v.index(), Front: v.index() / 2, Right: v.size(), Bottom: v.size(), Back: v.mostly(1, 1, 1, 4)}
}

func (v *inventor) format() uint32 {
	if v.IntN(3) == 0 {
		return v.mostly(v.Uint32N(134))
	}
	return pick[uint32](v, d3d.DXGI_FORMAT_UNKNOWN, d3d.DXGI_FORMAT_UNKNOWN, d3d.DXGI_FORMAT_R8G8B8A8_UNORM, d3d.DXGI_FORMAT_R8G8B8A8_UNORM,
		d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS, d3d.DXGI_FORMAT_R32_TYPELESS, d3d.DXGI_FORMAT_R32_FLOAT, d3d.DXGI_FORMAT_R32_UINT, d3d.DXGI_FORMAT_D32_FLOAT,
		d3d.DXGI_FORMAT_D24_UNORM_S8_UINT, d3d.DXGI_FORMAT_R32G32B32A32_FLOAT, d3d.DXGI_FORMAT_BC1_UNORM, d3d.DXGI_FORMAT_NV12, d3d.DXGI_FORMAT_B8G8R8A8_UNORM)
}

func (v *inventor) iid() d3d.GUID {
	for {
		i := pick(v, d3d.Interface(v.IntN(120)), d3d.IUnknown, d3d.ID3D11DeviceChild, d3d.ID3D11VideoDevice, d3d.ID3D11VideoContext,
			d3d.IDXGIDevice4, d3d.IDXGISurface2, d3d.IDXGIResource1, d3d.ID3DUserDefinedAnnotation)
		if i.Valid() {
			return *i.IID()
		}
	}
}

var stagePattern = regexp.MustCompile(`Create([VHDGPC])\w+Shader`)

// shader returns a real shader, whose container is sometimes damaged.
func (v *inventor) shader() []byte {
	stage := "v"
	if found := stagePattern.FindStringSubmatch(v.method); found != nil && v.IntN(10) != 0 {
		stage = strings.ToLower(found[1])
	}
	code := slices.Clone(v.shaders[stage][v.IntN(len(v.shaders[stage]))])
	if v.IntN(4) == 0 {
		word := binary.LittleEndian.Uint32
		at := 24 + 4*v.Uint32N(2+word(code[28:]))
		if v.IntN(2) == 0 {
			at = word(code[32+4*v.Uint32N(word(code[28:])):]) + 4*v.Uint32N(4)
		}
		binary.LittleEndian.PutUint32(code[at:], v.mostly(0, 1, word(code[at:])+4, word(code[at:])-4, uint32(len(code))))
		testenv.SignShader(code)
	}
	return code
}

// message fills the fields of a message.
func (v *inventor) message(m reflect.Value) {
	v.method, v.count = m.Type().Name(), pick(v, 0, 1, 1, 1, 1, 1, 2, 3, 3, 4, 8)
	if v.IntN(20) == 0 {
		v.count = pick(v, 5, 9, 15, 17, 33, 65, 129, 254, 1100)
	}
	v.code = nil
	v.fill("", m)
}

func (v *inventor) fill(name string, value reflect.Value) {
	switch p := value.Addr().Interface().(type) {
	case *d3d.ID:
		*p = pick[d3d.ID](v, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1)
	case *d3d.GUID:
		*p = v.iid()
	case *d3d.D3D11_BOX:
		*p = v.box()
	case *d3d.DXGI_FORMAT:
		*p = d3d.DXGI_FORMAT(v.format())
	case **byte:
		*p = d3d.CString(pick(v, "CORNER", "AREA", "COLOR", "SV_Position", ""))
	case **d3d.WCHAR:
		*p = &[]d3d.WCHAR{'w', 0}[0]
	case *[]byte:
		if *p = make([]byte, v.count); strings.Contains(name, "Bytecode") {
			v.code = v.shader()
			*p = v.code
		}
	case *float32:
		*p = pick(v, 0, 0, 1, 1, 16, 16, 0.5, -1, 1e30, float32(math.NaN()), float32(math.Inf(1)))
	default:
		v.fillByKind(name, value)
	}
}

func (v *inventor) fillByKind(name string, value reflect.Value) {
	switch value.Kind() {
	case reflect.Struct:
		for field, inner := range value.Fields() {
			// A pointer within a struct would need an array of the right length.
			nested := name != "" && inner.Kind() == reflect.Pointer && field.Name != "SemanticName"
			if field.IsExported() && !nested {
				v.fill(field.Name, inner)
			}
		}
	case reflect.Pointer:
		// A view with no description nearly always comes to exist.
		if v.IntN(12) != 0 && (!strings.Contains(v.method, "View") || !strings.HasPrefix(name, "Desc") || v.IntN(2) == 0) {
			value.Set(reflect.New(value.Type().Elem()))
			v.fill(name, value.Elem())
		}
	case reflect.Slice:
		if v.IntN(16) == 0 || name == "InitialData" {
			return
		}
		value.Set(reflect.MakeSlice(value.Type(), v.count, v.count))
		fallthrough
	case reflect.Array:
		for i := range value.Len() {
			v.fill(name+"[]", value.Index(i))
		}
	case reflect.Int32, reflect.Int64:
		value.SetInt(int64(int32(v.number(name))))
	default:
		value.SetUint(uint64(v.number(name)))
	}
}

var (
	countPattern = regexp.MustCompile(`^(Num[A-Z]\w*|\w*DataSize|StreamCount|FeatureLevels|\w+Length)$`)
	drawPattern  = regexp.MustCompile(`^(Index|Vertex|Instance)Count`)
	sizePattern  = regexp.MustCompile(`Width|Height|^Depth$|Right|Bottom`)
)

// number returns a value for an integer, going by its name.
func (v *inventor) number(name string) uint32 {
	switch name {
	case "BytecodeLength":
		return uint32(len(v.code))
	case "ByteWidth":
		return pick[uint32](v, 0, 1, 20, 64, 256, 256, 1024, 65536)
	case "NumTiles", "NumSurfaces":
		return v.index()
	case "Usage":
		return v.mostly(0, 0, 0, 0, 0, 0, 0, 1, 2, 3)
	case "BindFlags":
		return v.mostly(0, 0, 0x8, 0x8, 0x28, 0x28, 0x28, 0xa8, 0xa8, 0x40, 0x48, 0x4, 0x13, 0x88, 0x9b, v.Uint32N(1<<11))
	case "CPUAccessFlags":
		return v.mostly(0, 0, 0, 0, 0, 0x10000, 0x20000, 0x30000)
	case "MiscFlags":
		return v.mostly(0, 0, 0, 0, 0, 0, 1, 4, 0x10, 0x20, 0x40, 0x20000, 0x40000, 1<<v.IntN(20))
	case "Count", "ArraySize", "MipLevels":
		return v.mostly(1, 1, 1, 1, 1, 1, 1, 0, 4, 4, 6)
	case "Quality", "TextureLayout", "PastFrames", "FutureFrames":
		return pick[uint32](v, 0, 0, 0, 0, 0, 0, 0, 1)
	case "ViewDimension":
		return v.mostly(1, 1, 3, 4, 4, 5, v.Uint32N(13))
	case "Union[]":
		return v.mostly(0, 0, 0, 1, 1, 1, 2, 6)
	case "Topology":
		return v.mostly(4, 4, 5, 1, 33, v.Uint32N(70))
	case "NumRTVs", "NumUAVs":
		return pick(v, uint32(v.count), uint32(v.count), math.MaxUint32)
	}
	switch {
	case countPattern.MatchString(name):
		return uint32(v.count)
	case drawPattern.MatchString(name):
		return pick[uint32](v, 0, 1, 3, 4, 6)
	case sizePattern.MatchString(name):
		return v.size()
	case strings.Contains(v.method, "State") && strings.Contains(v.method, "Create"):
		return pick[uint32](v, 0, 1, 1, 2, 2, 3, 3, v.index())
	}
	return v.index()
}
