package device

import (
	"bytes"
	stdcontext "context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/internal/text/bytesize"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

// Restore gives a device that has just been reset the state which Save wrote, and leaves it paused.
// It needs no guest memory. The transport then calls Remap, before the guest runs. After a failure
// the device is empty. To cancel it, end ctx and make the reads fail.
//
// Restore distrusts the state as it does the guest, and holds it to the same limits.
func (d *Device) Restore(ctx stdcontext.Context, from io.Reader, queues Queues) error {
	d.saving.Lock()
	defer d.saving.Unlock()
	l := &loader{transfer: d.newTransfer(ctx), queues: queues, memory: map[uint64]*hostMemory{}, starting: map[*context]bool{}}
	start := time.Now()
	d.mu.Lock()
	d.forget()
	d.paused, d.frozen, d.used = true, true, true
	d.clock.Pause()
	d.mu.Unlock()

	err := l.load(from)
	d.mu.Lock()
	l.close()
	// What no resource or export has taken lives on only if a renderer holds it.
	for _, h := range l.memory {
		if !l.taken[h] {
			d.releaseMemory(h)
		}
	}
	if err != nil {
		d.forget()
	}
	d.mu.Unlock()
	d.reportTransfer("restored", start, err)
	return err
}

// Remap maps the blobs of a restored device into the window, and waits until all are there.
func (d *Device) Remap() error {
	d.mu.Lock()
	results := make(chan error, len(d.resources))
	n := 0
	for _, res := range d.resources {
		if res.mapping != nil {
			d.mapper.add(change{res.mapping, res.host.Retain(), func(err error) { results <- err }})
			n++
		}
	}
	d.mu.Unlock()
	d.mapper.wait()
	var failure error
	for range len(results) {
		if err := <-results; err != nil {
			failure = err
		} else {
			n--
		}
	}
	if n > 0 {
		failure = errors.Join(fmt.Errorf("%d blobs were not mapped again", n), failure)
		d.reportTransfer("restored", time.Time{}, failure)
	}
	return failure
}

// A loader is one call of Restore.
type loader struct {
	transfer
	r      *saved.Reader
	queues Queues
	serial uint64
	// memory is by key. taken has what a resource or an export owns.
	memory map[uint64]*hostMemory
	taken  map[*hostMemory]bool
	// starting has the contexts whose renderers wait for their state.
	starting    map[*context]bool
	parked      []parkedCommand
	parkedBytes int
	// stage is the number of the last entry's field.
	stage int
}

func (l *loader) load(from io.Reader) (err error) {
	if l.r, err = saved.NewReader(from); err != nil {
		return err
	}
	l.taken = map[*hostMemory]bool{}
	for err == nil {
		var e entry
		if e, err = saved.Next[entry](l.r); err == nil {
			err = l.apply(e)
		} else if errors.Is(err, io.EOF) {
			return l.locked(l.finish)
		}
	}
	return err
}

func (l *loader) locked(f func() error) error {
	l.d.mu.Lock()
	defer l.d.mu.Unlock()
	return f()
}

func (l *loader) apply(e entry) error {
	stage := 1 + slices.Index([]bool{
		e.Header != nil, e.Context != nil, e.Memory != nil, e.Resource != nil, e.Running != nil, e.Renderer != 0, e.Output != nil, e.Command != nil,
	}, true)
	if stage < max(l.stage, 1) || (stage == 1) != (l.stage == 0) {
		return l.r.Damaged("an entry is out of its order")
	}
	switch l.stage = stage; {
	case e.Header != nil:
		return l.locked(func() error { return l.checkHeader(e.Header) })
	case e.Context != nil:
		return l.locked(func() error { return l.restoreContext(e.Context) })
	case e.Memory != nil:
		return l.restoreMemory(e.Memory)
	case e.Resource != nil:
		return l.restoreResource(e.Resource)
	case e.Running != nil:
		return l.locked(func() error { return l.restoreRunning(e.Running) })
	case e.Renderer != 0:
		return l.restoreRenderer(e.Renderer)
	case e.Output != nil:
		return l.restoreOutput(e.Output)
	}
	return l.restoreCommand(e.Command)
}

// checkHeader refuses a device that differs from the one which the guest knows.
func (l *loader) checkHeader(was *savedHeader) error {
	now := l.d.header()
	ids := func(h *savedHeader) (ids []capset.ID) {
		for _, set := range h.Capsets {
			ids = append(ids, set.ID)
		}
		return ids
	}
	switch {
	case was.PageSize != now.PageSize:
		return fmt.Errorf("it was saved on a host with pages of %d bytes, and this one's have %d", was.PageSize, now.PageSize)
	case was.HostMemory != now.HostMemory:
		return fmt.Errorf("it was saved with --hostmem=%v, and this device has %v", bytesize.Size(was.HostMemory), bytesize.Size(now.HostMemory))
	case was.Outputs != now.Outputs:
		return fmt.Errorf("it was saved with --outputs=%d, and this device has %d", was.Outputs, now.Outputs)
	case !slices.Equal(ids(was), ids(now)):
		return fmt.Errorf("it was saved with the capsets %v, and this device serves %v; give it the same --d3d11, --virgl, --venus and --plugin", ids(was), ids(now))
	case was.Serial > 1<<62:
		return l.r.Damaged("its counter is out of range")
	}
	for i, set := range was.Capsets {
		if err := set.servedBy(now.Capsets[i]); err != nil {
			return err
		}
	}
	l.serial, l.d.serial = was.Serial, max(l.d.serial, was.Serial)
	return nil
}

func (was savedCapset) servedBy(now savedCapset) error {
	lacks := was.MaxVersion != now.MaxVersion || !bytes.Equal(was.Data, now.Data)
	what := fmt.Sprintf("the capabilities of capset %v", was.ID)
	if old, err := capset.ParseNeptune(was.Data); err == nil && was.ID == capset.Neptune {
		caps, _ := capset.ParseNeptune(now.Data) // zeros lack everything
		if old.WireVersion != caps.WireVersion {
			return fmt.Errorf("it was saved with --wire-version=%d, and this device has %d", old.WireVersion, caps.WireVersion)
		}
		lacks, what = old.Flags&^caps.Flags != 0, fmt.Sprintf("the Neptune capset's flags %#x", old.Flags&^caps.Flags)
	}
	if was.ID == capset.Virgl || was.ID == capset.Virgl2 {
		lacks = was.MaxVersion > now.MaxVersion || !capset.VirglCaps(now.Data).Covers(was.Data)
	}
	if lacks {
		return fmt.Errorf("this host lacks %s, which the guest was told of; it was saved with %q, and this device has %q", what, was.Renderer, now.Renderer)
	}
	return nil
}

func (l *loader) restoreContext(e *savedContext) error {
	d := l.d
	set := d.capset(e.Capset)
	switch {
	case e.ID == 0 || d.contexts[e.ID] != nil || set == nil || !slices.Contains([]ContextState{"", ContextCrashed, ContextHung, ContextKilled}, e.Failed):
		return l.r.Damaged(fmt.Sprintf("context %d cannot exist", e.ID))
	case uint64(len(d.contexts)) >= d.limits.Contexts:
		return d.overLimit(nil, "contexts", d.limits.Contexts)
	}
	c := d.newContext(e.ID, safetext.Escape(e.Name), set)
	if c.renders = e.Renders; e.Failed != "" {
		c.state, c.failure = e.Failed, failure{safetext.Escape(e.Cause), safetext.Escape(e.Signal), safetext.Escape(e.LastCall), time.Now()}
	}
	d.addContext(c)
	return nil
}

// contextOrGone returns a context that is not in the device for the id 0.
func (l *loader) contextOrGone(id uint32) *context {
	if c := l.d.contexts[id]; c != nil {
		return c
	}
	c := l.d.newContext(0, "", l.d.capsets[0])
	c.state = ContextKilled
	return c
}

// restoreRunning starts a context's renderer. All start before any gets its state, so that they load
// their drivers side by side.
func (l *loader) restoreRunning(e *savedRunning) error {
	d := l.d
	c := d.contexts[e.ID]
	if c == nil || c.state != ContextIdle || c.set.plugin == nil || len(e.Marks) > 2*maxMarks {
		return l.r.Damaged(fmt.Sprintf("context %d cannot have been running", e.ID))
	}
	for _, m := range e.Marks {
		if at := (mark{m.Resource, m.Offset}); !c.fits(at) {
			return l.r.Damaged("a mark is outside its resource")
		} else if m.New {
			c.newRings[at] = m.Bits
		} else {
			c.marks[at] = m.Bits
		}
	}
	if e.Lost != "" {
		d.failContext(c, ContextKilled, errors.New("it was left out when the VM was saved: "+e.Lost))
		return nil
	}
	if !c.set.plugin.has(renderer.Saves) {
		return fmt.Errorf("context %d (%s): plugin %s cannot restore its contexts", c.id, c.name, c.set.plugin.name)
	}
	if d.startContext(c); c.failed() {
		return fmt.Errorf("context %d (%s): %s", c.id, c.name, c.cause)
	}
	for blobID, key := range e.Exports {
		h, err := l.take(key)
		if err != nil {
			return err
		}
		c.exports[blobID] = h
	}
	for _, key := range e.Keeps {
		h := l.memory[key]
		if h == nil {
			return l.r.Damaged(fmt.Sprintf("memory %d is missing", key))
		}
		c.link.sendWith(&renderer.Attach{Context: c.wireID, Memory: h.describe(), Key: key}, h.Retain().Release)
	}
	l.starting[c] = true
	return nil
}

func (l *loader) restoreRenderer(id uint32) error {
	l.d.mu.Lock()
	c := l.d.contexts[id]
	l.d.mu.Unlock()
	if !l.starting[c] {
		return l.r.Damaged(fmt.Sprintf("context %d has no renderer", id))
	}
	delete(l.starting, c)
	err := l.toPlugin(l.r, func(file *os.File) (*link, func(uint64) renderer.Message, func()) {
		return c.link, func(seq uint64) renderer.Message { return &renderer.Restore{Context: c.wireID, Seq: seq, File: file} }, nil
	})
	if err == nil {
		return nil
	}
	return l.locked(func() error {
		if c.failed() {
			err = errors.New(c.cause)
		}
		return fmt.Errorf("context %d (%s): %w", c.id, c.name, err)
	})
}

func (l *loader) finish() error {
	if l.stage == 0 || len(l.starting) > 0 {
		return l.r.Damaged("it ends early")
	}
	l.finishCommands()
	return nil
}
