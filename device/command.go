package device

import (
	"errors"
	"fmt"
	"time"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// keptBuffer is the largest command whose buffer is kept for the next one.
	keptBuffer = 512 << 10
	// freeBuffer is the largest command whose buffer does not count against
	// Limits.Memory, so that ordinary commands work when memory is used up.
	freeBuffer = 4 << 20
)

// A request is a command, copied out of the guest's reach, and its reply.
type request struct {
	cmd     Command
	header  virtiogpu.Header
	buffer  []byte
	body    []byte    // what follows the header, or the last structure decoded
	arrived time.Time // by Device.clock, if it had to wait
	place   *pending  // on its timeline, if it had to wait
	charged uint64    // for the buffer

	result virtiogpu.Type
	reply  []byte // room for a header, then the reply's body
	held   bool   // a pending has taken over the reply
}

// A refusal is an error that the guest is told by a reply's type.
type refusal struct {
	code     virtiogpu.Type
	reason   string
	reported bool // the log has it already
}

func (r *refusal) Error() string { return r.reason }

func refuse(code virtiogpu.Type, reason string) error { return &refusal{code: code, reason: reason} }

func invalid(reason string) error { return refuse(virtiogpu.ErrInvalidParameter, reason) }

// Control takes the next command of the control queue.
func (d *Device) Control(c Command) { d.take(c, (*Device).control) }

// Cursor takes the next command of the cursor queue.
func (d *Device) Cursor(c Command) { d.take(c, (*Device).cursor) }

func (d *Device) take(c Command, handle func(*Device, *request) error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.stats.Commands++
	d.used = true
	r := &d.current
	r.cmd, r.header, r.arrived, r.held = c, virtiogpu.Header{}, time.Time{}, false
	r.answer(virtiogpu.OKNoData)
	err := d.read(r)
	if err == nil {
		err = handle(d, r)
	}
	d.conclude(r, err)
	d.enforceQueueLimits()
	if r.onRing() {
		d.watchFences(r.header.CtxID)
	}
	d.refundRAM(nil, r.charged)
	r.cmd, r.body, r.charged = nil, nil, 0
	if cap(r.buffer) > keptBuffer {
		r.buffer = nil
	}
}

func (d *Device) read(r *request) error {
	size := uint64(r.cmd.Readable())
	limit := min(d.limits.CommandSize, renderer.MaxSubmit)
	var noMemory error
	if size > freeBuffer && size <= limit {
		if noMemory = d.chargeRAM(nil, size); noMemory == nil {
			r.charged = size
		}
	}
	length := size
	if size > limit || noMemory != nil {
		length = min(size, virtiogpu.HeaderSize)
	}
	if uint64(cap(r.buffer)) < length {
		r.buffer = make([]byte, max(length, 4096))
	}
	data := r.buffer[:length]
	readErr := r.cmd.ReadAt(data, 0)
	if readErr != nil {
		// The header alone may be readable, and a fence in it must still be answered.
		if data = data[:min(length, virtiogpu.HeaderSize)]; r.cmd.ReadAt(data, 0) != nil {
			return readErr
		}
	}
	var whole bool
	r.body, whole = virtiogpu.Decode(data, &r.header)
	switch room := r.cmd.Writable(); {
	case !whole:
		return fmt.Errorf("%d bytes are too few for a header", size)
	case readErr != nil:
		return readErr
	case d.closed:
		return errors.New("the device is closed")
	case size > limit:
		return d.overLimit(d.contexts[r.header.CtxID], "command-size", limit)
	case noMemory != nil:
		return noMemory
	case room != 0 && room < virtiogpu.HeaderSize: // no room at all means that no reply is wanted
		return invalid(fmt.Sprintf("%d bytes are too few for a reply", room))
	case r.onRing() && r.header.RingIdx >= virtiogpu.MaxTimelines:
		return invalid(fmt.Sprintf("timeline %d is beyond the last, %d", r.header.RingIdx, virtiogpu.MaxTimelines-1))
	}
	return nil
}

func (d *Device) control(r *request) error {
	if d.waiting.blocks(d, r) {
		return d.park(r)
	}
	return d.execute(r)
}

