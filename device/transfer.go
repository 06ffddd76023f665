package device

import (
	"cmp"
	stdcontext "context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/klauspost/readahead"

	"github.com/nereid-gpu/nereid/internal/sys/awake"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// transferPatience times Limits.HangTimeout is how long a plugin may keep a save or a restore waiting.
// A renderer allows itself nearly as long for one call that is making progress.
const transferPatience = 6

// A transfer has what a save and a restore both need to talk to plugins. Neither ends a renderer that
// is late, since the VM may have to run on.
type transfer struct {
	d   *Device
	ctx stdcontext.Context
	// clock runs although the VM is paused.
	clock    *awake.Clock
	patience time.Duration
	// maxState bounds what a plugin may write for one context or texture.
	maxState int64
	links    []*link
}

func (d *Device) newTransfer(ctx stdcontext.Context) transfer {
	limits := d.Limits()
	return transfer{
		d: d, ctx: ctx, clock: new(awake.Clock), patience: transferPatience * limits.HangTimeout,
		maxState: int64(2*min(limits.Memory, maxExport) + 1<<30),
	}
}

// ask has send queue a request with a new number, and returns where its Done will arrive. The caller
// holds Device.mu.
func (t *transfer) ask(l *link, send func(seq uint64)) <-chan error {
	answer := make(chan error, 1)
	if l == nil || l.ended {
		answer <- errors.New("the renderer has ended")
		return answer
	}
	seq := t.d.nextSerial()
	l.calls[seq] = &pluginCall{done: func(err error) { answer <- err }}
	t.links = append(t.links, l)
	send(seq)
	return answer
}

func (t *transfer) await(answer <-chan error) error {
	late, timer := t.clock.After(t.patience)
	defer timer.Stop()
	select {
	case err := <-answer:
		return err
	case <-late:
		return t.errLate()
	case <-t.ctx.Done():
		return stdcontext.Cause(t.ctx)
	}
}

func (t *transfer) errLate() error {
	return fmt.Errorf("the renderer did not answer in %v; raise --hang-timeout", t.patience)
}

// collectKeeps returns the map that the Keep messages for a wire id go into, until close.
func (t *transfer) collectKeeps(l *link, id uint32) map[uint64]*hostMemory {
	if l.keeps == nil {
		l.keeps = map[uint32]map[uint64]*hostMemory{}
	}
	if l.keeps[id] == nil {
		l.keeps[id] = map[uint64]*hostMemory{}
	}
	return l.keeps[id]
}

// keep takes over m's file.
func (l *link) keep(m *renderer.Keep) (asked bool, err error) {
	keeps := l.keeps[m.Context]
	if keeps == nil || keeps[m.Key] != nil { // the save may have been given up
		renderer.CloseFiles(m)
		return false, nil
	}
	h, err := l.plugin.adopt(m.Memory)
	if err != nil {
		return false, breach("it keeps bad memory: " + err.Error())
	}
	keeps[m.Key] = h
	if m.Key > l.d.serial || (m.Key == 0) != (m.Context == 0) || uint64(len(keeps)) > l.d.limits.Resources {
		return false, breach(fmt.Sprintf("it keeps memory %d, which it was never given", m.Key))
	}
	if err := l.d.host.roomForFile(h.Memory); err != nil {
		// Failing the request leaves the renderer running.
		for seq := range l.calls {
			l.answer(seq, err)
		}
		l.dropKeeps()
	}
	return true, nil
}

func (l *link) dropKeeps() {
	for _, keeps := range l.keeps {
		for _, h := range keeps {
			h.Release()
		}
		clear(keeps)
	}
	l.keeps = nil
}

// close forgets the requests that are unanswered. The caller holds Device.mu.
func (t *transfer) close() {
	for _, l := range t.links {
		l.dropKeeps()
		for seq, call := range l.calls {
			if call.deadline == nil {
				delete(l.calls, seq)
			}
		}
	}
}

// A socketRequest returns a link, and a message that carries a socket. It runs under Device.mu. done, unless
// it is nil, is called once the message has been sent or dropped.
type socketRequest func(file *os.File) (l *link, message func(seq uint64) renderer.Message, done func())

// fromPlugin copies what a plugin writes.
func (t *transfer) fromPlugin(to io.Writer, request socketRequest) error {
	return t.overSocket(request, func(from io.ReadWriter) error {
		n, err := relay(to, io.LimitReader(from, t.maxState))
		if n == t.maxState {
			return fmt.Errorf("the renderer's state is over %d bytes", n)
		}
		return err
	})
}

// toPlugin copies to a plugin that reads.
func (t *transfer) toPlugin(from io.Reader, request socketRequest) error {
	return t.overSocket(request, func(to io.ReadWriter) error {
		_, err := relay(to, io.LimitReader(from, t.maxState))
		return err
	})
}

// relay is io.Copy that reads while it writes.
func relay(to io.Writer, from io.Reader) (int64, error) {
	ahead, err := readahead.NewReaderSize(from, 8, 256<<10)
	if err != nil {
		return 0, err
	}
	n, err := io.Copy(to, ahead)
	return n, errors.Join(err, ahead.Close())
}

func (t *transfer) overSocket(request socketRequest, move func(io.ReadWriter) error) error {
	near, far, err := unixfd.BulkPair()
	if err != nil {
		return err
	}
	sent := false
	t.d.mu.Lock()
	l, message, done := request(far)
	release := func() {
		if unixfd.Close(far); done != nil {
			done()
		}
	}
	answer := t.ask(l, func(seq uint64) {
		sent = true
		l.sendWith(message(seq), release)
	})
	t.d.mu.Unlock()
	if !sent {
		release()
	}

	p := &watchedSocket{file: near, patience: t.patience, stall: t.clock.AfterFunc(t.patience, func() { unixfd.Close(near) })}
	stop := stdcontext.AfterFunc(t.ctx, func() { unixfd.Close(near) })
	err = move(p)
	stop()
	p.stall.Stop()
	unixfd.Close(near)
	switch {
	case errors.Is(p.err, os.ErrClosed):
		return cmp.Or(stdcontext.Cause(t.ctx), t.errLate())
	case err != nil && p.err == nil: // the fault is not the plugin's
		return err
	}
	return cmp.Or(t.await(answer), err)
}

// A watchedSocket is closed if the plugin stalls. The time between its calls does not count.
type watchedSocket struct {
	file     *os.File
	patience time.Duration
	stall    *awake.Timer
	err      error
}

func (p *watchedSocket) Read(b []byte) (int, error)  { return p.do(p.file.Read, b) }
func (p *watchedSocket) Write(b []byte) (int, error) { return p.do(p.file.Write, b) }

func (p *watchedSocket) do(move func([]byte) (int, error), b []byte) (n int, err error) {
	p.stall.Reset(p.patience)
	defer p.stall.Stop()
	if n, err = move(b); !errors.Is(err, io.EOF) {
		p.err = err
	}
	return n, err
}
