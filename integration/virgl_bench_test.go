package integration

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/lab/bench"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// BenchmarkGlmark2 runs glmark2 in two guests in turn: one on nereid-virgl, one
// on QEMU's in-process virtio-gpu-gl. Both have the same QEMU, libraries and
// SDL window on a virtual X server. The target is a ratio of at least 0.95.
func BenchmarkGlmark2(b *testing.B) {
	withX := func(args ...string) *exec.Cmd {
		return exec.Command(filepath.Join(testenv.Root(), "bin", "rig"), append([]string{"--in", "xserver"}, args...)...)
	}
	// The server ends by itself some seconds after its last client.
	server := vm.StartOnHost(b, "Xvfb", withX("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-terminate", "5", "-screen", "0", "1280x1024x24"))
	var display string
	vm.Eventually(b, func() error {
		display = regexp.MustCompile(`(?m)^\d+$`).FindString(server.Output())
		_, err := strconv.Atoi(display)
		return err
	})
	boot := func(before []string, after ...string) *vm.VM {
		config := openGLGuest(vm.StockPCI)
		config.Launch = func(qemu []string) *exec.Cmd {
			qemu[slices.Index(qemu, "-display")+1] = "sdl,gl=on"
			return withX(slices.Concat([]string{"env", "DISPLAY=:" + display}, before, qemu, after)...)
		}
		v := startOpenGLGuest(b, config)
		b.Cleanup(func() { _, _ = v.TryQMP(b, "quit", "") })
		return v
	}
	guests := [2]*vm.VM{
		boot([]string{vm.Nereid(b), "run", "--route=stock", "--virgl", "--d3d11=off", "--"}),
		boot(nil, "-device", "virtio-gpu-gl-pci"),
	}

	modes := []string{"on-screen", "off-screen"}
	var scores [2][2]bench.Samples // by mode and guest
	for round := 0; b.Loop(); round++ {
		for m, mode := range modes {
			for turn := range guests {
				g := (turn + round) % len(guests)
				scores[m][g] = append(scores[m][g], glmark2Score(b, guests[g], mode))
			}
		}
	}
	b.ReportMetric(0, "ns/op")
	for m, mode := range modes {
		ours, theirs := scores[m][0].Quantile(0.5), scores[m][1].Quantile(0.5)
		b.Logf("%s: nereid %v, virtio-gpu-gl %v", mode, scores[m][0], scores[m][1])
		b.ReportMetric(ours/theirs, mode+"-ratio")
	}
}

func glmark2Score(b *testing.B, v *vm.VM, mode string) float64 {
	b.Helper()
	args := glmark2()
	if mode == "off-screen" {
		args = append(args, "--off-screen")
	}
	for _, scene := range []string{"build", "texture", "shading", "bump", "pulsar", "buffer"} {
		args = append(args, "-b", scene+":duration=1")
	}
	out := v.SpawnInDebian(b, args...).Succeed(b)
	_, rest, _ := strings.Cut(out, "glmark2 Score:")
	first, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
	score, err := strconv.ParseFloat(first, 64)
	if err != nil || !strings.Contains(out, "virgl") {
		b.Fatalf("no score on virgl:\n%s", out)
	}
	return score
}
