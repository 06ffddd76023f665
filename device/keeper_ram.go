package device

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/awake"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// maxRange keeps a range's length within its 32 bits.
const maxRange = 1 << 31

// keeperExitWait is short, since the monitor stands still during a reset.
const keeperExitWait = time.Second

// A sentRegion is guest RAM that the keeper has.
type sentRegion struct {
	addr, size, offset uint64
	file               os.FileInfo
}

// An ending is a killed keeper that may still be writing to guest RAM. The guest
// must not hear that its pages are free before that is over.
type ending struct {
	handled *contextFences
	over    chan struct{}
}

// releaseHandled answers what waits for a link that has failed: at once, or, if
// it has guest RAM, when its process is gone.
func (l *link) releaseHandled() {
	d := l.d
	if len(l.keeper.ram) == 0 {
		d.replies.retireAll(&l.keeper.handled)
		return
	}
	e := &ending{&l.keeper.handled, make(chan struct{})}
	l.plugin.ending = e
	d.links.Go(func() {
		late, timer := new(awake.Clock).After(keeperExitWait) // not d.clock, which a pause stops
		defer timer.Stop()
		select {
		case <-l.exited:
		case <-late:
			d.log.Warn("a renderer that has guest RAM is slow to end", "plugin", l.plugin.name)
		}
		d.mu.Lock()
		defer d.mu.Unlock()
		if l.plugin.ending == e {
			l.plugin.ending = nil
		}
		d.replies.retireAll(e.handled)
		close(e.over)
	})
}

// await returns at once for nil. The caller must not hold Device.mu.
func (e *ending) await() {
	if e != nil {
		<-e.over
	}
}

func (d *Device) attachKeptBacking(r *request, m virtiogpu.ResourceAttachBacking) error {
	res := d.resources[m.ResourceID]
	if res.isBlob() {
		return invalid(fmt.Sprintf("resource %d is a host blob", res.id))
	}
	l := d.registerWithOwner(res)
	if err := d.attachBacking(r, m); err != nil {
		return err
	}
	err := d.sendBacking(l, res)
	if err != nil {
		d.dropBacking(res)
	}
	return err
}

func (d *Device) detachKeptBacking(r *request, m virtiogpu.Resource) error {
	err := d.detachBacking(r, m)
	if l := d.resources[m.ResourceID].kept.link; err == nil && l != nil {
		l.send(&renderer.SetBacking{Resource: m.ResourceID})
	}
	return err
}

// sendBacking gives the keeper a resource's backing, and first those regions of
// guest RAM that it lies in. The keeper gets no others: stock QEMU lists every
// mapped blob as a region too.
func (d *Device) sendBacking(l *link, res *resource) error {
	regions, err := d.memory.Regions()
	if err != nil {
		return err
	}
	needed := make([]bool, len(regions))
	defer func() {
		for _, region := range regions {
			unixfd.Close(region.File)
		}
	}()
	m := &renderer.SetBacking{Resource: res.id}
	for _, e := range res.backing.extents {
		for addr, left := e.addr, e.size; left > 0; {
			i := slices.IndexFunc(regions, func(r virtqueue.Region) bool { return addr-r.Addr < r.Size })
			if i < 0 || len(m.Ranges) == renderer.MaxRanges {
				return invalid(fmt.Sprintf("the memory at %#x is outside guest RAM, or in too many pieces", addr))
			}
			n := min(left, regions[i].Addr+regions[i].Size-addr, maxRange)
			m.Ranges = append(m.Ranges, renderer.Range{Address: addr, Length: uint32(n)})
			addr, left, needed[i] = addr+n, left-n, true
		}
	}
	for i := range regions {
		if needed[i] {
			if err := l.sendRegion(&regions[i]); err != nil {
				return err
			}
		}
	}
	l.send(m)
	return nil
}

// sendRegion takes the region's file, unless the keeper has that region already.
func (l *link) sendRegion(r *virtqueue.Region) error {
	info, err := r.File.Stat()
	if err != nil {
		return err
	}
	if slices.ContainsFunc(l.keeper.ram, func(s sentRegion) bool {
		return s.addr == r.Addr && s.size == r.Size && s.offset == r.Offset && os.SameFile(s.file, info)
	}) {
		return nil
	}
	l.keeper.ram = append(
		slices.DeleteFunc(l.keeper.ram, func(s sentRegion) bool { return s.addr < r.Addr+r.Size && r.Addr < s.addr+s.size }),
		sentRegion{r.Addr, r.Size, r.Offset, info})
	m := &renderer.AddRAM{Address: r.Addr, Size: r.Size, Offset: r.Offset, File: r.File}
	r.File = nil
	l.sendWith(m, func() { unixfd.Close(m.File) })
	return nil
}
