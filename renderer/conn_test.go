package renderer

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pair(t testing.TB) (*Conn, *Conn) {
	t.Helper()
	a, b, err := Pair()
	must(t, err)
	t.Cleanup(func() { _, _ = a.Close(), b.Close() })
	return a, b
}

func memfd(t testing.TB) *os.File {
	t.Helper()
	f, err := unixfd.Memfd("test", 4096)
	must(t, err)
	t.Cleanup(func() { unixfd.Close(f) })
	return f
}

type sample struct {
	message Message
	// wire is worked out from docs/plugins.md: type, then body. Plugins in
	// other languages depend on it, so a released line never changes.
	wire  string
	files int
}

func (s sample) packet(t testing.TB) []byte {
	t.Helper()
	b, err := hex.DecodeString(strings.ReplaceAll(s.wire, " ", ""))
	must(t, err)
	return append(header(binary.LittleEndian.Uint32(b), len(b)-4), b[4:]...)
}

func header(kind uint32, length int) []byte {
	return binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint32(nil, kind), uint32(length))
}

func samples(f *os.File) []sample {
	limits := Limits{Memory: 2, CommandSize: 3, Objects: 4, Rings: 5}
	const limitsWire = " 0200000000000000 0300000000000000 04000000 05000000"
	memory := Memory{Kind: MemoryOpaque, Size: 3, File: f, Texture: Texture{
		Width: 4, Height: 5, Format: 6, Stride: 7, Offset: 8, GPU: [16]byte{9}, Description: []byte{10},
	}}
	const memoryWire = " 02000000 0300000000000000 04000000 05000000 06000000 07000000 0800000000000000" +
		" 09000000000000000000000000000000 01000000 0a"
	return []sample{
		{&Setup{Version: 1, Role: RoleContexts}, "01000000 01000000 02000000", 0},
		{&CreateContext{Context: 1, Capset: 7, Name: "ab", Limits: limits, Status: f}, "02000000 01000000 07000000 02000000 6162" + limitsWire, 1},
		{&DestroyContext{Context: 1}, "03000000 01000000", 0},
		{&SetLimits{Context: 1, Limits: limits}, "04000000 01000000" + limitsWire, 0},
		{&Attach{Context: 1, Resource: 2, Memory: memory}, "05000000 01000000 02000000" + memoryWire, 1},
		{&Detach{Context: 1, Resource: 2}, "06000000 01000000 02000000", 0},
		{&Submit{Context: 1, Data: []byte{2, 3}}, "07000000 01000000 02000000 0203", 0},
		{&Fence{Context: 1, Timeline: 2, Seq: 3}, "08000000 01000000 02000000 0300000000000000", 0},
		{&Exported{Context: 1, BlobID: 2, Error: "a"}, "09000000 01000000 0200000000000000 01000000 61", 0},
		{
			&Copy{Seq: 1, Key: 2, ToTexture: true, X: 3, Y: 4, Width: 5, Height: 6, Memory: memory, Pixels: f},
			"0a000000 0100000000000000 0200000000000000 01000000 03000000 04000000 05000000 06000000" + memoryWire, 2,
		},
		{&StartTrace{Context: 1, File: f}, "0b000000 01000000", 1},
		{&StopTrace{Context: 1}, "0c000000 01000000", 0},
		{&Ping{Seq: 1}, "0d000000 0100000000000000", 0},
		{
			&Hello{
				Version: 1, Flags: Copier, Name: "a", Description: "b",
				Capsets:   []Capset{{ID: 7, MaxVersion: 2, EagerTimelines: 3, Data: []byte{4}}},
				CallNames: []CallName{{Call: 5, Name: "c"}},
			},
			"00010000 01000000 02000000 01000000 61 01000000 62 01000000 07000000 02000000 0300000000000000 01000000 04" +
				" 01000000 05000000 01000000 63", 0,
		},
		{&Fault{Context: 1, Kind: FaultHung, Reason: "a"}, "01010000 01000000 03000000 01000000 61", 0},
		{&Retire{Context: 1, Timeline: 2, Seq: 3}, "02010000 01000000 02000000 0300000000000000", 0},
		{&Export{Context: 1, BlobID: 2, Memory: memory}, "03010000 01000000 0200000000000000" + memoryWire, 1},
		{&Withdraw{Context: 1, BlobID: 2}, "04010000 01000000 0200000000000000", 0},
		{&Mark{Context: 1, Resource: 2, Offset: 3, Bits: 4}, "05010000 01000000 02000000 0300000000000000 04000000", 0},
		{&LimitReached{Context: 1, Limit: LimitRings, Wanted: 2}, "06010000 01000000 04000000 0200000000000000", 0},
		{&Copied{Seq: 1, Error: "a"}, "07010000 0100000000000000 01000000 61", 0},
		{&TraceEnded{Context: 1, Error: "a"}, "08010000 01000000 01000000 61", 0},
		{&Pong{Seq: 1}, "09010000 0100000000000000", 0},
		{&AddRAM{Address: 1, Size: 2, Offset: 3, File: f}, "0e000000 0100000000000000 0200000000000000 0300000000000000", 1},
		{
			&CreateResource{Resource: 1, Target: 2, Format: 3, Bind: 4, Width: 5, Height: 6, Depth: 7, ArraySize: 8, LastLevel: 9, Samples: 10, Flags: 11},
			"0f000000 01000000 02000000 03000000 04000000 05000000 06000000 07000000 08000000 09000000 0a000000 0b000000", 0,
		},
		{
			&CreateBlob{Seq: 1, Context: 2, Resource: 3, Flags: 4, BlobID: 5, Size: 6},
			"10000000 0100000000000000 02000000 03000000 04000000 0500000000000000 0600000000000000", 0,
		},
		{&Lend{Resource: 1, Width: 2, Height: 3, Format: 4}, "11000000 01000000 02000000 03000000 04000000", 0},
		{&Bind{Context: 1, Resource: 2}, "12000000 01000000 02000000", 0},
		{&DestroyResource{Resource: 1}, "13000000 01000000", 0},
		{&SetBacking{Resource: 1, Ranges: []Range{{Address: 2, Length: 3}}}, "14000000 01000000 01000000 0200000000000000 03000000", 0},
		{
			&Transfer{Context: 1, Resource: 2, ToHost: true, X: 3, Y: 4, Z: 5, Width: 6, Height: 7, Depth: 8, Level: 9, Stride: 10, LayerStride: 11, Offset: 12},
			"15000000 01000000 02000000 01000000 03000000 04000000 05000000 06000000 07000000 08000000 09000000 0a000000 0b000000 0c00000000000000", 0,
		},
		{
			&Access{Seq: 1, Resource: 2, ToImage: true, X: 3, Y: 4, Width: 5, Height: 6, Pixels: f},
			"16000000 0100000000000000 02000000 01000000 03000000 04000000 05000000 06000000", 1,
		},
		{
			&SetLimits{Context: 1, Limits: Limits{Memory: 2, CommandSize: 3, Objects: 4, Rings: 5, Budget: 6, HangTimeout: 7, TraceSize: 8}},
			"04000000 01000000" + limitsWire + " 0600000000000000 0700000000000000 0800000000000000", 0,
		},
		{&Hold{Context: 1, Key: 2, Size: 3}, "0b010000 01000000 0200000000000000 0300000000000000", 0},
		{&Release{Context: 1, Key: 2}, "0c010000 01000000 0200000000000000", 0},
		{&Recount{Context: 1}, "0d010000 01000000", 0},
		{&Recounted{Context: 1}, "17000000 01000000", 0},
		{
			&AskTurn{Context: 1, Seq: 2, Key: 3, Write: true, Flushes: 4, CaughtUp: 5},
			"0e010000 01000000 0200000000000000 0300000000000000 01000000 0400000000000000 0500000000000000", 0,
		},
		{&Turn{Context: 1, Seq: 2}, "18000000 01000000 0200000000000000", 0},
		{&Settle{Context: 1, Seq: 2, Key: 3, OnlyGPU: true}, "19000000 01000000 0200000000000000 0300000000000000 00000000 01000000", 0},
		{&Turn{Context: 1, Seq: 2, Refusal: LockBusy}, "18000000 01000000 0200000000000000 0100000000000000", 0},
		{&Lock{Context: 1, Seq: 2, Key: 3, Value: 4, Release: true}, "10010000 01000000 0200000000000000 0300000000000000 0400000000000000 01000000", 0},
		{&Settled{Context: 1, Seq: 2}, "0f010000 01000000 0200000000000000", 0},
		{&BlobCreated{Seq: 1, MapInfo: 2, Memory: &memory}, "0a010000 0100000000000000 00000000 02000000 01000000" + memoryWire, 1},
		{&Freeze{Context: 1, Seq: 2}, "1a000000 01000000 0200000000000000", 0},
		{&Thaw{Context: 1}, "1b000000 01000000", 0},
		{&Save{Context: 1, Seq: 2, File: f}, "1c000000 01000000 0200000000000000", 1},
		{&Restore{Context: 1, Seq: 2, File: f}, "1d000000 01000000 0200000000000000", 1},
		{&SaveTexture{Seq: 1, Memory: memory, File: f}, "1e000000 0100000000000000" + memoryWire, 2},
		{&RestoreTexture{Seq: 1, Size: 3, Texture: memory.Texture, File: f}, "1f000000 0100000000000000" + strings.TrimPrefix(memoryWire, " 02000000"), 1},
		{&Keep{Context: 1, Key: 2, Memory: memory}, "11010000 01000000 0200000000000000" + memoryWire, 1},
		{&Done{Seq: 1, Error: "a"}, "12010000 0100000000000000 01000000 61", 0},
	}
}

