package libvirt

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/beevik/etree"
)

// The video device's alias is the one part of a domain that reaches the back end; see Backend. So it
// marks the device as Nereid's, and carries the settings for which libvirt has no flag, as in
// ua-nereid-outputs_2-venus. A clone or a renamed domain then keeps them too.
const (
	videoAlias    = "ua-nereid"
	aliasSettings = `((?:-outputs_\d+|-hostmem_\d+M|-venus)*)`
	// firstVideoAlias is what libvirt calls a primary video device that has no alias.
	firstVideoAlias = "video0"
	// noRenderNode stands in on a host that has none, where libvirt would refuse to start the domain.
	noRenderNode  = "/dev/null"
	qemuNamespace = "http://libvirt.org/schemas/domain/qemu/1.0"
)

var ownAlias = regexp.MustCompile(`^` + videoAlias + aliasSettings + `$`)

// aliasFlags turns the settings at the end of an alias into flags.
func aliasFlags(settings string) []string {
	var flags []string
	for setting := range strings.FieldsFuncSeq(settings, func(r rune) bool { return r == '-' }) {
		flags = append(flags, "--"+strings.Replace(setting, "_", "=", 1))
	}
	return flags
}

func aliasOf(video *etree.Element) string {
	return cmp.Or(attrOf(video, "alias", "name"), firstVideoAlias)
}

// ownVideo returns the device that Nereid is, or nil. A video device that has since been given
// another driver is not, whatever its alias.
func (d *domain) ownVideo() *etree.Element {
	for _, video := range d.devices.SelectElements("video") {
		if ownAlias.MatchString(aliasOf(video)) && attrOf(video, "driver", "name") == "vhostuser" {
			return video
		}
	}
	return nil
}

// override returns the element of <qemu:override> that sets properties of the video device, or nil.
func (d *domain) override(video *etree.Element) *etree.Element {
	for _, device := range d.root.FindElements("override/device") {
		if device.SelectAttrValue("alias", "") == aliasOf(video) {
			return device
		}
	}
	return nil
}

// installVideo puts Nereid's device in the primary video device's place, unless it is there, and
// brings its alias up to date.
func (d *domain) installVideo(saved *etree.Element, host Host) (notes []string) {
	video := d.ownVideo()
	if video == nil {
		notes = d.replaceVideo(saved, host)
		video = d.ownVideo()
	}
	if host.RenderNode != "" {
		child(child(video, "model"), "acceleration").CreateAttr("rendernode", host.RenderNode)
	}
	d.setAlias(video, d.wantedAlias(video))
	return notes
}

func (d *domain) setAlias(video *etree.Element, alias string) {
	if override := d.override(video); override != nil {
		override.CreateAttr("alias", alias)
	}
	child(video, "alias").CreateAttr("name", alias)
}

// wantedAlias returns the alias that gives the back end as many outputs and as large a window as QEMU expects.
func (d *domain) wantedAlias(video *etree.Element) string {
	alias := videoAlias
	heads := attrOf(video, "model", "heads")
	var hostmem string
	if override := d.override(video); override != nil {
		heads = cmp.Or(attrOf(override, "frontend/property[@name='max_outputs']", "value"), heads)
		hostmem = attrOf(override, "frontend/property[@name='hostmem']", "value")
	}
	if count, err := strconv.ParseUint(heads, 10, 8); err == nil && count > 1 {
		alias += fmt.Sprint("-outputs_", count)
	}
	if size, err := strconv.ParseUint(hostmem, 10, 64); err == nil && size >= 1<<20 {
		alias += fmt.Sprintf("-hostmem_%dM", size>>20)
	}
	if strings.HasSuffix(aliasOf(video), "-venus") {
		alias += "-venus"
	}
	return alias
}

func (d *domain) replaceVideo(saved *etree.Element, host Host) (notes []string) {
	primary := d.devices.SelectElement("video") // libvirt lists it first.
	old := cmp.Or(primary, etree.NewElement("video"))
	video := d.newVideo(old, host)
	if heads := attrOf(video, "model", "heads"); heads != "1" && d.runsWindows() {
		child(video, "model").CreateAttr("heads", "1")
		notes = append(notes, "the video device gets one head and not "+heads+", since the driver for Windows crashes with more")
	}
	if primary == nil {
		replace(d.devices, nil, video)
		return notes
	}
	override := d.override(primary)
	replace(saved, saved.SelectElement("video"), primary)
	replace(saved, saved.SelectElement("device"), withPrefix(override, ""))
	if override != nil {
		notes = append(notes, carryOverride(override, video, host)...)
	}
	replace(d.devices, primary, video)
	return notes
}

