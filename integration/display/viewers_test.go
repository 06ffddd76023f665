package display

import (
	"fmt"
	"image"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/lab/bench"
)

// frameColours is how many solid frames take turns. A client tells them apart by
// colour, so it may be up to that many frames behind.
const frameColours = 32

// A client reports the colour of the screen's last pixel after each change.
type client interface {
	Next() (uint32, error)
	Close() error
}

// A watched machine flips frames while a client notes when each arrives.
type watched struct {
	*machine
	frames [frameColours]*frontend.Surface
	next   int

	mu      sync.Mutex
	flipped [frameColours]time.Time
	delays  bench.Samples // in ms, one for each frame that arrived
}

func watch(tb testing.TB, s setup, protocol string) *watched {
	tb.Helper()
	s.qemu = map[string][]string{"VNC": {"-vnc", "unix:DIR/vnc"}, "SPICE": spiceArgs}[protocol]
	w := &watched{machine: start(tb, s)}
	for i := range w.frames {
		w.frames[i] = w.solid(image.Pt(1280, 800), uint32(0x404000+i))
	}
	must(tb, w.frames[frameColours-1].Flip(tb.Context(), 0))
	var c client
	if protocol == "VNC" {
		c = w.dialVNC("vnc")
	} else {
		c = w.dialSPICE()
	}
	var reader sync.WaitGroup
	tb.Cleanup(func() {
		_ = c.Close()
		reader.Wait()
	})
	reader.Go(func() {
		for last := uint32(0); ; {
			colour, err := c.Next()
			if err != nil {
				return
			}
			w.mu.Lock()
			if colour != last {
				last, w.delays = colour, append(w.delays, time.Since(w.flipped[colour%frameColours]).Seconds()*1e3)
			}
			w.mu.Unlock()
		}
	})
	return w
}

func cpuSeconds(tb testing.TB, processes ...*vm.HostProcess) (seconds float64) {
	for _, p := range processes {
		if p != nil {
			proc, err := procfs.NewProc(p.Pid)
			must(tb, err)
			stat, err := proc.Stat()
			must(tb, err)
			seconds += stat.CPUTime()
		}
	}
	return seconds
}

// A tally is one side's figures, round by round.
type tally struct{ rate, delay, cpu bench.Samples }

// flip shows hz frames a second for two seconds.
func (w *watched) flip(hz int, into *tally) {
	const seconds, straggling = 2, 100 * time.Millisecond
	w.mu.Lock()
	w.delays = nil
	w.mu.Unlock()
	cpu, start := cpuSeconds(w.tb, w.qemu, w.nereid), time.Now()
	for i := range seconds * hz {
		w.mu.Lock()
		w.flipped[w.next] = time.Now()
		w.mu.Unlock()
		must(w.tb, w.frames[w.next].Flip(w.tb.Context(), 0))
		w.next = (w.next + 1) % frameColours
		time.Sleep(time.Until(start.Add(time.Duration(i+1) * time.Second / time.Duration(hz))))
	}
	took := time.Since(start).Seconds()
	time.Sleep(straggling)
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.delays) == 0 {
		w.tb.Fatal("the client got no frame")
	}
	into.rate = append(into.rate, float64(len(w.delays))/took)
	into.delay = append(into.delay, w.delays.Quantile(0.5))
	into.cpu = append(into.cpu, (cpuSeconds(w.tb, w.qemu, w.nereid)-cpu)*1e3/float64(len(w.delays)))
}

// BenchmarkViewers counts the frames of 1280 by 800 that reach a client, with every
// pixel changed in each, beside QEMU's own virtio-gpu. The processor time is that of
// QEMU and the device. It prints its own report, so run it with -benchtime=1x.
func BenchmarkViewers(b *testing.B) {
	const rounds = 3
	fmt.Print(bench.Heading)
	for _, protocol := range []string{"VNC", "SPICE"} {
		for _, hz := range []int{60, 144, 240} {
			b.Run(fmt.Sprint(protocol, hz), func(b *testing.B) {
				sides := [...]*watched{
					watch(b, setup{nereid: []string{fmt.Sprint("--refresh-rate=", hz)}}, protocol),
					watch(b, setup{device: builtIn}, protocol),
				}
				var t [len(sides)]tally
				for _, w := range sides {
					w.flip(hz, new(tally)) // to warm up
				}
				for turn := range len(sides) * rounds {
					i := (turn + turn/2) % len(sides)
					sides[i].flip(hz, &t[i])
				}
				results := []bench.Result{
					bench.Compare(fmt.Sprintf("Frames at a %s client, of %d a second", protocol, hz), "frames/s", t[0].rate, t[1].rate, nil),
					bench.Compare("  delay from flip to client", "ms", t[0].delay, t[1].delay, nil),
					bench.Compare("  processor time for each", "ms", t[0].cpu, t[1].cpu, nil),
				}
				if hz == 60 {
					lost := bench.Samples{max(60-t[0].rate.Quantile(0.5), 0)}
					results = append(results, bench.Compare("  frames lost", "frames/s", lost, bench.Samples{60 - t[1].rate.Quantile(0.5)},
						&bench.Target{Rule: bench.AtMost, Limit: 3}))
				}
				fmt.Print(bench.Outcome{Results: results})
			})
		}
	}
}
