package frontend_test

import (
	"context"
	"errors"
	"fmt"
	"image"
	"image/color"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// TestLaunch checks the front end against both back ends, so that the two ends in
// this repository cannot agree on a mistake.
func TestLaunch(t *testing.T) {
	for name, c := range map[string]struct {
		command []string
		options frontend.Options
	}{
		"nereid": {command: []string{testenv.Program(t, "nereid"), "--d3d11=off"}},
		"QEMU's": {[]string{"/usr/lib/qemu/vhost-user-gpu"}, frontend.Options{Foreign: true, ConnOptions: frontend.ConnOptions{NoWindow: true}}},
	} {
		t.Run(name, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
			defer cancel()
			m, err := frontend.Launch(ctx, testenv.Command(t, c.command[0], c.command[1:]...), c.options)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = m.Close() }()
			surface, err := m.NewSurface(ctx, 300, 200)
			if err != nil {
				t.Fatal(err)
			}
			copy(surface.Pixels[4*(300*199+298):], []byte{10, 20, 30})
			if err := surface.Present(ctx); err != nil {
				t.Fatal(err)
			}
			if _, err := m.Screen.WaitFrame(ctx, 0, func(frame *image.RGBA) error {
				if got := frame.RGBAAt(298, 199); got != (color.RGBA{30, 20, 10, 255}) {
					return fmt.Errorf("the pixel is %v", got)
				}
				return nil
			}); err != nil {
				t.Fatal(err)
			}

			if err := syscall.Kill(m.PID, syscall.SIGKILL); err != nil {
				t.Fatal(err)
			}
			<-m.Exited()
			if err := surface.Present(ctx); !errors.Is(err, frontend.ErrGone) || m.Close() == nil {
				t.Errorf("a killed back end gives %v, and %v on closing", err, m.Close())
			}
		})
	}
}

func TestLaunchReportsWhyItFailed(t *testing.T) {
	_, err := frontend.Launch(t.Context(), exec.Command("sh", "-c", "echo no luck >&2; exit 3"), frontend.Options{})
	if err == nil || !strings.Contains(err.Error(), "no luck") || !strings.Contains(err.Error(), "exit status 3") {
		t.Errorf("got %v", err)
	}
}
