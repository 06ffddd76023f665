// Package hostile_test throws random well-formed calls with hostile arguments at
// real DXVK, through the dispatcher and its checks. Whatever they are, the process
// must live.
package hostile_test

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"runtime/pprof"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seeds     = flag.Uint64("seeds", 4, "how many seeds to play")
	calls     = flag.Int("calls", 4000, "calls for each seed")
	step      = flag.Bool("step", false, "print each call, and wait for the GPU after it")
	play      = flag.Bool("play", false, "play the seed in this process")
)

// exitSlow is the status of a seed that has run out of time. That may be a deadlock, so it fails the test.
const exitSlow = 3

func TestMain(m *testing.M) {
	testenv.EnterRig()
	flag.Parse()
	if !*play {
		os.Exit(m.Run())
	}
	time.AfterFunc(3*testenv.Patience, func() {
		_ = pprof.Lookup("goroutine").WriteTo(os.Stdout, 1) // the status tells the rest
		os.Exit(exitSlow)
	})
	library, err := dxvk.Open(dxvk.Options{GPU: "llvmpipe"})
	if err == nil {
		err = playSeed(library, *firstSeed)
	}
	if err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

var madeLine = regexp.MustCompile(`(?m)^made (\d+) objects$`)

// deadly are seeds that each reach a crash in DXVK or lavapipe which a check or a workaround prevents.
var deadly = []uint64{1004, 1005, 1023, 1134, 1142}

func TestHostileCalls(t *testing.T) {
	all := slices.Clone(deadly)
	if testing.Short() {
		all = nil
	}
	for i := range *seeds {
		all = append(all, *firstSeed+i)
	}
	for _, seed := range all {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			out, err := exec.CommandContext(t.Context(), "/proc/self/exe", "-play",
				fmt.Sprint("-seed=", seed), fmt.Sprint("-calls=", *calls), fmt.Sprint("-step=", *step)).CombinedOutput()
			if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == exitSlow {
				t.Fatalf("the seed did not end; -play -seed=%d -step shows whether it is a deadlock or a huge draw\n%s", seed, out)
			}
			if err != nil {
				out, _, _ = bytes.Cut(out, []byte("\ngoroutine "))
				t.Fatalf("%v; -play -seed=%d -step shows the calls\n%s", err, seed, out)
			}
			// Calls that were all refused would prove nothing.
			if made := madeLine.FindSubmatch(out); made == nil || len(made[1]) < 3 {
				t.Errorf("fewer than 100 objects were made: %s", out)
			}
		})
	}
}
