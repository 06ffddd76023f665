package frontend

import (
	"context"
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// Surface is a 2D resource of XRGB8888 pixels.
type Surface struct {
	// Pixels is the backing, in guest RAM.
	Pixels []byte

	driver *Driver
	id     uint32
	whole  virtiogpu.Rect
}

// NewSurface makes a surface, which lasts until the device is reset, and shows it on the first output.
func (d *Driver) NewSurface(ctx context.Context, width, height uint32) (*Surface, error) {
	s, err := d.newSurface(ctx, width, height)
	if err != nil {
		return nil, err
	}
	return s, d.Do(ctx, s.setScanout(0))
}

// NewSolid makes a surface of one XRGB8888 colour, which lasts until the device is reset.
func (d *Driver) NewSolid(ctx context.Context, width, height, colour uint32) (*Surface, error) {
	s, err := d.newSurface(ctx, width, height)
	if err != nil {
		return nil, err
	}
	binary.LittleEndian.PutUint32(s.Pixels, colour)
	for filled := 4; filled < len(s.Pixels); filled *= 2 {
		copy(s.Pixels[filled:], s.Pixels[:filled])
	}
	return s, d.Do(ctx, s.Transfer(s.whole))
}

func (d *Driver) newSurface(ctx context.Context, width, height uint32) (*Surface, error) {
	pages, err := d.Alloc(4 * int(width) * int(height))
	if err != nil {
		return nil, err
	}
	s := &Surface{Pixels: pages.Bytes, driver: d, id: d.NewResourceID(), whole: virtiogpu.Rect{Width: width, Height: height}}
	entries := pages.Entries()
	attach := Request(virtiogpu.Header{Type: virtiogpu.CmdResourceAttachBacking},
		virtiogpu.ResourceAttachBacking{ResourceID: s.id, NrEntries: uint32(len(entries))})
	for _, e := range entries {
		attach = virtiogpu.Append(attach, e)
	}
	for _, request := range [][]byte{
		Request(virtiogpu.Header{Type: virtiogpu.CmdResourceCreate2D},
			virtiogpu.ResourceCreate2D{ResourceID: s.id, Format: virtiogpu.FormatB8G8R8X8, Width: width, Height: height}),
		attach,
	} {
		if err := d.Do(ctx, request); err != nil {
			pages.Free()
			return nil, err
		}
	}
	return s, nil
}

// Transfer returns the command that copies r from the backing to the host.
func (s *Surface) Transfer(r virtiogpu.Rect) []byte {
	offset := 4 * (uint64(r.Y)*uint64(s.whole.Width) + uint64(r.X))
	return Request(virtiogpu.Header{Type: virtiogpu.CmdTransferToHost2D}, virtiogpu.TransferToHost2D{Rect: r, Offset: offset, ResourceID: s.id})
}

func (s *Surface) setScanout(output uint32) []byte {
	return Request(virtiogpu.Header{Type: virtiogpu.CmdSetScanout}, virtiogpu.SetScanout{Rect: s.whole, ScanoutID: output, ResourceID: s.id})
}

// Present transfers and flushes the whole surface, and waits for both replies.
func (s *Surface) Present(ctx context.Context) error { return s.Update(ctx, s.whole) }

// Update transfers and flushes a part of the surface, and waits for both replies.
func (s *Surface) Update(ctx context.Context, r virtiogpu.Rect) error {
	return s.flushAfter(ctx, s.Transfer(r), r)
}

// Flip puts the surface on an output and flushes it, and waits for both replies.
func (s *Surface) Flip(ctx context.Context, output uint32) error {
	return s.flushAfter(ctx, s.setScanout(output), s.whole)
}

func (s *Surface) flushAfter(ctx context.Context, request []byte, r virtiogpu.Rect) error {
	first := s.driver.Send(ControlQueue, request, virtiogpu.HeaderSize)
	flush := Request(virtiogpu.Header{Type: virtiogpu.CmdResourceFlush}, virtiogpu.ResourceFlush{Rect: r, ResourceID: s.id})
	if err := s.driver.Do(ctx, flush); err != nil {
		return err
	}
	_, err := first.Result(ctx)
	return err
}

// Scribble changes every row, so that no back end can skip any of the next frame.
func (s *Surface) Scribble() {
	for i := 0; i < len(s.Pixels); i += 4 * int(s.whole.Width) {
		s.Pixels[i]++
	}
}
