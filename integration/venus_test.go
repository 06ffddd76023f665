package integration

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

const (
	venusDriver = "VK_DRIVER_FILES=/usr/share/vulkan/icd.d/virtio_icd.json"
	// venusPixels are the first and last pixel of vkframe's picture: alpha 1, red 1, green 0.2 and blue 0.4.
	venusPixels = "pixels ffff3366 ffff3366"
)

// sharesVulkanMemory reports whether the host has what a driver needs to export dma-bufs.
func sharesVulkanMemory() bool {
	nodes, _ := filepath.Glob("/dev/dri/renderD*")
	f, err := os.OpenFile("/dev/udmabuf", os.O_RDWR, 0)
	return err == nil && f.Close() == nil || len(nodes) > 0
}

// venusGuest has a host with dma-bufs, or else with a stand-in for them.
func venusGuest(tb testing.TB, flags ...string) vm.Config {
	tb.Helper()
	config := vm.Config{Debian: true, NereidArgs: append(flags, "--venus"), Files: map[string][]byte{}}
	if sharesVulkanMemory() {
		return config
	}
	standIn := filepath.Join(testenv.TempDir(tb), "udmabuf.so")
	if printed, err := exec.Command("gcc", "-O2", "-Wall", "-Werror", "-shared", "-fPIC", "-o", standIn, "testdata/udmabuf.c").CombinedOutput(); err != nil {
		tb.Fatalf("gcc: %v\n%s", err, printed)
	}
	config.Backend = func(socket string) *exec.Cmd {
		return testenv.Preloading(tb, standIn, vm.Nereid(tb), append([]string{"--socket-path=" + socket}, config.NereidArgs...)...)
	}
	return config
}

func TestVenusRendersAFrame(t *testing.T) {
	if testing.Short() {
		t.Skip("boots a guest")
	}
	t.Parallel()
	config := venusGuest(t, "--d3d11=off")
	config.Files["/bin/vkframe"] = buildForDebian(t, "vkframe", "libvulkan.so.1")
	if out := vm.Start(t, config).SpawnInDebian(t, venusDriver, "NODEVICE_SELECT=1", "vkframe").Succeed(t); !strings.Contains(out, venusPixels) {
		t.Errorf("the program printed:\n%s", out)
	}
}
