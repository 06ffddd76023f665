package dispatch_test

import (
	"bytes"
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/testenv/vectors"
)

type window struct {
	memory [1024]byte
	used   int
}

func (w *window) Room() []byte  { return w.memory[w.used:] }
func (w *window) Advance(n int) { w.used += n }

// The bytes were worked out from the protocol's description, not by our encoder. The device
// is id 1, its immediate context id 2, and view 7 is the only render target.
func TestHostAnswersWorkedExamples(t *testing.T) {
	const (
		getContext    = "255700ff 01000000 0100000000000000 20000000 00000000 | 0900000000000000"
		featureAnswer = "1e5700ff 00000000 | 0800000000000000 1c000000 20000000"
	)
	for _, test := range []struct {
		name, command, reply string
		version              wire.Version
		// releases is how many each id takes afterwards.
		releases map[d3d.ID]int
	}{
		{
			"GetImmediateContext", getContext, "255700ff 00000000 | 0200000000000000 0200000000000000 4c000000 00000000",
			wire.V2, map[d3d.ID]int{2: 2, 9: 0},
		},
		{"GetImmediateContext in version 1", getContext, "255700ff 00000000", wire.V1, map[d3d.ID]int{2: 1, 9: 1}},
		{
			"OMGetRenderTargets",
			"524c00ff 01000000 0200000000000000 3c000000 00000000 | 02000000 0200000000000000 2000000000000000 2100000000000000 0000000000000000",
			"524c00ff 00000000 | 0200000000000000 0700000000000000 0700000000000000 3a000000 00000000" + strings.Repeat("00", 48),
			wire.V2, map[d3d.ID]int{7: 2, 0x20: 0, 0x21: 0},
		},
		{
			"CheckFeatureSupport", "1e5700ff 01000000 0100000000000000 30000000 00000000 | 02000000 0800000000000000 1c000000 00000000 08000000",
			featureAnswer, wire.V2, nil,
		},
		{
			"CheckFeatureSupport in its old layout", "1e5700ff 01000000 0100000000000000 20000000 00000000 | 02000000 08000000",
			"1e5700ff 00000000 | 0800000000000000 00000000 20000000", wire.V2, nil,
		},
		{
			"RSSetScissorRects", "264c00ff 00000000 0200000000000000 24000000 00000000 | 00000000 ffffffffffffffff", "", wire.V2, nil,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			library := &fakeLibrary{t: t}
			device, context, view := library.add(d3d.ID3D11Device), library.add(d3d.ID3D11DeviceContext), library.add(d3d.ID3D11RenderTargetView)
			called := false
			library.methods = map[uint32]func([]uint64){
				0xFF005725: func(args []uint64) { called, *at[uintptr](args[0]) = true, context.as(d3d.ID3D11DeviceContext) },
				0xFF004C52: func(args []uint64) { called, *at[uintptr](args[1]) = true, view.as(d3d.ID3D11RenderTargetView) },
				0xFF00571E: func(args []uint64) { called, at[[2]uint32](args[1])[1] = true, 0x20 },
				0xFF004C26: func(args []uint64) { called = args[0] == 0 },
			}
			table := dispatch.NewTable(dispatch.Config{Version: test.version, Run: library.run})
			s := table.NewStream()
			for id, o := range map[d3d.ID]*fakeObject{1: device, 2: context, 7: view} {
				if err := s.Register(id, o.as(o.offers[0]), o.offers[0]); err != nil {
					t.Fatal(err)
				}
			}

			var reply window
			command := vectors.Hex(t, test.command)
			n, err := s.Execute(command, &reply)
			if s.Flush(); n != len(command) || err != nil || !called {
				t.Fatalf("took %d of %d bytes (%v); the library was called: %t", n, len(command), err, called)
			}
			if got, want := reply.memory[:reply.used], vectors.Hex(t, test.reply); !bytes.Equal(got, want) {
				t.Errorf("replied %x, want %x", got, want)
			}
			for id, want := range test.releases {
				got := 0
				for ; isLive(s, id); got++ {
					s.Release(id)
				}
				if got != want {
					t.Errorf("id %#x took %d releases, want %d", id, got, want)
				}
			}
			s.Close()
			table.Close()
			library.expectAllReleased()
		})
	}
}

