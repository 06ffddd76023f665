package virgl

import (
	"encoding/binary"
	"fmt"
	"testing"
)

func encode(kind, object uint32, words ...uint32) command {
	cmd, _ := binary.Append(nil, binary.LittleEndian, append([]uint32{uint32(len(words))<<16 | object<<8 | kind}, words...))
	return cmd
}

func TestInventoryFollowsTheLibrary(t *testing.T) {
	const sampler, sub, one = 7, subContextBytes, objectBytes
	texture := &resource{id: 9, size: 1 << 20}
	v, bound := newInventory(), map[uint32]*resource{9: texture}
	note := func(cmd command) func() { return func() { v.note(cmd, bound) } }
	for _, step := range []struct {
		name           string
		do             func()
		bytes, objects uint64
	}{
		{"a sampler", note(encode(cmdCreateObject, sampler, 1)), sub + one, 1},
		{"its handle again", note(encode(cmdCreateObject, sampler, 1)), sub + one, 1},
		{"a sub-context", note(encode(cmdCreateSubContext, 0, 5)), 2*sub + one, 2},
		{"a view with that handle in it", note(encode(cmdCreateObject, objectSamplerView, 1, 9)), 2*sub + 2*one, 3},
		{"the view's texture is freed", func() { v.retain(texture) }, 2*sub + 2*one + 1<<20, 3},
		{"a sub-context that does not exist", note(encode(cmdSetSubContext, 0, 6)), 2*sub + 2*one + 1<<20, 3},
		{"a shader", note(encode(cmdCreateObject, objectShader, 2, 0, 1000, 50)), 2*sub + 2*one + 1<<20 + shaderBytes + 1200, 4},
		{"more of its text", note(encode(cmdCreateObject, objectShader, 2, 0, 1<<31|500, 50)), 2*sub + 2*one + 1<<20 + shaderBytes + 1200, 4},
		{"the sub-context goes", note(encode(cmdDestroySubContext, 0, 5)), sub + one, 1},
		{"sub-context 0 stays", note(encode(cmdDestroySubContext, 0, 0)), sub + one, 1},
		{"the sampler goes", note(encode(cmdDestroyObject, sampler, 1)), sub, 0},
		{"a buffer for a blob", note(encode(cmdCreateResource, 0, 0, 0, 0, 4096, 1, 1, 1, 0, 0, 0, 3)), sub + one + 4096, 1},
		{"the blob takes it", func() { v.claim(3) }, sub, 0},
	} {
		if step.do(); v.bytes != step.bytes || v.objects != step.objects {
			t.Fatalf("%s: %d bytes in %d objects, want %d in %d", step.name, v.bytes, v.objects, step.bytes, step.objects)
		}
	}
}

// BenchmarkInventory makes that many objects and frees them. The time for one should not depend on the number.
func BenchmarkInventory(b *testing.B) {
	for _, objects := range []uint32{10_000, 100_000} {
		b.Run(fmt.Sprint(objects, " objects"), func(b *testing.B) {
			stream := encode(cmdCreateSubContext, 0, 1)
			for handle := range objects {
				stream = append(stream, encode(cmdCreateObject, objectSamplerView, handle, 1)...)
			}
			stream = append(stream, encode(cmdDestroySubContext, 0, 1)...)
			v, bound := newInventory(), map[uint32]*resource{1: {}}
			b.ReportAllocs()
			for b.Loop() {
				for _, cmd := range commands(stream) {
					v.note(cmd, bound)
				}
			}
		})
	}
}
