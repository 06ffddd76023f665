package vhostuser_test

import (
	"context"
	"io"
	"log/slog"
	"os"
	"testing"

	"github.com/nereid-gpu/nereid/internal/eventfd"
	"github.com/nereid-gpu/nereid/internal/unixfd"
	"github.com/nereid-gpu/nereid/internal/vhostuser"
	"github.com/nereid-gpu/nereid/internal/vhostuser/message"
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

func step(r message.Request, file byte, payload []byte) []byte {
	return append([]byte{byte(r), file, byte(len(payload))}, payload...)
}

func startScript() (script []byte) {
	table := message.Append(message.Encode(message.MemTable{Count: 1}), message.MemRegion{Size: 1 << 16, UserAddr: 1 << 20})
	state := func(n uint32) []byte { return message.Encode(message.VringState{Num: n}) }
	for _, s := range [][]byte{
		step(message.GetFeatures, noFile, nil),
		step(message.SetBackendReqFD, socketFile, nil),
		step(message.GPUSetSocket, socketFile, nil),
		step(message.GetConfig, noFile, append(message.Encode(message.Config{Size: 4}), 0, 0, 0, 0)),
		step(message.SetFeatures, noFile, message.Encode(message.FeatureProtocol)),
		step(message.SetMemTable, ramFile, table),
		step(message.SetVringNum, noFile, state(8)),
		step(message.SetVringBase, noFile, state(0xffff)),
		step(message.SetVringAddr, noFile, message.Encode(message.VringAddr{Desc: 1 << 20, Avail: 1<<20 + 4096, Used: 1<<20 + 8192})),
		step(message.SetVringCall, eventFile, message.Encode(uint64(0))),
		step(message.SetVringKick, eventFile, message.Encode(uint64(0))),
		step(message.SetVringEnable, noFile, state(1)),
		step(message.GetVringBase, noFile, state(0)),
		step(message.SetVringKick, eventFile, message.Encode(uint64(0))),
		step(message.ResetDevice, noFile, nil),
	} {
		script = append(script, s...)
	}
	return script
}

// FuzzServe plays a script of messages. The back end must end when its peer does,
// with every descriptor closed.
func FuzzServe(f *testing.F) {
	f.Add(startScript())
	f.Add(step(0, rawBytes, message.Header{Request: 1, Flags: 1, Size: 1 << 30}.Append(nil)))
	f.Add(step(0, rawBytes, []byte("GET / HTTP/1.1\r\n\r\n")))
	f.Add(step(message.GetFeatures, ramFile, nil))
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
		m := message.Message{Request: message.Request(script[0]), Flags: message.FlagVersion | message.FlagNeedReply}
		kind, n := script[1]%fileKinds, min(int(script[2]), len(script)-3)
		m.Payload, script = script[3:3+n], script[3+n:]
		if kind == rawBytes {
			_, _ = near.Write(m.Payload)
			continue
		}
		m.Files = makeFiles(t, kind)
		_ = message.Write(near, m) // the back end may have hung up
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
