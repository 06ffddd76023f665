package console

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nereid-gpu/nereid/internal/qapi"
)

func TestView(t *testing.T) {
	start := time.Now()
	before := sample{at: start, stats: qapi.Stats{Frames: 100}, contexts: []qapi.Context{
		{ID: 1, Created: 5, Calls: 1000, Frames: 10, FenceLatency: qapi.Latency{Count: 10, Sum: 9000}},
		{ID: 2, Created: 6, Calls: 9_000_000},
	}}
	now := sample{at: start.Add(2 * time.Second), device: qapi.Device{VM: "win"}, stats: qapi.Stats{Frames: 220}, contexts: []qapi.Context{
		{ID: 1, Created: 5, State: "running", PID: 70, Name: "dwm\x1b[2J\t", Calls: 3000, Frames: 130, Memory: 3 << 20,
			FenceLatency: qapi.Latency{Count: 14, Sum: 10000, P99: 2500}},
		{ID: 2, Created: 7, State: "running", PID: 71, Name: "reused id", Calls: 8000},
		{ID: 3, State: "idle"},
	}}
	want := []string{
		"win: 3 contexts (1 never used), 0 resources, 0B of memory",
		"60.0 frames/s, 0.0 sent to QEMU; 0 commands/s, 0 errors/s",
		"",
		"ID STATE PID FRAMES/S CALLS/S MEMORY FENCES LATENCY P99 NAME",
		"2 running 71 0.0 4000 0B 0 - 0s reused id",
		`1 running 70 60.0 1000 3MiB 0 250µs 2.5ms dwm\x1b[2J\t`,
	}
	var got []string
	for line := range strings.Lines(view(before, now)) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
