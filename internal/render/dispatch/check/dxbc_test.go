package check_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"path/filepath"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

var le = binary.LittleEndian

// compiled returns the scenes' shaders, which cover every stage.
func compiled(tb testing.TB) (shaders [][]byte) {
	tb.Helper()
	paths, err := filepath.Glob("../../../lab/scene/shaders/*.dxbc")
	if err != nil || len(paths) == 0 {
		tb.Fatal("found no shaders:", err)
	}
	for _, path := range paths {
		code, err := os.ReadFile(path)
		if err != nil {
			tb.Fatal(err)
		}
		shaders = append(shaders, code)
	}
	return shaders
}

func accepted(code []byte) bool { return check.Container(code, uint64(len(code))) == d3d.S_OK }

// container returns a file with one chunk, which starts at byte 36.
func container(tag string, body ...uint32) []byte {
	file := append([]byte("DXBC"), make([]byte, 16)...)
	for _, word := range append([]uint32{1, uint32(44 + 4*len(body)), 1, 36, le.Uint32([]byte(tag)), uint32(4 * len(body))}, body...) {
		file = le.AppendUint32(file, word)
	}
	return file
}

func shader(code ...uint32) []byte {
	const pixelShader5 = 0x50
	return container("SHEX", append([]uint32{pixelShader5, uint32(2 + len(code))}, code...)...)
}

func TestCompiledShadersPassWholeAndFailCutOff(t *testing.T) {
	for i, code := range compiled(t) {
		if !accepted(code) {
			t.Errorf("shader %d is refused", i)
		}
		for n := range len(code) {
			if accepted(code[:n]) {
				t.Fatalf("%d of shader %d's %d bytes are accepted", n, i, len(code))
			}
		}
	}
}

func TestShaderContainers(t *testing.T) {
	const ret, declareSampler, declareTemps, declareGroup, samplerOperand = 1<<24 | 62, 3<<24 | 90, 2<<24 | 104, 4<<24 | 155, 0x106000
	with := func(offset int, word uint32) []byte {
		code := shader(ret)
		le.PutUint32(code[offset:], word)
		return code
	}
	for name, test := range map[string]struct {
		code []byte
		want bool
	}{
		"the least shader":          {shader(ret), true},
		"an unknown chunk":          {container("ABCD", 1<<32-1), true},
		"another magic":             {with(0, 0), false},
		"more chunks than offsets":  {with(28, 1<<30), false},
		"an offset past the end":    {with(32, 52), false},
		"an offset that wraps":      {with(32, 1<<32-4), false},
		"a chunk past the end":      {with(40, 16), false},
		"code longer than a chunk":  {with(48, 4), false},
		"an instruction of no size": {shader(62), false},
		"a cut-off instruction":     {shader(declareSampler, samplerOperand), false},
		"the last sampler":          {shader(declareSampler, samplerOperand, 15), true},
		"a sampler too many":        {shader(declareSampler, samplerOperand, 16), false},
		"a billion registers":       {shader(declareTemps, 1<<30), false},
		"the largest thread group":  {shader(declareGroup, 32, 32, 1), true},
		"a group that wraps":        {shader(declareGroup, 1<<16, 1<<16, 1), false},
		"a signature":               {container("ISGN", 1, 8, 32, 0, 0, 3, 0, 15, 'A'), true},
		"a name outside":            {container("ISGN", 1, 8, 36, 0, 0, 3, 0, 15, 'A'), false},
		"a name without an end":     {container("ISGN", 1, 8, 32, 0, 0, 3, 0, 15, 0x41414141), false},
		"a register too many":       {container("ISGN", 1, 8, 32, 0, 0, 3, 32, 15, 'A'), false},
	} {
		if accepted(test.code) != test.want {
			t.Errorf("%s: accepted is %t", name, !test.want)
		}
	}
	if code := shader(ret); check.Container(code, uint64(len(code))+1) == d3d.S_OK {
		t.Error("a length beyond the data is accepted")
	}
}

// FuzzContainer walks each accepted file as a parser would that trusts it.
func FuzzContainer(f *testing.F) {
	for _, code := range compiled(f) {
		f.Add(code)
	}
	f.Fuzz(func(t *testing.T, code []byte) {
		if check.Shader(code, check.Pixel) {
			check.Bindings(code)
		} else if !accepted(code) {
			return
		}
		file := bytes.Clone(code[:le.Uint32(code[24:])])
		for i := range int(le.Uint32(file[28:])) {
			offset := int(le.Uint32(file[32+4*i:]))
			if end := offset + 8 + int(le.Uint32(file[offset+4:])); end > len(file) {
				t.Fatalf("chunk %d ends at %d of %d bytes", i, end, len(file))
			}
		}
	})
}
