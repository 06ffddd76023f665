package executor

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/neptune/trace"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/renderer"
)

var register = transport.Append(nil, 0, 0, transport.EventRegister{Token: 1})

// commandsIn counts the commands of a trace, which must be complete.
func commandsIn(t *testing.T, from io.Reader) (n int) {
	t.Helper()
	reader, err := trace.NewReader(from)
	for ; err == nil; n++ {
		_, err = reader.Next()
	}
	if !errors.Is(err, io.EOF) {
		t.Fatal(err)
	}
	return n - 1
}

func TestASlowDiskHoldsUpOnlyTheRingThatWrites(t *testing.T) {
	s, device := bare(t, renderer.Limits{HangTimeout: 10 * time.Second})
	disk, file := io.Pipe()
	s.startRecording(file)
	s.workers.Go(func() {
		s.recorder.command(register, nil)
		s.recorder.flush()
	})
	testenv.Eventually(t, "a ring to wait for the disk", s.recorder.writing)
	if got := stuckCall(t, s)(time.Minute, 0, 0); got != 0 {
		t.Errorf("the ring had hung after %v", got)
	}

	// These come from the goroutine that answers pings.
	handled := make(chan struct{})
	go func() {
		defer close(handled)
		s.handle(&renderer.Submit{Data: register})
		s.handle(&renderer.StopTrace{})
		s.handle(&renderer.Submit{Data: []byte("garbage")})
	}()
	select {
	case <-handled:
	case <-time.After(testenv.Patience):
		t.Error("the socket's goroutine waits for the disk")
	}

	if n := commandsIn(t, disk); n != 2 {
		t.Errorf("the trace has %d commands", n)
	}
	if ended := next[*renderer.TraceEnded](t, device); ended.Error != "" {
		t.Error(ended.Error)
	}
	_ = next[*renderer.Fault](t, device) // Any fault will do.
}

func TestAFullDiskEndsTheTraceAndNothingElse(t *testing.T) {
	s, device := bare(t, renderer.Limits{})
	full, err := os.OpenFile("/dev/full", os.O_WRONLY, 0)
	must(t, err)
	s.handle(&renderer.StartTrace{File: full})
	s.recorder.command(register, nil)
	s.recorder.flush()
	if ended := next[*renderer.TraceEnded](t, device); !strings.Contains(ended.Error, "no space left") || s.Recording() || s.ended.Load() {
		t.Errorf("the trace ended with %q", ended.Error)
	}
}

type memoryFile struct{ bytes.Buffer }

func (*memoryFile) Close() error { return nil }

func TestATraceStopsCompleteAtItsSizeLimit(t *testing.T) {
	s, device := bare(t, renderer.Limits{TraceSize: 1000})
	var file memoryFile
	s.startRecording(&file)
	for range 100 {
		s.recorder.command(register, nil)
	}
	if ended := next[*renderer.TraceEnded](t, device); !strings.Contains(ended.Error, "--trace-size") || s.ended.Load() {
		t.Errorf("the trace ended with %q", ended.Error)
	}
	<-s.recorder.closed
	if size, n := file.Len(), commandsIn(t, &file); size > 1000 || n != 22 {
		t.Errorf("the trace has %d commands in %d bytes", n, size)
	}
}
