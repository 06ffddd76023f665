package soak

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/qmp"
)

const contextMemory = 512 << 20

// hangEvery is how often a stopped renderer is left for the device to find, which
// takes the whole hang timeout.
const hangEvery = 250

// A victim is a neighbour with a device, and a fence that only its end can answer.
type victim struct {
	*soak
	ctx    context.Context
	device *client.Device
	info   qapi.Context
	fence  vgpu.Fence
}

type fault struct {
	name string
	act  func(*victim) error
}

var faults = []fault{
	{"killed in mid-frame", (*victim).kill},
	{"stopped, and let go", (*victim).stopAndContinue},
	{"starved", (*victim).starve},
	{"garbage on the ring", (*victim).ringGarbage},
	{"stopped, and killed by the operator", (*victim).stopAndKill},
	{"garbage in a submit", (*victim).submitGarbage},
	{"garbage commands", (*victim).commandGarbage},
	{"the VM is paused", (*victim).pause},
	{"every process is frozen", (*victim).freeze},
}

func (s *soak) fault(ctx context.Context, i int) (err error) {
	f := faults[i%len(faults)]
	if (i+1)%hangEvery == 0 {
		f = fault{"stopped for good", (*victim).hang}
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	v := &victim{soak: s, ctx: ctx}
	options := named("victim")
	options.Heartbeat = patience // so that only the device can end its waits
	conn, err := client.Open(s.Driver, options)
	if err != nil {
		return err
	}
	defer func() {
		if closing := conn.Close(); !errors.Is(closing, link.ErrFatal) {
			err = errors.Join(err, closing)
		}
		if v.fence != nil {
			err = errors.Join(err, v.fence.Wait(ctx))
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", f.name, err)
		}
	}()
	if v.device, err = conn.NewDevice(); err != nil {
		return err
	}
	if v.info, err = s.context(ctx, "victim"); err != nil {
		return err
	}
	if v.info.PID <= 0 {
		return fmt.Errorf("it has no renderer: %+v", v.info)
	}
	// Nothing arms it. The client takes its timelines from 32 on, and does not get this far.
	if v.fence, err = v.gpu().SubmitFenced(63, nil); err != nil {
		return err
	}
	return f.act(v)
}

func (v *victim) gpu() vgpu.Context { return v.device.Client.Link().GPU() }

// wantEnd checks that the guest learns of the context's end, by its fence and by its ring.
func (v *victim) wantEnd(state string) error {
	fence := v.fence
	v.fence = nil
	if err := fence.Wait(v.ctx); err != nil {
		return fmt.Errorf("its fence: %w", err)
	}
	if hr := v.device.GetDeviceRemovedReason(); !errors.Is(v.device.Client.Err(), link.ErrFatal) {
		return fmt.Errorf("its ring is not fatal, and a call on it gives %v", hr)
	}
	c, err := v.context(v.ctx, "victim")
	if err == nil && c.State != state {
		err = fmt.Errorf("it is %s, not %s", c.State, state)
	}
	return err
}

func (v *victim) kill() error {
	drawn := make(chan struct{})
	go func() {
		defer close(drawn)
		for scene.Run(v.device, "demo") == nil {
			continue
		}
	}()
	calls := v.info.Calls + 1 + v.random.Uint64N(40)
	err := until(v.ctx, "it draws", func() (bool, error) {
		c, err := v.context(v.ctx, "victim")
		return c.Calls >= calls, err
	})
	err = errors.Join(err, unix.Kill(v.info.PID, unix.SIGKILL))
	<-drawn
	return errors.Join(err, v.wantEnd("crashed"))
}

// stop checks that a stopped renderer holds up neither its own timeline 0 and
// blobs, nor the steady program.
func (v *victim) stop() error {
	if err := unix.Kill(v.info.PID, unix.SIGSTOP); err != nil {
		return err
	}
	frames := v.frames.Load()
	accepted, err := v.gpu().SubmitFenced(0, nil)
	if err != nil {
		return err
	}
	blob, err := v.gpu().CreateShared(frontend.PageSize)
	if err != nil {
		return err
	}
	return errors.Join(accepted.Wait(v.ctx), blob.Close(),
		until(v.ctx, "the steady program goes on", func() (bool, error) { return v.frames.Load() >= frames+2, nil }))
}

func (v *victim) stopAndContinue() error {
	if err := errors.Join(v.stop(), unix.Kill(v.info.PID, unix.SIGCONT)); err != nil {
		return err
	}
	return scene.Run(v.device, drawing)
}

func (v *victim) stopAndKill() error {
	err := v.stop()
	_, killing := qmp.Call[qapi.None](v.ctx, v.monitor, "context-kill", qapi.ContextKill{ID: &v.info.ID})
	return errors.Join(err, killing, v.wantEnd("killed"))
}

func (v *victim) hang() error { return errors.Join(v.stop(), v.wantEnd("hung")) }

// standstill is longer than a copy or a turn with a shared texture may take.
const standstill = 1200 * time.Millisecond

func (v *victim) pause() error {
	if err := v.Conn.Pause(); err != nil {
		return err
	}
	time.Sleep(standstill)
	return errors.Join(v.Conn.Resume(), scene.Run(v.device, drawing))
}

// freeze stops the device and its renderers, as suspending the host does.
func (v *victim) freeze() error {
	contexts, err := qmp.Call[[]qapi.Context](v.ctx, v.monitor, "query-contexts", qapi.Page{})
	if err != nil {
		return err
	}
	pids := []int{v.PID}
	for _, c := range contexts {
		if c.PID > 0 {
			pids = append(pids, c.PID)
		}
	}
	var processes []*os.Process
	for _, pid := range pids {
		p, _ := os.FindProcess(pid) // on Linux it cannot fail
		if p.Signal(unix.SIGSTOP) == nil {
			processes = append(processes, p)
		}
	}
	time.Sleep(standstill)
	for _, p := range slices.Backward(processes) {
		_ = p.Signal(unix.SIGCONT) // it may have been ending
	}
	return scene.Run(v.device, drawing)
}

// starve uses up the context's memory, and checks that it works again once it has some.
func (v *victim) starve() error {
	const piece = contextMemory / 8
	var blobs []vgpu.Blob
	for len(blobs) <= 8 {
		blob, err := v.gpu().CreateShared(piece)
		if refusal, ok := errors.AsType[*frontend.ReplyError](err); ok && refusal.Reply == gpu.ErrOutOfMemory {
			break
		}
		if err != nil {
			return err
		}
		blobs = append(blobs, blob)
	}
	var failures []error
	if len(blobs) >= 8 {
		failures = append(failures, fmt.Errorf("it got %d blobs of %d bytes", len(blobs), piece))
	}
	var texture d3d.ID
	if hr := v.device.CreateTexture2D(&d3d.D3D11_TEXTURE2D_DESC{
		Width: 8192, Height: 8192, MipLevels: 1, ArraySize: 1, Format: d3d.DXGI_FORMAT_R8G8B8A8_UNORM,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: d3d.D3D11_BIND_SHADER_RESOURCE,
	}, nil, &texture); hr != d3d.E_OUTOFMEMORY {
		failures = append(failures, fmt.Errorf("a texture over the limit gave %v", hr))
	}
	for _, blob := range blobs {
		failures = append(failures, blob.Close())
	}
	return errors.Join(append(failures, scene.Run(v.device, drawing))...)
}

func (v *victim) garbage(size int) []byte {
	b := make([]byte, 0, size)
	for len(b) < size {
		b = binary.LittleEndian.AppendUint64(b, v.random.Uint64())
	}
	return b
}

func (v *victim) ringGarbage() error {
	v.device.Client.Link().Primary().Write(v.garbage(256))
	return v.wantEnd("crashed")
}

func (v *victim) submitGarbage() error {
	return errors.Join(v.gpu().Submit(v.garbage(256)), v.wantEnd("crashed"))
}

// commandGarbage sends each kind of command that names a resource, with a random body.
func (v *victim) commandGarbage() error {
	for _, kind := range []gpu.Type{
		gpu.CmdResourceCreate2D, gpu.CmdResourceUnref, gpu.CmdSetScanout, gpu.CmdResourceFlush, gpu.CmdTransferToHost2D,
		gpu.CmdResourceAttachBacking, gpu.CmdResourceCreateBlob, gpu.CmdSetScanoutBlob, gpu.CmdCtxAttachResource,
		gpu.CmdResourceCreate3D, gpu.CmdTransferFromHost3D, gpu.CmdSubmit3D, gpu.CmdResourceMapBlob,
	} {
		err := v.Do(v.ctx, append(gpu.Append(nil, v.Fenced(gpu.Header{Type: kind, CtxID: v.info.ID})), v.garbage(96)...))
		if _, refused := errors.AsType[*frontend.ReplyError](err); !refused {
			return errors.Join(fmt.Errorf("a random %v was not refused", kind), err)
		}
	}
	return scene.Run(v.device, drawing)
}
