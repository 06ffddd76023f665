package vhostuser_test

import (
	"bytes"
	"log/slog"
	"testing"

	"github.com/nereid-gpu/nereid/device"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/proto/vhostmsg"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/internal/testenv/frontendtest"
)

func realDevice(t *testing.T, o frontend.ConnOptions) (*frontend.Driver, *frontend.Conn) {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	dev, err := device.New(device.Config{Logger: log})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = dev.Close() })
	return frontendtest.Attach(t, dev, log, frontend.Options{ConnOptions: o})
}

func noError(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func createSurface(id uint32) []byte {
	return frontend.Request(virtiogpu.Header{Type: virtiogpu.CmdResourceCreate2D}, virtiogpu.ResourceCreate2D{ResourceID: id, Format: 1, Width: 1, Height: 1})
}

// The test device needs a base of 0 to be reported as 1. A restored device would skip a command for that.
func TestARingWhoseBaseHasWrappedToZeroIsRestored(t *testing.T) {
	driver, conn := realDevice(t, frontend.ConnOptions{})
	left := 1<<16 - 1
	_, err := driver.Repeat(virtiogpu.Append(nil, virtiogpu.Header{Type: virtiogpu.CmdCtxDestroy}), func() bool {
		left--
		return left > 0
	}).Result(t.Context())
	noError(t, err)
	noError(t, driver.Do(t.Context(), createSurface(1)))
	var state bytes.Buffer
	noError(t, conn.Save(&state))
	base, err := conn.Ask(vhostmsg.GetVringBase, vhostmsg.Encode(vhostmsg.VringState{}))
	if noError(t, err); !bytes.Equal(base, make([]byte, 8)) {
		t.Errorf("the base is %v after 65,536 commands", base)
	}
	waiting := driver.Send(frontend.ControlQueue, createSurface(2), virtiogpu.HeaderSize)
	noError(t, conn.Load(&state))
	noError(t, conn.Resume())
	_, err = waiting.Result(t.Context())
	if noError(t, err); driver.Do(t.Context(), createSurface(1)) == nil {
		t.Error("the restored device has forgotten a resource")
	}
}

func TestEachPageThatTheDeviceWritesIsLogged(t *testing.T) {
	const ram, logPage = 4 << 20, 4096
	driver, conn := realDevice(t, frontend.ConnOptions{RAM: ram})
	surface, err := driver.NewSolid(t.Context(), 64, 64, 0xff336699)
	noError(t, err)
	size := (conn.Addr(ram)/logPage + 63) / 64 * 8
	file, err := unixfd.Memfd("log", size)
	noError(t, err)
	defer unixfd.Close(file)
	log, err := unixfd.Map(file, 0, size)
	noError(t, err)
	defer unixfd.Unmap(log)
	_, err = conn.Ask(vhostmsg.SetLogBase, vhostmsg.Encode(vhostmsg.Log{Size: size}), file)
	noError(t, err)

	// The command is queued while the device is stopped, so only the device writes after the copy.
	clear(surface.Pixels)
	noError(t, conn.Pause())
	call := driver.Send(frontend.ControlQueue, frontend.Request(virtiogpu.Header{Type: virtiogpu.CmdTransferFromHost3D},
		virtiogpu.TransferHost3D{ResourceID: 1, Box: virtiogpu.Box{W: 64, H: 64, D: 1}}), virtiogpu.HeaderSize)
	before := bytes.Clone(conn.RAM())
	noError(t, conn.Resume())
	_, err = call.Result(t.Context())
	noError(t, err)
	noError(t, conn.Pause())
	changed, logged := 0, 0
	for at := uint64(0); at < ram; at += logPage {
		page := conn.Addr(at) / logPage
		isLogged := log[page/8]&(1<<(page%8)) != 0
		if isLogged {
			logged++
		}
		// The front end itself acknowledges the reply, in the second page.
		if !bytes.Equal(before[at:][:logPage], conn.RAM()[at:][:logPage]) && at != logPage {
			if changed++; !isLogged {
				t.Errorf("the page at %#x has changed and is not in the log", at)
			}
		}
	}
	if changed < 6 || logged > changed+1 {
		t.Errorf("%d pages have changed and %d are logged; want the pixels, the reply and the used rings", changed, logged)
	}
}
