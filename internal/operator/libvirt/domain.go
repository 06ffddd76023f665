// Package libvirt makes one libvirt domain use Nereid, and undoes that, without affecting any other.
package libvirt

import (
	"errors"
	"fmt"
	"slices"

	"github.com/beevik/etree"
)

const (
	// namespace marks the metadata element that holds a domain's original settings.
	namespace = "https://github.com/nereid-gpu/nereid/libvirt/1"
	// videoAlias marks the video device. It is the one mark that reaches the back end; see Backend.
	videoAlias = "ua-nereid"
	// noRenderNode stands in on a host that has none, where libvirt would refuse to start the domain.
	noRenderNode = "/dev/null"
)

// ErrNotEnabled reports a domain that has nothing to restore.
var ErrNotEnabled = errors.New("the domain does not use Nereid")

// Host is what a domain needs to know about the host.
type Host struct {
	// Emulator is the absolute path of the patched QEMU.
	Emulator string
	// Selector is the absolute path of SelectorProgram.
	Selector string
	// RenderNode is the GPU that the user chose, or "".
	RenderNode string
	// HasRenderNode says whether libvirt can pick a DRM render node by itself.
	HasRenderNode bool
}

type domain struct {
	doc           *etree.Document
	root, devices *etree.Element
}

func parse(text string) (*domain, error) {
	doc := etree.NewDocument()
	doc.ReadSettings.PreserveCData = true
	doc.WriteSettings = etree.WriteSettings{AttrSingleQuote: true, CanonicalText: true, CanonicalAttrVal: true}
	if err := doc.ReadFromString(text); err != nil {
		return nil, fmt.Errorf("reading the domain's XML: %w", err)
	}
	devices := doc.FindElement("/domain/devices")
	if devices == nil {
		return nil, errors.New("the XML is not that of a domain with devices")
	}
	return &domain{doc, devices.Parent(), devices}, nil
}

// saved returns the element that holds the original settings, or nil.
func (d *domain) saved() *etree.Element {
	for _, element := range d.root.FindElements("metadata/original") {
		if element.NamespaceURI() == namespace {
			return element
		}
	}
	return nil
}

// ownVideo returns the device that Nereid is, or nil. A video device that has since been given
// another model or driver is not, whatever its alias.
func (d *domain) ownVideo() *etree.Element {
	for _, video := range d.devices.SelectElements("video") {
		if video.FindElement("alias[@name='"+videoAlias+"']") != nil && video.FindElement("driver[@name='vhostuser']") != nil {
			return video
		}
	}
	return nil
}

// Enabled reports whether Enable has been applied to the domain's XML.
func Enabled(text string) bool {
	d, err := parse(text)
	return err == nil && d.saved() != nil
}

// Enable returns the domain's XML with the emulator, shared memory and video device that Nereid needs.
// The original settings go into the domain's metadata. Applying it again keeps them.
func Enable(text string, host Host) (string, error) {
	d, err := parse(text)
	if err != nil {
		return "", err
	}
	if err := d.check(); err != nil {
		return "", err
	}
	saved := d.saved()
	if saved == nil {
		saved = child(d.root, "metadata").CreateElement("nereid:original")
		saved.CreateAttr("xmlns:nereid", namespace)
		replace(saved, nil, d.devices.SelectElement("emulator"))
		replace(saved, nil, d.root.SelectElement("memoryBacking"))
	}

	child(d.devices, "emulator").SetText(host.Emulator)
	memory := child(d.root, "memoryBacking")
	// Memory in files, as for huge pages, can be shared as it is.
	if source := child(memory, "source"); source.SelectAttrValue("type", "") != "file" {
		source.CreateAttr("type", "memfd")
	}
	child(memory, "access").CreateAttr("mode", "shared")
	if d.ownVideo() == nil {
		primary := d.devices.SelectElement("video") // libvirt lists it first.
		if primary != nil {
			replace(saved, saved.SelectElement("video"), primary)
		}
		replace(d.devices, primary, newVideo(primary, host))
	}
	if host.RenderNode != "" {
		child(child(d.ownVideo(), "model"), "acceleration").CreateAttr("rendernode", host.RenderNode)
	}
	return d.doc.WriteToString()
}

