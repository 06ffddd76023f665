package launcher

import (
	"log/slog"
	"testing"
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
