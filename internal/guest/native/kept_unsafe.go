package native

import (
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// keptMemory is C memory that a program reads through an object, for as long as that lives.
type keptMemory struct {
	pieces []*byte
	// A blob has these.
	blob *byte
	size word
	// A deserializer has its description in each version, and the version that it was stored in.
	roots   [2]*d3d.D3D12_VERSIONED_ROOT_SIGNATURE_DESC
	version d3d.D3D_ROOT_SIGNATURE_VERSION
}

// keep returns a copy of values, or nil for none. They may point only to other kept memory.
func keep[T any](k *keptMemory, values []T) *T {
	if len(values) == 0 {
		return nil
	}
	size := uintptr(len(values)) * unsafe.Sizeof(values[0])
	piece, _ := allocate[byte](uint32(size))
	k.pieces = append(k.pieces, piece)
	copy(unsafe.Slice(piece, size), unsafe.Slice((*byte)(unsafe.Pointer(&values[0])), size))
	return (*T)(unsafe.Pointer(piece))
}

// free ignores nil.
func (k *keptMemory) free() {
	if k != nil {
		for _, piece := range k.pieces {
			deallocate(piece)
		}
	}
}

func addressOf[T any](p *T) word { return word(uintptr(unsafe.Pointer(p))) }
