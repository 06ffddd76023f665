package device

import (
	"errors"
	"fmt"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

// keeperPatience lengthens the wait for the keeper's answers beyond
// Limits.HangTimeout. They queue behind all its contexts' work, and the keeper
// shows by its pongs that it is busy rather than hung.
const keeperPatience = 6

// expectFromKeeper is link.expect with the keeper's deadline.
func (l *link) expectFromKeeper(done func(error)) uint64 {
	return l.expect(keeperPatience*l.d.limits.HangTimeout, done)
}

// createKeptBlob has the keeper allocate a blob. Commands that name it wait.
func (d *Device) createKeptBlob(r *request, m virtiogpu.ResourceCreateBlob) error {
	c := d.contexts[r.header.CtxID]
	if err := d.checkBlob(c, m); err != nil {
		return err
	}
	if m.NrEntries != 0 {
		return invalid("a host blob has no guest memory")
	}
	if d.startContext(c); c.failed() {
		return c.errFailed()
	}
	if err := d.roomInContext(c); err != nil {
		return err
	}
	l := c.link
	res := &resource{id: m.ResourceID, kind: kindExported, size: m.Size, kept: keptState{link: l, owned: true}}
	if err := d.chargeFor(res, blob.PageAlign(m.Size), d.keeper.has(renderer.Software)); err != nil {
		return err
	}
	_, end := d.begin(r, res.id)
	seq := l.expectFromKeeper(func(err error) {
		if err == nil {
			err = l.adoptBlob(res, m.BlobFlags&virtiogpu.BlobFlagMappable != 0)
		}
		if err != nil {
			res.forgetKept()
			d.refundFor(res)
		} else {
			d.addResource(res)
			d.attach(c, res)
		}
		end(err)
	})
	l.send(&renderer.CreateBlob{Seq: seq, Context: c.wireID, Resource: res.id, Flags: m.BlobFlags, BlobID: m.BlobID, Size: m.Size})
	// Now, since a submit that names the blob does not wait.
	l.send(&renderer.Bind{Context: c.wireID, Resource: res.id})
	return nil
}

// adoptBlob takes the memory out of the keeper's answer.
func (l *link) adoptBlob(res *resource, mappable bool) error {
	answer := l.keeper.created
	switch {
	case answer == nil:
		return breach("it answered CreateBlob with another message")
	case !mappable:
		return nil
	case answer.Memory == nil || answer.Memory.Kind == renderer.MemoryOpaque || answer.Memory.Size < res.size:
		return errors.New("the plugin gave no memory that can be mapped")
	}
	memory := *answer.Memory
	answer.Memory = nil
	host, err := l.plugin.adopt(memory)
	if err != nil {
		return err
	}
	if err := l.d.host.roomForFile(host.Memory); err != nil {
		host.Release()
		return err
	}
	res.host, res.mappable, res.kept.mapInfo = host, true, min(answer.MapInfo, virtiogpu.MapCacheWC)
	return nil
}

// handleKept takes over a message that only the keeper may send.
func (l *link) handleKept(m renderer.Message) (asked bool, err error) {
	defer func() { renderer.CloseFiles(m) }()
	if l.plugin.keeps() {
		switch m := m.(type) {
		case *renderer.BlobCreated:
			l.keeper.created = m
			defer func() { l.keeper.created = nil }()
			return l.answer(m.Seq, pluginError(m.Error)), nil
		case *renderer.Access:
			// It is paced by its answers, so it cannot be a flood.
			return true, l.access(m)
		}
	}
	return false, breach(fmt.Sprintf("%T is not for this plugin to send", m))
}
