package virgl

import (
	"testing"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

func TestABackingMayLieInEveryMemorySlot(t *testing.T) {
	const slots, page, stride = 509, 4096, 1 << 30
	f, err := unixfd.Memfd("ram", slots*page)
	if err != nil {
		t.Fatal(err)
	}
	defer unixfd.Close(f)
	var g ram
	var ranges []renderer.Range
	for i := range uint64(slots) {
		slot := i * 7 % slots // out of order
		if _, err := f.WriteAt([]byte{byte(slot)}, int64(slot*page+page-1)); err != nil {
			t.Fatal(err)
		}
		if err := g.add(&renderer.AddRAM{File: f, Address: (slot + 1) * stride, Offset: slot * page, Size: page}); err != nil {
			t.Fatal(err)
		}
		ranges = append(ranges, renderer.Range{Address: (i+1)*stride + page - 1, Length: 1})
	}
	b, memory, err := g.hold(ranges)
	if err != nil {
		t.Fatal(err)
	}
	defer b.release()
	for i, got := range memory {
		if len(got) != 1 || got[0] != byte(i) {
			t.Errorf("the last byte of slot %d reads as %v", i, got)
		}
	}
	for _, outside := range []renderer.Range{{Address: stride - 1, Length: 1}, {Address: stride + page - 1, Length: 2}, {Address: stride + page + 1}} {
		if _, _, err := g.hold([]renderer.Range{outside}); err == nil {
			t.Errorf("%+v counts as guest RAM", outside)
		}
	}
}
