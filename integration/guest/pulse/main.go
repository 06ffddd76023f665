// Pulse is the lightest Direct3D program that keeps a ring, fences and a swap chain
// busy. It takes one command from each line of standard input:
//
//	spin    present frames until the next command, and print "spinning" after the first few
//	show N  present one frame whose red is N, and print "shown"
//	arm     make a fence and print "armed"; "fired" follows when the fence is answered
//	signal  have the GPU finish that fence, and print "signalled"
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu/drm"
	"github.com/nereid-gpu/nereid/internal/lab/scene"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

func main() {
	card, err := drm.Open(uint32(capset.Neptune))
	if err == nil {
		err = errors.Join(scene.WithDevice(card, client.Options{}, run), card.Close())
	}
	if err != nil {
		log.Fatal(err)
	}
}

type pulse struct {
	device *client.Device
	chain  *client.SwapChain
	view   d3d.ID
	marker *client.Timeline
	lines  chan string
}

func run(device *client.Device) (err error) {
	p := &pulse{device: device, lines: make(chan string, 1)}
	// With one more mapped blob, a stock QEMU could not restart its test device after a pause.
	if p.chain, err = device.NewSwapChain(client.SwapChainConfig{Width: 320, Height: 200, FewImages: true}); err != nil {
		return err
	}
	defer p.chain.Close()
	if p.marker, err = device.NewTimeline(); err != nil {
		return err
	}
	defer p.marker.Close()
	if err := device.Client.Check(device.CreateRenderTargetView(p.chain.BackBuffer, nil, &p.view)); err != nil {
		return err
	}
	defer device.Client.Release(p.view)

	go func() {
		defer close(p.lines)
		for input := bufio.NewScanner(os.Stdin); input.Scan(); {
			p.lines <- input.Text()
		}
	}()
	for line := range p.lines {
		if err := p.obey(line); err != nil {
			return fmt.Errorf("%s: %w", line, err)
		}
	}
	return nil
}

func (p *pulse) obey(line string) error {
	switch line {
	case "spin":
		return p.spin()
	case "arm":
		return p.arm()
	case "signal":
		p.marker.Signal()
		fmt.Println("signalled")
		return nil
	}
	var red uint8
	if _, err := fmt.Sscanf(line, "show %d", &red); err != nil {
		return err
	}
	if err := errors.Join(p.present(red, 0xff), p.chain.Wait()); err != nil {
		return err
	}
	fmt.Println("shown")
	return nil
}

func (p *pulse) present(red, green uint8) error {
	p.device.Immediate.ClearRenderTargetView(p.view, &[4]float32{float32(red) / 255, float32(green) / 255, 0, 1})
	return p.chain.Present()
}

func (p *pulse) spin() error {
	for frame := 0; len(p.lines) == 0; frame++ {
		if err := p.present(uint8(frame), 0); err != nil {
			return err
		}
		if frame == 3 { // The first has been on screen by now.
			fmt.Println("spinning")
		}
	}
	return nil
}

func (p *pulse) arm() error {
	event, err := p.marker.Event(p.marker.Completed() + 1)
	if err != nil {
		return err
	}
	fmt.Println("armed")
	go func() {
		if err := event.Wait(context.Background()); err != nil {
			log.Fatal(err)
		}
		fmt.Println("fired")
	}()
	return nil
}
