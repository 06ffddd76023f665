// Package native is the guest library libnereid-d3d11.so: DXGI and Direct3D 11 and 12
// with the C interface of DXVK-native, over the Neptune client.
//
// Each method's thunk is generated, and most go straight to its proxy. Written
// by hand is what the wire leaves to a guest: reference counts and identity,
// private data, the contents of resources, feedback slots, events and swap
// chains. The program is trusted, as it is by any Direct3D.
package native

import (
	"fmt"
	"net"
	"os"
	"strconv"
	"sync"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/frontend"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
	"github.com/nereid-gpu/nereid/internal/guest/vgpu/drm"
)

// host is the process's one context, which lasts until the process ends.
type host struct {
	*client.Client
	syncCreation, offScreen bool
}

// connection is nil if there is no device to be had.
var connection = sync.OnceValue(func() *host {
	h, err := connect()
	if err != nil {
		warn(err.Error())
	}
	return h
})

func connect() (h *host, err error) {
	h = new(host)
	if h.syncCreation, err = setting("NEREID_SYNC_CREATION"); err != nil {
		return nil, err
	}
	if h.offScreen, err = setting("NEREID_OFF_SCREEN"); err != nil {
		return nil, err
	}
	device, err := openDevice(os.Getenv("NEREID_SOCKET"))
	if err != nil {
		return nil, err
	}
	options := client.Options{SyncCreation: h.syncCreation, PollFences: true, BindEagerly: true}
	options.Name = front.Program
	if h.Client, err = client.Open(device, options); err != nil {
		return nil, err
	}
	return h, nil
}

func setting(name string) (bool, error) {
	text := os.Getenv(name)
	on, err := strconv.ParseBool(text)
	if text != "" && err != nil {
		return false, fmt.Errorf("%s is %q; set it to 0 or 1", name, text)
	}
	return on, nil
}

func openDevice(socket string) (vgpu.Device, error) {
	if socket == "" {
		card, err := drm.Open(uint32(capset.Neptune))
		if err != nil {
			return nil, err
		}
		return card, nil
	}
	conn, err := net.DialUnix("unix", nil, &net.UnixAddr{Name: socket})
	if err != nil {
		return nil, fmt.Errorf("NEREID_SOCKET: %w; start nereid with this --socket-path and --keep-listening", err)
	}
	front, err := frontend.Connect(conn, frontend.ConnOptions{})
	if err != nil {
		return nil, err
	}
	driver, err := frontend.NewDriver(front, frontend.DriverOptions{})
	if err == nil && Connected != nil {
		Connected(front)
	}
	return driver, err
}

// Connected is given the front end of NEREID_SOCKET, if a test's build of the library has set it.
var Connected func(*frontend.Conn)

var warned sync.Map

// warn tells the user once, since a program may repeat a bad call each frame.
func warn(text string) {
	if _, again := warned.LoadOrStore(text, true); !again {
		fmt.Fprintln(os.Stderr, front.Name+":", text)
	}
}
