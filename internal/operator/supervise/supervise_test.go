package supervise

import (
	"context"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

// The script stands for a QEMU that is still writing its disks after SIGTERM.
func TestQEMUGetsAllTheTimeThatItNeeds(t *testing.T) {
	defer func(was time.Duration) { stopTimeout = was }(stopTimeout)
	stopTimeout = time.Millisecond
	t.Chdir(t.TempDir())
	device, err := start(exec.Command("sleep", "600"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = device.Stop() }()
	ctx, cancel := context.WithCancel(t.Context())
	result := make(chan int)
	go func() {
		script := `trap 'until [ -e written ]; do sleep 0.1; done; exit 7' TERM; : >running; while :; do sleep 0.1; done`
		status, _ := RunQEMU(ctx, []string{"sh", "-c", script}, device, func(text string) {
			if strings.HasPrefix(text, "waiting for QEMU") {
				_ = os.WriteFile("written", nil, 0o600) // Without the file the test times out.
			}
		})
		result <- status
	}()
	testenv.Eventually(t, "the script to start", func() bool { _, err := os.Stat("running"); return err == nil })
	cancel()
	if status := <-result; status != 7 {
		t.Errorf("QEMU ended with %d, before it had finished", status)
	}
}
