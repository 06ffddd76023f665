package bench

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/link"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// The sizes of baseline/stage.h and baseline/game.c.
const (
	gridSide, cellSide = 256, 4
	columns            = gridSide / cellSide
	cellSize           = float32(2) / columns
	wide, tall         = 1920, 1080

	appends, queries, queryFrames, layers = 300, 200, 3, 6
)

// A triton draws the frames of baseline/game.c with the bytes that Triton sends: it publishes each
// call by itself, on one small ring.
type triton struct {
	*player
	target, targetView d3d.ID
	// check judges the last frame's picture, given as tight BGRA rows.
	check func(picture []byte) bool
}

func newTriton(ctx context.Context, gpu *frontend.Driver, w work) (*triton, error) {
	name, number, _ := strings.Cut(string(w), ":")
	argument, _ := strconv.Atoi(number) // most works have none
	t := new(triton)
	_, err := openPlayer(ctx, gpu, w, func(p *player) {
		t.player = p
		switch name {
		case "vertices", "unbound":
			t.setUpAppends(argument<<10, name == "unbound")
		case "queries":
			t.setUpQueries()
		case "readback":
			t.setUpReadBack()
		case "layers":
			t.setUpLayers()
		}
	})
	return t, err
}

func (t *triton) play(ctx context.Context, duration time.Duration, turns uint32) (Samples, error) {
	times, err := t.player.play(ctx, duration, turns)
	if err != nil {
		return nil, err
	}
	picture, err := scene.ReadBack(t.device, t.target)
	if err == nil && !t.check(picture[0]) {
		err = fmt.Errorf("the picture of frame %d is wrong", t.frames)
	}
	return times, err
}

func texelOf(view int) uint32 { return uint32(0x010001 + view%50 + view/4<<8) }

func colourOf(first int) uint32 {
	return texelOf(first) + texelOf(first+1) + texelOf(first+2) + texelOf(first+3)
}

func bgra(width, height, bind uint32) d3d.D3D11_TEXTURE2D_DESC {
	return d3d.D3D11_TEXTURE2D_DESC{
		Width: width, Height: height, MipLevels: 1, ArraySize: 1, Format: d3d.DXGI_FORMAT_B8G8R8A8_UNORM,
		SampleDesc: d3d.DXGI_SAMPLE_DESC{Count: 1}, BindFlags: bind,
	}
}

// setStage binds what the C program's function of that name does.
func (t *triton) setStage(target d3d.ID, width, height float32) {
	t.setShaders("ps_textured")
	t.target, t.targetView = target, t.setTarget(target, width, height)
	for i := range views {
		texels := bytes.Repeat(binary.LittleEndian.AppendUint32(nil, texelOf(i)), 4*4)
		t.addView(t.keep(t.device.NewTexture2D(new(bgra(4, 4, d3d.D3D11_BIND_SHADER_RESOURCE)), client.Data{Bytes: texels})))
	}
	t.addSquares(1, 1)
	t.bindStage()
}

// setGrid makes a target whose cells are to have the first colour where lit says so.
func (t *triton) setGrid(lit func(cell int) bool) {
	t.setStage(t.newTexture(d3d.D3D11_BIND_RENDER_TARGET, gridSide), gridSide, gridSide)
	t.check = func(picture []byte) bool {
		for cell := range columns * columns {
			pixel := binary.LittleEndian.Uint32(picture[((gridSide-1-cell/columns*cellSide)*gridSide+cell%columns*cellSide)*4:])
			if lit(cell) && pixel != colourOf(0) || !lit(cell) && pixel != 0 {
				return false
			}
		}
		return true
	}
}

func (t *triton) clear() { t.context.ClearRenderTargetView(t.targetView, new([4]float32)) }

// setUpAppends can keep its buffer from being bound, as the host does where the GPU cannot read
// the guest's memory.
func (t *triton) setUpAppends(size int, unbound bool) {
	const phases = 7
	t.setGrid(func(cell int) bool { return cell < appends*phases && cell%phases == t.frames%phases })
	t.vertices[0] = t.newBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, nil, size)
	t.bindVertices(0)
	t.place(-1, -1, cellSize, cellSize)
	c, stream, used := t.context, t.vertices[0], size
	var memory []byte
	begin := func(how d3d.D3D11_MAP) { memory = t.mapped(stream, how).Bytes }
	end := func() { c.Unmap(stream, 0) }
	if unbound {
		begin, end = t.copiedMaps(stream, size, &memory)
	}
	t.frame = func() {
		t.clear()
		for i := range appends {
			var how d3d.D3D11_MAP = d3d.D3D11_MAP_WRITE_NO_OVERWRITE
			if used+len(corners) > size {
				how, used = d3d.D3D11_MAP_WRITE_DISCARD, 0
			}
			if begin(how); t.err != nil {
				return
			}
			cell := i*phases + t.frames%phases
			x, y := float32(cell%columns), float32(cell/columns)
			appendFloats(memory[used:used], x, y, x, y+1, x+1, y, x+1, y+1)
			end()
			c.DrawIndexed(6, 0, int32(used/8))
			used += len(corners)
		}
	}
}

