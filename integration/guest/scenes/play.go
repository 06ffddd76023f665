package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"image"
	"image/png"
	"io"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
)

// play runs the named scenes on one Direct3D device. The compositor makes its own.
func (p *player) play(names []string) (err error) {
	if at := slices.Index(names, "all"); at >= 0 {
		names = slices.Replace(names, at, at+1, scene.Names()...)
	}
	compositor := slices.Contains(names, "compositor")
	if names = slices.DeleteFunc(names, func(name string) bool { return name == "compositor" }); len(names) > 0 {
		err = scene.WithDevice(p.gpu, p.options, func(device *client.Device) (err error) {
			for _, name := range names {
				if device.Client.Err() == nil {
					err = errors.Join(err, report(name, func() error { return p.scene(device, name) }))
				}
			}
			return err
		})
	}
	if compositor {
		err = errors.Join(err, report("compositor", p.compositor))
	}
	return err
}

func (p *player) scene(device *client.Device, name string) error {
	announce := func(_ *scene.Demo, seconds float64) error {
		_, err := fmt.Printf("shown %g\n", seconds)
		return err
	}
	switch name {
	case "screen":
		return scene.ShowDemo(device, slices.Values(scene.DemoTimes), p.checkScreen)
	case "show":
		return scene.ShowDemo(device, fromInput, announce)
	case "spin":
		return scene.ShowDemo(device, fromClock, announce)
	}
	return scene.Run(device, name)
}

func fromInput(yield func(float64) bool) {
	for {
		var seconds float64
		if _, err := fmt.Scanln(&seconds); err != nil || !yield(seconds) {
			return
		}
	}
}

func fromClock(yield func(float64) bool) {
	start := time.Now()
	for more := true; more; {
		more = yield(time.Since(start).Seconds())
	}
}

// onScreen waits until the front end's screen passes a check.
func (p *player) onScreen(check func(*image.RGBA) error) (*image.RGBA, error) {
	if p.screen == nil {
		return nil, errors.New("a guest cannot see its own screen; use --nereid")
	}
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	return p.screen.WaitFrame(ctx, 0, check)
}

func (p *player) checkScreen(d *scene.Demo, seconds float64) error {
	picture, err := p.onScreen(func(picture *image.RGBA) error { return d.World.Check(picture, seconds, 2) })
	if picture == nil || p.picture == "" {
		return err
	}
	file, createErr := os.Create(p.picture)
	if createErr != nil {
		return errors.Join(err, createErr)
	}
	return errors.Join(err, png.Encode(file, picture), file.Close())
}

func (p *player) compositor() error {
	frames := uint32(p.frames)
	if p.screen == nil {
		return scene.RunCompositor(p.gpu, p.options, frames, startWindow, func(shown uint32) (err error) {
			if shown%100 == 0 {
				fmt.Println("composed", shown)
			}
			if shown == frames && p.hold {
				fmt.Println("holding the last frame")
				_, err = io.Copy(io.Discard, os.Stdin)
			}
			return err
		})
	}
	return scene.RunCompositor(p.gpu, p.options, frames, nil, func(shown uint32) error {
		if shown != frames {
			return nil
		}
		_, err := p.onScreen(func(picture *image.RGBA) error {
			frame, err := scene.FrameNumber(picture)
			if err == nil && frame != frames {
				err = fmt.Errorf("the screen shows frame %d, not %d", frame, frames)
			}
			return err
		})
		return err
	})
}

// startWindow runs this program again, with the same flags, as a window.
func startWindow(window int, socket *os.File) (func() error, error) {
	defer unixfd.Close(socket)
	flags := os.Args[1 : len(os.Args)-flag.NArg()]
	cmd := exec.Command(os.Args[0], append([]string{fmt.Sprint("--window=", window)}, flags...)...)
	cmd.Stderr, cmd.ExtraFiles = os.Stderr, []*os.File{socket}
	return cmd.Wait, cmd.Start()
}

func (p *player) window(number int) error {
	if number >= scene.Windows {
		return fmt.Errorf("there is no window %d", number)
	}
	compositor, err := unixfd.Conn(os.NewFile(3, "compositor"))
	if err != nil {
		return err
	}
	p.options.Name = fmt.Sprint("window ", number)
	return errors.Join(scene.Paint(p.gpu, p.options, number, compositor), compositor.Close())
}
