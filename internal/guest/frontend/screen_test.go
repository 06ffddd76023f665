package frontend

import (
	"testing"

	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
)

// FuzzScreen sends one display message to an output of 4 by 4 pixels.
func FuzzScreen(f *testing.F) {
	f.Add(uint32(vhostmsg.GPUUpdate), append(vhostmsg.Encode(vhostmsg.Update{X: 3, Y: 3, Width: 1, Height: 1}), 1, 2, 3, 4))
	f.Add(uint32(vhostmsg.GPUUpdate), vhostmsg.Encode(vhostmsg.Update{X: 1<<32 - 1, Width: 2, Height: 1 << 31}))
	f.Add(uint32(vhostmsg.GPUScanout), vhostmsg.Encode(vhostmsg.Scanout{Width: 1 << 31, Height: 2}))
	f.Add(uint32(vhostmsg.GPUCursorUpdate), vhostmsg.Encode(vhostmsg.CursorUpdate{HotX: 9}))
	f.Add(uint32(vhostmsg.GPUShmBuffer), vhostmsg.Encode(vhostmsg.ShmBuffer{Index: 4}))
	f.Add(uint32(vhostmsg.GPUShmFrame), vhostmsg.Encode(vhostmsg.ShmFrame{Count: 1}))
	f.Fuzz(func(t *testing.T, request uint32, payload []byte) {
		s := new(Screen)
		if _, err := s.handle(vhostmsg.GPUScanout, vhostmsg.Encode(vhostmsg.Scanout{Width: 4, Height: 4}), nil); err != nil {
			t.Fatal(err)
		}
		_, err := s.handle(vhostmsg.Request(request), payload, nil)
		if c := s.outputs[0]; len(c.pixels) != 4*c.size.X*c.size.Y || err != nil && s.stats.Updates != 0 {
			t.Fatalf("%d bytes for %v after %d updates and %v", len(c.pixels), c.size, s.stats.Updates, err)
		}
	})
}
