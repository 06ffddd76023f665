package wine

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nereid-gpu/nereid/integration/vm"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

var picturePath = flag.String("picture", "", "write QEMU's screendump of the game to this `file`")

// The parts of the Blocks game's window. Pieces are random, and the rest is always the same.
var (
	gameSize   = image.Pt(512, 480)
	gameRandom = []image.Rectangle{image.Rect(40, 20, 240, 440), image.Rect(280, 60, 380, 160), image.Rect(280, 200, 472, 240)}
	// A piece that is moved left and dropped comes to rest here.
	gameCorner = image.Rect(40, 380, 60, 440)
)

func crop(picture *image.RGBA, r image.Rectangle, blanked ...image.Rectangle) *image.RGBA {
	part := image.NewRGBA(image.Rectangle{Max: r.Size()})
	draw.Draw(part, part.Rect, picture, r.Min, draw.Src)
	for _, b := range blanked {
		draw.Draw(part, b, image.Black, image.Point{}, draw.Src)
	}
	return part
}

func sameGame(a, b *image.RGBA) bool {
	return bytes.Equal(crop(a, a.Rect, gameRandom...).Pix, crop(b, b.Rect, gameRandom...).Pix)
}

// newGameOnDXVK returns the window as DXVK draws it at the start of a game. The title before it scrolls.
func newGameOnDXVK(t *testing.T, d *desktop, game string) (window *image.RGBA) {
	t.Run("on DXVK", func(t *testing.T) {
		d.start(t, onDXVK, program{path: game})
		place := d.succeed(t, "timeout", "3m", "xdotool", "search", "--sync", "--onlyvisible", "--name", "^Blocks", "getwindowgeometry", "--shell")
		var at image.Point
		_, place, _ = strings.Cut(place, "X=")
		_, err := fmt.Sscanf(place, "%d\nY=%d", &at.X, &at.Y)
		noError(t, err)
		vm.Eventually(t, func() error {
			before := window
			d.succeed(t, "xdotool", "mousemove", fmt.Sprint(at.X+100), fmt.Sprint(at.Y+100), "keydown", "space", "sleep", "0.3", "keyup", "space", "sleep", "0.7")
			window = crop(d.screen(t), image.Rectangle{at, at.Add(gameSize)})
			if before == nil || !sameGame(before, window) || countColours(window) < 1000 {
				return errors.New("the game has not started")
			}
			return nil
		})
	})
	return window
}

// findGame returns the game's window, if the screen has one that differs from want only in its pieces.
func findGame(screen, want *image.RGBA) (*image.RGBA, error) {
	at := bytes.LastIndex(screen.Pix, want.Pix[len(want.Pix)-want.Stride:])
	if at < 0 {
		return nil, errors.New("the screen does not have the game's last row")
	}
	corner := image.Pt(at%screen.Stride/4, at/screen.Stride+1-gameSize.Y)
	window := crop(screen, image.Rectangle{corner, corner.Add(gameSize)})
	if !sameGame(window, want) {
		return nil, errors.New("the game's picture is not DXVK's")
	}
	return window, nil
}

// guestScript starts Weston and the game. The guest has no udev, so it describes the keyboard itself.
const guestScript = `set -e
mkdir -p /run/udev/data /root
rm -r /usr/share/vulkan/icd.d /usr/share/glvnd
for event in /sys/class/input/event*; do
	! grep -q keyboard $event/device/name || printf 'I:1\nE:ID_INPUT=1\nE:ID_INPUT_KEYBOARD=1\n' >/run/udev/data/c$(cat $event/dev)
done
printf '[core]\nidle-time=0\n[shell]\nbackground-color=0xff204060\npanel-position=none\nstartup-animation=none\n' >/tmp/weston.ini
SEATD_VTBOUND=0 LIBSEAT_BACKEND=builtin weston --backend=drm --renderer=pixman --config=/tmp/weston.ini --socket=wayland --log=/tmp/weston.log &
until [ -S /run/wayland ]; do sleep 1; done
export WAYLAND_DISPLAY=wayland WINEPREFIX=/home/game/prefix WINEDLLOVERRIDES=mscoree,mshtml= EBITENGINE_GRAPHICS_LIBRARY=directx
exec /home/game/bin/nereid-wine /home/game/blocks.exe`

// In mid-game the VM is saved, and then restored in new processes.
func TestBlocksIsPlayedInAGuest(t *testing.T) {
	needAll(t)
	d, game := newDesktop(t), filepath.Join(testenv.Step(t, "wine-ebitengine"), "blocks.exe")
	want := newGameOnDXVK(t, d, game)
	if t.Failed() {
		return
	}
	// The guest gets the desktop's prefix, since making one under emulation takes many minutes.
	d.succeed(t, "sh", "-ec", `wineserver --kill; wineserver --wait; mkdir -p home/game/bin; mv prefix home/game
		cp -r "$1"/wine "$1"/nereid-wine home/game/bin; cp "$2" home/game
		mksquashfs /bin /etc /lib /lib64 /sbin /usr /var home disk -quiet -all-root -no-compression -no-duplicates -no-xattrs`,
		"sh", inCheckout("bin"), game)
	v := vm.Start(t, vm.Config{
		DebianDisk: filepath.Join(d.dir, "disk"), Keyboard: true, MemoryMiB: 3072, CPUs: 2, DeviceOptions: "xres=800,yres=600",
	})
	player := v.SpawnInDebian(t, "sh", "-c", guestScript)
	defer func() { t.Log("the guest printed:\n" + tail(player.Output())) }()

	var screen *image.RGBA
	// play holds keys down, again and again, until the game's window is as wanted.
	play := func(wanted func(window *image.RGBA) error, keys ...string) {
		t.Helper()
		err := errors.New("the game has ended")
		for deadline := time.Now().Add(15 * time.Minute); time.Now().Before(deadline) && !player.Ended(); {
			for _, key := range keys {
				v.QMP(t, "send-key", fmt.Sprintf(`{"keys":[{"type":"qcode","data":%q}],"hold-time":1000}`, key))
				time.Sleep(1200 * time.Millisecond)
			}
			screen = v.Screendump(t)
			savePicture(t, screen)
			var window *image.RGBA
			if window, err = findGame(screen, want); err == nil {
				if err = wanted(window); err == nil {
					return
				}
			}
		}
		t.Fatal(err)
	}
	play(func(*image.RGBA) error { return nil }, "spc")

	saved := filepath.Join(v.Dir, "saved")
	v.Save(t, saved)
	time.Sleep(time.Second) // for a frame that is on its way to QEMU
	before := v.Screendump(t)
	v.Restore(t, saved)
	vm.Eventually(t, func() error {
		if !bytes.Equal(v.Screendump(t).Pix, before.Pix) {
			return errors.New("the restored screen is not the saved one")
		}
		return nil
	})
	v.QMP(t, "cont", "")
	play(func(window *image.RGBA) error {
		if bytes.Equal(crop(window, gameCorner).Pix, crop(want, gameCorner).Pix) {
			return errors.New("no piece has reached the left corner")
		}
		return nil
	}, "left", "down")
}

func savePicture(t *testing.T, picture *image.RGBA) {
	t.Helper()
	if *picturePath != "" {
		var file bytes.Buffer
		noError(t, png.Encode(&file, picture))
		noError(t, os.WriteFile(*picturePath, file.Bytes(), 0o644))
	}
}