var sameFile = cmp.Comparer(func(a, b *os.File) bool {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
})

func TestWireFormat(t *testing.T) {
	all := samples(memfd(t))
	sampled := map[messageType]bool{}
	for _, s := range all {
		sampled[s.message.code(new(coder))] = true
	}
	if len(sampled) != len(newMessage) {
		t.Errorf("only %d of %d message types have a sample", len(sampled), len(newMessage))
	}
	for _, s := range all {
		t.Run(fmt.Sprintf("%T", s.message), func(t *testing.T) {
			a, b := pair(t)
			must(t, a.Send(s.message))
			buf := make([]byte, packetSize)
			n, files, err := unixfd.Read(b.socket, buf, 8)
			must(t, err)
			defer unixfd.Close(files...)
			if want := s.packet(t); !bytes.Equal(buf[:n], want) || len(files) != s.files {
				t.Fatalf("sent %x with %d files\nwant %x with %d", buf[:n], len(files), want, s.files)
			}
			must(t, unixfd.Write(b.socket, buf[:n], files...))
			got, err := a.Receive()
			must(t, err)
			defer CloseFiles(got)
			if diff := cmp.Diff(s.message, got, sameFile); diff != "" {
				t.Error(diff)
			}
		})
	}
}

func TestLongMessagesFromSeveralSendersStayWhole(t *testing.T) {
	a, b := pair(t)
	sizes := []int{packetSize - 17, packetSize - 16, packetSize - 15, 4 << 20}
	for i, size := range sizes {
		go func() { _ = a.Send(&Submit{Context: uint32(i), Data: bytes.Repeat([]byte{byte(i)}, size)}) }()
	}
	for range sizes {
		m, err := b.Receive()
		must(t, err)
		s, ok := m.(*Submit)
		if !ok || !bytes.Equal(s.Data, bytes.Repeat([]byte{byte(s.Context)}, sizes[s.Context])) {
			t.Fatalf("a %T arrived damaged", m)
		}
	}
}

