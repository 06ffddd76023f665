package drivers

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var inGuest = flag.Bool("udmabuf", false, "also take the routes that need /dev/udmabuf, in a guest that has it")

const (
	scenes = "./integration/guest/scenes"
	// emulatedPatience lets five renderers start on an emulated processor.
	emulatedPatience = 25 * time.Minute
)

func expect(t *testing.T, output, pattern string) {
	t.Helper()
	if !regexp.MustCompile(pattern).MatchString(output) {
		t.Errorf("nothing matches %q in:\n%s", pattern, output)
	}
}

// buildLayer returns a folder that holds the layer and its manifest.
func buildLayer(t *testing.T) string {
	t.Helper()
	dir := testenv.TempDir(t)
	build := `cp testdata/layer.json "$1" && gcc -Wall -Werror -shared -fPIC -o "$1/layer.so" testdata/layer.c -idirafter "$2/usr/include"`
	if out, err := exec.Command("sh", "-c", build, "sh", dir, testenv.Step(t, "root")).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	return dir
}

// A route is what the renderer must choose on a driver that refuses some things.
type route struct{ refusals, displayed, shared string }

// check runs the compositor in the sandbox, with the layer in a folder.
func (r route) check(t *testing.T, layer, scenes, nereid string, run func(t *testing.T, command ...string) string) {
	t.Run(r.refusals, func(t *testing.T) {
		output := run(t, "env", "VK_ADD_LAYER_PATH="+layer, "VK_INSTANCE_LAYERS=VK_LAYER_NEREID_refusing", "NEREID_TEST_REFUSE="+r.refusals,
			scenes, "--frames=20", "--nereid="+nereid+" --config=none --d3d11=require --sandbox=require --hang-timeout=10m", "compositor")
		expect(t, output, `(?s)displayed textures go through `+r.displayed+`.*; shared textures go through `+r.shared+`.*ok +compositor`)
	})
}

func TestCompositorOnDriversThatImportNoMemfd(t *testing.T) {
	layer := buildLayer(t)
	testenv.Program(t, "nereid-d3d11")
	for _, r := range []route{
		{"host,import,export", "a twin in a staging buffer", "GPU memory"},
		{"no-host,import,export,opaque", "a twin in a staging buffer", "a twin in a staging buffer"},
		{"opaque", "a twin in a memfd", "a twin in a memfd"},
	} {
		r.check(t, layer, testenv.Program(t, scenes), testenv.Program(t, "nereid"), func(t *testing.T, command ...string) string {
			return vm.StartOnHost(t, "scenes", testenv.Command(t, command[0], command[1:]...)).Succeed(t)
		})
	}
}

// lavapipe has dma-bufs only where it can open /dev/udmabuf, so a guest plays the host.
func TestCompositorOnDMABufs(t *testing.T) {
	if !*inGuest {
		t.Skip(`it is part of "make test-drivers"`)
	}
	layer, files := buildLayer(t), map[string][]byte{}
	for _, name := range []string{"layer.so", "layer.json"} {
		var err error
		if files["/bin/"+name], err = os.ReadFile(filepath.Join(layer, name)); err != nil {
			t.Fatal(err)
		}
	}
	host := vm.Start(t, vm.Config{
		Debian: true, NoDriver: true, MemoryMiB: 3072, KernelArgs: "lsm=landlock", Programs: []string{"nereid", "nereid-d3d11", scenes}, Files: files,
		Launch: func(qemu []string) *exec.Cmd { return testenv.Command(t, qemu[0], qemu[1:]...) },
	})
	for _, r := range []route{
		{"host", "a twin in a udmabuf", "GPU memory"},
		{"host,import", "a twin in a dma-buf", "GPU memory"},
	} {
		// Programs in Debian see the guest's /bin as /guest.
		r.check(t, "/guest", "scenes", "nereid", func(t *testing.T, command ...string) string {
			p := host.SpawnInDebian(t, command...)
			p.Allow(emulatedPatience)
			return p.Succeed(t)
		})
	}
}

// Mesa's stand-ins let the real drivers start and allocate, but render nothing.
func TestDXVKStartsInTheSandboxOnOtherDrivers(t *testing.T) {
	testenv.Program(t, "nereid-d3d11")
	for _, gpu := range []struct{ shim, model, driver string }{
		{"amdgpu", "AMDGPU_GPU_ID=navi21", "radv"},
		{"nouveau", "NOUVEAU_CHIPSET=174", "NVK"},
	} {
		t.Run(gpu.driver, func(t *testing.T) {
			cmd := testenv.Preloading(t, filepath.Join(testenv.Step(t, "drm-shim"), "lib"+gpu.shim+"_noop_drm_shim.so"), "env", gpu.model, testenv.Program(t, "nereid"),
				"--config=none", "--socket-path="+testenv.TempDir(t)+"/gpu", "--d3d11=require", "--sandbox=require", "--gpu="+gpu.driver)
			device := vm.StartOnHost(t, "nereid", cmd)
			device.Expect(t, "msg=ready")
			expect(t, device.Output(), `DXVK on .*\[`+gpu.driver+` .*displayed textures go through a twin`)
		})
	}
}
