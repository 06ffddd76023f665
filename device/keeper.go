package device

import (
	"fmt"
	"image"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/renderer"
)

// The keeper is the plugin that announced renderer.OwnsResources, such as the
// one for virglrenderer. It keeps the 3D resources and the blobs of its contexts.
// This file passes it the commands that concern them.

// keptState is what the keeper has to do with a resource.
type keptState struct {
	// link is the process that knows the resource, as its own or as a loan.
	link *link
	// owned is false for a loan.
	owned bool
	// create makes a 3D resource again, empty, in the next process.
	create  *renderer.CreateResource
	mapInfo uint32
}

// keeperState is what the keeper's link holds beyond any other.
type keeperState struct {
	// handled holds replies until the plugin has dealt with all before them.
	handled contextFences
	// ram is the guest RAM that the plugin has been given.
	ram []sentRegion
	// created is the answer that a pluginCall for a blob is being completed with.
	created *renderer.BlobCreated
	// room is the limit for all its contexts together, as last sent.
	room uint64
	// accessing is set while one of the plugin's Access messages is unanswered.
	accessing bool
}

// keeps reports whether p, which may be nil, is the keeper.
func (p *plugin) keeps() bool { return p != nil && p.has(renderer.OwnsResources) }

func (d *Device) findKeeper() error {
	for _, p := range d.plugins {
		switch {
		case !p.keeps():
		case p.has(renderer.ProcessPerContext):
			return fmt.Errorf("plugin %s owns resources, so it cannot have a process for each context", p.name)
		case p.has(renderer.Saves):
			return fmt.Errorf("plugin %s owns resources, which the protocol has no way to save", p.name)
		case d.keeper != nil:
			return fmt.Errorf("plugins %s and %s both own resources; leave one out", d.keeper.name, p.name)
		default:
			d.keeper = p
		}
	}
	return nil
}

// executeKept runs a command that concerns the keeper, and reports whether r was one.
func (d *Device) executeKept(r *request) (bool, error) {
	body := words(r.body)
	switch r.header.Type {
	case virtiogpu.CmdResourceCreate3D:
		if d.capset(capset.Virgl2).plugin == d.keeper && !d.isKernelSurface(body) {
			return true, d.confirm(r, r.fenced(), call(r, d.createKept))
		}
	case virtiogpu.CmdResourceCreateBlob:
		if c := d.contexts[r.header.CtxID]; c != nil && c.set.plugin.keeps() && body.at(1) == virtiogpu.BlobMemHost3D {
			return true, call(r, d.createKeptBlob)
		}
	}
	at, ok := resourceField[r.header.Type]
	res := d.resources[body.at(at/4)]
	if !ok || res == nil || !res.kept.owned {
		return false, nil
	}
	// The guest reuses its pages as soon as it hears that they are detached.
	backed := res.backing != nil
	switch r.header.Type {
	case virtiogpu.CmdResourceAttachBacking:
		return true, call(r, d.attachKeptBacking)
	case virtiogpu.CmdResourceDetachBacking:
		return true, d.confirm(r, backed, call(r, d.detachKeptBacking))
	case virtiogpu.CmdResourceUnref:
		return true, d.confirm(r, backed, call(r, d.unref))
	case virtiogpu.CmdTransferToHost2D:
		return true, d.confirm(r, r.fenced(), call(r, d.transferKept2D))
	case virtiogpu.CmdTransferToHost3D, virtiogpu.CmdTransferFromHost3D:
		return true, d.confirm(r, r.fenced(), call(r, d.transferKept))
	}
	return false, nil
}

// confirm, if wanted and err is nil, holds r until the keeper has caught up.
func (d *Device) confirm(r *request, wanted bool, err error) error {
	switch l, e := d.keeper.shared, d.keeper.ending; {
	case !wanted || err != nil:
	case l != nil:
		seq := d.nextSerial()
		d.replies.awaitRetire(d.hold(r), &l.keeper.handled, 0, seq)
		l.send(&renderer.Fence{Seq: seq})
	case e != nil:
		d.replies.awaitRetire(d.hold(r), e.handled, 0, d.nextSerial())
	}
	return err
}

func (d *Device) createKept(_ *request, m virtiogpu.ResourceCreate3D) error {
	err := d.addKept(m)
	if err == nil {
		d.registerWithOwner(d.resources[m.ResourceID])
	}
	return err
}

