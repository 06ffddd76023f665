package d3d11

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func (a *app) writeAt(buffer d3d.ID, how d3d.D3D11_MAP, at int, data []byte) {
	a.t.Helper()
	mapped, hr := a.Immediate.Map(buffer, 0, how, 0)
	must(a.t, hr.Err())
	copy(mapped.Bytes[at:], data)
	a.Immediate.Unmap(buffer, 0)
}

// The GPU copies both ends of the contents away after each write, and none is looked at until the end.
func TestSmallBatchesOfALargeBufferAreRead(t *testing.T) {
	const size, writes, piece = mib + 160, 800, 16
	for name, desc := range map[string]d3d.D3D11_BUFFER_DESC{
		"vertices":   {BindFlags: d3d.D3D11_BIND_VERTEX_BUFFER},
		"constants":  {BindFlags: d3d.D3D11_BIND_CONSTANT_BUFFER},
		"structures": {BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE, MiscFlags: d3d.D3D11_RESOURCE_MISC_BUFFER_STRUCTURED, StructureByteStride: piece},
	} {
		t.Run(name, func(t *testing.T) {
			a, random, copied := boot(t, testOptions(t, 2)).launch(client.Options{BindEagerly: true}), rand.New(rand.NewPCG(1, uint64(desc.BindFlags))), 0
			a.CopyBatches(func() bool { copied++; return false })
			desc.ByteWidth, desc.Usage, desc.CPUAccessFlags = size, d3d.D3D11_USAGE_DYNAMIC, d3d.D3D11_CPU_ACCESS_WRITE
			buffer, err := a.NewBuffer(&desc, nil)
			must(t, err)
			results := a.buffer(d3d.D3D11_USAGE_STAGING, 2*writes*piece, nil)
			var contents, want []byte
			for i := range writes {
				length := piece * (1 + random.IntN(1<<random.IntN(12)))
				switch i % 160 {
				case 70, 71:
					data := pattern(length, byte(i))
					a.writeAt(buffer, d3d.D3D11_MAP_WRITE_NO_OVERWRITE, len(contents), data)
					contents = append(contents, data...)
				case 150:
					length = size
					fallthrough
				default:
					contents = pattern(length, byte(i))
					a.writeAt(buffer, d3d.D3D11_MAP_WRITE_DISCARD, 0, contents)
				}
				for _, at := range []uint32{0, uint32(len(contents) - piece)} {
					a.Immediate.CopySubresourceRegion(results, 0, uint32(len(want)), 0, 0, buffer, 0, &d3d.D3D11_BOX{Left: at, Right: at + piece, Bottom: 1, Back: 1})
					want = append(want, contents[at:][:piece]...)
				}
				if i%50 == 0 {
					a.Immediate.Flush()
				}
			}
			if a.expect(results, want); copied < writes/2 {
				t.Errorf("only %d of %d writes were sent as copies", copied, writes)
			}
		})
	}
}

func batchFiles(t *testing.T) (count int) {
	t.Helper()
	all, err := filepath.Glob("/proc/self/fd/*")
	must(t, err)
	for _, path := range all {
		if target, _ := os.Readlink(path); strings.Contains(target, "nereid-batches") {
			count++
		}
	}
	return count
}

func TestOnlyAFewBuffersThatAreOftenDiscardedTakeAFile(t *testing.T) {
	a := start(t)
	a.CopyBatches(func() bool { return false })
	var buffers []d3d.ID
	for range 40 {
		buffers = append(buffers, a.buffer(d3d.D3D11_USAGE_DYNAMIC, mib, nil))
	}
	for range 20 {
		a.writeAt(buffers[0], d3d.D3D11_MAP_WRITE_DISCARD, 0, []byte{1})
		a.Immediate.Flush()
	}
	if n := batchFiles(t); n != 0 {
		t.Errorf("a buffer that is discarded once in each frame took %d files", n)
	}
	for _, buffer := range buffers {
		for range 10 {
			a.writeAt(buffer, d3d.D3D11_MAP_WRITE_DISCARD, 0, []byte{1})
		}
	}
	if n := batchFiles(t); n != 32 {
		t.Errorf("40 buffers took %d files, want 32", n)
	}
	if a.Client.Release(buffers...); batchFiles(t) != 0 {
		t.Error("released buffers kept their files")
	}
}
