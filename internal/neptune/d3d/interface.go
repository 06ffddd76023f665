package d3d

import (
	"fmt"
	"sync"
)

// Interface is a COM interface, by its id on the wire. 0 is none.
type Interface uint8

type lineage struct {
	name   string
	iid    GUID
	parent Interface
	first  Interface
	// Ranks are given depth first, so descendants follow their ancestor.
	rank, descendants uint8
}

var interfaceByIID = sync.OnceValue(func() map[GUID]Interface {
	byIID := map[GUID]Interface{}
	for i := range interfaces {
		if interfaces[i].name != "" {
			byIID[interfaces[i].iid] = Interface(i)
		}
	}
	return byIID
})

// InterfaceOf returns the interface that iid names, or IUnknown if the protocol
// has none.
func InterfaceOf(iid *GUID) Interface {
	if iid != nil {
		if i, ok := interfaceByIID()[*iid]; ok {
			return i
		}
	}
	return IUnknown
}

// IID returns the interface's GUID, which the caller must not change.
func (i Interface) IID() *GUID { return &interfaces[i].iid }

// Parent returns the interface that i extends, or 0 for IUnknown.
func (i Interface) Parent() Interface { return interfaces[i].parent }

// FirstVersion returns ID3D11Device for ID3D11Device5, and so on. All versions of an
// interface have the same first one.
func (i Interface) FirstVersion() Interface { return interfaces[i].first }

// Valid reports whether the protocol has an interface of this id.
func (i Interface) Valid() bool { return interfaces[i].name != "" }

// Rank returns i's place in a depth-first walk of the inheritance tree. With
// it, generated code tests ancestry by one comparison.
func (i Interface) Rank() uint8 { return interfaces[i].rank }

// Is reports whether i is ancestor or derives from it.
func (i Interface) Is(ancestor Interface) bool {
	a := &interfaces[ancestor]
	return i.Valid() && ancestor.Valid() && i.Rank()-a.rank <= a.descendants
}

func (i Interface) String() string {
	if !i.Valid() {
		return fmt.Sprintf("interface %d", uint8(i))
	}
	return interfaces[i].name
}

// Descendants returns how many interfaces derive from i. Their ranks follow its own.
func (i Interface) Descendants() uint8 { return interfaces[i].descendants }