// addKept makes a 3D resource that the keeper has yet to hear of.
func (d *Device) addKept(m virtiogpu.ResourceCreate3D) error {
	if err := d.roomForResource(m.ResourceID, nil); err != nil {
		return err
	}
	size := m.Bytes()
	if size == 0 {
		return invalid(fmt.Sprintf("a resource of %dx%d is empty", m.Width, m.Height))
	}
	res := &resource{id: m.ResourceID, kind: kind3D, size: size}
	if err := d.chargeFor(res, size, d.keeper.has(renderer.Software)); err != nil {
		return err
	}
	res.kept = keptState{owned: true, create: &renderer.CreateResource{
		Resource: m.ResourceID, Target: m.Target, Format: m.Format, Bind: m.Bind, Width: m.Width, Height: m.Height, Depth: m.Depth,
		ArraySize: m.ArraySize, LastLevel: m.LastLevel, Samples: m.NrSamples, Flags: m.Flags, Size: size,
	}}
	l := layout{width: m.Width, height: m.Height, format: m.Format, stride: m.Width * pixel.Size}
	if m.Target == virtiogpu.VirglTargetTexture2D && m.ArraySize <= 1 && m.LastLevel == 0 && m.NrSamples <= 1 && l.check(maxExport) == nil {
		res.layout = l // it can be shown
	}
	d.addResource(res)
	return nil
}

// registerWithOwner returns the keeper's link, having told it of res if it can be told.
func (d *Device) registerWithOwner(res *resource) *link {
	l := d.sharedLink(d.keeper)
	switch k := &res.kept; {
	case k.link == l:
	case k.create != nil:
		k.link = l
		l.send(k.create)
		if res.backing != nil {
			if err := d.sendBacking(l, res); err != nil {
				d.log.Warn("a resource has lost its backing", "resource", res.id, "error", err)
			}
		}
	case !k.owned && res.layout.format != 0:
		k.link = l
		format, _ := res.layout.eightBit()
		l.send(&renderer.Lend{Resource: res.id, Width: res.layout.width, Height: res.layout.height, Format: format})
	}
	return l
}

// bind attaches a resource to one of the keeper's running contexts.
func (d *Device) bind(c *context, res *resource) {
	if l := d.registerWithOwner(res); res.kept.link == l {
		l.send(&renderer.Bind{Context: c.wireID, Resource: res.id})
	}
}

// forgetKept tells the keeper that a resource is gone, if it knows of it.
func (res *resource) forgetKept() {
	if l := res.kept.link; l != nil {
		l.send(&renderer.DestroyResource{Resource: res.id})
	}
}

func (d *Device) transferKept2D(r *request, m virtiogpu.TransferToHost2D) error {
	return d.transferKept(r, virtiogpu.TransferHost3D{
		ResourceID: m.ResourceID, Offset: m.Offset, Stride: d.resources[m.ResourceID].layout.stride,
		Box: virtiogpu.Box{X: m.Rect.X, Y: m.Rect.Y, W: m.Rect.Width, H: m.Rect.Height, D: 1},
	})
}

func (d *Device) transferKept(r *request, m virtiogpu.TransferHost3D) error {
	res := d.resources[m.ResourceID]
	if res.backing == nil {
		return res.errNoBacking()
	}
	t := &renderer.Transfer{
		Resource: res.id, ToHost: r.header.Type != virtiogpu.CmdTransferFromHost3D,
		X: m.Box.X, Y: m.Box.Y, Z: m.Box.Z, Width: m.Box.W, Height: m.Box.H, Depth: m.Box.D,
		Level: m.Level, Stride: m.Stride, LayerStride: m.LayerStride, Offset: m.Offset,
	}
	if res.layout.format != 0 { // the keeper checks the rest, but cannot tell the guest
		rows := res.transferRows(m)
		area, err := res.layout.rect(virtiogpu.Rect{X: m.Box.X, Y: m.Box.Y, Width: m.Box.W, Height: m.Box.H})
		if err != nil || area.Empty() {
			return err
		}
		if err := rows.check(area.Size()); err != nil {
			return err
		}
		t.Offset = rows.offset
	}
	l := d.registerWithOwner(res)
	if id := r.header.CtxID; id != 0 {
		c, err := d.context(id)
		if err != nil {
			return err
		}
		if c.failed() {
			return c.errFailed()
		}
		if c.link == l {
			t.Context = c.wireID
		}
	}
	l.send(t)
	return nil
}

// presentCopies refreshes the outputs that a submit to the keeper copies into,
// since Windows may have sent its flush before the copy.
func (d *Device) presentCopies(c *context, stream words) {
	if c.set.ID == capset.Venus {
		return
	}
	for opcode, args, rest, ok := stream.next(); ok && opcode == virtiogpu.VirglResourceCopyRegion; opcode, args, rest, ok = rest.next() {
		if res := c.attached[args.at(0)]; res != nil && res.kept.create != nil {
			area := rectangle(virtiogpu.Rect{X: args.at(2), Y: args.at(3), Width: args.at(10), Height: args.at(11)})
			_ = d.present(res, area.Intersect(image.Rect(0, 0, maxSide, maxSide))) // reading from the keeper logs its own failure
		}
	}
}
