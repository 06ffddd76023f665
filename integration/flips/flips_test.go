// Package flips holds the benchmark that needs a real QEMU: 1080p frames on their
// way to its console, and what they do to the guest's INTx interrupts.
package flips

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/bench"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/qmp"
)

// The flags are those of "nereid bench".
var (
	rounds = flag.Int("rounds", 5, "measure each side this many times")
	length = flag.Duration("time", 500*time.Millisecond, "a quarter of the length of one measurement")
	asJSON = flag.Bool("json", false, "print JSON")
)

const frameBytes = 1920 * 1080 * 4

// A side is a guest that flips frames on one back end.
type side struct {
	vm    *vm.VM
	guest *vm.Process
}

func boot(b *testing.B, c vm.Config) side {
	b.Helper()
	c.NoDriver, c.Programs = true, []string{"./integration/guest/flips"}
	v := vm.Start(b, c)
	v.LoadModule(b, "uio_pci_generic")
	s := side{v, v.Spawn(b, "flips")}
	s.guest.Expect(b, "ready")
	return s
}

// framesSent counts what Nereid has written to QEMU, since it drops frames that
// are overtaken.
func (s side) framesSent(b *testing.B) float64 {
	b.Helper()
	client, err := qmp.Dial(b.Context(), s.vm.NereidQMP)
	if err != nil {
		b.Fatal(err)
	}
	defer func() { _ = client.Close() }()
	stats, err := qmp.Call[qapi.Stats](b.Context(), client, "query-stats", qapi.None{})
	if err != nil {
		b.Fatal(err)
	}
	return float64(stats.BytesSent) / frameBytes
}

// A tally is one side's figures, round by round.
type tally struct{ rate, median, p99 bench.Samples }

func (s side) flip(b *testing.B, period time.Duration, into *tally) {
	b.Helper()
	var before, frames, median, p99 float64
	ours := s.vm.NereidQMP != ""
	if ours {
		before = s.framesSent(b)
	}
	start := time.Now()
	s.guest.Send(b, fmt.Sprintln(4*length.Nanoseconds(), period.Nanoseconds()))
	if _, err := fmt.Sscanf(s.guest.Expect(b, "flipped"), "flipped %g %g %g", &frames, &median, &p99); err != nil {
		b.Fatal(err)
	}
	// QEMU's own back end has written each frame by the time that it replies.
	if ours {
		frames = s.framesSent(b) - before
	}
	into.rate = append(into.rate, frames/time.Since(start).Seconds())
	into.median, into.p99 = append(into.median, median), append(into.p99, p99)
}

// BenchmarkFlips prints its own report, so run it with -benchtime=1x.
func BenchmarkFlips(b *testing.B) {
	theirs := boot(b, vm.Config{Backend: func(socket string) *exec.Cmd {
		return testenv.Command(b, "/usr/lib/qemu/vhost-user-gpu", "--socket-path", socket)
	}})
	usual := boot(b, vm.Config{NereidArgs: []string{"--d3d11=off"}})
	// QEMU's back end sends every frame, so Nereid is made to send as many as it may.
	fastest := boot(b, vm.Config{NereidArgs: []string{"--d3d11=off", "--refresh-rate=240"}})
	outcome := bench.Outcome{Row: "flips"}
	faster := &bench.Target{Rule: bench.RatioAtLeast, Limit: 1}
	sooner := &bench.Target{Rule: bench.RatioAtMost, Limit: 1}
	for _, c := range []struct {
		work      string
		ours      side
		period    time.Duration
		rate, p99 *bench.Target
	}{
		{"1080p flips reaching QEMU, of 60 a second", usual, time.Second / 60, nil, sooner}, // both show all
		{"1080p flips reaching QEMU, of 240 a second", fastest, time.Second / 240, faster, sooner},
		// Nereid answers at once, and so is sent several times as many frames.
		{"1080p flips reaching QEMU, unpaced", fastest, 0, nil, nil},
	} {
		sides := [...]side{c.ours, theirs}
		var t [len(sides)]tally
		for _, s := range sides {
			s.flip(b, c.period, new(tally)) // to warm up
		}
		for turn := range len(sides) * *rounds {
			i := (turn + turn/2) % len(sides)
			sides[i].flip(b, c.period, &t[i])
		}
		outcome.Results = append(outcome.Results,
			bench.Compare(c.work, "frames/s", t[0].rate, t[1].rate, c.rate),
			bench.Compare("  INTx reply time meanwhile", "us", t[0].median, t[1].median, nil),
			bench.Compare("  p99", "us", t[0].p99, t[1].p99, c.p99))
	}
	if !*asJSON {
		fmt.Print(bench.Heading, outcome)
	} else if err := json.NewEncoder(os.Stdout).Encode(outcome); err != nil {
		b.Fatal(err)
	}
}