func TestTrySendWritesAWholeMessageOrNothing(t *testing.T) {
	a, b := pair(t)
	if a.TrySend(&Submit{Data: make([]byte, packetSize)}) {
		t.Error("it took a message of two packets")
	}
	var sent uint64
	for a.TrySend(&Ping{Seq: sent}) { // until the socket is full
		sent++
	}
	if sent == 0 {
		t.Fatal("it took no message")
	}
	go func() { _ = a.Send(&Ping{Seq: sent}) }()
	for seq := range sent + 1 {
		m, err := b.Receive()
		must(t, err)
		if ping, ok := m.(*Ping); !ok || ping.Seq != seq {
			t.Fatalf("message %d is %+v", seq, m)
		}
	}
}

func TestWhereReceiversSpin(t *testing.T) {
	testenv.AsOnALargeHost(t, "TrySend|LongMessages|BadMessages")
}

func TestFieldsAddedLaterAreIgnored(t *testing.T) {
	a, b := pair(t)
	must(t, unixfd.Write(a.socket, sample{wire: "0d000000 0100000000000000 ffffffff"}.packet(t)))
	m, err := b.Receive()
	must(t, err)
	if diff := cmp.Diff(Message(&Ping{Seq: 1}), m); diff != "" {
		t.Error(diff)
	}
}

func openFiles(t *testing.T) int {
	t.Helper()
	entries, err := os.ReadDir("/proc/self/fd")
	must(t, err)
	return len(entries)
}

