// Triton owns the guest's virtio-gpu PCI device and drives it as the Windows driver
// does. At each step it prints "look at NAME" and waits for a line of input.
package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/nereid-gpu/nereid/integration/triton"
	"github.com/nereid-gpu/nereid/internal/frontend"
	"github.com/nereid-gpu/nereid/internal/frontend/pci"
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
	err = triton.Replay(context.Background(), driver, func(step triton.Step) error {
		fmt.Println("look at", step.Name)
		_, err := input.ReadString('\n')
		return err
	})
	if err == nil && device.Interrupts() == 0 {
		err = errors.New("no interrupt came over INTx")
	}
	return err
}