// copiedMaps returns a Map and an Unmap that always have the host copy the whole buffer.
func (t *triton) copiedMaps(buffer d3d.ID, size int, memory *[]byte) (begin func(d3d.D3D11_MAP), end func()) {
	l := t.device.Client.Link()
	slot, err := l.Maps.Get(l.Primary(), size)
	t.keep(0, err)
	*memory = slot.Bytes
	unmap := transport.Unmap{ContextID: uint64(t.context.ID), ResourceID: uint64(buffer), BlobID: slot.Blob, BlobOffset: slot.Offset, ByteSize: uint64(size)}
	return func(how d3d.D3D11_MAP) {
		if unmap.Access = transport.AccessWrite | transport.AccessNoOverwrite; how == d3d.D3D11_MAP_WRITE_DISCARD {
			unmap.Access = transport.AccessWrite | transport.AccessDiscard
			t.keep(0, l.Primary().Drain()) // there is only one slot
		}
	}, func() { link.Send(l.Primary(), 0, unmap) }
}

func (t *triton) setUpQueries() {
	t.setGrid(func(cell int) bool { return cell < queries })
	var ids [queryFrames][queries]d3d.ID
	for i := range queryFrames * queries {
		ids[i/queries][i%queries] = t.keep(t.device.NewQuery(d3d.D3D11_QUERY_OCCLUSION))
	}
	c, result := t.context, make([]byte, 8)
	width := func(i, frame int) int { return 1 + (i+frame)%cellSide }
	t.frame = func() {
		for i, old := 0, t.frames-(queryFrames-1); i < queries && old >= 0 && t.err == nil; i++ {
			t.keep(0, c.WaitData(ids[old%queryFrames][i], result))
			if got := binary.LittleEndian.Uint64(result); got != uint64(width(i, old)*cellSide) {
				t.keep(0, fmt.Errorf("query %d of frame %d counted %d samples", i, old, got))
			}
		}
		t.clear()
		for i, id := range ids[t.frames%queryFrames] {
			t.place(float32(i%columns)*cellSize-1, float32(i/columns)*cellSize-1, float32(width(i, t.frames))*cellSize/cellSide, cellSize)
			c.Begin(id)
			c.DrawIndexed(6, 0, 0)
			c.End(id)
		}
	}
}

func (t *triton) setUpReadBack() {
	t.setStage(t.keep(t.device.NewTexture2D(new(bgra(wide, tall, d3d.D3D11_BIND_RENDER_TARGET)))), wide, tall)
	t.place(-1, -1, 2, 2)
	desc := bgra(wide, tall, 0)
	desc.Usage, desc.CPUAccessFlags = d3d.D3D11_USAGE_STAGING, d3d.D3D11_CPU_ACCESS_READ
	c, staging, read := t.context, t.keep(t.device.NewTexture2D(&desc)), make([]byte, wide*tall*4)
	t.check = func(picture []byte) bool {
		return bytes.Equal(picture, read) && binary.LittleEndian.Uint32(read) == colourOf(t.frames*4%views)
	}
	t.frame = func() {
		c.PSSetShaderResources(0, 4, t.views[t.frames*4%views:][:4])
		c.DrawIndexed(6, 0, 0)
		c.CopyResource(staging, t.target)
		m := t.mapped(staging, d3d.D3D11_MAP_READ)
		for y := 0; y < tall && t.err == nil; y++ {
			copy(read[y*wide*4:][:wide*4], m.Bytes[y*int(m.RowPitch):])
		}
		c.Unmap(staging, 0)
	}
}

func (t *triton) setUpLayers() {
	desc := bgra(wide, tall, d3d.D3D11_BIND_RENDER_TARGET|d3d.D3D11_BIND_SHADER_RESOURCE)
	desc.MiscFlags = transport.MiscLinearExport
	primary, err := t.device.NewSharedTexture(desc)
	if t.keep(0, err); err != nil {
		return
	}
	t.setStage(primary.ID, wide, tall)
	t.place(-1, -1, 2, 2)
	var blend d3d.D3D11_BLEND_DESC
	blend.RenderTarget[0] = d3d.D3D11_RENDER_TARGET_BLEND_DESC{
		BlendEnable: 1, SrcBlend: d3d.D3D11_BLEND_BLEND_FACTOR, DestBlend: d3d.D3D11_BLEND_INV_BLEND_FACTOR, BlendOp: d3d.D3D11_BLEND_OP_ADD,
		SrcBlendAlpha: d3d.D3D11_BLEND_ONE, DestBlendAlpha: d3d.D3D11_BLEND_ZERO, BlendOpAlpha: d3d.D3D11_BLEND_OP_ADD, RenderTargetWriteMask: 0xF,
	}
	state := t.create(func(id *d3d.ID) d3d.HRESULT { return t.device.CreateBlendState(&blend, id) })
	t.context.OMSetBlendState(state, &[4]float32{0.5, 0.5, 0.5, 0.5}, math.MaxUint32)
	first := func(layer int) int { return (t.frames + layer) * 28 % views }
	t.frame = func() {
		t.clear()
		for layer := range layers {
			t.context.PSSetShaderResources(0, 4, t.views[first(layer):][:4])
			t.context.DrawIndexed(6, 0, 0)
		}
	}
	t.check = func(picture []byte) bool {
		// What counts is the memory that the screen would show.
		if shown := primary.Blob.Bytes(); shown != nil {
			picture = shown
		}
		for channel, got := range picture[:3] {
			var want float64
			for layer := range layers {
				want = (want + float64(uint8(colourOf(first(layer))>>(8*channel)))) / 2
			}
			if math.Abs(float64(got)-want) > 2.5 {
				return false
			}
		}
		return true
	}
}
