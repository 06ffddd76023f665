package wine

import (
	"bytes"
	"errors"
	"image"
	"image/color"
	"os"
	"path/filepath"
	"testing"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func countColours(picture *image.RGBA) int {
	seen := map[color.RGBA]bool{}
	for y := picture.Rect.Min.Y; y < picture.Rect.Max.Y; y++ {
		for x := picture.Rect.Min.X; x < picture.Rect.Max.X; x++ {
			seen[picture.RGBAAt(x, y)] = true
		}
	}
	return len(seen)
}

func TestImGuiDrawsTheSamePicture(t *testing.T) {
	d := newDesktop(t)
	// This makes one window too short to show its last line, which has the frame rate.
	const layout = "[Window][Hello, world!]\nPos=60,60\nSize=400,150\n"
	var want *image.RGBA
	for _, run := range []struct {
		on   side
		name string
	}{{onDXVK, "imgui11.exe"}, {onNereid, "imgui11.exe"}, {onNereid, "imgui12.exe"}} {
		on, p := run.on, program{path: filepath.Join(testenv.Step(t, "wine-imgui"), run.name)}
		t.Run(run.name+" on "+string(on), func(t *testing.T) {
			noError(t, os.WriteFile(filepath.Join(d.dir, "imgui.ini"), []byte(layout), 0o644))
			testenv.Eventually(t, "the screen is empty", func() bool { return countColours(d.screen(t)) == 1 })
			d.start(t, on, p)
			steady := 0
			vm.Eventually(t, func() error {
				got := d.screen(t)
				if steady++; want == nil || !bytes.Equal(got.Pix, want.Pix) || countColours(got) < 50 {
					if steady = 0; on == onDXVK {
						want = got
					}
				}
				if steady < 4 {
					return errors.New("the picture is not DXVK's, or does not stay so")
				}
				return nil
			})
		})
	}
}
