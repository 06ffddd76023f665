package device

import (
	stdcontext "context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

// Save writes all that the guest has made. The queues must be stopped. Whether or not it succeeds, the
// device can run on afterwards. To cancel it, end ctx and make the writes fail.
//
// A context that cannot be saved makes it fail, unless Config.LossySave is set.
func (d *Device) Save(ctx stdcontext.Context, to io.Writer, queues Queues) error {
	d.saving.Lock()
	defer d.saving.Unlock()
	s := &saver{transfer: d.newTransfer(ctx), w: saved.NewWriter(to), lost: map[*context]error{}, keeps: map[*context]map[uint64]*hostMemory{}}
	start := time.Now()
	err := s.freeze()
	if err == nil {
		err = s.write(queues)
	}
	s.end()
	d.reportTransfer("saved", start, err)
	return err
}

// SetLossySave changes Config.LossySave.
func (d *Device) SetLossySave(on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lossySave = on
}

func (d *Device) reportTransfer(done string, start time.Time, err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.saveError = ""; err != nil {
		d.saveError = safetext.Escape(err.Error())
		d.log.Error("the device was not "+done, "cause", d.saveError)
	} else {
		d.log.Info("device "+done, "contexts", len(d.contexts), "resources", len(d.resources), "took", time.Since(start).Round(time.Millisecond))
	}
}

// A saver is one call of Save.
type saver struct {
	transfer
	w *saved.Writer
	// lost says why each context that cannot be saved cannot.
	lost map[*context]error
	// keeps has the memory of each frozen context's Keep messages, by key.
	keeps map[*context]map[uint64]*hostMemory
	// steps write the state, and retained is the memory that they read.
	steps    []func() error
	retained []*hostMemory
}

// cannotSave returns why a running context's plugin cannot save it, or nil.
func (c *context) cannotSave() error {
	switch p := c.set.plugin; {
	case c.link == nil || p.has(renderer.Saves):
		return nil
	case p.keeps():
		return errors.New("it uses OpenGL or Vulkan")
	default:
		return fmt.Errorf("plugin %s cannot save its contexts", p.name)
	}
}

// isLost reports whether a resource's contents are out of reach of a save.
func (res *resource) isLost() bool {
	return res.kept.owned || res.opaque() && !res.host.plugin.has(renderer.Saves)
}

// saveBlockers names what a save would lose. refusals has the renderers' answers to Freeze.
func (d *Device) saveBlockers(refusals map[*context]error) (blockers []string) {
	var plugins []*plugin
	for _, id := range slices.Sorted(maps.Keys(d.contexts)) {
		c := d.contexts[id]
		if why := errors.Join(c.cannotSave(), refusals[c]); why != nil && c.link != nil {
			blockers, plugins = append(blockers, fmt.Sprintf("context %d (%s): %v", c.id, c.name, why)), append(plugins, c.set.plugin)
		}
	}
	for _, p := range d.plugins {
		if p.has(renderer.Saves) || slices.Contains(plugins, p) {
			continue
		}
		for _, res := range d.resources {
			if res.isLost() && (res.kept.owned && p.keeps() || res.host != nil && res.host.plugin == p) {
				blockers = append(blockers, fmt.Sprintf("resources that plugin %s keeps on the GPU", p.name))
				break
			}
		}
	}
	return blockers
}

// refuseLoss is for the holder of Device.mu.
func (s *saver) refuseLoss() error {
	if blockers := s.d.saveBlockers(s.lost); len(blockers) > 0 && !s.d.lossySave {
		return fmt.Errorf("this cannot be saved: %s; end those programs, or let them lose their GPU with --lossy-save", strings.Join(blockers, "; "))
	}
	return nil
}

// freeze stops all that could change the state.
func (s *saver) freeze() error {
	d := s.d
	d.screen.answerModes()
	d.mu.Lock()
	err := s.refuseLoss()
	d.mu.Unlock()
	if err != nil {
		return err
	}
	if err := s.awaitCopies(); err != nil {
		return err
	}
	answers := map[*context]<-chan error{}
	d.mu.Lock()
	for _, c := range d.contexts {
		if c.link != nil && c.cannotSave() == nil {
			s.keeps[c] = s.collectKeeps(c.link, c.wireID)
			answers[c] = s.ask(c.link, func(seq uint64) { c.link.send(&renderer.Freeze{Context: c.wireID, Seq: seq}) })
		}
	}
	d.mu.Unlock()
	for c, answer := range answers {
		if err := s.await(answer); err != nil {
			s.lost[c] = err
		}
	}
	return stdcontext.Cause(s.ctx)
}

// awaitCopies lets the commands that wait for a copier or the keeper come to their end.
func (s *saver) awaitCopies() error {
	late, timer := s.clock.After(s.patience)
	defer timer.Stop()
	for {
		busy := false
		s.d.mu.Lock()
		for l := range s.d.running {
			busy = busy || len(l.calls) > 0
		}
		s.d.mu.Unlock()
		if !busy {
			return nil
		}
		select {
		case <-time.After(time.Millisecond):
		case <-late:
			return fmt.Errorf("a renderer has not finished a copy in %v", s.patience)
		case <-s.ctx.Done():
			return stdcontext.Cause(s.ctx)
		}
	}
}

// write lists the state in one hold of the lock, and writes it without.
func (s *saver) write(queues Queues) error {
	s.d.mu.Lock()
	err := s.refuseLoss()
	if err == nil {
		s.list(queues)
	}
	s.d.mu.Unlock()
	for i := 0; i < len(s.steps) && err == nil; i++ {
		err = s.steps[i]()
	}
	if err != nil {
		return err
	}
	return s.w.Close()
}

func (s *saver) end() {
	d := s.d
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, h := range s.retained {
		h.Release()
	}
	s.close()
	if !d.frozen && len(s.keeps) > 0 {
		d.thaw()
	}
}

func (d *Device) thaw() {
	for _, c := range d.contexts {
		if c.link != nil && c.cannotSave() == nil {
			c.link.send(&renderer.Thaw{Context: c.wireID})
		}
	}
}
