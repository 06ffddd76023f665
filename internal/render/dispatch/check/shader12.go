package check

import "github.com/nereid-gpu/nereid/internal/neptune/d3d"

// Stage is the type of a shader, as its version token has it.
type Stage uint32

// The stages.
const (
	Pixel Stage = iota
	Vertex
	Geometry
	Hull
	Domain
	Compute
)

// Shader is Container for Direct3D 12, whose containers may hold shader model 5.1 or DXIL. There
// must be one program, of the given stage.
func Shader(code []byte, stage Stage) bool {
	programs := 0
	hr := container(code, uint64(len(code)), func(tag string, body words) bool {
		if tag == "SHDR" || tag == "SHEX" || tag == "DXIL" {
			if programs++; Stage(body.at(0)>>16) != stage {
				return false
			}
		}
		return chunk(tag, body, true)
	})
	return hr == d3d.S_OK && programs == 1
}
