package virgl

import (
	"errors"
	"fmt"
	"image"
	"os"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/render/virgl/library"
	"github.com/nereid-gpu/nereid/renderer"
)

type resource struct {
	id   uint32
	size uint64
	// users are the contexts that it is bound to.
	users map[uint32]struct{}
	// backing is nil without guest memory.
	backing *backing
	// lent is set if the resource mirrors an image that is kept elsewhere.
	lent *loan
}

var errUnknownResource = errors.New("virglrenderer has no such resource")

func (p *plugin) add(id uint32, size uint64) *resource {
	r := &resource{id: id, size: size, users: map[uint32]struct{}{}}
	p.resources[id] = r
	p.audit.listed += size
	return r
}

// createResource returns nil if the library refuses.
func (p *plugin) createResource(m *renderer.CreateResource) *resource {
	size, err := library.CreateResource(m)
	if err != nil {
		report(m.Resource, "creation", err)
		return nil
	}
	return p.add(m.Resource, size)
}

func (p *plugin) createBlob(m *renderer.CreateBlob) error {
	reply := &renderer.BlobCreated{Seq: m.Seq}
	defer renderer.CloseFiles(reply)
	c := p.contexts[m.Context]
	if c == nil {
		reply.Error = "its context has failed"
	} else if c.made != nil && m.Size < c.made.unclaimed[uint32(m.BlobID)].least {
		reply.Error = "it is smaller than the resource that it names"
	} else if reached := c.exceeded(m.Size, 1); reached != nil {
		reply.Error = "its context is at a limit"
		if err := p.conn.Send(reached); err != nil {
			return err
		}
	} else {
		reply.Error = text(p.makeBlob(c, m, reply))
	}
	return p.conn.Send(reply)
}

func (p *plugin) makeBlob(c *context, m *renderer.CreateBlob, reply *renderer.BlobCreated) error {
	if err := library.CreateBlob(m); err != nil {
		return fmt.Errorf("virglrenderer could not make or share it: %w", err)
	}
	if c.made != nil {
		c.made.claim(uint32(m.BlobID))
		p.publish(c)
	}
	const mappable = 1
	if m.Flags&mappable != 0 {
		memory, mapInfo, err := library.ExportBlob(m.Resource)
		if err == nil && memory.Kind == renderer.MemoryOpaque {
			// Such a file can often be mapped, but only the driver knows where in it the memory starts.
			err = errors.Join(errors.New("it exports only an opaque descriptor, whose layout is private"), memory.File.Close())
		}
		if err != nil {
			library.DestroyResource(m.Resource)
			return fmt.Errorf("the host's driver cannot hand this memory over for mapping: %w; "+
				"it takes a driver that exports host-visible memory as a dma-buf, such as Mesa's for AMD and Intel GPUs, or lavapipe with access to /dev/udmabuf", err)
		}
		memory.Size = m.Size
		reply.Memory, reply.MapInfo = &memory, mapInfo
	}
	p.add(m.Resource, m.Size)
	return nil
}

func (p *plugin) destroyResource(id uint32) {
	r := p.resources[id]
	if r == nil {
		return
	}
	for context := range r.users {
		p.unbind(context, id)
	}
	r.removeBacking()
	library.DestroyResource(id)
	delete(p.resources, id)
	p.audit.listed -= r.size
}

func (p *plugin) setBacking(m *renderer.SetBacking) error {
	r := p.resources[m.Resource]
	if r == nil {
		return nil
	}
	r.removeBacking()
	if len(m.Ranges) == 0 {
		return nil
	}
	b, memory, err := p.ram.hold(m.Ranges)
	if err != nil {
		return err
	}
	if err := library.SetBacking(r.id, memory); err != nil {
		b.release()
		return err
	}
	r.backing = b
	return nil
}

func (r *resource) removeBacking() {
	if r.backing != nil {
		library.RemoveBacking(r.id)
		r.backing.release()
		r.backing = nil
	}
}

func (p *plugin) transfer(m *renderer.Transfer) {
	// Without a context that has the resource, the library's own does the work.
	if c := p.contexts[m.Context]; c == nil || c.capset == capsetVenus || c.bound[m.Resource] == nil {
		m.Context = 0
		library.LeaveContext()
	}
	report(m.Resource, "transfer", library.Transfer(m))
}

// access serves the device's read or write of a resource's pixels.
func (p *plugin) access(m *renderer.Access) error {
	if p.resources[m.Resource] == nil {
		return errUnknownResource
	}
	area := rectangle(m.X, m.Y, m.Width, m.Height)
	pixels, err := p.loans.theirs.mapped(m.Pixels, area)
	if err != nil {
		return err
	}
	return library.Copy(m.Resource, m.ToImage, area, pixels)
}

func rectangle(x, y, width, height uint32) image.Rectangle {
	return image.Rect(0, 0, int(width), int(height)).Add(image.Pt(int(x), int(y)))
}

// A window keeps the last file of pixels mapped, since the same one comes with
// frame after frame.
type window struct {
	inode  uint64
	memory []byte
}

// mapped returns the start of f, long enough for an area.
func (w *window) mapped(f *os.File, area image.Rectangle) ([]byte, error) {
	var st unix.Stat_t
	if err := unix.Fstat(int(f.Fd()), &st); err != nil {
		return nil, err
	}
	if area.Empty() || int(st.Size)/4/area.Dx() < area.Dy() {
		return nil, fmt.Errorf("%d bytes cannot hold the rectangle %v", st.Size, area)
	}
	if w.memory == nil || w.inode != st.Ino {
		memory, err := unix.Mmap(int(f.Fd()), 0, int(st.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
		if err != nil {
			return nil, err
		}
		if w.memory != nil {
			_ = unix.Munmap(w.memory)
		}
		w.inode, w.memory = st.Ino, memory
	}
	return w.memory[:4*area.Dx()*area.Dy()], nil
}
