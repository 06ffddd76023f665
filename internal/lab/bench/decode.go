package bench

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime"
	"strconv"
	"time"

	"github.com/nereid-gpu/nereid/internal/lab/nullhost"
)

func init() { register(10, "decode", decodeRow) }

func decodeRow(ctx context.Context, o *Options) ([]Result, error) {
	if o.Stream == "" {
		return nil, skip("it needs a file of Neptune commands; name one with --stream")
	}
	stream, err := os.ReadFile(o.Stream)
	if err != nil {
		return nil, err
	}
	host, err := nullhost.New(stream)
	var calls int
	if err == nil {
		calls, err = host.Pass()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", o.Stream, err)
	}
	if calls == 0 {
		return nil, fmt.Errorf("%s holds no calls", o.Stream)
	}

	// The pass above is the first of those that were asked for.
	var times, allocations Samples
	rounds, more := o.Rounds, func(passes int, start time.Time) bool { return passes == 0 || time.Since(start) < o.Time }
	if o.Repeat > 0 {
		rounds, more = 1, func(passes int, _ time.Time) bool { return passes < o.Repeat-1 }
	}
	for range rounds {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		passes, start := 0, time.Now()
		for ; more(passes, start) && ctx.Err() == nil; passes++ {
			if _, err := host.Pass(); err != nil {
				return nil, err
			}
		}
		took := time.Since(start)
		runtime.ReadMemStats(&after)
		if passes > 0 {
			times = append(times, float64(took)/float64(passes*calls))
			// Like testing.AllocsPerRun, this drops the runtime's own few.
			allocations = append(allocations, float64((after.Mallocs-before.Mallocs)/uint64(passes))/float64(calls))
		}
	}
	results := []Result{
		{Work: "Decode, check and dispatch a call", Unit: "ns", Nereid: times.figure()},
		{Work: "  allocations", Unit: "each", Nereid: allocations.figure(), Target: target(AtMost, 0)},
	}
	if o.Repeat > 0 {
		return append(results, Result{Work: "  calls in all", Unit: "calls", Nereid: single(float64(o.Repeat * calls))}), nil
	}
	if _, err := exec.LookPath("valgrind"); err != nil {
		return results, skip("counting instructions needs valgrind")
	}
	// Start-up is the same in both runs, and so drops out.
	const few, many = 10, 210
	low, err := o.instructions(ctx, few)
	if err != nil {
		return results, err
	}
	high, err := o.instructions(ctx, many)
	if err != nil {
		return results, err
	}
	return append(results, Result{Work: "  instructions", Unit: "each", Nereid: single((high - low) / float64((many-few)*calls)), Target: target(AtMost, 280)}), nil
}

var collected = regexp.MustCompile(`Collected : (\d+)`)

// instructions counts those of a whole process that decodes the stream.
func (o *Options) instructions(ctx context.Context, repeat int) (float64, error) {
	// Valgrind would not follow the exec by which nereid becomes nereid-lab.
	lab, err := os.Executable()
	if err != nil {
		return 0, err
	}
	cmd := exec.CommandContext(ctx, "valgrind", "--tool=callgrind", "--callgrind-out-file="+os.DevNull,
		lab, "bench", "decode", "--stream="+o.Stream, fmt.Sprint("--repeat=", repeat))
	// Valgrind cannot follow the signals with which Go preempts.
	cmd.Env = append(os.Environ(), "GODEBUG=asyncpreemptoff=1", "GOMAXPROCS=1")
	out, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("valgrind: %w: %s", err, out)
	}
	count := collected.FindSubmatch(out)
	if count == nil {
		return 0, fmt.Errorf("valgrind gave no count: %s", out)
	}
	return strconv.ParseFloat(string(count[1]), 64)
}
