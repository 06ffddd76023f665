package logging

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestGuestTextIsEscaped(t *testing.T) {
	const hostile = "a\x1b[2J\x7f\u202e\nlevel=ERROR"
	for _, asJSON := range []bool{false, true} {
		var out bytes.Buffer
		l := newLog(&out, Options{JSON: asJSON}, false)
		l.With("context", hostile).Warn(hostile, "error", errors.New(hostile))
		l.Close()
		line := strings.TrimSuffix(out.String(), "\n")
		if strings.ContainsAny(line, "\x1b\x7f\u202e\n") || strings.Count(line, "x1b[2J") != 3 {
			t.Errorf("logged %q", line)
		}
		if asJSON && !json.Valid([]byte(line)) {
			t.Errorf("not JSON: %s", line)
		}
	}
}

func TestFloodIsLimitedAndCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		l := newLog(&out, Options{}, false)
		for range burst + 1000 {
			l.Warn("flood")
		}
		l.Warn("rare")
		time.Sleep(time.Second)
		for range perSecond + 7 {
			l.Warn("flood")
		}
		l.Close()
		if got := strings.Count(out.String(), "msg=flood"); got != burst+perSecond {
			t.Errorf("%d lines passed, want %d", got, burst+perSecond)
		}
		for _, want := range []string{"msg=rare", "msg=flood suppressed=1000", "message=flood suppressed=7"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("the log lacks %q", want)
			}
		}
	})
}

func TestDistinctMessagesAreBounded(t *testing.T) {
	l, now, passed := newLimits(slog.DiscardHandler), time.Now(), 0
	for i := range 10000 {
		if _, ok := l.admit(kind{message: strconv.Itoa(i)}, now); ok {
			passed++
		}
	}
	if passed != maxMessages+burst {
		t.Errorf("%d passed, want %d", passed, maxMessages+burst)
	}
}

func TestStuckReaderDoesNotBlock(t *testing.T) {
	r, w := io.Pipe()
	l := newLog(w, Options{Level: slog.LevelDebug}, false)
	for range 3 * queueLines {
		l.Debug("line")
	}
	go func() {
		close(l.queue.closing)
		<-l.queue.done
		_ = w.Close()
	}()
	if out, _ := io.ReadAll(r); !bytes.Contains(out, []byte("dropped=")) {
		t.Error("the loss was not reported")
	}
}

// A disk is full until it is told otherwise.
type disk struct {
	bytes.Buffer
	hasRoom atomic.Bool
}

func (d *disk) Write(p []byte) (int, error) {
	if !d.hasRoom.Load() {
		return 0, syscall.ENOSPC
	}
	return d.Buffer.Write(p)
}

func TestLinesLostToAFullDiskAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d disk
		l := newLog(&d, Options{}, false)
		for range 7 {
			l.Info("lost")
		}
		synctest.Wait()
		d.hasRoom.Store(true)
		l.Info("kept")
		l.Close()
		if l.Lost() != 7 || !strings.Contains(d.String(), "dropped=7") {
			t.Errorf("%d lines count as lost, and the log holds:\n%s", l.Lost(), &d)
		}
	})
}

func TestOneRenderersLinesCrowdOutNoOthers(t *testing.T) {
	var out bytes.Buffer
	l := newLog(&out, Options{VM: "win 11"}, false)
	const renderers, linesEach = 20, 100
	for pid := range renderers {
		log := l.With("renderer", "d3d11", "pid", pid)
		for range linesEach {
			log.Warn("renderer output")
		}
	}
	l.Close()
	if got := strings.Count(out.String(), fmt.Sprintf("pid=%d vm=\"win 11\"\n", renderers-1)); got != linesEach {
		t.Errorf("%d of the last renderer's %d lines were logged with the VM's name", got, linesEach)
	}
}

func TestTheLevelCanChange(t *testing.T) {
	var out bytes.Buffer
	l := newLog(&out, Options{}, false)
	context := l.With("context", 1)
	context.Debug("before")
	l.Level.Set(slog.LevelDebug)
	context.Debug("after")
	l.Close()
	if got := out.String(); strings.Contains(got, "before") || !strings.Contains(got, "after") {
		t.Errorf("logged %q", got)
	}
}

func TestJournalEntry(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	journald, err := net.ListenPacket("unixgram", path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = journald.Close() }()
	w, err := dialJournal(path, "win11")
	if err != nil {
		t.Fatal(err)
	}
	l := newLog(w, Options{}, true)
	l.closer = w
	defer l.Close()
	l.Warn("hung", "name", "x\nPRIORITY=0")

	buf := make([]byte, 4096)
	n, _, err := journald.ReadFrom(buf)
	want := "PRIORITY=4\nSYSLOG_IDENTIFIER=nereid\nNEREID_VM=win11\n" + `MESSAGE=level=WARN msg=hung name="x\\nPRIORITY=0"` + "\n"
	if string(buf[:n]) != want || err != nil {
		t.Errorf("got %q, %v; want %q", buf[:n], err, want)
	}
}
