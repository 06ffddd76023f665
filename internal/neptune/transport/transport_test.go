package transport

import (
	"bytes"
	"encoding/hex"
	"encoding/json"
	"strings"
	"testing"
)

func unhex(t testing.TB, s string) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(s), ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

type field struct {
	offset, size int
	value        uint64
}

// layouts gives each command's size and fields by the protocol's offsets.
var layouts = []struct {
	name   string
	cmd    []byte
	kind   uint32
	size   int
	fields []field
}{
	{"SET_REPLY_STREAM", Append(nil, 0, 0, SetReplyStream{ResourceID: 1, Offset: 2, Size: 3}), 0, 40, []field{{24, 4, 1}, {28, 4, 2}, {32, 4, 3}}},
	{"RING_CREATE", Append(nil, 0, 0, StandardRing(9, 8, 1024)), 0x10000, 88, []field{
		{24, 8, 9}, {32, 4, 8}, {40, 4, 64}, {44, 4, 128}, {48, 4, 192}, {52, 4, 1024}, {56, 4, 1216}, {60, 4, 4},
		{64, 8, 1_000_000}, {72, 4, 3_000_000}, {84, 4, 160},
	}},
	{"RING_DESTROY", Append(nil, 0, 0, RingDestroy{1}), 0x10001, 32, []field{{24, 8, 1}}},
	{"RING_NOTIFY", Append(nil, 0, 0, RingNotify{1}), 0x10002, 32, []field{{24, 8, 1}}},
	{"RING_WRITE_EXTRA", Append(nil, 0, 0, RingWriteExtra{1, 2, 3}), 0x10003, 40, []field{{24, 8, 1}, {32, 4, 2}, {36, 4, 3}}},
	{"RING_WAIT_SEQNO", Append(nil, 0, 0, RingWaitSeqno{RingID: 1, Seqno: 2}), 0x10004, 40, []field{{24, 8, 1}, {32, 4, 2}}},
	{"SUBMIT_VQ_SEQNO", Append(nil, 0, 0, SubmitVQSeqno{RingID: 1, Seqno: 2}), 0x10005, 40, []field{{24, 8, 1}, {32, 4, 2}}},
	{"WAIT_VQ_SEQNO", Append(nil, 0, 0, WaitVQSeqno{RingID: 1, Seqno: 2}), 0x10006, 40, []field{{24, 8, 1}, {32, 4, 2}}},
	{"WAIT_PEER", Append(nil, 0, 0, WaitPeer{RingID: 1, Seqno: 2}), 0x10007, 40, []field{{24, 8, 1}, {32, 4, 2}}},
	{"COM_RELEASE", AppendRelease(nil, 7, Seqno{RingID: 1, Seqno: 2}, Seqno{RingID: 3, Seqno: 4}), 0x20000, 56,
		[]field{{8, 8, 7}, {24, 8, 1}, {32, 4, 2}, {40, 8, 3}, {48, 4, 4}}},
	{"COM_QUERY_INTERFACE", Append(nil, 7, FlagReply, QueryInterface{[16]byte{1, 15: 2}, 3}), 0x20001, 48,
		[]field{{4, 4, 1}, {8, 8, 7}, {24, 1, 1}, {39, 1, 2}, {40, 8, 3}}},
	{"GET_SHADER_IDENTIFIER", Append(nil, 0, 0, GetShaderIdentifier{NameUnits: 1}), 0x20002, 32, []field{{24, 4, 1}}},
	{"RESOURCE_UPDATE", AppendUpdate(nil, 1, 7, Update{Subresource: 1, RowPitch: 2, DepthPitch: 3, HasBox: 1, Box: Box{4, 5, 6, 7, 8, 9}}, []byte{10}), 0x30000, 80,
		[]field{{8, 8, 7}, {24, 4, 1}, {28, 4, 2}, {32, 4, 3}, {36, 4, 1}, {40, 4, 1}, {44, 4, 4}, {48, 4, 5}, {52, 4, 6}, {56, 4, 7}, {60, 4, 8}, {64, 4, 9}, {72, 1, 10}}},
	{"RESOURCE_UPDATE", AppendUpdate(nil, 2, 0, Update{ContextID: 5}, []byte{10}), 0x30000, 88, []field{{36, 4, 1}, {72, 8, 5}, {80, 1, 10}}},
	{"RESOURCE_MAP", Append(nil, 0, 0, Map{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0}), 0x30001, 96, []field{
		{24, 8, 1}, {32, 8, 2}, {40, 4, 3}, {44, 4, 4}, {48, 4, 5}, {52, 4, 6}, {56, 8, 7}, {64, 8, 8}, {72, 8, 9}, {80, 4, 10}, {84, 4, 11}, {88, 4, 12},
	}},
	{"RESOURCE_UNMAP", Append(nil, 0, 0, Unmap{1, 2, 3, 4, 5, 6, 7, 8, 9}), 0x30002, 80, []field{
		{24, 8, 1}, {32, 8, 2}, {40, 4, 3}, {44, 4, 4}, {48, 8, 5}, {56, 8, 6}, {64, 8, 7}, {72, 4, 8}, {76, 4, 9},
	}},
	{"EXECUTE_CMD_STREAM", Append(nil, 0, 0, ExecuteStream{ResourceID: 1, Offset: 2, Size: 3}), 0x30003, 40, []field{{24, 4, 1}, {28, 4, 2}, {32, 4, 3}}},
	{"CREATE_HEAP_FROM_SHMEM", Append(nil, 0, 0, CreateHeap{1, 2, 3, 4, 5, 6}), 0x30004, 56, []field{{24, 8, 1}, {32, 4, 2}, {36, 4, 3}, {40, 8, 4}, {48, 4, 5}, {52, 4, 6}}},
	{"BIND_D3D11_BUFFER_SHMEM", Append(nil, 0, 0, BindBuffer{1, 2, 3, 4, 0}), 0x30005, 48, []field{{24, 4, 1}, {28, 4, 2}, {32, 8, 3}, {40, 4, 4}}},
	{"SHARED_EXPORT_BLOB", Append(nil, 0, 0, ExportBlob{1, 2, 3}), 0x40000, 40, []field{{24, 8, 1}, {32, 4, 2}, {36, 4, 3}}},
	{"SHARED_OPEN_RES", Append(nil, 0, 0, OpenResource{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 0, ExportRecord{13, 14, 15, 16, [4]Plane{{17, 18}, 3: {19, 20}}}}), 0x40001, 168, []field{
		{24, 8, 1}, {32, 4, 2}, {36, 4, 3}, {40, 4, 4}, {44, 4, 5}, {48, 4, 6}, {52, 4, 7}, {56, 4, 8}, {60, 4, 9}, {64, 4, 10}, {68, 4, 11}, {72, 4, 12},
		{80, 8, 13}, {88, 8, 14}, {96, 4, 15}, {100, 4, 16}, {104, 8, 17}, {112, 8, 18}, {152, 8, 19}, {160, 8, 20},
	}},
	{"EVENT_REGISTER", Append(nil, 0, 0, EventRegister{1}), 0x50000, 32, []field{{24, 8, 1}}},
	{"EVENT_ARM_FENCE", Append(nil, 0, 0, EventArm{1, 2, 3}), 0x50001, 40, []field{{24, 8, 1}, {32, 4, 2}, {36, 4, 3}}},
	{"EVENT_RELEASE", Append(nil, 0, 0, EventRelease{1}), 0x50002, 32, []field{{24, 8, 1}}},
	{"EVENT_GATE_WAIT", Append(nil, 0, 0, GateWait{1, 2, 3, 0}), 0x50003, 48, []field{{24, 8, 1}, {32, 8, 2}, {40, 4, 3}}},
	{"FEEDBACK_REGISTER_QUERY", Append(nil, 0, 0, RegisterQuery{1, 2, 3, 0}), 0x60000, 40, []field{{24, 4, 1}, {28, 4, 2}, {32, 4, 3}}},
	{"FEEDBACK_UNREGISTER_QUERY", Append(nil, 7, 0, UnregisterQuery{}), 0x60001, 24, []field{{8, 8, 7}}},
	{"FEEDBACK_REGISTER_FENCE", Append(nil, 0, 0, RegisterFence{1, 2, 3, 0}), 0x60002, 40, []field{{24, 4, 1}, {28, 4, 2}, {32, 4, 3}}},
}

