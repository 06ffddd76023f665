package d3d11

// #include <malloc.h>
import "C"

// TrimHeap gives the C heap's unused pages back to the kernel.
func (s *session) TrimHeap() { C.malloc_trim(0) }
