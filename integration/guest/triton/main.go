// Triton owns the guest's virtio-gpu PCI device and drives it as the Windows driver
// does. At each step it prints "look at NAME" and waits for a line of input. Then it
// prints "resize the viewer", and "the monitor is" with the size that it is told of.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nereid-gpu/nereid/integration/triton"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/frontend/pci"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
)

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "triton:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	device, err := pci.Open(48 << 20)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, device.Close()) }()
	driver, err := frontend.NewDriver(device, frontend.DriverOptions{Windows: true})
	if err != nil {
		return err
	}
	input := bufio.NewReader(os.Stdin)
	look := func(step triton.Step) error {
		fmt.Println("look at", step.Name)
		_, err := input.ReadString('\n')
		return err
	}
	if err := triton.Replay(context.Background(), driver, look); err != nil {
		return err
	}
	if err := triton.Replay12(context.Background(), driver, look); err != nil {
		return err
	}
	if device.Interrupts() == 0 {
		return errors.New("no interrupt came over INTx")
	}
	return followResize(device, driver)
}

// followResize handles a configuration interrupt as the driver does.
func followResize(device *pci.Device, driver *frontend.Driver) error {
	const eventDisplay = 1
	fmt.Println("resize the viewer")
	for events := uint32(0); events&eventDisplay == 0; {
		<-device.ConfigChanged()
		config, err := device.Config()
		if err != nil {
			return err
		}
		events = config.EventsRead
	}
	request := virtiogpu.Append(nil, virtiogpu.Header{Type: virtiogpu.CmdGetDisplayInfo})
	if _, err := frontend.Query[virtiogpu.DisplayInfo](context.Background(), driver, request); err != nil {
		return err
	}
	device.ClearEvents(eventDisplay)
	if config, err := device.Config(); err != nil || config.EventsRead != 0 {
		return errors.Join(errors.New("the event was not cleared"), err)
	}
	info, err := frontend.Query[virtiogpu.DisplayInfo](context.Background(), driver, request)
	fmt.Printf("the monitor is %dx%d\n", info.Modes[0].Rect.Width, info.Modes[0].Rect.Height)
	return err
}