func TestLayouts(t *testing.T) {
	covered := map[Type]bool{}
	for _, c := range layouts {
		t.Run(c.name, func(t *testing.T) {
			covered[Type(c.kind)] = true
			want := make([]byte, c.size)
			for _, f := range append(c.fields, field{0, 4, uint64(c.kind)}, field{16, 4, uint64(c.size)}) {
				copy(want[f.offset:][:f.size], le.AppendUint64(nil, f.value))
			}
			if !bytes.Equal(c.cmd, want) {
				t.Errorf("encoded\n%x, want\n%x", c.cmd, want)
			}
			if name, _, err := Describe(want); name != c.name || err != nil {
				t.Errorf("Describe = %q, %v", name, err)
			}
			if Type(c.kind) == TypeRegisterFence {
				c.size = 32 // without fence_api
			}
			if c.size > HeaderSize {
				short := want[:c.size-4]
				le.PutUint32(short[16:], uint32(len(short)))
				if _, _, err := Describe(short); err == nil {
					t.Error("a command 4 bytes short was accepted")
				}
			}
		})
	}
	if len(covered) != len(kinds) {
		t.Errorf("the table covers %d of %d commands", len(covered), len(kinds))
	}
}

func TestUpdateDialectsAreToldApartBySize(t *testing.T) {
	for version, want := range map[int]struct {
		offset  uint32
		context uint64
	}{1: {72, 0}, 2: {80, 5}} {
		cmd := AppendUpdate(nil, version, 1, Update{ContextID: 5}, []byte("nine byte"))
		u, offset, err := DecodeUpdate(cmd, uint32(len(cmd)))
		if err != nil || offset != want.offset || u.ContextID != want.context || string(cmd[offset:][:u.ByteSize]) != "nine byte" {
			t.Errorf("version %d: %+v at %d, %v", version, u, offset, err)
		}
		le.PutUint32(cmd[36:], 0xFFFFFFFF)
		if _, _, err := DecodeUpdate(cmd, uint32(len(cmd))); err == nil {
			t.Errorf("version %d: 4 GiB of data fitted in %d bytes", version, len(cmd))
		}
	}
}

