package qemu

import (
	"strings"
	"testing"
)

func TestSlot(t *testing.T) {
	const g = 1 << 30
	small, misaligned, roomy := port{"small", 0, 2 << 20}, port{"misaligned", 2 * g, 15 * g}, port{"roomy", 6 * g, 16 * g}
	reserved := port{"reserved", hyperTransportBase + 2*g, hyperTransportBase}
	for _, c := range []struct {
		name    string
		machine Machine
		bus     string
		want    string
	}{
		{"first that fits", Machine{express: true, ports: []port{small, misaligned, roomy}}, "", "roomy"},
		{"chosen one is too small", Machine{express: true, ports: []port{small, roomy}}, "small", "does not fit the port small"},
		{"no room for the other BARs", Machine{express: true, ports: []port{{"exact", 8 * g, 16 * g}}}, "", "pref64-reserve=32G"},
		{"in the reserved range", Machine{express: true, ports: []port{reserved}}, "", "has 0B of usable"},
		{"started with -S", Machine{express: true, unbooted: true, ports: []port{{id: "p"}}}, "", "has not started"},
		{"no port", Machine{express: true}, "", "no free PCIe port"},
		{"bus that QEMU must judge", Machine{express: true}, "pci.3", "pci.3"},
	} {
		got, err := c.machine.Slot(c.bus, 8*g)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) || (err == nil) != (got == c.want) {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
