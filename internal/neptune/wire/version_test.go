package wire_test

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/testenv/vectors"
)

// The bytes in this file were worked out from the protocol's description, not
// by the encoder.

// rules are bodies of commands, with what each wire version makes of them: the
// arguments as JSON, or else a part of the error.
var rules = []struct {
	name   string
	op     transport.Type
	body   string
	v1, v2 string
}{
	{
		"present but empty", 0xFF004C26, "00000000 ffffffffffffffff",
		`{"NumRects":0,"pRects":null}`, `{"NumRects":0,"pRects":null}`,
	},
	{"present but empty, with a count", 0xFF004C26, "01000000 ffffffffffffffff", "0 elements but a count of 1", "0 elements but a count of 1"},
	{
		"present but empty in a struct", 0xFF001504,
		"00000000 00000000 0100000000000000 00000000 ffffffffffffffff 0100000000000000 01000000 02000000 03000000 04000000 0100000000000000 05000000 06000000",
		present1, present1,
	},
	{
		"short array in a struct", 0xFF001504,
		"00000000 00000000 0100000000000000 02000000 0100000000000000 01000000 02000000 03000000 04000000",
		"pDirtyRects has 1 elements but a count of 2", "pDirtyRects has 1 elements but a count of 2",
	},
	{
		"short array", 0xFF004C26, "02000000 0100000000000000 01000000 02000000 03000000 04000000",
		"1 elements but a count of 2", "1 elements but a count of 2",
	},
	{
		"short blob before its count", 0xFF005709, "0400000000000000 44584243 0800000000000000 0000000000000000 0900000000000000",
		"4 elements but a count of 8", "4 elements but a count of 8",
	},
	{
		"required blob NULL with a count", 0xFF005709, "0000000000000000 0800000000000000 0000000000000000 0900000000000000",
		`{"pShaderBytecode":null,"BytecodeLength":"0x8","pClassLinkage":"0x0","ppVertexShader":"0x9"}`, "NULL with a count of 8",
	},
	{
		"optional array NULL with a count", 0xFF004C00, "00000000 02000000 0000000000000000",
		`{"StartSlot":0,"NumBuffers":2,"ppConstantBuffers":null}`, `{"StartSlot":0,"NumBuffers":2,"ppConstantBuffers":null}`,
	},
	{
		"spare minted ids", 0xFF004C52, "01000000 0200000000000000 2000000000000000 2100000000000000 0000000000000000",
		`{"NumViews":1,"ppRenderTargetViews":["0x20","0x21"],"ppDepthStencilView":"0x0"}`, "2 ids but a count of 1",
	},
	{
		"too few minted ids", 0xFF004C52, "02000000 0100000000000000 2000000000000000 0000000000000000",
		"1 elements but a count of 2", "1 elements but a count of 2",
	},
	{
		"CheckFeatureSupport without data", 0xFF00571E, "02000000 08000000",
		`{"Feature":2,"FeatureSupportDataSize":8}`, `{"Feature":2,"FeatureSupportDataSize":8}`,
	},
	{
		"CheckFeatureSupport with data", 0xFF00571E, "02000000 0800000000000000 1c000000 00000000 08000000",
		`{"Feature":2,"FeatureSupportDataSize":8}`, `{"Feature":2,"pFeatureSupportData":"1c00000000000000","FeatureSupportDataSize":8}`,
	},
	{"IDXGISurface.Map", 0xFF000601, "01000000", `{"MapFlags":1}`, "not part of wire version 2"},
	{"MapDesktopSurface", 0xFF001105, "", `{}`, "not part of wire version 2"},
	{"GetBufferPointer", 0xFF002D00, "", `{}`, "not part of wire version 2"},
	{"GetDecoderBuffer", 0xFF005500, "0700000000000000 01000000", `{"pDecoder":"0x7","Type":1}`, "not part of wire version 2"},
	{"ReleaseDecoderBuffer", 0xFF005501, "0700000000000000 01000000", `{"pDecoder":"0x7","Type":1}`, "not part of wire version 2"},
	{
		"dirty padding of a byte", 0xFF004C2E, "0700000000000000 03000000 0000003f 05a5a5a5",
		clearDepth, clearDepth,
	},
	{"unterminated wide string", 0xFF006002, "0600000000000000 3dd800de 4100 a5a5", `{"Name":"😀"}`, `{"Name":"😀"}`},
	{"odd wide string", 0xFF006002, "0300000000000000 410000a5", "wide string of 3 bytes", "wide string of 3 bytes"},
	{"length that overflows", 0xFF004C26, "01000000 0000000000000010", "more than a message", "more than a message"},
	{"blob past the end", 0xFF005709, "feffffffffffffff", "cut off", "cut off"},
	{"wrong size of a fixed array", 0xFF004C2B, "0700000000000000 0300000000000000 00000000 00000000 00000000", "not the 4 declared", "not the 4 declared"},
	{"required pointer NULL", 0xFF005700, "0000000000000000 0000000000000000 0900000000000000", "pDesc is NULL", "pDesc is NULL"},
	{
		"countless elements of no bytes", 0xFF005703, "0100000000000000" + strings.Repeat("01000000", 9) + "0000000001000000 0900000000000000",
		"more than a message", "more than a message",
	},
	{"UpdateSubresource", 0xFF004C29, "", "not a method", "not a method"},
	{"unknown group", 0x07000000, "", "not a method", "not a method"},
}

