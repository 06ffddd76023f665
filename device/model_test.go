package device_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// TestFenceOrderModel: a fenced command is answered exactly when it, and all
// before it on its timeline, have been retired or needed no renderer.
func TestFenceOrderModel(t *testing.T) {
	type line struct {
		ctx  uint32
		ring int
	}
	type fence struct {
		*command
		message *renderer.Fence // nil once it waits only for its turn
	}
	rapid.Check(t, func(t *rapid.T) {
		g, m := withMock(t, device.Limits{})
		renderers := map[uint32]*process{1: g.start(m, 1), 2: g.start(m, 2)}
		lines := map[line][]*fence{}
		lastReply := map[line]uint64{}
		pick := func(t *rapid.T) line {
			return line{rapid.Uint32Range(1, 2).Draw(t, "context"), rapid.SampledFrom([]int{0, 31, 32, 63}).Draw(t, "ring")}
		}
		t.Repeat(map[string]func(*rapid.T){
			"submit": func(t *rapid.T) {
				l := pick(t)
				f := &fence{command: g.send(fenced(submit(l.ctx), l.ring, rapid.Uint64().Draw(t, "id")))}
				if l.ring >= 32 {
					f.message = receive[*renderer.Fence](renderers[l.ctx])
				}
				lines[l] = append(lines[l], f)
			},
			"other command": func(t *rapid.T) {
				l := pick(t)
				lines[l] = append(lines[l], &fence{command: g.send(fenced(attach(l.ctx, unknown), l.ring, 1))})
			},
			"retire": func(t *rapid.T) {
				l := pick(t)
				held := slices.DeleteFunc(slices.Clone(lines[l]), func(f *fence) bool { return f.message == nil })
				if len(held) == 0 {
					return
				}
				last := rapid.IntRange(0, len(held)-1).Draw(t, "last")
				renderers[l.ctx].send((*renderer.Retire)(held[last].message))
				renderers[l.ctx].sync()
				for _, f := range held[:last+1] {
					f.message = nil
				}
			},
			"reopen": func(t *rapid.T) {
				ctx := pick(t).ctx
				g.do(destroy(ctx))
				renderers[ctx] = g.start(m, ctx)
				for l, fences := range lines {
					for _, f := range fences {
						if l.ctx == ctx {
							f.message = nil
						}
					}
				}
			},
			"": func(t *rapid.T) {
				for l, fences := range lines {
					for ; len(fences) > 0 && fences[0].message == nil; fences = fences[1:] {
						if !fences[0].answered() || fences[0].order < lastReply[l] {
							t.Fatalf("%+v: a fence is late or out of order", l)
						}
						lastReply[l] = fences[0].order
					}
					if lines[l] = fences; slices.ContainsFunc(fences, (*fence).answered) {
						t.Fatalf("%+v: a fence is early", l)
					}
				}
			},
		})
	})
}

// objects is a model of contexts, blobs and the window.
type objects struct {
	*guest
	contexts map[uint32]bool
	blobs    map[uint32]*device.ResourceInfo
}

// try checks the reply's type. Each pair after ok is a fault, and the reply that
// it must bring if it is the first. It reports whether there was none.
func (o *objects) try(t *rapid.T, request []byte, ok gpu.Type, faults ...fault) bool {
	for _, f := range faults {
		if f.present {
			o.send(request).expect(t, f.reply)
			return false
		}
	}
	o.send(request).expect(t, ok)
	return true
}

type fault struct {
	present bool
	reply   gpu.Type
}

func (o *objects) noContext(id uint32) fault { return fault{!o.contexts[id], gpu.ErrInvalidContextID} }
func (o *objects) noBlob(id uint32) fault    { return fault{o.blobs[id] == nil, gpu.ErrInvalidResourceID} }

func (o *objects) fits(b *device.ResourceInfo, offset uint64) bool {
	for _, other := range o.blobs {
		if other.Mapped && offset < other.Offset+other.Size && other.Offset < offset+b.Size {
			return false
		}
	}
	return !b.Mapped && offset+b.Size <= windowSize
}

