package virgl

import (
	"fmt"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/renderer"
)

// ram is the guest's memory, as far as the device has sent it.
type ram struct{ regions []*region }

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
	g.regions = slices.DeleteFunc(g.regions, func(r *region) bool {
		overlaps := r.address < m.Address+m.Size && m.Address < r.address+uint64(len(r.memory))
		if overlaps {
			r.release()
		}
		return overlaps
	})
	g.regions = append(g.regions, &region{address: m.Address, memory: mapping[lead:][:m.Size], mapping: mapping, holders: 1})
	return nil
}

// A backing holds the regions that a resource's ranges lie in.
type backing struct{ regions []*region }

func (b *backing) release() {
	for _, r := range b.regions {
		r.release()
	}
}

// hold returns the memory of each range, valid until the backing is released.
func (g *ram) hold(ranges []renderer.Range) (*backing, [][]byte, error) {
	b := new(backing)
	memory := make([][]byte, len(ranges))
	for i, want := range ranges {
		index := slices.IndexFunc(g.regions, func(r *region) bool {
			offset, size := want.Address-r.address, uint64(len(r.memory))
			return want.Address >= r.address && offset < size && uint64(want.Length) <= size-offset
		})
		if index < 0 {
			b.release()
			return nil, nil, fmt.Errorf("%d bytes at %#x are not in guest RAM", want.Length, want.Address)
		}
		r := g.regions[index]
		if !slices.Contains(b.regions, r) {
			r.holders++
			b.regions = append(b.regions, r)
		}
		memory[i] = r.memory[want.Address-r.address:][:want.Length]
	}
	return b, memory, nil
}
