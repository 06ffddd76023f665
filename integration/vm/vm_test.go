package vm_test

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// The back end is QEMU's own, so this also shows that the patches leave an older back end working.
func TestHarness(t *testing.T) {
	v := vm.Start(t, vm.Config{
		Debian: true,
		Files:  map[string][]byte{"/etc/deep/greeting": []byte("hello")},
		Backend: func(socket string) *exec.Cmd {
			return testenv.Command(t, "/usr/lib/qemu/vhost-user-gpu", "--socket-path", socket)
		},
		DeviceOptions: "xres=800,yres=600",
	})

	t.Run("files", func(t *testing.T) {
		if got := v.Run(t, "cat", "/etc/deep/greeting"); got != "hello" {
			t.Errorf("read %q", got)
		}
	})
	t.Run("exit status", func(t *testing.T) {
		for command, want := range map[string]int{"true": 0, "false": 1, "absent": 127} {
			if got := v.Spawn(t, command).Wait(t); got != want {
				t.Errorf("%s ended with %d, want %d", command, got, want)
			}
		}
	})
	t.Run("input and signals", func(t *testing.T) {
		cat := v.Spawn(t, "cat")
		cat.Send(t, "one\ntwo three\n")
		if got := cat.Expect(t, "two"); got != "two three" {
			t.Errorf("matched %q", got)
		}
		cat.Signal(t, syscall.SIGKILL)
		if got := cat.Wait(t); got != 128+9 {
			t.Errorf("ended with %d", got)
		}
	})
	t.Run("Debian", func(t *testing.T) {
		if out := v.SpawnInDebian(t, "modetest", "-M", "virtio_gpu", "-c").Succeed(t); !strings.Contains(out, "800x600") {
			t.Errorf("modetest lists no 800x600 mode:\n%s", out)
		}
	})
	t.Run("screendump", func(t *testing.T) {
		vm.Eventually(t, func() error {
			if size := v.Screendump(t).Rect.Size(); size.X != 800 || size.Y != 600 {
				return fmt.Errorf("the screen is %v", size)
			}
			return nil
		})
	})
}
