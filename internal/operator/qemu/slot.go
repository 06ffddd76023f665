package qemu

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/text/bytesize"
	"github.com/nereid-gpu/nereid/qmp"
)

// port is an empty bridge, such as a PCIe root port.
type port struct {
	id string
	// The prefetchable addresses from base up to end are what the guest can give a device there.
	base, end uint64
}

// On AMD CPUs, QEMU reserves the HyperTransport range. SeaBIOS puts small
// ports in it all the same, and Linux then assigns nothing there.
const (
	hyperTransportBase = 0xfd << 32
	hyperTransportEnd  = 1 << 40
)

func (p port) room() bytesize.Size { return bytesize.Size(p.end - min(p.base, p.end)) }

// fits leaves a mebibyte for the device's other BARs. A BAR is aligned to its size.
func (p port) fits(window bytesize.Size) bool {
	size := uint64(window)
	start := (p.base + size - 1) &^ (size - 1)
	return start+size <= p.end && p.room() >= window+1<<20
}

func isAMD(ctx context.Context, c *qmp.Client) bool {
	cpus, err := qmp.Call[[]struct {
		Path string `json:"qom-path"`
	}](ctx, c, "query-cpus-fast", qapi.None{})
	if err != nil || len(cpus) == 0 {
		return false
	}
	vendor, _ := qmp.Call[string](ctx, c, "qom-get", objectPath{cpus[0].Path, "vendor"}) // Only x86 has one.
	return vendor == "AuthenticAMD"
}

func (m *Machine) readBuses(ctx context.Context, c *qmp.Client) error {
	type bus struct {
		Devices []struct {
			ID     string `json:"qdev_id"`
			Bridge *struct {
				Devices []struct{} `json:"devices"`
				Bus     struct {
					Range struct{ Base, Limit uint64 } `json:"prefetchable_range"`
				} `json:"bus"`
			} `json:"pci_bridge"`
		} `json:"devices"`
	}
	buses, err := qmp.Call[[]bus](ctx, c, "query-pci", qapi.None{})
	if err != nil {
		return err
	}
	amd := isAMD(ctx, c)
	for _, b := range buses {
		for _, d := range b.Devices {
			if d.Bridge == nil || d.ID == "" || len(d.Bridge.Devices) > 0 {
				continue
			}
			p := port{d.ID, d.Bridge.Bus.Range.Base, d.Bridge.Bus.Range.Limit + 1}
			if amd && p.base < hyperTransportEnd {
				p.end = min(p.end, hyperTransportBase)
			}
			m.ports = append(m.ports, p)
		}
	}
	kind, err := qmp.Call[string](ctx, c, "qom-get", objectPath{"/machine", "type"})
	m.express = !strings.Contains(kind, "i440fx")
	return err
}

// Slot returns the bus for a device with a window of this size: the one that
// the user wants, or else the first in which it fits.
func (m *Machine) Slot(want string, window bytesize.Size) (string, error) {
	ports := slices.DeleteFunc(slices.Clone(m.ports), func(p port) bool { return want != "" && p.id != want })
	if i := slices.IndexFunc(ports, func(p port) bool { return p.fits(window) }); i >= 0 {
		return ports[i].id, nil
	}
	// This much holds the window however the firmware aligns the port, and reaches below the reserved range.
	reserve := max(4*window, 32<<30)
	switch {
	case want == "" && !m.express, want != "" && len(ports) == 0:
		return want, nil
	case len(ports) == 0:
		return "", fmt.Errorf("the machine has no free PCIe port; start it with -device pcie-root-port,id=gpu-port,pref64-reserve=%s", reserve)
	case m.unbooted:
		return "", errors.New("the machine has not started, so its ports have no addresses yet; attach once it has booted")
	}
	best := slices.MaxFunc(ports, func(a, b port) int { return cmp.Compare(a.room(), b.room()) })
	return "", fmt.Errorf("a window of %s does not fit the port %s, which has %s of usable address space; lower --hostmem, or give the port pref64-reserve=%s",
		window, best.id, best.room().Rounded(), reserve)
}
