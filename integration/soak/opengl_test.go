package soak

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

const glSide = 32

// A glProgram is a virgl context with one render target. err is the first failure of its commands.
type glProgram struct {
	*soak
	ctx        context.Context
	id, target uint32
	pixels     *frontend.Pages
	err        error
}

func send[M gpu.Message](p *glProgram, kind gpu.Type, body M, tail ...byte) {
	if p.err == nil {
		p.err = p.Do(p.ctx, frontend.Request(p.Fenced(gpu.Header{Type: kind, CtxID: p.id}), body, tail...))
	}
}

func (p *glProgram) submit(words ...uint32) {
	stream, _ := binary.Append(nil, binary.LittleEndian, words) // numbers always have a size
	send(p, gpu.CmdSubmit3D, gpu.Submit3D{Size: uint32(len(stream))}, stream...)
}

func (s *soak) withOpenGL(ctx context.Context, run func(*glProgram) error) error {
	p := &glProgram{soak: s, ctx: ctx, id: s.NewContextID(), target: s.NewResourceID()}
	if p.pixels, p.err = s.Alloc(4 * glSide * glSide); p.err != nil {
		return p.err
	}
	defer p.pixels.Free()
	const renderTarget, createSurface, setFramebuffer, surface = 2, 5<<16 | 8<<8 | 1, 3<<16 | 5, 1
	entries, _ := binary.Append(nil, binary.LittleEndian, p.pixels.Entries()) // as above
	send(p, gpu.CmdCtxCreate, gpu.CtxCreate{})
	send(p, gpu.CmdResourceCreate3D, gpu.ResourceCreate3D{
		ResourceID: p.target, Target: gpu.VirglTargetTexture2D, Format: gpu.FormatB8G8R8X8, Bind: renderTarget,
		Width: glSide, Height: glSide, Depth: 1, ArraySize: 1,
	})
	send(p, gpu.CmdResourceAttachBacking, gpu.ResourceAttachBacking{ResourceID: p.target, NrEntries: uint32(len(p.pixels.Entries()))}, entries...)
	send(p, gpu.CmdCtxAttachResource, gpu.Resource{ResourceID: p.target})
	p.submit(createSurface, surface, p.target, gpu.FormatB8G8R8X8, 0, 0, setFramebuffer, 1, 0, surface)
	if p.err != nil {
		return p.err
	}
	return errors.Join(run(p), s.Do(ctx, gpu.Append(nil, gpu.Header{Type: gpu.CmdCtxDestroy, CtxID: p.id})),
		s.Do(ctx, frontend.Request(s.Fenced(gpu.Header{Type: gpu.CmdResourceUnref}), gpu.Resource{ResourceID: p.target})))
}

// draw clears the target to a shade of blue, and reads it back.
func (p *glProgram) draw(blue uint8) error {
	const clearColour, firstTarget = 8<<16 | 7, 1 << 2
	p.submit(clearColour, firstTarget, 0, 0, math.Float32bits(float32(blue)/255), 0, 0, 0, 0)
	send(p, gpu.CmdTransferFromHost3D, gpu.TransferHost3D{ResourceID: p.target, Box: gpu.Box{W: glSide, H: glSide, D: 1}, Stride: 4 * glSide})
	for pixel := range slices.Chunk(p.pixels.Bytes[:4*glSide*glSide], 4) {
		if p.err == nil && pixel[0] != blue {
			return fmt.Errorf("an OpenGL program read %d in place of %d", pixel[0], blue)
		}
	}
	return p.err
}

// visit is an OpenGL program that draws once. Two in three then do wrong, and must be ended for it.
func (p *glProgram) visit(number int) error {
	if err := p.draw(uint8(number | 1)); err != nil || number%3 == 0 {
		return err
	}
	const unknownCommand, createSubContext = 0xfe, 1<<16 | 29
	words := []uint32{unknownCommand}
	if number%12 == 1 {
		words = nil
		for id := range uint32(100) {
			words = append(words, createSubContext, id+1)
		}
	}
	p.submit(words...)
	return until(p.ctx, "the OpenGL program is ended", func() (bool, error) {
		_, refused := errors.AsType[*frontend.ReplyError](p.draw(1))
		return refused, nil
	})
}
