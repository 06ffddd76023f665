package dispatch_test

import (
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// failer is what testing.T and rapid.T have in common.
type failer interface{ Fatalf(string, ...any) }

// fakeLibrary is a COM library that counts references, and fails the test for a
// call on a dead object or through a pointer to the wrong interface. Each
// interface of an object has its own pointer.
type fakeLibrary struct {
	t       failer
	objects []*fakeObject
	// methods are by cmd_type. Any other does nothing and succeeds.
	methods map[uint32]func(args []uint64)
}

type fakeObject struct {
	number int
	offers []d3d.Interface
	refs   int
}

func (l *fakeLibrary) add(offers ...d3d.Interface) *fakeObject {
	o := &fakeObject{number: len(l.objects) + 1, offers: offers}
	l.objects = append(l.objects, o)
	return o
}

func (o *fakeObject) has(i d3d.Interface) bool {
	return slices.ContainsFunc(o.offers, func(offered d3d.Interface) bool { return offered.Is(i) })
}

// as returns a new reference.
func (o *fakeObject) as(i d3d.Interface) uintptr {
	o.refs++
	return uintptr(o.number)<<8 | uintptr(i)
}

func (l *fakeLibrary) run(words []uint64, _ *atomic.Uint32) (result uint64) {
	for len(words) > 0 {
		op, _, slot, length := batch.Parse(words[0])
		result = uint64(uint32(l.call(op, slot, words[1], words[batch.Prefix:length])))
		words = words[length:]
	}
	return result
}

func (l *fakeLibrary) call(op uint32, slot int, this uint64, args []uint64) d3d.HRESULT {
	o, through := l.objects[this>>8-1], d3d.Interface(this)
	if o.refs <= 0 {
		l.t.Fatalf("slot %d is called on object %d, which is dead", slot, o.number)
	}
	switch slot {
	case d3d.SlotIUnknown_QueryInterface:
		want := d3d.InterfaceOf(at[d3d.GUID](args[0]))
		if !o.has(want) {
			return d3d.E_NOINTERFACE
		}
		*at[uintptr](args[1]) = o.as(want)
	case d3d.SlotIUnknown_Release:
		o.refs--
	default:
		if declaring := d3d.Interface(op >> 8); !through.Is(declaring) {
			l.t.Fatalf("a method of %v is called through an %v", declaring, through)
		}
		if method := l.methods[op]; method != nil {
			method(args)
		}
	}
	return d3d.S_OK
}

func (l *fakeLibrary) expectAllReleased() {
	for _, o := range l.objects {
		if o.refs != 0 {
			l.t.Fatalf("object %d (%v) is left with %d references", o.number, o.offers, o.refs)
		}
	}
}

// at returns what an argument points to.
func at[T any](address uint64) *T { return *(**T)(unsafe.Pointer(&address)) }