func (d *Device) execute(r *request) error {
	if d.keeper != nil {
		if kept, err := d.executeKept(r); kept {
			return err
		}
	}
	switch r.header.Type {
	case virtiogpu.CmdGetDisplayInfo:
		return d.getDisplayInfo(r)
	case virtiogpu.CmdGetEDID:
		return call(r, d.getEDID)
	case virtiogpu.CmdGetCapsetInfo:
		return call(r, d.getCapsetInfo)
	case virtiogpu.CmdGetCapset:
		return call(r, d.getCapset)
	case virtiogpu.CmdResourceCreate2D:
		return call(r, d.create2D)
	case virtiogpu.CmdResourceCreate3D:
		return call(r, d.create3D)
	case virtiogpu.CmdResourceCreateBlob:
		return call(r, d.createBlob)
	case virtiogpu.CmdResourceUnref:
		return call(r, d.unref)
	case virtiogpu.CmdResourceAssignUUID:
		return call(r, d.assignUUID)
	case virtiogpu.CmdResourceAttachBacking:
		return call(r, d.attachBacking)
	case virtiogpu.CmdResourceDetachBacking:
		return call(r, d.detachBacking)
	case virtiogpu.CmdResourceMapBlob:
		return call(r, d.mapBlob)
	case virtiogpu.CmdResourceUnmapBlob:
		return call(r, d.unmapBlob)
	case virtiogpu.CmdTransferToHost2D:
		return call(r, d.transfer2D)
	case virtiogpu.CmdTransferToHost3D, virtiogpu.CmdTransferFromHost3D:
		return call(r, d.transfer3D)
	case virtiogpu.CmdSetScanout:
		return call(r, d.setScanout)
	case virtiogpu.CmdSetScanoutBlob:
		return call(r, d.setScanoutBlob)
	case virtiogpu.CmdResourceFlush:
		return call(r, d.flush)
	case virtiogpu.CmdCtxCreate:
		return call(r, d.ctxCreate)
	case virtiogpu.CmdCtxDestroy:
		return d.ctxDestroy(r)
	case virtiogpu.CmdCtxAttachResource:
		return call(r, d.ctxAttach)
	case virtiogpu.CmdCtxDetachResource:
		return call(r, d.ctxDetach)
	case virtiogpu.CmdSubmit3D:
		return call(r, d.submit)
	}
	return errors.New("not a command of the control queue")
}

// call decodes the command's fixed part for its handler.
func call[M virtiogpu.Message](r *request, handle func(*request, M) error) error {
	var m M
	rest, ok := virtiogpu.Decode(r.body, &m)
	if !ok {
		return invalid(fmt.Sprintf("its body has %d bytes, not %d", len(r.body), virtiogpu.Size[M]()))
	}
	r.body = rest
	return handle(r, m)
}

func (r *request) fenced() bool { return r.header.Flags&virtiogpu.FlagFence != 0 }

// onRing reports whether r carries a fence on one of its context's timelines.
func (r *request) onRing() bool { return r.fenced() && r.header.Flags&virtiogpu.FlagInfoRingIdx != 0 }

// ring returns the timeline of r's fence within its context.
func (r *request) ring() uint32 {
	if r.onRing() {
		return uint32(r.header.RingIdx)
	}
	return 0
}

// answer starts the reply afresh. A body may be appended to r.reply.
func (r *request) answer(result virtiogpu.Type) {
	r.result = result
	r.reply = virtiogpu.Append(r.reply[:0], virtiogpu.Header{})
}

// needRoom refuses r unless the guest left room for a reply body of size bytes.
func (r *request) needRoom(size int) error {
	if room := r.cmd.Writable(); room < virtiogpu.HeaderSize+size {
		return invalid(fmt.Sprintf("its reply takes %d bytes, but there is room for %d", virtiogpu.HeaderSize+size, room))
	}
	return nil
}

// conclude answers r, unless its handler has arranged for that.
func (d *Device) conclude(r *request, err error) {
	if r.held {
		return
	}
	if err != nil {
		d.failLostFence(r, err)
		r.answer(d.failure(r.header, err))
	}
	d.replies.send(r)
}

// failure counts and logs a failed command, and returns its reply's type.
func (d *Device) failure(h virtiogpu.Header, err error) virtiogpu.Type {
	d.stats.Errors++
	why, ok := errors.AsType[*refusal](err)
	if !ok {
		why = &refusal{code: virtiogpu.ErrUnspec}
	}
	if !why.reported {
		d.log.Warn("guest command refused", "command", h.Type.String(), "context", h.CtxID, "reply", why.code.String(), "reason", err.Error())
	}
	return why.code
}

// hold takes over r's reply, keeping its place on its timeline.
func (d *Device) hold(r *request) *pending {
	r.held = true
	return d.replies.hold(r)
}

// releaseReply lets go of a held reply, with an error in its place if err is not nil.
func (d *Device) releaseReply(p *pending, err error) {
	if err != nil {
		d.replies.finish(p, d.failure(p.header, err), nil)
	} else {
		d.replies.release(p)
	}
}
