package frontend

import (
	"context"

	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// Surface is a 2D resource of XRGB8888 pixels on the first output.
type Surface struct {
	// Pixels is the backing, in guest RAM.
	Pixels []byte

	driver *Driver
	id     uint32
	whole  virtiogpu.Rect
}

// NewSurface makes a surface, which lasts until the device is reset, and shows it.
func (d *Driver) NewSurface(ctx context.Context, width, height uint32) (*Surface, error) {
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
		Request(virtiogpu.Header{Type: virtiogpu.CmdSetScanout}, virtiogpu.SetScanout{Rect: s.whole, ResourceID: s.id}),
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

// Present transfers and flushes the whole surface, and waits for both replies.
func (s *Surface) Present(ctx context.Context) error {
	transfer := s.driver.Send(ControlQueue, s.Transfer(s.whole), virtiogpu.HeaderSize)
	flush := Request(virtiogpu.Header{Type: virtiogpu.CmdResourceFlush}, virtiogpu.ResourceFlush{Rect: s.whole, ResourceID: s.id})
	if err := s.driver.Do(ctx, flush); err != nil {
		return err
	}
	_, err := transfer.Result(ctx)
	return err
}

// Scribble changes every row, so that no back end can skip any of the next frame.
func (s *Surface) Scribble() {
	for i := 0; i < len(s.Pixels); i += 4 * int(s.whole.Width) {
		s.Pixels[i]++
	}
}
