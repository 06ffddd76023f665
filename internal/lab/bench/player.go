package bench

import (
	"context"
	"errors"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/sys/spin"
)

// A player does a work through Nereid, as a guest's program would.
type player struct {
	work work
	// frame draws the frame whose number is frames.
	frame    func()
	frames   int
	gpu      *frontend.Driver
	device   *client.Device
	context  *client.Context
	timeline *client.Timeline
	chain    *client.SwapChain // only the heavy work is presented
	signals  uint64
	err      error

	vertices, indices, views []d3d.ID
	constants, uploaded      d3d.ID
	upload                   []byte
	// turns is the length of the heavy shader's loop, or the number of sources that uploads take in turn.
	turns uint32
}

// newPlayer opens a context, and returns once its first frame is finished.
func newPlayer(ctx context.Context, gpu *frontend.Driver, w work) (*player, error) {
	return openPlayer(ctx, gpu, w, (*player).setUp)
}

func openPlayer(ctx context.Context, gpu *frontend.Driver, w work, setUp func(*player)) (*player, error) {
	conn, err := client.Open(gpu, client.Options{})
	if err != nil {
		return nil, err
	}
	p := &player{work: w, gpu: gpu, turns: 1}
	if p.device, err = conn.NewDevice(); err == nil {
		p.context = p.device.Immediate
		p.timeline, err = p.device.NewTimeline()
	}
	if err == nil {
		setUp(p)
		err = p.err
	}
	if err == nil {
		p.frame()
		err = p.endFrame(ctx, 0)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	return p, nil
}

func (p *player) close() error {
	if p.chain != nil {
		p.chain.Close()
	}
	return p.device.Client.Close()
}

// keep notes the first error, which endFrame reports.
func (p *player) keep(id d3d.ID, err error) d3d.ID {
	if p.err == nil {
		p.err = err
	}
	return id
}

func (p *player) create(call func(*d3d.ID) d3d.HRESULT) d3d.ID {
	var id d3d.ID
	err := p.device.Client.Check(call(&id))
	return p.keep(id, err)
}

// newBuffer makes an immutable buffer of data or, without any, a dynamic one.
func (p *player) newBuffer(bind uint32, data []byte, size int) d3d.ID {
	desc := d3d.D3D11_BUFFER_DESC{ByteWidth: uint32(size), Usage: d3d.D3D11_USAGE_IMMUTABLE, BindFlags: bind}
	if data == nil {
		desc.Usage, desc.CPUAccessFlags = d3d.D3D11_USAGE_DYNAMIC, d3d.D3D11_CPU_ACCESS_WRITE
	}
	return p.keep(p.device.NewBuffer(&desc, data))
}

func (p *player) newTexture(bind, side uint32) d3d.ID {
	return p.keep(p.device.NewTexture2D(new(bgra(side, side, bind))))
}

func (p *player) setShaders(pixel string) {
	vs, vsErr := shaders.ReadFile("shaders/bench.vs_quad.dxbc")
	ps, psErr := shaders.ReadFile("shaders/bench." + pixel + ".dxbc")
	p.keep(0, errors.Join(vsErr, psErr))
	corner := []d3d.D3D11_INPUT_ELEMENT_DESC{{SemanticName: d3d.CString("CORNER"), Format: d3d.DXGI_FORMAT_R32G32_FLOAT}}
	d, c := p.device, p.context
	c.VSSetShader(p.create(func(id *d3d.ID) d3d.HRESULT { return d.CreateVertexShader(vs, uint64(len(vs)), 0, id) }), nil, 0)
	c.PSSetShader(p.create(func(id *d3d.ID) d3d.HRESULT { return d.CreatePixelShader(ps, uint64(len(ps)), 0, id) }), nil, 0)
	c.IASetInputLayout(p.create(func(id *d3d.ID) d3d.HRESULT { return d.CreateInputLayout(corner, 1, vs, uint64(len(vs)), id) }))
	c.IASetPrimitiveTopology(d3d.D3D11_PRIMITIVE_TOPOLOGY_TRIANGLELIST)
}

func (p *player) setTarget(texture d3d.ID, width, height float32) d3d.ID {
	view := p.create(func(id *d3d.ID) d3d.HRESULT { return p.device.CreateRenderTargetView(texture, nil, id) })
	p.context.OMSetRenderTargets(1, []d3d.ID{view}, 0)
	p.context.RSSetViewports(1, []d3d.D3D11_VIEWPORT{{Width: width, Height: height, MaxDepth: 1}})
	return view
}

// endFrame waits until at most so many frames are unfinished.
func (p *player) endFrame(ctx context.Context, unfinished uint64) error {
	if p.err != nil {
		return p.err
	}
	if p.chain != nil {
		if err := p.chain.Present(); err != nil || unfinished > 0 {
			return err
		}
		return p.chain.Wait()
	}
	p.signals = p.timeline.Signal()
	if unfinished == 0 {
		return p.timeline.Wait(ctx, p.signals)
	}
	// Arming an event would wait for the ring to empty, and so for the later frames too.
	return p.device.Client.Link().Primary().Poll(func() bool {
		return p.timeline.Completed()+unfinished >= p.signals || ctx.Err() != nil
	})
}

// play does the work for some time, and returns the nanoseconds of each frame.
func (p *player) play(ctx context.Context, duration time.Duration, turns uint32) (Samples, error) {
	if p.work == workFence {
		return p.playFences(ctx, duration)
	}
	p.turns = turns
	var times Samples
	start := time.Now()
	for last, more := start, true; more; {
		p.frames++
		p.frame()
		var unfinished uint64
		if more = time.Since(start) < duration; more {
			unfinished = framesInFlight
		}
		if err := p.endFrame(ctx, unfinished); err != nil {
			return nil, err
		}
		now := time.Now()
		times, last = append(times, float64(now.Sub(last))), now
	}
	return times, nil
}

// playFences times from a Signal until the virtio fence of its event, which is
// set up beforehand, is in the used ring.
func (p *player) playFences(ctx context.Context, duration time.Duration) (times Samples, err error) {
	for start := time.Now(); len(times) == 0 || time.Since(start) < duration; {
		event, err := p.timeline.Event(p.signals + 1)
		if err == nil {
			err = p.device.Client.Link().Primary().Drain()
		}
		if err != nil {
			return nil, err
		}
		signalled := time.Now()
		p.signals = p.timeline.Signal()
		awaitUsedRing(ctx, p.gpu)
		times = append(times, float64(time.Since(signalled)))
		if err := event.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// awaitUsedRing spins until the device has answered every command.
func awaitUsedRing(ctx context.Context, gpu *frontend.Driver) {
	for gpu.Held() > 0 && ctx.Err() == nil {
		spin.Yield()
	}
}
