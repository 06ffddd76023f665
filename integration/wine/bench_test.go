package wine

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"

	"github.com/prometheus/procfs"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

var number = regexp.MustCompile(`\d+\.\d+`)

// compare measures both sides in turn, three times, and reports the medians.
func compare(b *testing.B, units []string, measure func(*testing.B, side) []float64) {
	b.Helper()
	runs := map[side][][]float64{}
	for round := range 3 {
		for _, on := range []side{onDXVK, onNereid} {
			b.Run(fmt.Sprint(on, round), func(b *testing.B) { runs[on] = append(runs[on], measure(b, on)) })
		}
	}
	for i, unit := range units {
		median := func(on side) float64 {
			slices.SortFunc(runs[on], func(a, b []float64) int { return int(1000 * (a[i] - b[i])) })
			return runs[on][len(runs[on])/2][i]
		}
		fmt.Printf("%-50s DXVK %8.1f  Nereid %8.1f  ratio %.2f\n", unit, median(onDXVK), median(onNereid), median(onNereid)/median(onDXVK))
	}
}

func firstNumber(b *testing.B, line string) float64 {
	b.Helper()
	value, err := strconv.ParseFloat(number.FindString(line), 64)
	noError(b, err)
	return value
}

func BenchmarkSprites(b *testing.B) {
	d, dir := newDesktop(b), testenv.Step(b, "wine-sdl")
	p := program{path: filepath.Join(dir, "testsprite2.exe"), args: []string{"--renderer", "direct3d11", "--blend", "blend", "1000"}, dir: dir}
	compare(b, []string{"SDL's testsprite2, frames a second", "SDL's testsprite2, peak MiB resident"}, func(b *testing.B, on side) []float64 {
		process := d.start(b, on, p)
		process.Expect(b, "frames per second") // this one includes the start
		rate := firstNumber(b, process.Expect(b, "frames per second"))
		proc, err := procfs.NewProc(process.Pid)
		noError(b, err)
		status, err := proc.NewStatus()
		noError(b, err)
		return []float64{rate, float64(status.VmHWM) / (1 << 20)}
	})
}

func BenchmarkDraw(b *testing.B) {
	d := newDesktop(b)
	compare(b, []string{"one Draw in the program's thread, ns"}, func(b *testing.B, on side) []float64 {
		return []float64{firstNumber(b, d.start(b, on, program{path: inCheckout("out/wine/own.exe"), args: []string{"draws"}}).Expect(b, "ns a draw"))}
	})
}
