package virgl

import (
	"fmt"
	"slices"
	"sort"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/renderer"
)

// ram is the guest's memory, as far as the device has sent it.
type ram struct {
	regions []*region // by address
}

// A region stays mapped while the table or any backing holds it.
type region struct {
	address uint64
	memory  []byte
	mapping []byte // memory, from the start of its first page
	holders int
}

func (r *region) release() {
	if r.holders--; r.holders == 0 {
		_ = unix.Munmap(r.mapping)
	}
}

func (g *ram) add(m *renderer.AddRAM) error {
	var fs unix.Statfs_t
	if err := unix.Fstatfs(int(m.File.Fd()), &fs); err != nil {
		return fmt.Errorf("guest RAM: %w", err)
	}
	// The block size is the page size, also for huge pages.
	page := uint64(fs.Bsize)
	lead := m.Offset % page
	length := (lead + m.Size + page - 1) / page * page
	mapping, err := unix.Mmap(int(m.File.Fd()), int64(m.Offset-lead), int(length), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return fmt.Errorf("mapping guest RAM: %w", err)
	}
	// The kernel gives a page its size when it is first touched, which may be here and not in QEMU.
	_ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) // Not every kind of memory has huge pages.
	g.regions = slices.DeleteFunc(g.regions, func(r *region) bool {
		overlaps := r.address < m.Address+m.Size && m.Address < r.address+uint64(len(r.memory))
		if overlaps {
			r.release()
		}
		return overlaps
	})
	g.regions = slices.Insert(g.regions, g.above(m.Address), &region{address: m.Address, memory: mapping[lead:][:m.Size], mapping: mapping, holders: 1})
	return nil
}

// above returns the index of the first region that starts above an address.
func (g *ram) above(address uint64) int {
	return sort.Search(len(g.regions), func(i int) bool { return g.regions[i].address > address })
}

// A backing holds the regions that a resource's ranges lie in.
type backing struct{ regions map[*region]struct{} }

func (b *backing) release() {
	for r := range b.regions {
		r.release()
	}
}

// hold returns the memory of each range, valid until the backing is released.
func (g *ram) hold(ranges []renderer.Range) (*backing, [][]byte, error) {
	b := &backing{regions: map[*region]struct{}{}}
	memory := make([][]byte, len(ranges))
	for i, want := range ranges {
		index := g.above(want.Address) - 1
		if index < 0 || max(uint64(want.Length), 1) > surplus(uint64(len(g.regions[index].memory)), want.Address-g.regions[index].address) {
			b.release()
			return nil, nil, fmt.Errorf("%d bytes at %#x are not in guest RAM", want.Length, want.Address)
		}
		r := g.regions[index]
		if _, held := b.regions[r]; !held {
			r.holders++
			b.regions[r] = struct{}{}
		}
		memory[i] = r.memory[want.Address-r.address:][:want.Length]
	}
	return b, memory, nil
}
