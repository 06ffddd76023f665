package qmp_test

import (
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/qmp"
)

// This serves a device's QMP socket, and asks it for the VM's name.
func Example() {
	if err := serveAndAsk(); err != nil {
		log.Fatal(err)
	}
	// Output: win11 has 0 contexts
}

func serveAndAsk() error {
	server := qmp.NewServer(qmp.Config{VM: "win11"})
	dev, err := device.New(device.Config{OnEvent: server.Emit})
	if err != nil {
		return err
	}
	defer func() { _ = dev.Close() }()

	// Whoever can connect controls the device, so the socket is in a private folder.
	folder, err := os.MkdirTemp("", "qmp")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(folder) }()
	listener, err := net.Listen("unix", filepath.Join(folder, "socket"))
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go server.Serve(ctx, listener, dev)

	client, err := qmp.Dial(ctx, listener.Addr().String())
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }()
	type description struct {
		VM       string `json:"vm"`
		Contexts int    `json:"contexts"`
	}
	got, err := qmp.Call[description](ctx, client, "query-device", struct{}{})
	if err != nil {
		return err
	}
	fmt.Println(got.VM, "has", got.Contexts, "contexts")
	return nil
}
