package native

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

// container returns signed shader code with one chunk.
func container(tag string, body []byte) []byte {
	le := binary.LittleEndian
	code := append([]byte("DXBC"), make([]byte, offsetsAt-4)...)
	code = le.AppendUint32(code, offsetsAt+4)
	code = append(le.AppendUint32(append(code, tag...), uint32(len(body))), body...)
	le.PutUint32(code[sizeAt:], uint32(len(code)))
	le.PutUint32(code[countAt:], 1)
	testenv.SignShader(code)
	return code
}

func TestOnlyWholeShadersHaveChunks(t *testing.T) {
	// The checksum's padding differs with the length of the last block.
	for size := range 130 {
		body := bytes.Repeat([]byte{byte(size)}, size)
		code := container("SHEX", body)
		if got, ok := dxbcChunks(code)["SHEX"]; !ok || !bytes.Equal(got, body) {
			t.Fatalf("a chunk of %d bytes is read as %v, %t", size, got, ok)
		}
		if code[len(code)-1] ^= 1; dxbcChunks(code) != nil {
			t.Fatalf("a changed bit passes beside a chunk of %d bytes", size)
		}
	}
}

func FuzzChunks(f *testing.F) {
	f.Add(container("SHDR", []byte("twelve bytes")))
	f.Fuzz(func(t *testing.T, code []byte) {
		if len(code) >= offsetsAt {
			binary.LittleEndian.PutUint32(code[sizeAt:], uint32(len(code)))
			testenv.SignShader(code)
		}
		for tag, body := range dxbcChunks(code) {
			if !bytes.Contains(code, append(binary.LittleEndian.AppendUint32([]byte(tag), uint32(len(body))), body...)) {
				t.Errorf("the chunk %q of %d bytes is not in the code", tag, len(body))
			}
		}
	})
}