// newVideo returns the device to put in old's place.
func (d *domain) newVideo(old *etree.Element, host Host) *etree.Element {
	video := etree.NewElement("video")
	video.CreateElement("driver").CreateAttr("name", "vhostuser")
	model := video.CreateElement("model")
	model.CreateAttr("type", "virtio")
	model.CreateAttr("heads", cmp.Or(attrOf(old, "model", "heads"), "1"))
	model.CreateAttr("primary", "yes")
	// libvirt gives the back end --virgl if accel3d is there at all, so "no" must not be copied.
	if attrOf(old, "model/acceleration", "accel3d") == "yes" {
		child(model, "acceleration").CreateAttr("accel3d", "yes")
	}
	node := cmp.Or(attrOf(old, "model/acceleration", "rendernode"), attrOf(d.devices, "graphics/gl[@rendernode]", "rendernode"))
	if node != "" || !host.HasRenderNode {
		child(model, "acceleration").CreateAttr("rendernode", cmp.Or(node, noRenderNode))
	}
	replace(model, nil, old.FindElement("model/resolution"))
	video.CreateElement("alias").CreateAttr("name", videoAlias)
	for _, tag := range []string{"acpi", "address"} {
		replace(video, nil, old.SelectElement(tag))
	}
	return video
}

// carryOverride makes the properties that were set on the old video device apply to the new one. QEMU
// would refuse to start with a property that the new device lacks, so those are taken out.
func carryOverride(override, video *etree.Element, host Host) (notes []string) {
	for _, property := range override.FindElements("frontend/property") {
		name := property.SelectAttrValue("name", "")
		switch {
		case slices.Contains(host.Properties, name):
			continue
		case name == "venus":
			if slices.Contains([]string{"true", "on"}, property.SelectAttrValue("value", "")) {
				child(video, "alias").CreateAttr("name", videoAlias+"-venus")
			}
		case name != "blob": // Nereid always has blobs.
			notes = append(notes, fmt.Sprintf("Nereid's video device has no property %q, so that override is set aside until 'nereid libvirt disable'", name))
		}
		property.Parent().RemoveChild(property)
	}
	override.CreateAttr("alias", aliasOf(video))
	if override.FindElement("frontend/property") == nil {
		removeOverride(override)
	}
	return notes
}

func removeOverride(device *etree.Element) {
	list := device.Parent()
	if list.RemoveChild(device); len(list.ChildElements()) == 0 {
		list.Parent().RemoveChild(list)
	}
}

// restoreVideo brings back the original video device with its overrides. A video device that the
// user has put in Nereid's place stays.
func (d *domain) restoreVideo(saved *etree.Element) {
	own := d.ownVideo()
	if own == nil && d.devices.SelectElement("video") != nil {
		return
	}
	var override *etree.Element
	if own != nil {
		override = d.override(own)
	}
	replace(d.devices, own, saved.SelectElement("video"))
	original := withPrefix(saved.SelectElement("device"), "qemu")
	switch {
	case original != nil:
		d.root.CreateAttr("xmlns:qemu", qemuNamespace)
		list := d.root.SelectElement("qemu:override")
		if list == nil {
			list = d.root.CreateElement("qemu:override")
		}
		if override != nil && override.Parent() != list {
			override = nil
		}
		replace(list, override, original)
	case override != nil:
		removeOverride(override)
	}
}

// withPrefix returns a copy of an element, which may be nil, with every tag in another namespace.
// The saved override has none, since libvirt declares QEMU's namespace only while a domain uses it.
func withPrefix(element *etree.Element, prefix string) *etree.Element {
	if element == nil {
		return nil
	}
	element = element.Copy()
	for _, e := range append(element.FindElements(".//*"), element) {
		e.Space = prefix
	}
	return element
}

// runsWindows goes by what virt-manager and Boxes record of the guest, and by the features that only Windows uses.
func (d *domain) runsWindows() bool {
	system := attrOf(d.root, "metadata/libosinfo/os", "id") + textOf(d.root, "metadata/gnome-boxes/os-id")
	return strings.Contains(system, "microsoft.com/win") || system == "" && d.root.FindElement("features/hyperv") != nil
}
