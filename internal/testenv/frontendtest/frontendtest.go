// Package frontendtest attaches the Go front end to a device for the length of a test.
package frontendtest

import (
	"context"
	"log/slog"
	"os/exec"
	"testing"

	"github.com/nereid-gpu/nereid/internal/daemon/vhostuser"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

// Start runs nereid in the rig, with more flags, and attaches to it. It finds the
// plugins that the test has built with testenv.Program. The test fails if nereid
// crashes, and a test that fails shows nereid's log.
func Start(t testing.TB, o frontend.Options, flags ...string) *frontend.Machine {
	t.Helper()
	return StartCommand(t, testenv.Command(t, testenv.Program(t, "nereid"), flags...), o)
}

// StartCommand is Start for any nereid.
func StartCommand(t testing.TB, cmd *exec.Cmd, o frontend.Options) *frontend.Machine {
	t.Helper()
	m, err := frontend.Launch(t.Context(), cmd, o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := m.Close(); err != nil {
			t.Error(err)
		}
		if t.Failed() {
			t.Logf("nereid's log:\n%s", m.Log())
		}
	})
	return m
}

// Attach serves dev in this process, and connects to it over a socket pair.
func Attach(t testing.TB, dev vhostuser.Device, log *slog.Logger, o frontend.Options) (*frontend.Driver, *frontend.Conn) {
	t.Helper()
	near, farFile, err := unixfd.Pair(unixfd.Stream)
	if err != nil {
		t.Fatal(err)
	}
	far, err := unixfd.Conn(farFile)
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error, 1)
	go func() { served <- vhostuser.Serve(context.Background(), far, dev, log) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	conn, err := frontend.Connect(near, o.ConnOptions)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	driver, err := frontend.NewDriver(conn, o.DriverOptions)
	if err != nil {
		t.Fatal(err)
	}
	return driver, conn
}
