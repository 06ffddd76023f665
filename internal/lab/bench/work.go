package bench

import (
	"bytes"
	"embed"
	"encoding/binary"
	"math"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

//go:embed shaders/*.dxbc
var shaders embed.FS

// A work is what one frame does. The program in baseline/ makes the same calls, and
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
	p.frame = p.basicFrame
	if p.work != workHeavy {
		p.setShaders("ps_textured")
		p.setTarget(p.newTexture(d3d.D3D11_BIND_RENDER_TARGET|d3d.D3D11_BIND_SHADER_RESOURCE, 256), 256, 256)
	} else if p.chain, p.err = p.device.NewSwapChain(client.SwapChainConfig{Width: 1920, Height: 1080}); p.err == nil {
		p.setShaders("ps_heavy")
		p.setTarget(p.chain.BackBuffer, 1920, 1080)
	}
	vertexCount, indexCount, viewCount, side := 1, 1, 4, uint32(4)
	switch p.work {
	case workDraws:
		vertexCount, indexCount, viewCount = vertexBuffers, indexBuffers, views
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
	p.addSquares(vertexCount, indexCount)
	for range viewCount {
		p.uploaded = p.newTexture(d3d.D3D11_BIND_SHADER_RESOURCE, side)
		p.addView(p.uploaded)
	}
	if p.work == workBuffers {
		p.uploaded = p.newBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, nil, uploadBytes)
		p.vertices[0] = p.uploaded
	}
	p.bindStage()
}

func (p *player) addSquares(vertexCount, indexCount int) {
	for range vertexCount {
		p.vertices = append(p.vertices, p.newBuffer(d3d.D3D11_BIND_VERTEX_BUFFER, corners, len(corners)))
	}
	for range indexCount {
		p.indices = append(p.indices, p.newBuffer(d3d.D3D11_BIND_INDEX_BUFFER, triangles, len(triangles)))
	}
}

func (p *player) addView(texture d3d.ID) {
	p.views = append(p.views, p.create(func(id *d3d.ID) d3d.HRESULT { return p.device.CreateShaderResourceView(texture, nil, id) }))
}

func (p *player) bindStage() {
	p.constants = p.newBuffer(d3d.D3D11_BIND_CONSTANT_BUFFER, nil, 64)
	p.context.VSSetConstantBuffers(0, 1, []d3d.ID{p.constants})
	p.context.PSSetConstantBuffers(0, 1, []d3d.ID{p.constants})
	p.context.PSSetShaderResources(0, 4, p.views[:4])
	p.context.IASetIndexBuffer(p.indices[0], d3d.DXGI_FORMAT_R16_UINT, 0)
	p.bindVertices(0)
	p.place(0, 0, 0.02, 0.02)
}

var vertexStride, vertexOffset = []uint32{8}, []uint32{0}

func (p *player) bindVertices(i int) {
	p.context.IASetVertexBuffers(0, 1, p.vertices[i:i+1], vertexStride, vertexOffset)
}

// mapped gives no bytes if the map fails.
func (p *player) mapped(resource d3d.ID, how d3d.D3D11_MAP) client.Data {
	data, hr := p.context.Map(resource, 0, how, 0)
	if hr.Failed() {
		p.keep(0, p.device.Client.Check(hr))
	}
	return data
}

func (p *player) writeBuffer(buffer d3d.ID, data []byte) {
	copy(p.mapped(buffer, d3d.D3D11_MAP_WRITE_DISCARD).Bytes, data)
	p.context.Unmap(buffer, 0)
}

func (p *player) place(x, y, width, height float32) {
	var quad [64]byte
	binary.LittleEndian.AppendUint32(appendFloats(quad[:0], x, y, width, height), p.turns)
	p.writeBuffer(p.constants, quad[:])
}

func (p *player) source(i int) []byte { return p.upload[i%int(p.turns)*uploadBytes:][:uploadBytes] }

func (p *player) basicFrame() {
	c := p.context
	switch p.work {
	case workDraws:
		for i := range drawsPerFrame {
			p.bindVertices(i % vertexBuffers)
			c.IASetIndexBuffer(p.indices[i%indexBuffers], d3d.DXGI_FORMAT_R16_UINT, 0)
			c.PSSetShaderResources(0, 4, p.views[i*4%views:][:4])
			p.place(float32(i%100)/50-1, float32(i/100)/25-1, 0.02, 0.02)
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
		p.place(-1, -1, 2, 2)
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