func (o *objects) check(t *rapid.T) {
	var want []device.ResourceInfo
	var memory, mapped uint64
	var mappings int
	for _, id := range slices.Sorted(maps.Keys(o.blobs)) {
		b := o.blobs[id]
		slices.Sort(b.Contexts)
		want, memory = append(want, *b), memory+b.Size
		if b.Mapped {
			mapped, mappings = mapped+b.Size, mappings+1
			// Each blob bears its id once it has been mapped, wherever it is now.
			if view := o.window.at(b.Offset); uint64(len(view)) != b.Size || view[0] != 0 && view[0] != byte(id) {
				t.Fatalf("the window does not show blob %d at %#x", id, b.Offset)
			}
			o.window.at(b.Offset)[0] = byte(id)
		}
	}
	if diff := cmp.Diff(want, o.Resources(), cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("resources:\n%s", diff)
	}
	if info := o.Info(); info.Memory != memory || info.Mapped != mapped || info.Contexts != len(o.contexts) || o.window.count() != mappings {
		t.Fatalf("%+v with %d mappings, want memory %d, mapped %d in %d", info, o.window.count(), memory, mapped, mappings)
	}
}

func TestLifetimeAndWindowModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g, _ := withMock(t, device.Limits{})
		o := &objects{g, map[uint32]bool{}, map[uint32]*device.ResourceInfo{}}
		ids := func(t *rapid.T) (ctx, res uint32) {
			return rapid.Uint32Range(1, 2).Draw(t, "context"), rapid.Uint32Range(1, 4).Draw(t, "resource")
		}
		leave := func(b *device.ResourceInfo, ctx uint32) {
			b.Contexts = slices.DeleteFunc(b.Contexts, func(id uint32) bool { return id == ctx })
		}
		create := func(t *rapid.T) {
			ctx, res := ids(t)
			if o.try(t, createContext(ctx, neptune, ""), gpu.OKNoData, fault{o.contexts[ctx], gpu.ErrInvalidContextID}) {
				o.contexts[ctx] = true
			}
			size := page * rapid.Uint64Range(1, 3).Draw(t, "pages")
			if o.try(t, hostBlob(ctx, res, 0, size), gpu.OKNoData, fault{o.blobs[res] != nil, gpu.ErrInvalidResourceID}) {
				o.blobs[res] = &device.ResourceInfo{ID: res, Kind: "shared-blob", Size: size, Creator: ctx, Contexts: []uint32{ctx}}
			}
		}
		place := func(t *rapid.T) {
			_, res := ids(t)
			offset, b := windowSize-page*rapid.Uint64Range(0, 8).Draw(t, "pages from the end"), o.blobs[res]
			if o.try(t, mapBlob(res, offset), gpu.OKMapInfo, o.noBlob(res), fault{b != nil && !o.fits(b, offset), gpu.ErrInvalidParameter}) {
				b.Mapped, b.Offset = true, offset
			}
		}
		t.Repeat(map[string]func(*rapid.T){
			"create": create, "create too": create, "map": place, "map too": place, "": o.check,
			"unmap": func(t *rapid.T) {
				_, res := ids(t)
				if b := o.blobs[res]; o.try(t, unmapBlob(res), gpu.OKNoData, o.noBlob(res), fault{b != nil && !b.Mapped, gpu.ErrInvalidParameter}) {
					b.Mapped, b.Offset = false, 0
				}
			},
			"unref": func(t *rapid.T) {
				_, res := ids(t)
				o.try(t, unref(res), gpu.OKNoData, o.noBlob(res))
				delete(o.blobs, res)
			},
			"attach": func(t *rapid.T) {
				if ctx, res := ids(t); o.try(t, attach(ctx, res), gpu.OKNoData, o.noContext(ctx), o.noBlob(res)) {
					leave(o.blobs[res], ctx)
					o.blobs[res].Contexts = append(o.blobs[res].Contexts, ctx)
				}
			},
			"detach": func(t *rapid.T) {
				if ctx, res := ids(t); o.try(t, detach(ctx, res), gpu.OKNoData, o.noContext(ctx), o.noBlob(res)) {
					leave(o.blobs[res], ctx)
				}
			},
			"destroy": func(t *rapid.T) {
				ctx, _ := ids(t)
				o.do(destroy(ctx))
				delete(o.contexts, ctx)
				for _, b := range o.blobs {
					leave(b, ctx)
				}
			},
		})
		for res := range o.blobs {
			o.do(unref(res))
		}
		if n := blobsHeld(t); n != 0 {
			t.Fatalf("%d descriptors and mappings are left", n)
		}
	})
}
