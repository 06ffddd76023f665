//go:build amd64 || arm64 || riscv64 || ppc64le || loong64

package virtiogpu

import "unsafe"

// view returns the memory of m. No Message holds a pointer or implicit padding,
// and the build constraint admits little-endian machines only, so that memory
// is the encoding.
func view[M Message](m *M) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(m)), unsafe.Sizeof(*m))
}
