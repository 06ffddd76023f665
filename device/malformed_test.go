package device_test

import (
	"math"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nereid-gpu/nereid/device"
	gpu "github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

// What furnish makes.
const (
	neptuneCtx = 1
	virglCtx   = 2

	res2D       = 1 // 32x32 with backing, on screen
	res3D       = 2 // 32x32 with backing
	resBare     = 3 // 32x32 without
	resMapped   = 4 // a host blob of two pages at offset page
	resUnmapped = 5
	resGuest    = 6 // a guest blob of one page
	unknown     = 99
)

var whole = rect(0, 0, 32, 32)

func furnish(g *guest) {
	g.surface(create2D, res2D, 32, 32, pattern(1))
	g.surface(create3D, res3D, 32, 32, pattern(2))
	g.do(
		createContext(neptuneCtx, neptune, "game.exe"), createContext(virglCtx, 2, "virgl-gdi-blt"),
		create2D(resBare, gpu.FormatB8G8R8A8, 32, 32),
		hostBlob(neptuneCtx, resMapped, 0, 2*page), mapBlob(resMapped, page), hostBlob(neptuneCtx, resUnmapped, 0, page),
		guestBlob(resGuest, page, g.alloc(page).entries...),
		attach(virglCtx, res2D), attach(virglCtx, res3D), attach(virglCtx, resUnmapped), attach(virglCtx, resGuest),
		setScanout(0, res2D, whole), flush(res2D, whole),
	)
}

type malformed struct {
	name    string
	request []byte
	want    gpu.Type
}

func malformedCommands() []malformed {
	const (
		bgra              = gpu.FormatB8G8R8A8
		badRes, badCtx    = gpu.ErrInvalidResourceID, gpu.ErrInvalidContextID
		badParam, tooMuch = gpu.ErrInvalidParameter, gpu.ErrOutOfMemory
		toHost, fromHost  = gpu.CmdTransferToHost3D, gpu.CmdTransferFromHost3D
	)
	inRAM := gpu.MemEntry{Addr: ramBase, Length: page}
	blob := func(b gpu.ResourceCreateBlob) []byte {
		b.ResourceID = unknown
		return request(gpu.CmdResourceCreateBlob, neptuneCtx, b)
	}
	return []malformed{
		{"nothing", nil, gpu.ErrUnspec},
		{"half a header", bare(gpu.CmdResourceUnref, 0)[:12], gpu.ErrUnspec},
		{"unknown command", bare(0x4242, 0), gpu.ErrUnspec},
		{"cursor command", request(gpu.CmdMoveCursor, 0, gpu.UpdateCursor{}), gpu.ErrUnspec},
		{"short body", create2D(unknown, bgra, 1, 1)[:36], badParam},
		{"timeline 64", fenced(submit(neptuneCtx), 64, 1), badParam},

		{"resource id 0", create2D(0, bgra, 1, 1), badRes},
		{"reused id, 2D", create2D(res3D, bgra, 1, 1), badRes},
		{"reused id, 3D", create3D(res2D, bgra, 1, 1), badRes},
		{"reused id, blob", hostBlob(neptuneCtx, res2D, 0, page), badRes},
		{"unref unknown", unref(unknown), badRes},
		{"flush unknown", flush(unknown, whole), badRes},
		{"transfer unknown", transfer2D(unknown, whole, 0), badRes},
		{"3D transfer unknown", transfer3D(toHost, unknown, whole, 0, 0), badRes},
		{"backing for unknown", attachBacking(unknown, inRAM), badRes},
		{"detach backing of unknown", named(gpu.CmdResourceDetachBacking, 0, unknown), badRes},
		{"UUID of unknown", named(gpu.CmdResourceAssignUUID, 0, unknown), badRes},
		{"map unknown", mapBlob(unknown, 0), badRes},
		{"unmap unknown", unmapBlob(unknown), badRes},
		{"attach unknown", attach(neptuneCtx, unknown), badRes},
		{"scan out unknown", setScanout(0, unknown, whole), badRes},
		{"scan out unknown blob", setScanoutBlob(unknown, bgra, 16, 16, 64, 0), badRes},

		{"context id 0", createContext(0, neptune, ""), badCtx},
		{"reused context id", createContext(virglCtx, neptune, ""), badCtx},
		{"submit to unknown", submit(unknown, 1), badCtx},
		{"fence of unknown", fenced(submit(unknown), 32, 1), badCtx},
		{"attach to unknown", attach(unknown, res2D), badCtx},
		{"detach from unknown", detach(unknown, res2D), badCtx},
		{"blob of unknown", hostBlob(unknown, unknown, 0, page), badCtx},
		{"capset not served", createContext(unknown, 4, ""), badParam},
		{"unknown context flag", createContext(unknown, neptune|0x100, ""), badParam},
		{"name too long", request(gpu.CmdCtxCreate, unknown, gpu.CtxCreate{NameLen: 65}), badParam},
		{"submit longer than it is", request(gpu.CmdSubmit3D, neptuneCtx, gpu.Submit3D{Size: 8}, 1, 2, 3), badParam},
		{"capset index", request(gpu.CmdGetCapsetInfo, 0, gpu.GetCapsetInfo{CapsetIndex: 2}), badParam},
		{"capset id", request(gpu.CmdGetCapset, 0, gpu.GetCapset{CapsetID: 1}), badParam},
		{"capset version", request(gpu.CmdGetCapset, 0, gpu.GetCapset{CapsetID: neptune, Version: 1}), badParam},

		{"unknown format", create2D(unknown, 5, 1, 1), badParam},
		{"no width", create2D(unknown, bgra, 0, 1), badParam},
		{"size that overflows", create2D(unknown, bgra, 1<<30, 4), badParam},
		{"surface too large", create2D(unknown, bgra, 16384, 16384), tooMuch},
		{"3D buffer", request(gpu.CmdResourceCreate3D, 0, gpu.ResourceCreate3D{ResourceID: unknown, Format: bgra, Width: 1, Height: 1}), badParam},

		{"backing below RAM", attachBacking(resBare, inRAM, gpu.MemEntry{Length: page}), badParam},
		{"backing past RAM", attachBacking(resBare, gpu.MemEntry{Addr: ramBase + ramSize - 1, Length: 2}), badParam},
		{"backing that wraps", attachBacking(resBare, gpu.MemEntry{Addr: math.MaxUint64, Length: page}), badParam},
		{"no entries", attachBacking(resBare), badParam},
		{"missing entries", request(gpu.CmdResourceAttachBacking, 0, gpu.ResourceAttachBacking{ResourceID: resBare, NrEntries: 1 << 28}), badParam},
		{"backing twice", attachBacking(res2D, inRAM), gpu.ErrUnspec},
		{"backing for a host blob", attachBacking(resMapped, inRAM), badParam},
		{"detach absent backing", named(gpu.CmdResourceDetachBacking, 0, resBare), gpu.ErrUnspec},

		{"transfer without backing", transfer2D(resBare, whole, 0), gpu.ErrUnspec},
		{"transfer past the edge", transfer2D(res2D, rect(1, 0, 32, 32), 0), badParam},
		{"transfer that wraps", transfer2D(res2D, rect(math.MaxUint32, 0, 2, 1), 0), badParam},
		{"transfer past the backing", transfer2D(res2D, whole, 1), badParam},
		{"transfer offset that wraps", transfer2D(res2D, whole, math.MaxUint64-8), badParam},
		{"transfer to a host blob", transfer2D(resMapped, rect(0, 0, 0, 0), 0), badParam},
		{"read-back past the backing", transfer3D(fromHost, res3D, whole, 0, 132), badParam},
		{"read-back stride that overflows", transfer3D(fromHost, res3D, whole, 0, math.MaxUint32), badParam},
		{"transfer of level 1", request(toHost, 0, gpu.TransferHost3D{ResourceID: res3D, Level: 1}), badParam},
		{"flush past the edge", flush(res2D, rect(0, 31, 1, 2)), badParam},

		{"unknown output", setScanout(1, res2D, whole), gpu.ErrInvalidScanoutID},
		{"EDID of unknown output", request(gpu.CmdGetEDID, 0, gpu.GetEDID{Scanout: 1}), gpu.ErrInvalidScanoutID},
		{"empty scan-out", setScanout(0, res3D, rect(0, 0, 0, 32)), badParam},
		{"oversized scan-out", setScanout(0, res3D, rect(0, 0, 33, 32)), badParam},
		{"scan-out of an undescribed blob", setScanout(0, resMapped, whole), badParam},
		{"blob scan-out of 2D", setScanoutBlob(res3D, bgra, 16, 16, 64, 0), badParam},
		{"blob scan-out under 16", setScanoutBlob(resMapped, bgra, 15, 16, 64, 0), badParam},
		{"blob scan-out past the blob", setScanoutBlob(resMapped, bgra, 32, 64, 128, 4), badParam},
		{"blob scan-out past guest memory", setScanoutBlob(resGuest, bgra, 32, 33, 128, 0), badParam},
		{"blob scan-out with a short stride", setScanoutBlob(resMapped, bgra, 32, 32, 124, 0), badParam},
		{"blob scan-out that overflows", setScanoutBlob(resMapped, bgra, 32, 32, math.MaxUint32, math.MaxUint32), badParam},

		{"empty blob", hostBlob(neptuneCtx, unknown, 0, 0), badParam},
		{"blob size that overflows", hostBlob(neptuneCtx, unknown, 0, math.MaxUint64), badParam},
		{"blob too large", hostBlob(neptuneCtx, unknown, 0, 1<<62), tooMuch},
		{"blob never exported", hostBlob(neptuneCtx, unknown, 7, page), badParam},
		{"blob beyond its backing", guestBlob(unknown, page+1, inRAM), badParam},
		{"unknown blob memory", blob(gpu.ResourceCreateBlob{BlobMem: 9, Size: page}), badParam},
		{"unknown blob flag", blob(gpu.ResourceCreateBlob{BlobMem: gpu.BlobMemHost3D, BlobFlags: 8, Size: page}), badParam},
		{"map 2D", mapBlob(res2D, 0), badParam},
		{"map twice", mapBlob(resMapped, 8*page), badParam},
		{"map over another", mapBlob(resUnmapped, 2*page), badParam},
		{"map off a page", mapBlob(resUnmapped, 8*page+1), badParam},
		{"map past the window", mapBlob(resUnmapped, windowSize), badParam},
		{"map offset that wraps", mapBlob(resUnmapped, math.MaxUint64-page+1), badParam},
		{"unmap what is not mapped", unmapBlob(resUnmapped), badParam},

		{"virgl draw", virgl(virglCtx, 0x00010008, 0), badParam},
		{"virgl cut short", virgl(virglCtx, 0x000d0011, res2D), badParam},
		{"virgl in odd bytes", submit(virglCtx, 0, 0), badParam},
		{"copy from unattached", copyRegion(virglCtx, res2D, 0, 0, resBare, whole), badRes},
		{"copy past the source", copyRegion(virglCtx, res2D, 0, 0, res3D, rect(1, 1, 32, 32)), badParam},
		{"copy past the target", copyRegion(virglCtx, res2D, math.MaxUint32, 0, res3D, whole), badParam},
		{"copy from an undescribed blob", copyRegion(virglCtx, res2D, 0, 0, resUnmapped, rect(0, 0, 1, 1)), badParam},
		{"good copy before a bad one", virgl(virglCtx, 0x000d0011, res2D, 0, 0, 0, 0, res3D, 0, 0, 0, 0, 32, 32, 1, 0), badParam},
		{"type beyond the blob", virgl(virglCtx, 0x000a0031, resUnmapped, bgra, 0x100002, 32, 33, 0, 0, 0, 128, 0), badParam},
	}
}

func TestMalformedCommands(t *testing.T) {
	g, _ := withMock(t, device.Limits{})
	furnish(g)
	type state struct {
		Info      device.Info
		Resources []device.ResourceInfo
		Contexts  []device.ContextInfo
		Held      int
	}
	snapshot := func() state {
		contexts := g.Contexts()
		for i := range contexts {
			contexts[i].Calls = 0
		}
		return state{g.Info(), g.Resources(), contexts, blobsHeld(t)}
	}
	before, ram := snapshot(), slices.Clone(g.ram[:g.used])
	for _, c := range malformedCommands() {
		t.Run(c.name, func(t *testing.T) {
			if body := g.send(c.request).expect(t, c.want); len(body) != 0 {
				t.Errorf("the error carries %d bytes", len(body))
			}
			if diff := cmp.Diff(before, snapshot()); diff != "" {
				t.Errorf("the device changed:\n%s", diff)
			}
		})
	}
	if !slices.Equal(ram, g.ram[:g.used]) {
		t.Error("guest memory changed")
	}
	g.do(flush(res2D, whole))
	g.shows(0, 32, 32, pattern(1))
}

func TestShortReplyBuffer(t *testing.T) {
	g, _ := withMock(t, device.Limits{})
	furnish(g)
	for name, c := range map[string]struct {
		request []byte
		needs   int
	}{
		"display info": {bare(gpu.CmdGetDisplayInfo, 0), 408},
		"EDID":         {request(gpu.CmdGetEDID, 0, gpu.GetEDID{}), 1056},
		"capset info":  {request(gpu.CmdGetCapsetInfo, 0, gpu.GetCapsetInfo{}), 40},
		"capset":       {request(gpu.CmdGetCapset, 0, gpu.GetCapset{CapsetID: neptune}), 84},
		"UUID":         {named(gpu.CmdResourceAssignUUID, 0, res2D), 40},
		"map":          {mapBlob(resUnmapped, 0), 32},
	} {
		t.Run(name, func(t *testing.T) {
			g.sendTo(g.Control, c.request, c.needs-1).expect(t, gpu.ErrInvalidParameter)
			full := g.sendTo(g.Control, c.request, c.needs)
			if h, _ := full.wait(t); h.Type.Failed() || len(full.reply) != c.needs {
				t.Errorf("with just enough room: %v of %d bytes", h.Type, len(full.reply))
			}
		})
	}

	cut := g.sendTo(g.Control, unref(resBare), gpu.HeaderSize-1)
	if cut.wait(t); len(cut.reply) != 0 {
		t.Errorf("%d bytes of a header were written", len(cut.reply))
	}
	g.sendTo(g.Control, unref(resBare), 0).wait(t) // wants no reply, and takes effect
	g.send(unref(resBare)).expect(t, gpu.ErrInvalidResourceID)
}

func TestErrorKeepsItsFence(t *testing.T) {
	g, _ := withMock(t, device.Limits{})
	g.do(createContext(1, neptune, ""))
	got, _ := g.send(fenced(attach(1, unknown), 5, 77)).wait(t)
	want := gpu.Header{Type: gpu.ErrInvalidResourceID, Flags: gpu.FlagFence | gpu.FlagInfoRingIdx, FenceID: 77, CtxID: 1, RingIdx: 5}
	if got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestNewResourcesHoldNoHostBytes(t *testing.T) {
	g := newGuest(t, device.Config{})
	for _, side := range []uint32{32, 512} {
		backing := g.surface(create3D, 1, int(side), int(side), pattern(1))
		g.do(unref(1), create3D(1, gpu.FormatB8G8R8A8, side, side), attachBacking(1, backing.entries...),
			transfer3D(gpu.CmdTransferFromHost3D, 1, rect(0, 0, side, side), 0, 0), unref(1))
		if slices.Max(backing.read()) != 0 {
			t.Errorf("a new resource of %d pixels a side is not zero", side)
		}
	}
}

func TestTruncatedGuestRAM(t *testing.T) {
	g, _ := withMock(t, device.Limits{})
	furnish(g)
	must(t, g.ramFile.Truncate(0))
	g.send(transfer2D(res2D, whole, 0)).expect(t, gpu.ErrUnspec)
	g.send(transfer3D(gpu.CmdTransferFromHost3D, res3D, whole, 0, 0)).expect(t, gpu.ErrUnspec)
	g.do(setScanoutBlob(resGuest, gpu.FormatB8G8R8A8, 32, 32, 128, 0))
	g.send(flush(resGuest, whole)).expect(t, gpu.ErrUnspec)

	g.do(setScanout(0, res3D, whole), flush(res3D, whole))
	g.shows(0, 32, 32, pattern(2))
}

func TestBadConfig(t *testing.T) {
	m := newMock(t, 0)
	for name, cfg := range map[string]device.Config{
		"window not a power of two": {HostMemory: 768 << 20},
		"17 outputs":                {Outputs: 17},
		"241 Hz":                    {RefreshRate: 241},
		"one capset twice":          {Plugins: append(m.plugins(), m.plugins()...)},
	} {
		if _, err := device.New(cfg); err == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}