func (d *domain) check() error {
	if kind := d.root.SelectAttrValue("type", ""); kind != "kvm" && kind != "qemu" {
		return fmt.Errorf("the domain's type is %q, but Nereid needs QEMU", kind)
	}
	if d.root.FindElement("os/type[@arch='x86_64']") == nil {
		return errors.New("the domain is not x86_64, which is all that nereid-qemu emulates")
	}
	if d.root.FindElement("cpu/numa/cell[@memAccess='private']") != nil {
		return errors.New("a NUMA cell has memAccess='private', which hides its memory from Nereid; remove that with 'virsh edit'")
	}
	if d.devices.FindElement("memory[@access='private']") != nil {
		return errors.New("a memory device has access='private', which hides it from Nereid; remove that with 'virsh edit'")
	}
	return nil
}

// newVideo returns the device to put in old's place, which may be nil.
func newVideo(old *etree.Element, host Host) *etree.Element {
	if old == nil {
		old = etree.NewElement("video")
	}
	video := etree.NewElement("video")
	video.CreateElement("driver").CreateAttr("name", "vhostuser")
	model := video.CreateElement("model")
	model.CreateAttr("type", "virtio")
	model.CreateAttr("heads", "1") // The Windows driver has room for one output.
	model.CreateAttr("primary", "yes")
	if acceleration := old.FindElement("model/acceleration[@rendernode]"); acceleration != nil {
		model.CreateElement("acceleration").CreateAttr("rendernode", acceleration.SelectAttrValue("rendernode", ""))
	} else if !host.HasRenderNode {
		model.CreateElement("acceleration").CreateAttr("rendernode", noRenderNode)
	}
	if resolution := old.FindElement("model/resolution"); resolution != nil {
		model.AddChild(resolution.Copy())
	}
	video.CreateElement("alias").CreateAttr("name", videoAlias)
	if address := old.SelectElement("address"); address != nil {
		video.AddChild(address.Copy())
	}
	return video
}

// Disable restores what Enable changed, and keeps any other change made since.
func Disable(text string) (string, error) {
	d, err := parse(text)
	if err != nil {
		return "", err
	}
	saved := d.saved()
	if saved == nil {
		return "", ErrNotEnabled
	}
	metadata := saved.Parent()
	metadata.RemoveChild(saved)
	if len(metadata.ChildElements()) == 0 {
		d.root.RemoveChild(metadata)
	}
	replace(d.devices, d.devices.SelectElement("emulator"), saved.SelectElement("emulator"))
	// A video device that the user has put in Nereid's place stays.
	if own := d.ownVideo(); own != nil || d.devices.SelectElement("video") == nil {
		replace(d.devices, own, saved.SelectElement("video"))
	}
	d.restoreMemory(saved.SelectElement("memoryBacking"))
	return d.doc.WriteToString()
}

// vhostUserDevices may have been added since, and would stop working without shared memory.
var vhostUserDevices = []string{"filesystem/driver[@type='virtiofs']", "*[@type='vhostuser']", "video/driver[@name='vhostuser']"}

func (d *domain) restoreMemory(original *etree.Element) {
	if original == nil {
		original = etree.NewElement("memoryBacking")
	}
	wasShared := original.FindElement("access[@mode='shared']") != nil || d.root.FindElement("cpu/numa/cell[@memAccess='shared']") != nil
	if !wasShared && slices.ContainsFunc(vhostUserDevices, func(path string) bool { return d.devices.FindElement(path) != nil }) {
		return
	}
	memory := child(d.root, "memoryBacking")
	for _, tag := range []string{"source", "access"} {
		replace(memory, memory.SelectElement(tag), original.SelectElement(tag))
	}
	if len(memory.ChildElements()) == 0 {
		d.root.RemoveChild(memory)
	}
}

// child returns the element's first child with the tag, after adding it if need be. libvirt puts
// elements in its own order.
func child(parent *etree.Element, tag string) *etree.Element {
	if element := parent.SelectElement(tag); element != nil {
		return element
	}
	element := etree.NewElement(tag)
	index := len(parent.Child)
	if devices := parent.SelectElement("devices"); devices != nil {
		index = devices.Index() // where a reader of the change expects it
	}
	parent.InsertChildAt(index, element)
	return element
}

// replace puts one child of parent in the place of another. Either may be nil.
func replace(parent, old, with *etree.Element) {
	index := len(parent.Child)
	if old != nil {
		index = old.Index()
		parent.RemoveChildAt(index)
	}
	if with != nil {
		parent.InsertChildAt(index, with.Copy())
	}
}
