package device

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

// maxEnded is how many failed contexts stay listed after the guest has destroyed them.
const maxEnded = 64

var err3DOff = errors.New("the operator has turned 3D off")

// A failure is what is known of why a context has failed.
type failure struct {
	cause, signal, lastCall string
	at                      time.Time
}

func (c *context) failed() bool { return c.state != ContextIdle && c.state != ContextRunning }

// errFailed refuses new work for a failed context.
func (c *context) errFailed() error {
	return &refusal{code: virtiogpu.ErrUnspec, reason: c.cause, reported: true}
}

// failContext ends a context's rendering for good. Its resources and its id stay
// until the guest frees them.
func (d *Device) failContext(c *context, state ContextState, why error) {
	if c.failed() {
		return
	}
	c.state, c.failure = state, failure{cause: safetext.Escape(why.Error()), at: time.Now()}
	c.signal = unix.SignalName(renderer.SignalOf(why))
	if c.status != nil {
		c.lastCall = c.set.plugin.callName(c.status.LastCall.Load())
	}
	// The marks come before the fences, so that a guest woken by one sees why.
	c.applyMarks()
	d.stopContext(c)

	event := c.event(EventContextCrashed)
	event.Cause, event.Signal, event.LastCall = c.cause, c.signal, c.lastCall
	switch state {
	case ContextHung:
		event.Kind = EventContextHung
		d.stats.ContextsHung++
	case ContextCrashed:
		d.stats.ContextsCrashed++
	}
	log := c.log
	if c.signal != "" {
		log = log.With("signal", c.signal)
	}
	log.Error("context "+string(state), "cause", c.cause, "last_call", c.lastCall)
	d.emit(event)
}

// KillContext ends a context's renderer, as a crash would.
func (d *Device) KillContext(id uint32) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.contexts[id]
	if c == nil {
		return fmt.Errorf("context %d: %w", id, ErrNoContext)
	}
	d.failContext(c, ContextKilled, errors.New("killed by the operator"))
	return nil
}

// rememberEnded lists a failed context that the guest has destroyed.
func (d *Device) rememberEnded(c *context) {
	if len(d.ended) == maxEnded {
		d.ended = slices.Delete(d.ended, 0, 1)
	}
	info := d.describeContext(c)
	info.Memory, info.Gone = 0, true
	d.ended = append(d.ended, info)
}

// EndedContexts lists the last 64 failed contexts that the guest has destroyed,
// oldest first. The guest may have given their ids to other contexts since.
func (d *Device) EndedContexts() []ContextInfo {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.ended)
}

// Set3D turns rendering off or on again. Turning it off ends each context that
// renders, and any other when it first tries to. The capability sets then read as
// zeros, so that drivers which read them again choose software. Surfaces, outputs
// and the copies with which Windows presents go on working. A reset changes nothing.
func (d *Device) Set3D(on bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.off3D == !on {
		return
	}
	d.off3D = !on
	d.log.Info("the operator has switched 3D", "on", on)
	for _, c := range d.contexts {
		d.enforce3D(c)
	}
}

// enforce3D ends c if it has rendered and 3D is off.
func (d *Device) enforce3D(c *context) {
	if d.off3D && c.renders {
		d.failContext(c, ContextKilled, err3DOff)
	}
}
