package bench

import (
	"bytes"
	"context"
	"embed"
	"encoding/binary"
	"errors"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

//go:embed shaders/*.dxbc
var shaders embed.FS

// A work is what one frame does. baseline/baseline.c makes the same calls, and
// the two must change together.
type work string

const (
	workDraws    work = "draws"
	workBare     work = "bare"
	workBurst    work = "burst"
	workHeavy    work = "heavy"
	workBuffers  work = "buffers"
	workTextures work = "textures"
	workOne      work = "one"
	workFence    work = "fence"
)

const (
	vertexBuffers, indexBuffers, views = 100, 50, 200

	drawsPerFrame, bareDraws = 5000, 50000
	// Encoding a bare draw and publishing it cost a driver more than the draw costs
	// DXVK. Only with so many encoded ahead and published at once is the host the
	// slower end.
	burstDraws = 100

	uploads, uploadSide = 16, 512
	uploadBytes         = uploadSide * uploadSide * 4

	framesInFlight = 2
)

// A player does a work through Nereid, as a guest's program would.
type player struct {
	work     work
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
		p.setUp()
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
	return p.keep(p.device.NewTexture2D(&d3d.D3D11_TEXTURE2D_DESC{
		Width: side, Height: side, MipLevels: 1, ArraySize: 1, Format: d3d.DXGI_FORMAT_B8G8R8A8_UNORM,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: bind,
	}))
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

func (p *player) setTarget(texture d3d.ID, width, height float32) {
	view := p.create(func(id *d3d.ID) d3d.HRESULT { return p.device.CreateRenderTargetView(texture, nil, id) })
	p.context.OMSetRenderTargets(1, []d3d.ID{view}, 0)
	p.context.RSSetViewports(1, []d3d.D3D11_VIEWPORT{{Width: width, Height: height, MaxDepth: 1}})
}

var (
	corners   = appendFloats(nil, 0, 0, 0, 1, 1, 0, 1, 1)
	triangles = []byte{0, 0, 1, 0, 2, 0, 2, 0, 1, 0, 3, 0}
)

func appendFloats(b []byte, values ...float32) []byte {
	for _, v := range values {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(v))
	}
	return b
}

func (p *player) setUp() {
	if p.work != workHeavy {
		p.setShaders("ps_textured")
		p.setTarget(p.newTexture(d3d.D3D11_BIND_RENDER_TARGET|d3d.D3D11_BIND_SHADER_RESOURCE, 256), 256, 256)
	} else if p.chain, p.err = p.device.NewSwapChain(client.SwapChainConfig{Width: 1920, Height: 1080}); p.err == nil {
		p.setShaders("ps_heavy")
		p.setTarget(p.chain.BackBuffer, 1920, 1080)
	}
	p.vertices, p.indices, p.views = make([]d3d.ID, 1), make([]d3d.ID, 1), make([]d3d.ID, 4)
	side := uint32(4)
	switch p.work {
	case workDraws:
		p.vertices, p.indices, p.views = make([]d3d.ID, vertexBuffers), make([]d3d.ID, indexBuffers), make([]d3d.ID, views)
	case workBurst:
		draw := transport.Header{Type: new(msg.ID3D11DeviceContext_Draw).Op(), ObjectID: uint64(p.context.ID), Size: transport.HeaderSize + 8}
		p.upload = bytes.Repeat(append(draw.Append(nil), 3, 0, 0, 0, 0, 0, 0, 0), burstDraws)
	case workTextures:
		side = uploadSide
		fallthrough
	case workBuffers:
		p.upload = bytes.Repeat([]byte{1}, uploads*uploadBytes)
		for i := range uploads {
			copy(p.upload[i*uploadBytes:], corners)
		}
	}
	for i := range p.vertices {
		p.vertices[i] = p.newBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, corners, len(corners))
	}
	for i := range p.indices {
		p.indices[i] = p.newBuffer(d3d.D3D11_BIND_INDEX_BUFFER, triangles, len(triangles))
	}
	for i := range p.views {
		p.uploaded = p.newTexture(d3d.D3D11_BIND_SHADER_RESOURCE, side)
		p.views[i] = p.create(func(id *d3d.ID) d3d.HRESULT { return p.device.CreateShaderResourceView(p.uploaded, nil, id) })
	}
	if p.work == workBuffers {
		p.uploaded = p.newBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, nil, uploadBytes)
		p.vertices[0] = p.uploaded
	}
	p.constants = p.newBuffer(d3d.D3D11_BIND_CONSTANT_BUFFER, nil, 64)
	p.context.VSSetConstantBuffers(0, 1, []d3d.ID{p.constants})
	p.context.PSSetConstantBuffers(0, 1, []d3d.ID{p.constants})
	p.context.PSSetShaderResources(0, 4, p.views[:4])
	p.context.IASetIndexBuffer(p.indices[0], d3d.DXGI_FORMAT_R16_UINT, 0)
	p.bindVertices(0)
	p.place(0, 0, 0.02)
}

var vertexStride, vertexOffset = []uint32{8}, []uint32{0}

func (p *player) bindVertices(i int) {
	p.context.IASetVertexBuffers(0, 1, p.vertices[i:i+1], vertexStride, vertexOffset)
}

func (p *player) writeBuffer(buffer d3d.ID, data []byte) {
	mapped, hr := p.context.Map(buffer, 0, d3d.D3D11_MAP_WRITE_DISCARD, 0)
	if hr.Failed() {
		p.keep(0, p.device.Client.Check(hr))
		return
	}
	copy(mapped.Bytes, data)
	p.context.Unmap(buffer, 0)
}

func (p *player) place(x, y, size float32) {
	var quad [64]byte
	binary.LittleEndian.AppendUint32(appendFloats(quad[:0], x, y, size, size), p.turns)
	p.writeBuffer(p.constants, quad[:])
}

func (p *player) source(i int) []byte { return p.upload[i%int(p.turns)*uploadBytes:][:uploadBytes] }

func (p *player) frame() {
	c := p.context
	switch p.work {
	case workDraws:
		for i := range drawsPerFrame {
			p.bindVertices(i % vertexBuffers)
			c.IASetIndexBuffer(p.indices[i%indexBuffers], d3d.DXGI_FORMAT_R16_UINT, 0)
			c.PSSetShaderResources(0, 4, p.views[i*4%views:][:4])
			p.place(float32(i%100)/50-1, float32(i/100)/25-1, 0.02)
			c.DrawIndexed(6, 0, 0)
		}
	case workBare:
		for range bareDraws {
			c.Draw(3, 0)
		}
	case workBurst:
		for range bareDraws / burstDraws {
			p.device.Client.Link().Primary().Write(p.upload)
		}
	case workHeavy:
		p.place(-1, -1, 2)
		c.DrawIndexed(6, 0, 0)
	case workBuffers:
		for i := range uploads {
			p.writeBuffer(p.uploaded, p.source(i))
			c.Draw(3, 0)
		}
	case workTextures:
		for i := range uploads {
			p.keep(0, c.Update(p.uploaded, 0, nil, client.Data{Bytes: p.source(i), RowPitch: uploadSide * 4}).Err())
			c.Draw(3, 0)
		}
	case workOne:
		c.Draw(3, 0)
	case workFence:
	}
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
		for p.gpu.Held() > 0 && ctx.Err() == nil {
			_, _, _ = unix.Syscall(unix.SYS_SCHED_YIELD, 0, 0, 0) // it cannot fail
		}
		times = append(times, float64(time.Since(signalled)))
		if err := event.Wait(ctx); err != nil {
			return nil, err
		}
	}
	return times, nil
}