func TestReplies(t *testing.T) {
	wire := unhex(t, "01000300 57000780 01000000 02000000 03000000 ffffffff")
	body := MapReply{1, 2, 3, NoCookie}
	if got := AppendReply(nil, TypeMap, 0x80070057, body); !bytes.Equal(got, wire) {
		t.Errorf("encoded %x", got)
	}
	if result, got, err := DecodeReply[MapReply](wire, TypeMap); result != 0x80070057 || got != body || err != nil {
		t.Errorf("decoded %#x, %+v, %v", result, got, err)
	}
	if _, _, err := DecodeReply[MapReply](wire, TypeUnmap); err == nil {
		t.Error("a reply to another command was accepted")
	}
	if got := ReplySize[ObjectRef](); got != 32 {
		t.Errorf("an object ref reply takes %d bytes", got)
	}
}

func TestBadRingLayoutsAreRefused(t *testing.T) {
	for name, spoil := range map[string]func(*RingCreate){
		"unaligned tail":        func(c *RingCreate) { c.TailOffset = 66 },
		"status on head":        func(c *RingCreate) { c.StatusOffset = 0 },
		"head in the buffer":    func(c *RingCreate) { c.HeadOffset = 256 },
		"no buffer":             func(c *RingCreate) { c.BufferSize = 0 },
		"not a power of two":    func(c *RingCreate) { c.BufferSize = 1000 },
		"buffer past the end":   func(c *RingCreate) { c.BufferOffset = 3500 },
		"offset that overflows": func(c *RingCreate) { c.ExtraOffset = 0xFFFFFFFE },
	} {
		c := StandardRing(1, 1, 1024)
		if err := c.Validate(4096); err != nil {
			t.Fatal(err)
		}
		spoil(&c)
		if c.Validate(4096) == nil {
			t.Errorf("%s was accepted", name)
		}
	}
}

func FuzzCommands(f *testing.F) {
	for _, c := range layouts {
		f.Add(c.cmd)
	}
	f.Fuzz(func(t *testing.T, stream []byte) {
		_, _ = DecodeExportRecord(stream)
		for len(stream) > 0 {
			h, cmd, rest, err := Next(stream)
			if err != nil {
				return
			}
			if _, args, err := Describe(cmd); err == nil && !json.Valid(args) {
				t.Fatalf("%v was described as %s", h.Type, args)
			}
			if u, offset, err := DecodeUpdate(cmd, h.Size); err == nil && uint64(offset)+uint64(u.ByteSize) > uint64(len(cmd)) {
				t.Fatalf("%d bytes of data at %d in a command of %d", u.ByteSize, offset, len(cmd))
			}
			stream = rest
		}
	})
}
