package vhostuser_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"testing"

	"github.com/nereid-gpu/nereid/internal/daemon/vhostuser"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/sys/eventfd"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// What a fuzzed message carries.
const (
	noFile = iota
	ramFile
	eventFile
	socketFile
	rawBytes // the payload goes out with no header
	fileKinds
)

func step(r vhostmsg.Request, file byte, payload []byte) []byte {
	return append([]byte{byte(r), file, byte(len(payload))}, payload...)
}

func startScript() (script []byte) {
	table := vhostmsg.Append(vhostmsg.Encode(vhostmsg.MemTable{Count: 1}), vhostmsg.MemRegion{Size: 1 << 16, UserAddr: 1 << 20})
	state := func(n uint32) []byte { return vhostmsg.Encode(vhostmsg.VringState{Num: n}) }
	for _, s := range [][]byte{
		step(vhostmsg.GetFeatures, noFile, nil),
		step(vhostmsg.SetBackendReqFD, socketFile, nil),
		step(vhostmsg.GPUSetSocket, socketFile, nil),
		step(vhostmsg.GetConfig, noFile, append(vhostmsg.Encode(vhostmsg.Config{Size: 4}), 0, 0, 0, 0)),
		step(vhostmsg.SetFeatures, noFile, vhostmsg.Encode(vhostmsg.FeatureProtocol)),
		step(vhostmsg.SetMemTable, ramFile, table),
		step(vhostmsg.SetVringNum, noFile, state(8)),
		step(vhostmsg.SetVringBase, noFile, state(0xffff)),
		step(vhostmsg.SetVringAddr, noFile, vhostmsg.Encode(vhostmsg.VringAddr{Desc: 1 << 20, Avail: 1<<20 + 4096, Used: 1<<20 + 8192})),
		step(vhostmsg.SetVringCall, eventFile, vhostmsg.Encode(uint64(0))),
		step(vhostmsg.SetVringKick, eventFile, vhostmsg.Encode(uint64(0))),
		step(vhostmsg.SetVringEnable, noFile, state(1)),
		step(vhostmsg.GetVringBase, noFile, state(0)),
		step(vhostmsg.SetVringKick, eventFile, vhostmsg.Encode(uint64(0))),
		step(vhostmsg.ResetDevice, noFile, nil),
	} {
		script = append(script, s...)
	}
	return script
}

// FuzzServe plays a script of messages. The back end must end when its peer does,
// with every descriptor closed.
func FuzzServe(f *testing.F) {
	f.Add(startScript())
	f.Add(step(0, rawBytes, vhostmsg.Header{Request: 1, Flags: 1, Size: 1 << 30}.Append(nil)))
	f.Add(step(0, rawBytes, []byte("GET / HTTP/1.1\r\n\r\n")))
	f.Add(step(vhostmsg.GetFeatures, ramFile, nil))
	f.Fuzz(func(t *testing.T, script []byte) {
		play(t, nil) // lets the runtime open what it keeps
		before := openFiles(t)
		play(t, script)
		if after := openFiles(t); after > before {
			t.Fatalf("%d descriptors became %d", before, after)
		}
	})
}

func openFiles(t *testing.T) int {
	entries, err := os.ReadDir("/proc/self/fd")
	check(t, err)
	return len(entries)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func play(t *testing.T, script []byte) {
	near, farFile, err := unixfd.Pair(unixfd.Stream)
	check(t, err)
	defer func() { _ = near.Close() }()
	far, err := unixfd.Conn(farFile)
	check(t, err)
	go func() {
		_ = vhostuser.Serve(context.Background(), far, newEcho(), slog.New(slog.DiscardHandler))
	}()
	drained := make(chan struct{})
	go func() {
		_, _ = io.Copy(io.Discard, near)
		close(drained)
	}()
	for len(script) >= 3 {
		m := vhostmsg.Message{Request: vhostmsg.Request(script[0]), Flags: vhostmsg.FlagVersion | vhostmsg.FlagNeedReply}
		kind, n := script[1]%fileKinds, min(int(script[2]), len(script)-3)
		m.Payload, script = script[3:3+n], script[3+n:]
		if kind == rawBytes {
			_, _ = near.Write(m.Payload)
			continue
		}
		m.Files = makeFiles(t, kind)
		_ = vhostmsg.Write(near, m) // the back end may have hung up
		m.Close()
	}
	_ = near.CloseWrite()
	<-drained
	_ = far.Close()
}

func makeFiles(t *testing.T, kind byte) []*os.File {
	switch kind {
	case ramFile:
		f, err := unixfd.Memfd("fuzz", 1<<16)
		check(t, err)
		return []*os.File{f}
	case eventFile:
		e, err := eventfd.New()
		check(t, err)
		defer e.Close()
		f, err := e.File()
		check(t, err)
		return []*os.File{f}
	case socketFile:
		near, f, err := unixfd.Pair(unixfd.Stream)
		check(t, err)
		check(t, near.Close())
		return []*os.File{f}
	}
	return nil
}
