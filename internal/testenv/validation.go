package testenv

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
)

var validationError = regexp.MustCompile(`Validation Error: \[ (\S+) \].*\n(.*)`)

// UnderValidation runs the package's other tests again with these flags, under the Vulkan validation
// layer. Lavapipe forgives much that gives wrong pictures on a GPU, or hangs it. Each error fails the
// test, unless its name is tolerated. The caller has entered the rig with the step "validation".
func UnderValidation(t *testing.T, tolerated map[string]bool, flags ...string) {
	t.Helper()
	const layer = "VK_LAYER_KHRONOS_validation"
	if testing.Short() || os.Getenv("VK_INSTANCE_LAYERS") == layer {
		t.Skip("runs the other tests again")
	}
	again := exec.Command(os.Args[0], flags...)
	again.Env = append(os.Environ(), "VK_ADD_LAYER_PATH="+Step(t, "validation"), "VK_INSTANCE_LAYERS="+layer, "VK_KHRONOS_VALIDATION_REPORT_FLAGS=error,info")
	printed, err := again.CombinedOutput()
	if err != nil || !strings.Contains(string(printed), "Validation Layer Active") {
		t.Fatalf("the tests have failed (%v), or the layer was not loaded:\n%s", err, printed)
	}
	seen := map[string]bool{}
	for _, found := range validationError.FindAllStringSubmatch(string(printed), -1) {
		// The driver is newer than the layer, and the libraries use what it has.
		if name := found[1]; !tolerated[name] && !seen[name] && !strings.HasSuffix(name, "-pNext-pNext") {
			seen[name] = true
			t.Errorf("%s: %s", name, found[2])
		}
	}
}
