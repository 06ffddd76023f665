package device_test

import (
	"encoding/binary"
	"errors"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// script frames commands for FuzzCommands: a 16-bit length before each.
func script(requests ...[]byte) (s []byte) {
	for _, r := range requests {
		s = append(binary.LittleEndian.AppendUint16(s, uint16(len(r))), r...)
	}
	return s
}

// FuzzCommands checks that each command is answered once, and that nothing is
// left after a reset. Its renderers and its copier fail as they start.
func FuzzCommands(f *testing.F) {
	const exported, onGPU = 7, 8
	for _, c := range malformedCommands() {
		f.Add(script(c.request))
	}
	f.Add(script(copyRegion(virglCtx, res2D, 1, 2, res3D, rect(3, 4, 5, 6)), transfer3D(gpu.CmdTransferFromHost3D, res3D, rect(1, 1, 9, 9), 8, 4)))
	f.Add(script(copyRegion(virglCtx, exported, 0, 0, onGPU, whole), unref(exported), destroy(virglCtx), setScanoutBlob(onGPU, 1, 32, 32, 128, 0), flush(onGPU, whole)))
	f.Add(script(virgl(virglCtx, 0x000a0031, resGuest, 67, 0, 32, 32, 0, 0, 0, 128, 0), copyRegion(virglCtx, res2D, 0, 0, resGuest, whole)))
	f.Add(script(setScanoutBlob(resMapped, 3, 16, 16, 64, 4), flush(resMapped, whole), unref(resMapped), mapBlob(resUnmapped, page)))
	f.Add(script(fenced(submit(neptuneCtx, 1, 2), 32, 1), bare(gpu.CmdGetDisplayInfo, 0), request(gpu.CmdGetEDID, 0, gpu.GetEDID{})))
	f.Add(script(create2D(9, 1, 64, 64), request(gpu.CmdUpdateCursor, 0, gpu.UpdateCursor{ResourceID: 9})))

	f.Fuzz(func(t *testing.T, input []byte) {
		g, m := withMock(t, device.Limits{Memory: 2*device.ProcessReserve + 8<<20})
		const exporter = 3
		p := g.start(m, exporter)
		m.broken = errors.New("broken")
		furnish(g)
		g.share(p, exporter, exported, texture(t, pattern(1), 32, 32))
		g.share(p, exporter, onGPU, opaqueTexture(t, pattern(2), 32, 32))
		g.do(destroy(exporter), attach(virglCtx, exported), attach(virglCtx, onGPU))

		var sent []*command
		for len(input) >= 2 {
			n := min(int(binary.LittleEndian.Uint16(input)), len(input)-2)
			request, queue := input[2:2+n], g.Control
			if n > 1 && request[1] == byte(gpu.CmdUpdateCursor>>8) {
				queue = g.Cursor
			}
			sent, input = append(sent, g.sendTo(queue, request, page)), input[2+n:]
		}
		for _, c := range sent {
			if h, _ := c.wait(t); h.Type < gpu.OKNoData || h.Type > gpu.ErrInvalidParameter {
				t.Fatalf("reply of %v", h.Type)
			}
		}
		g.Reset()
		if info := g.Info(); info.Memory != 0 || info.Mapped != 0 {
			t.Fatalf("after a reset: %+v", info)
		}
	})
}
