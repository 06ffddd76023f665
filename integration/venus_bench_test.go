package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/bench"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// BenchmarkNeptuneAgainstVenus runs the C program of "nereid bench" in one guest, on the guest library
// and on DXVK over Venus in turn. It reports the ratio of their frame rates.
func BenchmarkNeptuneAgainstVenus(b *testing.B) {
	build := exec.Command("make", "guest-library", "bin/nereid-baseline")
	build.Dir = testenv.Root()
	if printed, err := build.CombinedOutput(); err != nil {
		b.Fatalf("%v\n%s", err, printed)
	}
	shaders, err := filepath.Glob(filepath.Join(testenv.Root(), "internal/lab/bench/shaders/*.dxbc"))
	if err != nil {
		b.Fatal(err)
	}
	config := venusGuest(b, "--hang-timeout=10m")
	config.MemoryMiB = 2048
	for _, path := range append(shaders, filepath.Join(build.Dir, "bin/nereid-baseline"), filepath.Join(build.Dir, "bin/libnereid-d3d11.so")) {
		if config.Files["/bin/"+filepath.Base(path)], err = os.ReadFile(path); err != nil {
			b.Fatal(err)
		}
	}
	v := vm.Start(b, config)
	v.SpawnInDebian(b, "sh", "-c", `for name in d3d11 dxgi; do ln -s /guest/libnereid-d3d11.so /tmp/libdxvk_$name.so.0; done`).Succeed(b)
	for _, work := range []string{"objects", "vertices:4096", "queries:1", "readback"} {
		b.Run(work, func(b *testing.B) {
			var programs [2]*vm.Process
			for i, libraries := range []string{"/tmp", ""} {
				programs[i] = v.SpawnInDebian(b, venusDriver, "NODEVICE_SELECT=1", "NEREID_OFF_SCREEN=1", "DXVK_WSI_DRIVER=SDL3",
					"DXVK_LOG_LEVEL=error", "DXVK_LOG_PATH=none", "nereid-baseline", work, "/guest", libraries)
				frameRate(b, programs[i]) // in which shaders are compiled
			}
			var rates [2]bench.Samples
			for b.Loop() {
				for i, p := range programs {
					rates[i] = append(rates[i], frameRate(b, p))
				}
			}
			for _, p := range programs {
				p.CloseInput(b)
				p.Succeed(b)
			}
			neptune, venus := rates[0].Quantile(0.5), rates[1].Quantile(0.5)
			for unit, figure := range map[string]float64{"ns/op": 0, "neptune-fps": neptune, "venus-fps": venus, "ratio": neptune / venus} {
				b.ReportMetric(figure, unit)
			}
		})
	}
}

// frameRate has the program draw for some seconds, after which it checks its pixels.
func frameRate(b *testing.B, p *vm.Process) float64 {
	b.Helper()
	p.Send(b, fmt.Sprintln(int64(3*time.Second), 1))
	times, sum := strings.Fields(p.Expect(b, " ")), 0.0
	for _, field := range times {
		nanoseconds, err := strconv.ParseFloat(field, 64)
		if err != nil {
			b.Fatalf("%v in:\n%s", err, p.Output())
		}
		sum += nanoseconds
	}
	return 1e9 * float64(len(times)) / sum
}
