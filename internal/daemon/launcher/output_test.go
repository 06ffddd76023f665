package launcher

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
)

func TestARenderersLevelIsKept(t *testing.T) {
	for _, c := range []struct {
		line, text string
		level      slog.Level
	}{
		{`level=WARN msg="call refused"`, `msg="call refused"`, slog.LevelWarn},
		{"level=ERROR", "", slog.LevelError},
		{"level=loud text", "level=loud text", slog.LevelInfo},
		{"WARN text", "WARN text", slog.LevelInfo},
	} {
		if level, text := splitLevel([]byte(c.line)); level != c.level || string(text) != c.text {
			t.Errorf("%q gave %q at %v, want %q at %v", c.line, text, level, c.text, c.level)
		}
	}
}

func TestLastWordsExplainAnEnding(t *testing.T) {
	for _, c := range []struct {
		end          ending
		output, want string
	}{
		{ending{Status: 2}, "SIGABRT: abort\nPC=0x1\nSIGSEGV: later", "signal: aborted (SIGABRT)"},
		{ending{Status: 2}, "panic: nil\n[signal SIGSEGV: segmentation violation code=0x1]", "signal: segmentation fault (SIGSEGV)"},
		{ending{Status: 2}, "runtime: failed to create new OS thread (have 2 already; errno=11)", "exit status 2: " + taskLimitCure},
		{ending{Status: 1}, "SIGBUS: bus error", "exit status 1"},
		{ending{Killer: syscall.SIGKILL}, "SIGBUS: bus error", "signal: killed (SIGKILL)"},
		{ending{Unknown: true}, "SIGBUS: bus error", "signal: bus error (SIGBUS)"},
		{ending{}, "runtime/cgo: pthread_create failed", "<nil>"},
	} {
		report := logOutput(strings.NewReader(c.output), slog.New(slog.DiscardHandler))
		if got := fmt.Sprint(c.end.with(report).err()); got != c.want {
			t.Errorf("%+v after %q is %q, want %q", c.end, c.output, got, c.want)
		}
	}
}

// FuzzOutput requires that whatever a renderer prints gives a bounded number of whole log lines.
func FuzzOutput(f *testing.F) {
	f.Add("level=WARN msg=x\nSIGSEGV: y\n[signal SIGWHAT: z\r\n\xff")
	f.Add(strings.Repeat("panic: \n", 3*crashLines))
	f.Fuzz(func(t *testing.T, output string) {
		synctest.Test(t, func(t *testing.T) {
			var log bytes.Buffer
			logOutput(strings.NewReader(output[:min(len(output), floodLines)]), slog.New(slog.NewJSONHandler(&log, nil)))
			if lines := bytes.Count(log.Bytes(), []byte("\n")); lines > lineBurst+crashLines+2 {
				t.Errorf("%d lines were logged", lines)
			}
			for line := range bytes.Lines(log.Bytes()) {
				if !json.Valid(line) {
					t.Errorf("logged %q", line)
				}
			}
		})
	})
}
