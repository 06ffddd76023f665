package proxy_test

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/testenv/vectors"
)

// conn keeps the last command, and answers it with a canned reply.
type conn struct {
	version     wire.Version
	sync        bool
	next        d3d.ID
	sent, reply []byte
	bound       []wire.Ref
	err         error
}

func (c *conn) Version() wire.Version { return c.version }
func (c *conn) NewID() d3d.ID         { c.next++; return c.next - 1 }
func (c *conn) End() ([]byte, error)  { return c.reply, nil }
func (c *conn) SyncCreation() bool    { return c.sync }
func (c *conn) Bound(ref wire.Ref)    { c.bound = append(c.bound, ref) }
func (c *conn) Fail(err error)        { c.err = err }

func (c *conn) Begin(size, _ int) []byte {
	c.sent = slices.Grow(c.sent[:0], size)[:size]
	for i := range c.sent {
		c.sent[i] = 0xA5
	}
	return c.sent
}

func TestCallsOnTheWire(t *testing.T) {
	device := func(c *conn) proxy.ID3D11Device { return proxy.AsID3D11Device(c, 1) }
	context := func(c *conn) proxy.ID3D11DeviceContext { return proxy.AsID3D11DeviceContext(c, 2) }
	createLinkage := func(want d3d.ID, status d3d.HRESULT) func(*conn) bool {
		return func(c *conn) bool {
			var id d3d.ID
			return device(c).CreateClassLinkage(&id) == status && id == want
		}
	}
	unbindTwo := func(c *conn) bool { context(c).VSSetConstantBuffers(0, 2, nil); return true }
	noRects := func(c *conn) bool { context(c).RSSetScissorRects(0, []d3d.RECT{}); return true }
	for _, test := range []struct {
		name           string
		conn           conn
		call           func(*conn) bool // reports whether the results are right
		command, reply string
		bound          []wire.Ref
	}{
		{
			"GetImmediateContext", conn{version: wire.V2, next: 9},
			func(c *conn) bool { var id d3d.ID; device(c).GetImmediateContext(&id); return id == 2 },
			"255700ff 01000000 0100000000000000 20000000 00000000 | 0900000000000000",
			"255700ff 00000000 | 0200000000000000 0200000000000000 4c000000 00000000",
			[]wire.Ref{{ID: 2, Primary: 2, Type: 76}},
		},
		{
			"GetImmediateContext in version 1", conn{version: wire.V1, next: 9},
			func(c *conn) bool { var id d3d.ID; device(c).GetImmediateContext(&id); return id == 9 },
			"255700ff 00000000 0100000000000000 20000000 00000000 | 0900000000000000", "",
			[]wire.Ref{{ID: 9, Primary: 9, Type: 76}},
		},
		{
			"OMGetRenderTargets", conn{version: wire.V2, next: 0x20},
			func(c *conn) bool {
				views := []d3d.ID{99, 99, 99}
				context(c).OMGetRenderTargets(2, views, nil)
				return slices.Equal(views, []d3d.ID{7, 0, 99})
			},
			"524c00ff 01000000 0200000000000000 3c000000 00000000 | 02000000 0200000000000000 2000000000000000 2100000000000000 0000000000000000",
			"524c00ff 00000000 | 0200000000000000 0700000000000000 0700000000000000 3a000000 00000000" + strings.Repeat("00", 48),
			[]wire.Ref{{ID: 7, Primary: 7, Type: 58}},
		},
		{
			"CheckFeatureSupport", conn{version: wire.V2},
			func(c *conn) bool {
				data := []byte{28, 0, 0, 0, 0, 0, 0, 0}
				return device(c).CheckFeatureSupport(2, data, 8) == d3d.S_OK && data[4] == 0x20
			},
			"1e5700ff 01000000 0100000000000000 30000000 00000000 | 02000000 0800000000000000 1c000000 00000000 08000000",
			"1e5700ff 00000000 | 0800000000000000 1c000000 20000000", nil,
		},
		{"empty array", conn{version: wire.V2}, noRects, "264c00ff 00000000 0200000000000000 24000000 00000000 | 00000000 ffffffffffffffff", "", nil},
		{"empty array in version 1", conn{version: wire.V1}, noRects, "264c00ff 00000000 0200000000000000 24000000 00000000 | 00000000 0000000000000000", "", nil},
		{"NULL objects", conn{version: wire.V2}, unbindTwo, "004c00ff 00000000 0200000000000000 28000000 00000000 | 00000000 02000000 0000000000000000", "", nil},
		{
			"NULL objects inflate version 1", conn{version: wire.V1}, unbindTwo,
			"004c00ff 00000000 0200000000000000 38000000 00000000 | 00000000 02000000 0000000000000000" + strings.Repeat("00", 16), "", nil,
		},
		{
			"asynchronous creation", conn{version: wire.V2, next: 5}, createLinkage(5, d3d.S_OK),
			"105700ff 00000000 0100000000000000 20000000 00000000 | 0500000000000000", "", []wire.Ref{{ID: 5, Primary: 5, Type: 74}},
		},
		{
			"synchronous creation fails", conn{version: wire.V2, next: 5, sync: true}, createLinkage(0, d3d.E_FAIL),
			"105700ff 01000000 0100000000000000 20000000 00000000 | 0500000000000000", "105700ff 05400080", nil,
		},
		{
			"reply to another call", conn{version: wire.V2, next: 5, sync: true}, createLinkage(0, d3d.DXGI_ERROR_DEVICE_REMOVED),
			"105700ff 01000000 0100000000000000 20000000 00000000 | 0500000000000000", "115700ff 00000000", nil,
		},
		{
			"array shorter than its count", conn{version: wire.V2},
			func(c *conn) bool { context(c).VSSetConstantBuffers(0, 2, []d3d.ID{4}); return c.err != nil }, "", "", nil,
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			c := &test.conn
			c.reply = vectors.Hex(t, test.reply)
			if !test.call(c) {
				t.Errorf("wrong results (error: %v)", c.err)
			}
			if want := vectors.Hex(t, test.command); !bytes.Equal(c.sent, want) {
				t.Errorf("sent %x, want %x", c.sent, want)
			}
			if !slices.Equal(c.bound, test.bound) {
				t.Errorf("bound %v, want %v", c.bound, test.bound)
			}
		})
	}
}