// DXVK has no buffer behind a tile pool, and crashes on the draw that uses one.
func TestATilePoolPassesForNoBuffer(t *testing.T) {
	const context, buffer, pool = 1, 2, 3
	library := &fakeLibrary{t: t}
	s := dispatch.NewTable(dispatch.Config{Version: wire.V2, Run: library.run, Describe: func(o *dispatch.Object) {
		if describe(o); o.ID == pool {
			o.Info.Resource.MiscFlags = d3d.D3D11_RESOURCE_MISC_TILE_POOL
		}
	}}).NewStream()
	defer s.Close()
	for id, of := range map[d3d.ID]d3d.Interface{context: d3d.ID3D11DeviceContext2, buffer: d3d.ID3D11Buffer, pool: d3d.ID3D11Buffer} {
		if err := s.Register(id, library.add(of).as(of), of); err != nil {
			t.Fatal(err)
		}
	}
	for m, want := range map[wire.Message]bool{
		&msg.ID3D11DeviceContext_IASetIndexBuffer{IndexBuffer: buffer}:                                true,
		&msg.ID3D11DeviceContext_IASetIndexBuffer{IndexBuffer: pool}:                                  false,
		&msg.ID3D11DeviceContext_VSSetConstantBuffers{NumBuffers: 1, ConstantBuffers: []d3d.ID{pool}}: false,
		&msg.ID3D11DeviceContext_CopyResource{DstResource: buffer, SrcResource: buffer}:               true,
		&msg.ID3D11DeviceContext_CopyResource{DstResource: buffer, SrcResource: pool}:                 false,
		&msg.ID3D11DeviceContext_DispatchIndirect{BufferForArgs: buffer}:                              true,
		&msg.ID3D11DeviceContext_DispatchIndirect{BufferForArgs: pool}:                                false,
		&msg.ID3D11DeviceContext2_ResizeTilePool{TilePool: pool}:                                      true,
	} {
		called := false
		library.methods = map[uint32]func([]uint64){uint32(m.Op()): func([]uint64) { called = true }}
		body, err := (&wire.Coder{Version: wire.V2}).EncodeCommand(m)
		if err == nil {
			header := transport.Header{Type: m.Op(), ObjectID: context, Size: uint32(transport.HeaderSize + len(body))}
			_, err = s.Execute(append(header.Append(nil), body...), nil)
		}
		if s.Flush(); err != nil || called != want {
			t.Errorf("%T%+v reached the library: %t (%v)", m, m, called, err)
		}
	}
}

func isLive(s *dispatch.Stream, id d3d.ID) bool {
	_, _, err := s.Lookup(id, d3d.IUnknown)
	return err == nil
}

// FuzzCalls runs commands through the decoder, the checks and both paths into the library.
// There is one object of each interface, and its id is that of the interface.
func FuzzCalls(f *testing.F) {
	for _, m := range msg.Methods {
		for _, word := range []d3d.Interface{0, 1, d3d.ID3D11Texture2D} {
			body := bytes.Repeat([]byte{byte(word), 0, 0, 0, 0, 0, 0, 0}, 12)
			header := transport.Header{Type: m.Op, ObjectID: uint64(m.Interface()), Size: uint32(transport.HeaderSize + len(body))}
			f.Add(append(header.Append(nil), body...), word%2 == 0)
		}
	}
	f.Fuzz(func(t *testing.T, commands []byte, v2 bool) {
		library := &fakeLibrary{t: t}
		config := dispatch.Config{Version: wire.V1, Run: library.run, Describe: describe}
		if v2 {
			config.Version = wire.V2
		}
		table := dispatch.NewTable(config)
		s := table.NewStream()
		for i := range d3d.Interface(math.MaxUint8) {
			if i.Valid() {
				if err := s.Register(d3d.ID(i), library.add(i).as(i), i); err != nil {
					t.Fatal(err)
				}
			}
		}
		for rest := bytes.Clone(commands); len(rest) > 0; {
			n, err := s.Execute(rest, new(window))
			if errors.Is(err, dispatch.ErrMustWait) {
				t.Fatal("the only stream is told to wait for another")
			}
			if err != nil || n == 0 {
				break
			}
			rest = rest[n:]
		}
		s.Close()
		table.Close()
		library.expectAllReleased()
	})
}

func describe(o *dispatch.Object) {
	r := layout.Resource{Width: 64, Height: 1, Depth: 1, MipLevels: 1, ArraySize: 1, Samples: 1, BindFlags: 0xff}
	switch {
	case o.Type.Is(d3d.ID3D11Buffer):
		r.Kind = layout.Buffer
	case o.Type.Is(d3d.ID3D11Resource), o.Type.Is(d3d.ID3D11View):
		r.Kind, r.Format, r.Height, r.MipLevels = layout.Texture2D, layout.Format(d3d.DXGI_FORMAT_R8G8B8A8_UNORM), 32, 3
	default:
		return
	}
	o.Info.Resource = r
}
