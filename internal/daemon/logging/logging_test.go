package logging

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"net"
	"path/filepath"
	"strconv"
	"strings"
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
		if _, ok := l.admit(strconv.Itoa(i), now); ok {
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
