package qemu

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/qmp"
)

const (
	monitorTimeout = 20 * time.Second
	// unplugTimeout covers the five seconds that PCIe gives a person to change their mind.
	unplugTimeout = time.Minute
	unplugPoll    = 200 * time.Millisecond
)

// Machine is a running QEMU into which the device can be plugged. Only the test
// device allows that. QEMU's monitor takes one client at a time, so each method
// connects for just as long as it needs.
type Machine struct {
	// Name is the guest's name, or "".
	Name string

	monitor string
	// id differs between runs, since QEMU keeps what a device that died leaves behind.
	id string
	// express is true if the root bus takes no hot-plugged device.
	express bool
	// unbooted is true if the firmware has yet to give the ports their addresses.
	unbooted bool
	ports    []port
}

type named struct {
	Name string `json:"name"`
}

type identified struct {
	ID string `json:"id"`
}

type objectPath struct {
	Path     string `json:"path"`
	Property string `json:"property,omitempty"`
}

func (m *Machine) session(ctx context.Context, f func(context.Context, *qmp.Client) error) error {
	ctx, cancel := context.WithTimeoutCause(ctx, monitorTimeout,
		errors.New("QEMU did not answer; its monitor takes one client at a time, so give it a second -qmp socket"))
	defer cancel()
	c, err := qmp.Dial(ctx, m.monitor)
	if err != nil {
		return err
	}
	defer func() { _ = c.Close() }()
	return f(ctx, c)
}

// Inspect checks that the QEMU with this QMP socket can take the device.
func Inspect(ctx context.Context, monitor string) (*Machine, error) {
	m := &Machine{monitor: monitor, id: fmt.Sprint(deviceID, os.Getpid())}
	return m, m.session(ctx, func(ctx context.Context, c *qmp.Client) error {
		if err := checkTestDevice(ctx, c); err != nil {
			return err
		}
		if err := checkMemory(ctx, c); err != nil {
			return err
		}
		name, err := qmp.Call[named](ctx, c, "query-name", qapi.None{})
		if err != nil {
			return err
		}
		m.Name = name.Name
		state, err := qmp.Call[struct{ Status string }](ctx, c, "query-status", qapi.None{})
		if err != nil {
			return err
		}
		m.unbooted = state.Status == "prelaunch"
		return m.readBuses(ctx, c)
	})
}

func checkTestDevice(ctx context.Context, c *qmp.Client) error {
	v, err := qmp.Call[qapi.Version](ctx, c, "query-version", qapi.None{})
	if err != nil {
		return err
	}
	if strings.HasPrefix(v.Package, "nereid ") {
		return errors.New("that is the QMP socket of a Nereid device; give QEMU's own")
	}
	_, err = qmp.Call[[]named](ctx, c, "device-list-properties", map[string]string{"typename": testDevice})
	if err != nil || !hasSharedMemory(v.QEMU.Major, v.QEMU.Minor) {
		return fmt.Errorf("QEMU %d.%d cannot hot-plug this device, which takes %s of QEMU 11.1; restart the VM with 'nereid run'", v.QEMU.Major, v.QEMU.Minor, testDevice)
	}
	return nil
}

func checkMemory(ctx context.Context, c *qmp.Client) error {
	type backend struct {
		ID    string `json:"id"`
		Share bool   `json:"share"`
	}
	backends, err := qmp.Call[[]backend](ctx, c, "query-memdev", qapi.None{})
	if err != nil {
		return err
	}
	if i := slices.IndexFunc(backends, func(b backend) bool { return !b.Share }); i >= 0 {
		return fmt.Errorf("the guest's RAM (%s) is not shared, so no device can reach it; restart the VM with "+
			"-object memory-backend-memfd,id=ram,size=SIZE -machine memory-backend=ram, or with 'nereid run'", backends[i].ID)
	}
	return nil
}

// Plug adds the device that listens on socket. The bus comes from Slot.
func (m *Machine) Plug(ctx context.Context, socket, bus string) error {
	var chardev struct {
		ID      string `json:"id"`
		Backend struct {
			Type string `json:"type"`
			Data struct {
				Server bool `json:"server"`
				Addr   struct {
					Type string     `json:"type"`
					Data objectPath `json:"data"`
				} `json:"addr"`
			} `json:"data"`
		} `json:"backend"`
	}
	chardev.ID, chardev.Backend.Type = m.id, "socket"
	chardev.Backend.Data.Addr.Type, chardev.Backend.Data.Addr.Data.Path = "unix", socket
	device := struct {
		Driver     string `json:"driver"`
		ID         string `json:"id"`
		Chardev    string `json:"chardev"`
		Bus        string `json:"bus,omitempty"`
		VirtioID   int    `json:"virtio-id"`
		Queues     int    `json:"num_vqs"`
		QueueSize  int    `json:"vq_size"`
		ConfigSize int    `json:"config_size"`
	}{testDevice, m.id, m.id, bus, gpuVirtioID, gpuQueues, gpuQueueSize, gpuConfigSize}

	return m.session(ctx, func(ctx context.Context, c *qmp.Client) error {
		if _, err := qmp.Call[qapi.None](ctx, c, "chardev-add", chardev); err != nil {
			return fmt.Errorf("%w; QEMU must run as this user, or be able to open --socket-path", err)
		}
		_, err := qmp.Call[qapi.None](ctx, c, "device_add", device)
		if err != nil {
			err = errors.Join(err, m.removeChardev(ctx, c))
		}
		return err
	})
}

func (m *Machine) removeChardev(ctx context.Context, c *qmp.Client) error {
	_, err := qmp.Call[qapi.None](ctx, c, "chardev-remove", identified{m.id})
	return err
}

// Unplug asks the guest to give up the device, and waits until it has.
func (m *Machine) Unplug(ctx context.Context) error {
	err := m.session(ctx, func(ctx context.Context, c *qmp.Client) error {
		_, err := qmp.Call[qapi.None](ctx, c, "device_del", identified{m.id})
		return err
	})
	if err != nil {
		return err
	}
	// The chardev stays busy until the device is quite gone, which is later than DEVICE_DELETED.
	for deadline := time.Now().Add(unplugTimeout); time.Now().Before(deadline); time.Sleep(unplugPoll) {
		busy := false
		err := m.session(ctx, func(ctx context.Context, c *qmp.Client) error {
			busy = m.removeChardev(ctx, c) != nil
			return nil
		})
		if !busy {
			return err
		}
	}
	return errors.New("the guest did not give up the device within a minute, and is left with a dead one")
}
