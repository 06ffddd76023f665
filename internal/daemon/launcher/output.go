package launcher

import (
	"bufio"
	"bytes"
	"context"
	"io"
	"log/slog"
	"regexp"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
	"golang.org/x/time/rate"
)

// Bounds on what one renderer's output may cost the device.
const (
	maxLine        = 1024
	linesPerSecond = 5
	lineBurst      = 100
	// crashLines of a renderer's first crash report are logged whatever it printed before.
	crashLines = 100
	// floodPause follows each floodLines dropped lines. It caps the device's
	// work, and slows only a renderer that prints without end.
	floodLines = 1000
	floodPause = 20 * time.Millisecond
)

// How the Go runtime, glibc and libstdc++ begin their last words, and what these may hold.
var (
	crashStart  = regexp.MustCompile(`^(?:SIG[A-Z]+: |panic: |fatal error: |unexpected fault address |runtime(?:/cgo)?: |terminate called )`)
	crashSignal = regexp.MustCompile(`^(?:\[signal )?(SIG[A-Z]+): `)
	noThread    = regexp.MustCompile(`failed to create new OS thread|pthread_create failed|what\(\): +Resource temporarily unavailable`)
)

// A crashReport is what a renderer's last words say of its end.
type crashReport struct {
	lines  int
	signal syscall.Signal
	cause  string
}

// take reports whether a line belongs to the crash report.
func (r *crashReport) take(line []byte) bool {
	if r.lines >= crashLines || r.lines == 0 && !crashStart.Match(line) {
		return false
	}
	r.lines++
	if m := crashSignal.FindSubmatch(line); m != nil && r.signal == 0 {
		r.signal = unix.SignalNum(string(m[1]))
	}
	if noThread.Match(line) {
		r.cause = taskLimitCure
	}
	return true
}

// logOutput logs a renderer's lines until its output ends.
func logOutput(output io.Reader, log *slog.Logger) (report crashReport) {
	limiter := rate.NewLimiter(linesPerSecond, lineBurst)
	lines := bufio.NewReaderSize(output, maxLine)
	dropped := 0
	for {
		line, _, err := lines.ReadLine()
		crashing := err == nil && report.take(line)
		if err == nil && !crashing && !limiter.Allow() {
			if dropped++; dropped%floodLines == 0 {
				time.Sleep(floodPause)
			}
			continue
		}
		if dropped > 0 {
			log.Warn("renderer output dropped", "lines", dropped)
			dropped = 0
		}
		switch line = bytes.TrimSpace(line); {
		case err != nil:
			return report
		case len(line) == 0:
		case crashing:
			log.Error("renderer crash report", "text", string(line))
		default:
			level, text := splitLevel(line)
			log.Log(context.Background(), level, "renderer output", "text", string(text))
		}
	}
}

// splitLevel takes the level off a line that starts as slog's text does, so that a
// renderer's warning is logged as one. Other lines are at the level Info.
func splitLevel(line []byte) (slog.Level, []byte) {
	field, text, _ := bytes.Cut(line, []byte(" "))
	name, found := bytes.CutPrefix(field, []byte("level="))
	var level slog.Level
	if !found || level.UnmarshalText(name) != nil {
		return slog.LevelInfo, line
	}
	return level, text
}