const (
	present1 = `{"SyncInterval":0,"PresentFlags":0,"pPresentParameters":{"DirtyRectsCount":0,"pDirtyRects":null,
		"pScrollRect":{"left":1,"top":2,"right":3,"bottom":4},"pScrollOffset":{"x":5,"y":6}}}`
	clearDepth = `{"pDepthStencilView":"0x7","ClearFlags":3,"Depth":0.5,"Stencil":5}`
)

func command(op transport.Type, body []byte) []byte {
	header := transport.Header{Type: op, ObjectID: 1, Size: uint32(transport.HeaderSize + len(body))}
	return append(header.Append(nil), body...)
}

func TestDecodingRules(t *testing.T) {
	for _, rule := range rules {
		t.Run(rule.name, func(t *testing.T) {
			for version, want := range map[wire.Version]string{wire.V1: rule.v1, wire.V2: rule.v2} {
				c := &wire.Coder{Version: version}
				m, err := decode(c, command(rule.op, vectors.Hex(t, rule.body)))
				switch {
				case want[0] != '{':
					if err == nil || !strings.Contains(err.Error(), want) {
						t.Errorf("version %d: got %v, want an error with %q", version, err, want)
					}
				case err != nil:
					t.Errorf("version %d: %v", version, err)
				case !vectors.SameJSON(c.CommandJSON(m), []byte(want)):
					t.Errorf("version %d: got %s, want %s", version, c.CommandJSON(m), want)
				}
			}
		})
	}
}

func TestCanonicalMethods(t *testing.T) {
	canonical := map[string]bool{}
	for _, m := range msg.Methods {
		if m.HasRefs(wire.V2) && !m.HasRefs(wire.V1) {
			canonical[m.Name] = true
		}
	}
	if len(canonical) != 71 {
		t.Errorf("%d methods have refs, want 71", len(canonical))
	}
	for name, want := range map[string]bool{
		"ID3D11DeviceContext.FinishCommandList": true, "ID3D11DeviceContext1.SwapDeviceContextState": true,
		"ID3D11Device.CreateBuffer": false, "ID3D11Device.OpenSharedResource": false, "D3D11CreateDevice": false,
	} {
		if canonical[name] != want {
			t.Errorf("%s has refs: %t", name, !want)
		}
	}
}

