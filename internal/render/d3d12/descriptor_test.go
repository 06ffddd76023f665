package d3d12

import (
	"image/color"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func TestBadDescriptorHandlesAreRefused(t *testing.T) {
	a := start(t)
	targets, views, gone := a.descriptors(targetHeap, 4), a.descriptors(viewHeap, 4), a.descriptors(targetHeap, 4)
	target := a.canvasAt(targets.at(0))
	a.Client.Release(gone.id)
	for name, handle := range map[string]cpuHandle{
		"a forged handle": {Ptr: 0x7f12_3456_7800}, "a stale handle": gone.at(0), "a misaligned handle": {Ptr: targets.cpu + 1},
		"a handle of another type": views.at(0), "a handle past its heap": targets.at(4),
	} {
		a.refuses(name, func() { a.CreateRenderTargetView(target.id, nil, handle) })
		a.refuses("a copy from "+name, func() { a.CopyDescriptorsSimple(1, targets.at(1), handle, targetHeap) })
	}
	a.refuses("a count that runs off its heap", func() { a.CopyDescriptorsSimple(2, targets.at(0), targets.at(3), targetHeap) })
	a.refuses("a GPU handle", func() { a.CreateShaderResourceView(target.id, nil, cpuHandle(views.table(0))) })
	a.run(func(l guestList) { l.ClearRenderTargetView(target.view, floats(red), 0, nil) })
	a.wantColour("the target", target, red)
}

func TestACopyWithNoSizesHasRangesOfOne(t *testing.T) {
	a := start(t)
	from, to := a.descriptors(targetHeap, 3), a.descriptors(targetHeap, 2)
	first, between, second := a.canvasAt(from.at(0)), a.canvasAt(from.at(1)), a.canvasAt(from.at(2))
	a.CopyDescriptors(1, []cpuHandle{to.at(0)}, []uint32{2}, 2, []cpuHandle{first.view, second.view}, nil, targetHeap)
	a.run(func(l guestList) {
		l.ClearRenderTargetView(to.at(0), floats(red), 0, nil)
		l.ClearRenderTargetView(to.at(1), floats(green), 0, nil)
	})
	a.wantColour("the first", first, red)
	a.wantColour("the one between", between, color.RGBA{})
	a.wantColour("the second", second, green)
}

// A 32-bit guest gives each heap a window of its size, rounded up to 64 KiB, and finds it by range.
func TestSmallDescriptorHeapsNeverShareAWindow(t *testing.T) {
	a := start(t)
	const window = 64 << 10
	first, second := a.descriptors(targetHeap, 1), a.descriptors(targetHeap, 1)
	if first.cpu == 0 || first.cpu%window != 0 || second.cpu%window != 0 || first.cpu == second.cpu {
		t.Errorf("the heaps start at %#x and %#x", first.cpu, second.cpu)
	}
	target := a.canvasAt(second.at(0))
	a.Client.Release(first.id)
	if third := a.descriptors(targetHeap, 1); third.cpu == second.cpu || third.cpu == first.cpu {
		t.Errorf("a later heap starts at %#x too", third.cpu)
	}
	a.run(func(l guestList) { l.ClearRenderTargetView(target.view, floats(blue), 0, nil) })
	a.wantColour("the second heap's target", target, blue)
}

func TestOneHandleSetsSeveralTargetsAndEachIsChecked(t *testing.T) {
	a := start(t)
	heap, b := a.descriptors(targetHeap, 3), a.brush("ps_three", 3)
	targets := []canvas{a.canvasAt(heap.at(0)), a.canvasAt(heap.at(1)), a.canvasAt(heap.at(2))}
	paintFrom := func(first int, c color.RGBA) {
		a.run(func(l guestList) {
			cover(l)
			l.OMSetRenderTargets(0, nil, 1, nil)
			l.OMSetRenderTargets(3, []cpuHandle{heap.at(first)}, 1, nil)
			b.paint(l, c)
		})
	}
	paintFrom(0, red)
	a.refuses("a range whose last slot is past the heap", func() { paintFrom(1, green) })
	for i, want := range []color.RGBA{red, blue, green} {
		a.wantColour("a target", targets[i], want)
	}
}

func TestADrawLeavesOutANullTarget(t *testing.T) {
	a := start(t)
	heap, b := a.descriptors(targetHeap, 3), a.brush("ps_three", 3)
	first, third := a.canvasAt(heap.at(0)), a.canvasAt(heap.at(2))
	a.CreateRenderTargetView(0, &d3d.D3D12_RENDER_TARGET_VIEW_DESC{Format: rgba, ViewDimension: d3d.D3D12_RTV_DIMENSION_TEXTURE2D}, heap.at(1))
	a.run(func(l guestList) {
		cover(l)
		l.OMSetRenderTargets(3, []cpuHandle{heap.at(0)}, 1, nil)
		b.paint(l, red)
	})
	a.wantColour("the first", first, red)
	a.wantColour("the third", third, green)
}