// The draw path has encoders of its own, which the messages' tests do not reach.
func TestDirectEncodersMatchVectors(t *testing.T) {
	catalog, tested := wire.NewCatalog(msg.Methods), 0
	for _, v := range vectors.All(t) {
		header, _, _, _ := transport.Next(v.Command)
		method := catalog[header.Type]
		if method == nil || !method.Interface().Is(d3d.ID3D11DeviceContext) || method.Traits != 0 {
			continue
		}
		m := method.New()
		if err := (&wire.Coder{Version: wire.V1}).DecodeCommand(m, v.Command[transport.HeaderSize:]); err != nil {
			t.Fatal(err)
		}
		c := &conn{version: wire.V1}
		_, name, _ := strings.Cut(method.Name, ".")
		call := reflect.ValueOf(proxy.AsID3D11DeviceContext4(c, d3d.ID(header.ObjectID))).MethodByName(name)
		var args []reflect.Value
		for i := range call.Type().NumIn() {
			args = append(args, reflect.ValueOf(m).Elem().Field(i))
		}
		call.Call(args)
		want := bytes.Clone(v.Command)
		want[4] = 0 // some vectors ask for a reply that no guest would
		if tested++; !bytes.Equal(c.sent, want) {
			t.Errorf("%s (%s): sent %x (%v), want %x", v.Name, v.Case, c.sent, c.err, want)
		}
	}
	if tested < 200 {
		t.Errorf("only %d vectors were tested", tested)
	}
}

func TestDrawCallsAllocateNothing(t *testing.T) {
	context := proxy.AsID3D11DeviceContext(&conn{version: wire.V2}, 2)
	allocations := testing.AllocsPerRun(10, func() {
		context.IASetVertexBuffers(0, 1, []d3d.ID{3}, []uint32{16}, []uint32{0})
		context.OMSetBlendState(4, &[4]float32{1, 1, 1, 1}, 1)
		context.RSSetViewports(1, []d3d.D3D11_VIEWPORT{{Width: 1}})
		context.DrawIndexed(3, 0, 0)
	})
	if allocations != 0 {
		t.Errorf("a draw allocates %v times", allocations)
	}
}