func TestBadMessagesAreRefusedAndLeakNothing(t *testing.T) {
	f := memfd(t)
	wire := func(s string) []byte { return sample{wire: s}.packet(t) }
	pong := wire("09010000 0100000000000000")
	for _, c := range []struct {
		name   string
		packet []byte
		files  []*os.File
		want   error
	}{
		{"no header", []byte{1}, []*os.File{f}, ErrProtocol},
		{"unknown type", header(9999, 0), nil, ErrProtocol},
		{"huge length", header(uint32(typeHello), 1<<31), nil, ErrProtocol},
		{"short body", wire("09010000 01"), nil, ErrProtocol},
		{"packet longer than its header says", append(pong, 0), nil, ErrProtocol},
		{"packet over the size limit", make([]byte, packetSize+1), nil, ErrProtocol},
		{"text beyond the body", wire("01010000 01000000 03000000 09000000 61"), nil, ErrProtocol},
		{"too many capsets", wire("00010000 01000000 00000000 00000000 00000000 ffffffff"), nil, ErrProtocol},
		{"missing descriptor", wire("0b000000 01000000"), nil, ErrProtocol},
		{"spare descriptor", pong, []*os.File{f}, ErrProtocol},
		{"many descriptors", pong, []*os.File{f, f, f, f, f, f, f}, ErrProtocol},
		{"cut off", append(header(uint32(typeSubmit), 1<<20), make([]byte, packetSize-headerSize)...), nil, io.ErrUnexpectedEOF},
	} {
		t.Run(c.name, func(t *testing.T) {
			a, b := pair(t)
			must(t, unixfd.Write(a.socket, c.packet, c.files...))
			must(t, a.Close())
			before := openFiles(t)
			if _, err := b.Receive(); !errors.Is(err, c.want) {
				t.Errorf("got %v, want %v", err, c.want)
			}
			if after := openFiles(t); after != before {
				t.Errorf("%d descriptors became %d", before, after)
			}
		})
	}
}

func TestHandshakeAgreesOnAVersion(t *testing.T) {
	device, plugin := pair(t)
	must(t, device.Send(&Setup{Version: Version + 5, Role: RoleCopier}))
	role, err := plugin.Accept(func(Role) (Hello, error) { return Hello{}, nil })
	must(t, err)
	hello, err := device.ReceiveHello()
	must(t, err)
	if role != RoleCopier || hello.Version != Version {
		t.Errorf("role %d, version %d", role, hello.Version)
	}
	must(t, plugin.Send(&Hello{Version: Version + 1}))
	if _, err := device.ReceiveHello(); !errors.Is(err, ErrProtocol) {
		t.Errorf("a version from the future gave %v", err)
	}
}

func TestPluginCannotMakeTheDeviceAllocateMuch(t *testing.T) {
	device, plugin := pair(t)
	must(t, plugin.Send(&Hello{Version: 1, Flags: 1 << 31}))
	_, err := device.ReceiveHello()
	must(t, err)
	must(t, unixfd.Write(plugin.socket, append(header(uint32(typeSubmit), MaxSubmit), make([]byte, shortBody)...)))
	must(t, plugin.Close())
	if _, err := device.Receive(); !errors.Is(err, ErrProtocol) {
		t.Errorf("the start of a long message gave %v", err)
	}
}

func TestStatusLayout(t *testing.T) {
	s, f, err := NewStatus()
	must(t, err)
	defer unixfd.Close(f)
	defer s.Unmap()
	s.Changes.Store(1)
	s.Calls.Store(2)
	s.Frames.Store(3)
	s.HostMemory.Store(4)
	s.GPUMemory.Store(5)
	s.Objects.Store(6)
	s.LastCall.Store(7)
	s.ProcessMemory.Store(8)
	s.GPUTime.Store(9)
	page, err := io.ReadAll(f)
	must(t, err)
	for i, offset := range []int{0, 64, 72, 80, 88, 96, 104, 112, 120} {
		if got := binary.LittleEndian.Uint64(page[offset:]); got != uint64(i+1) {
			t.Errorf("offset %d holds %d, want %d", offset, got, i+1)
		}
	}
}

// FuzzReceive checks that whatever decodes can be sent again and means the same.
func FuzzReceive(f *testing.F) {
	file := memfd(f)
	for _, s := range samples(file) {
		f.Add(s.packet(f), uint8(s.files))
	}
	f.Fuzz(func(t *testing.T, packet []byte, files uint8) {
		a, b := pair(t)
		must(t, unixfd.Write(a.socket, packet[:min(len(packet), 2*packetSize)], []*os.File{file, file, file}[:files%4]...))
		must(t, a.socket.CloseWrite())
		m, err := b.Receive()
		if err != nil {
			return
		}
		defer CloseFiles(m)
		must(t, b.Send(m))
		again, err := a.Receive()
		must(t, err)
		defer CloseFiles(again)
		if diff := cmp.Diff(m, again, sameFile); diff != "" {
			t.Error(diff)
		}
	})
}
