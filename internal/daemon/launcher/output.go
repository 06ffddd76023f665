package launcher

import (
	"bufio"
	"bytes"
	"context"
	"log/slog"
	"os"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// Bounds on what one renderer's output may cost the device.
const (
	maxLine        = 1024
	linesPerSecond = 5
	lineBurst      = 100 // room for a crash report's head
	// floodPause follows each floodLines dropped lines. It caps the device's
	// work, and slows only a renderer that prints without end.
	floodLines = 1000
	floodPause = 20 * time.Millisecond
	// lastWords is how long output may go on arriving after the exit.
	lastWords = 200 * time.Millisecond
)

// logOutput logs a renderer's lines until its output ends.
func logOutput(output *os.File, log *slog.Logger) {
	limiter := rate.NewLimiter(linesPerSecond, lineBurst)
	lines := bufio.NewReaderSize(output, maxLine)
	dropped := 0
	for {
		line, _, err := lines.ReadLine()
		if err == nil && !limiter.Allow() {
			if dropped++; dropped%floodLines == 0 {
				time.Sleep(floodPause)
			}
			continue
		}
		if dropped > 0 {
			log.Warn("renderer output dropped", "lines", dropped)
			dropped = 0
		}
		if err != nil {
			return
		}
		if line = bytes.TrimSpace(line); len(line) > 0 {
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

// finishOutput lets logOutput read what an ended renderer left, then ends it.
func finishOutput(output *os.File, reader *sync.WaitGroup) {
	_ = output.SetReadDeadline(time.Now().Add(lastWords))
	reader.Wait()
	unixfd.Close(output)
}
