package qemu

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

// A PC creates its VGA card, then the cards of -nic, -net nic and -audio, and
// only then those of -device. Without the VGA card, the first of the others
// would get its slot. So they are rewritten as -device options that follow
// Nereid's, and each then gets the slot that it had.

// soundCards gives the PCI device behind each model of -audio.
var soundCards = map[string]string{"ac97": "AC97", "es1370": "ES1370", "hda": "intel-hda", "virtio": "virtio-sound-pci"}

// takeBoardCards removes the options for which a PC creates PCI cards by
// itself, and returns options that create the same cards in the same order.
func (l *Line) takeBoardCards(a Abilities) []*item {
	return slices.Concat(l.takeNetworkCards(a), l.takeSoundCard())
}

func (l *Line) takeNetworkCards(a Abilities) []*item {
	usual := "e1000"
	if strings.Contains(l.merged("machine")["type"], "q35") {
		usual = "e1000e"
	}
	// Only the command line turns the default card off, and a -readconfig file does not.
	hasDefault := !l.has("nodefaults") && slices.Contains(a.Devices, usual) &&
		!slices.ContainsFunc(l.all("netdev", "nic", "net"), func(it *item) bool { return it.in == nil })
	cards := slices.Concat(l.all("nic"), l.all("net"))
	if hasDefault && a.UserNetwork {
		cards = append(cards, newOption("nic", "user"))
	} else if hasDefault {
		cards = append(cards, newOption("net", "nic"))
	}

	var options []*item
	for i, card := range cards {
		kind, model := card.props["type"], cmp.Or(card.props["model"], usual)
		if kind == "none" || (card.name == "net" && kind != "nic") || model == "ne2k_isa" {
			continue
		}
		if model == "virtio" {
			model = "virtio-net-pci"
		}
		id := fmt.Sprint("nereid-nic", i)
		switch {
		case card.name == "nic":
			id = cmp.Or(card.props["id"], id)
			options = append(options, netdevOf(card, id))
		case card.props["netdev"] != "":
			id = card.props["netdev"]
		default:
			// The other -net options plug into hub 0.
			options = append(options, newOption("netdev", "hubport,hubid=0,id="+id))
		}
		device := newOption("device", qemuargs.Escape(model))
		device.set("netdev", id)
		if mac := cmp.Or(card.props["mac"], card.props["macaddr"]); mac != "" {
			device.set("mac", mac)
		}
		if vectors := card.props["vectors"]; vectors != "" {
			device.set("vectors", vectors)
		}
		options = append(options, device)
		card.drop()
	}
	return options
}

// netdevOf returns the host's half of a -nic option.
func netdevOf(nic *item, id string) *item {
	text := nic.value()
	if nic.in != nil {
		for key, value := range nic.props {
			text = qemuargs.Set(text, "type", key, value)
		}
	}
	text = qemuargs.Filter(text, "type", func(key string) bool { return key != "model" && key != "mac" })
	text = qemuargs.Set(text, "type", "type", cmp.Or(nic.props["type"], "user"))
	return newOption("netdev", qemuargs.Set(text, "type", "id", id))
}

func (l *Line) takeSoundCard() []*item {
	for _, audio := range l.all("audio") {
		driver := soundCards[audio.props["model"]]
		if driver == "" {
			continue
		}
		audio.drop()
		id := cmp.Or(audio.props["id"], "audiodev0")
		text := qemuargs.Filter(audio.value(), "driver", func(key string) bool { return key != "model" })
		host, link := newOption("audiodev", qemuargs.Set(text, "driver", "id", id)), ",audiodev="+qemuargs.Escape(id)
		if driver == "intel-hda" {
			return []*item{host, newOption("device", driver), newOption("device", "hda-duplex"+link)}
		}
		return []*item{host, newOption("device", driver+link)}
	}
	return nil
}
