// Scenes runs the self-checking Direct3D scenes: in a guest, on its virtio-gpu card, or with
// --nereid on the host's GPU, through the Go front end and no VM.
//
//	scenes [FLAGS] NAME...
//
// A name is one of package scene's, or:
//
//	all         every one of those
//	compositor  three windows and their compositor
//	screen      the demo on the front end's screen, compared with the ray tracer
//	show        the demo on the screen, at each time in seconds read from standard input
//	spin        the demo on the screen, until something fails
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu/drm"
)

// player runs scenes on one device.
type player struct {
	gpu     vgpu.Device
	screen  *frontend.Screen // Nil in a guest.
	options client.Options
	frames  uint
	hold    bool
	picture string
}

func main() {
	var p player
	p.options.Name = "scenes"
	nereid := flag.String("nereid", "", "start this `command`, nereid and its flags, and use it instead of a guest's card")
	window := flag.Int("window", -1, "be this window of the compositor on descriptor 3")
	flag.BoolVar(&p.options.MultiRing, "multi-ring", false, "use several command rings")
	flag.BoolVar(&p.options.SyncCreation, "sync", false, "wait for the result of each creation")
	flag.BoolVar(&p.options.NotifyByClock, "notify-by-clock", false, "wake the host by the clock, as some version 2 drivers do")
	flag.UintVar(&p.frames, "frames", 1000, "how many frames the compositor shows")
	flag.BoolVar(&p.hold, "hold", false, "keep the compositor's last frame until standard input ends")
	flag.StringVar(&p.picture, "picture", "", "write the last frame of \"screen\" to this PNG `file`")
	flag.Parse()
	if err := p.main(strings.Fields(*nereid), *window, flag.Args()); err != nil {
		fmt.Fprintln(os.Stderr, "scenes:", err)
		os.Exit(1)
	}
}

func (p *player) main(nereid []string, window int, names []string) (err error) {
	if len(names) == 0 && window < 0 {
		return errors.New("name a scene, or \"all\"")
	}
	if len(nereid) > 0 {
		cmd := exec.Command(nereid[0], nereid[1:]...)
		cmd.Stderr = os.Stderr
		machine, launchErr := frontend.Launch(context.Background(), cmd, frontend.Options{})
		if launchErr != nil {
			return launchErr
		}
		defer func() { err = errors.Join(err, machine.Close()) }()
		p.gpu, p.screen = machine.Driver, machine.Screen
	} else {
		card, openErr := drm.Open(uint32(capset.Neptune))
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, card.Close()) }()
		p.gpu = card
	}
	if window >= 0 {
		return p.window(window)
	}
	return p.play(names)
}

// report runs one scene and prints how it went.
func report(name string, run func() error) error {
	start := time.Now()
	err := run()
	verdict := "ok  "
	if err != nil {
		verdict = "FAIL"
	}
	fmt.Printf("%s %-14s %.2fs\n", verdict, name, time.Since(start).Seconds())
	return err
}
