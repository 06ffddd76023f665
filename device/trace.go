package device

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// traceWait is how long a renderer may take to complete a trace.
const traceWait = 10 * time.Second

// TraceFilter selects the context to record.
type TraceFilter struct {
	Capset capset.ID // 0 matches any
	Name   string    // empty matches any
}

// A trace is one recording, from StartTrace to StopTrace.
type trace struct {
	filter TraceFilter
	name   string
	file   *os.File // until a context takes it

	context  *context
	link     *link       // while it records
	stopping *time.Timer // once it was asked to stop
	ended    chan struct{}
	err      error
}

// StartTrace takes over f, also when it fails, and has the next matching context
// that starts a renderer recorded into it. One trace is made at a time.
func (d *Device) StartTrace(f *os.File, filter TraceFilter) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if t := d.trace; d.closed || t != nil && (t.file != nil || t.link != nil) {
		unixfd.Close(f)
		return errors.New("a trace is being made already; stop it first")
	}
	d.trace = &trace{filter: filter, name: f.Name(), file: f, ended: make(chan struct{})}
	return nil
}

// StopTrace ends the recording and waits until its file is complete. It returns
// the id of the context, or 0 if none had matched.
func (d *Device) StopTrace() (uint32, error) {
	d.mu.Lock()
	t := d.trace
	if t == nil {
		d.mu.Unlock()
		return 0, errors.New("no trace was started")
	}
	if t.context == nil {
		d.dropTrace()
		d.mu.Unlock()
		return 0, nil
	}
	d.stopTraceOf(t.context)
	d.mu.Unlock()

	<-t.ended
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.trace == t {
		d.trace = nil
	}
	if t.err != nil {
		return t.context.id, fmt.Errorf("the trace of context %d in %s is not whole: %w", t.context.id, t.name, t.err)
	}
	return t.context.id, nil
}

// dropTrace forgets a trace that no context has taken.
func (d *Device) dropTrace() {
	if t := d.trace; t != nil && t.file != nil {
		unixfd.Close(t.file)
		d.trace = nil
	}
}

func (d *Device) offerTrace(c *context) {
	t := d.trace
	if t == nil || t.file == nil || t.filter.Capset != 0 && t.filter.Capset != c.set.ID || t.filter.Name != "" && t.filter.Name != c.name {
		return
	}
	file := t.file
	t.file, t.context, t.link = nil, c, c.link
	c.link.sendWith(&renderer.StartTrace{Context: c.wireID, File: file}, func() { unixfd.Close(file) })
}

func (d *Device) tracing(c *context) bool {
	return d.trace != nil && d.trace.context == c && d.trace.link != nil
}

// stopTraceOf asks c's renderer to complete its trace, and reports whether it has one.
func (d *Device) stopTraceOf(c *context) bool {
	if !d.tracing(c) {
		return false
	}
	if t := d.trace; t.stopping == nil {
		l := t.link
		l.send(&renderer.StopTrace{Context: c.wireID})
		t.stopping = time.AfterFunc(traceWait, func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			if d.trace == t {
				d.traceEnded(l, fmt.Errorf("the renderer did not complete it in %v", traceWait))
			}
		})
	}
	return true
}

// traceEnded records the end of l's trace, if it has one, and ends a process
// that was kept only for it.
func (d *Device) traceEnded(l *link, err error) {
	t := d.trace
	if t == nil || t.link != l {
		return
	}
	if t.stopping != nil {
		t.stopping.Stop()
	}
	t.link, t.err = nil, err
	if err != nil {
		t.context.log.Error("the trace has ended early", "file", t.name, "cause", err.Error())
	}
	close(t.ended)
	if l != l.plugin.shared && len(l.contexts) == 0 {
		l.fail(ContextKilled, errors.New("its context is gone"))
	}
}
