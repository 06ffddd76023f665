package console

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/nereid-gpu/nereid/internal/daemon/machine"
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
		"ID STATE PID FRAMES/S CALLS/S GPU% GPU-TIME MEMORY FENCES LATENCY P99 NAME",
		"2 running 71 0.0 4000 - - 0B 0 - 0s reused id",
		`1 running 70 60.0 1000 - - 3MiB 0 250µs 2.5ms dwm\x1b[2J\t`,
	}
	expectView(t, []sample{before}, []sample{now}, want)
}

func TestViewOfSeveralVMs(t *testing.T) {
	start := time.Now()
	at := func(seconds int, vm string, pid int, c qapi.Context) sample {
		c.ID, c.State = 1, "running"
		return sample{Running: machine.Running{Name: vm, Socket: vm}, at: start.Add(time.Duration(seconds) * time.Second), device: qapi.Device{PID: pid}, contexts: []qapi.Context{c}}
	}
	before := []sample{at(0, "gone", 1, qapi.Context{}), at(0, "a", 2, qapi.Context{GPUTime: 1e6}), at(0, "b", 3, qapi.Context{}), at(0, "restarted", 4, qapi.Context{})}
	now := []sample{
		at(2, "a", 2, qapi.Context{Name: "dwm", GPUTime: 1.1e6, Calls: 900}), at(2, "b", 3, qapi.Context{Name: "game", GPUTime: 1.5e6, Calls: 20}),
		at(2, "restarted", 5, qapi.Context{Name: "new", Calls: 5000}), {Running: machine.Running{Name: "stopped"}, err: errSlow},
	}
	const counts, rates = ": 1 contexts (0 never used), 0 resources, 0B of memory", "0.0 frames/s, 0.0 sent to QEMU; 0 commands/s, 0 errors/s"
	expectView(t, before, now, []string{
		"a" + counts, rates, "b" + counts, rates, "restarted" + counts, rates, "stopped: the device does not answer", "",
		"VM ID STATE PID FRAMES/S CALLS/S GPU% GPU-TIME MEMORY FENCES LATENCY P99 NAME",
		"b 1 running - 0.0 10 75 1.5s 0B 0 - 0s game",
		"a 1 running - 0.0 450 5 1.1s 0B 0 - 0s dwm",
		"restarted 1 running - 0.0 0 - - 0B 0 - 0s new",
	})
}

func expectView(t *testing.T, before, now []sample, want []string) {
	t.Helper()
	var got []string
	for line := range strings.Lines(view(before, now)) {
		got = append(got, strings.Join(strings.Fields(line), " "))
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