func TestNestingIsBounded(t *testing.T) {
	// One level is the type and two presence words.
	level := vectors.Hex(t, "07000000 0100000000000000 0100000000000000")
	body := append(vectors.Hex(t, "0100000000000000 00000000 01000000 0100000000000000"), bytes.Repeat(level, 1000)...)
	for op, m := range catalog {
		if m.Name != "ID3D12Device5.CreateStateObject" {
			continue
		}
		if _, err := decode(&wire.Coder{Version: wire.V2}, command(op, body)); err == nil || !strings.Contains(err.Error(), "nested") {
			t.Errorf("got %v, want an error about nesting", err)
		}
		return
	}
	t.Fatal("CreateStateObject is not in the catalog")
}

func TestWideTextIsUTF16OnTheWire(t *testing.T) {
	sent := &msg.IDXGIAdapter_GetDesc{Desc: &d3d.DXGI_ADAPTER_DESC{Description: [128]d3d.WCHAR{'G', 0x1F600}, VendorId: 0x1002}}
	c := &wire.Coder{Version: wire.V2}
	reply, err := c.EncodeReply(sent, 1024)
	want := vectors.Hex(t, "010800ff 00000000 0100000000000000 8000000000000000 4700 3dd8 00de"+strings.Repeat("0000", 125)+"02100000")
	if err != nil || !bytes.HasPrefix(reply, want) {
		t.Fatalf("got %x (%v), want it to start with %x", reply, err, want)
	}
	received := &msg.IDXGIAdapter_GetDesc{}
	if err := c.DecodeReply(received, bytes.Clone(reply)); err != nil || *received.Desc != *sent.Desc {
		t.Errorf("got %+v (%v), want %+v", received.Desc, err, sent.Desc)
	}
}

// FuzzCommand requires that what decodes can be printed, given outputs and
// answered, and that encoding it is stable.
func FuzzCommand(f *testing.F) {
	for _, rule := range rules {
		f.Add(command(rule.op, vectors.Hex(f, rule.body)), true)
	}
	for op := range catalog {
		f.Add(command(op, bytes.Repeat([]byte{1, 0, 0, 0, 0, 0, 0, 0}, 40)), op%2 == 0)
	}
	f.Fuzz(func(t *testing.T, data []byte, v2 bool) {
		c := &wire.Coder{Version: wire.V1}
		if v2 {
			c.Version = wire.V2
		}
		m, err := decode(c, data)
		if err != nil {
			return
		}
		if text := c.CommandJSON(m); !json.Valid(text) {
			t.Fatalf("printed %s", text)
		}
		body, err := c.EncodeCommand(m)
		if err != nil {
			t.Fatalf("decoded but does not encode: %v", err)
		}
		body = bytes.Clone(body)
		if m, err = decode(c, command(m.Op(), body)); err != nil {
			t.Fatalf("its encoding does not decode: %v", err)
		}
		if again, err := c.EncodeCommand(m); err != nil || !bytes.Equal(again, body) {
			t.Fatalf("encoded as %x, then as %x (%v)", body, again, err)
		}
		if c.Prepare(m) == nil {
			if reply, _ := c.EncodeReply(m, 100); len(reply) > 100 {
				t.Fatalf("a reply of %d bytes is past its window", len(reply))
			}
		}
	})
}

// FuzzReply feeds a guest's decoder.
func FuzzReply(f *testing.F) {
	f.Add(vectors.Hex(f, "255700ff 00000000 0200000000000000 0200000000000000 4c000000 00000000"))
	f.Add(vectors.Hex(f, "1e5700ff 00000000 0800000000000000 1c000000 20000000"))
	f.Fuzz(func(t *testing.T, reply []byte) {
		if len(reply) < 4 {
			return
		}
		c := &wire.Coder{Version: wire.V2}
		method, err := catalog.Find(c.Version, transport.Type(binary.LittleEndian.Uint32(reply)))
		if err != nil {
			return
		}
		if m := method.New(); c.DecodeReply(m, reply) == nil && !json.Valid(c.ReplyJSON(m)) {
			t.Fatalf("printed %s", c.ReplyJSON(m))
		}
	})
}
