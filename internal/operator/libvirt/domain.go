// Package libvirt makes one libvirt domain use Nereid, and undoes that, without affecting any other.
package libvirt

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/beevik/etree"
)

const (
	// namespace marks the metadata element that holds a domain's original settings.
	namespace = "https://github.com/nereid-gpu/nereid/libvirt/1"
	// usualEmulator is the name of the patched QEMU, unless the user gives another.
	usualEmulator = "nereid-qemu"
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
	// Properties are those that the patched QEMU's video device has.
	Properties []string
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

// Enabled reports whether Enable has been applied to the domain's XML.
func Enabled(text string) bool {
	d, err := parse(text)
	return err == nil && d.saved() != nil
}

// Enable returns the domain's XML with the emulator, shared memory and video device that Nereid needs,
// and notes on what the user should know. Each setting that it replaces goes into the domain's metadata,
// so applying it again keeps the originals, except where the user has chosen something else since.
func Enable(text string, host Host) (enabled string, notes []string, err error) {
	d, err := parse(text)
	if err != nil {
		return "", nil, err
	}
	if err := d.check(); err != nil {
		return "", nil, err
	}
	saved := d.saved()
	isFirst := saved == nil
	if isFirst {
		saved = child(d.root, "metadata").CreateElement("nereid:original")
		saved.CreateAttr("xmlns:nereid", namespace)
	}
	if isFirst || !d.hasOwnEmulator(saved) {
		replace(saved, saved.SelectElement("emulator"), d.devices.SelectElement("emulator"))
	}
	child(d.devices, "emulator").SetText(host.Emulator)
	saved.CreateAttr("emulator", host.Emulator)
	d.shareMemory(saved, isFirst)
	notes = d.installVideo(saved, host)
	for _, advice := range d.advice() {
		notes = append(notes, advice.Problem+"; "+advice.Cure)
	}
	enabled, err = d.doc.WriteToString()
	return enabled, notes, err
}

// hasOwnEmulator says whether the emulator is still the one that Enable set. Release 0.1.0 did not record that.
func (d *domain) hasOwnEmulator(saved *etree.Element) bool {
	current := textOf(d.devices, "emulator")
	return current == saved.SelectAttrValue("emulator", "") || filepath.Base(current) == usualEmulator
}

// memorySettings are the children of <memoryBacking> that Enable sets. Memory in files, as for huge
// pages, can be shared as it is, so Enable leaves that source alone.
var memorySettings = []struct{ tag, key, value, alsoGood string }{
	{"source", "type", "memfd", "file"},
	{"access", "mode", "shared", "shared"},
}

func (d *domain) shareMemory(saved *etree.Element, isFirst bool) {
	memory, original := child(d.root, "memoryBacking"), child(saved, "memoryBacking")
	for _, s := range memorySettings {
		current := attrOf(memory, s.tag, s.key)
		if isFirst || current != s.value || attrOf(original, s.tag, s.key) == s.alsoGood {
			replace(original, original.SelectElement(s.tag), memory.SelectElement(s.tag))
		}
		if current != s.alsoGood {
			child(memory, s.tag).CreateAttr(s.key, s.value)
		}
	}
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
	if d.hasOwnEmulator(saved) {
		replace(d.devices, d.devices.SelectElement("emulator"), saved.SelectElement("emulator"))
	}
	d.restoreVideo(saved)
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
	for _, s := range memorySettings {
		// Any other value than the one that Enable sets is the user's choice.
		if attrOf(memory, s.tag, s.key) == s.value && attrOf(original, s.tag, s.key) != s.alsoGood {
			replace(memory, memory.SelectElement(s.tag), original.SelectElement(s.tag))
		}
	}
	if len(memory.ChildElements()) == 0 {
		d.root.RemoveChild(memory)
	}
}

// attrOf returns an attribute of the first element on a path, or "".
func attrOf(parent *etree.Element, path, key string) string {
	if element := parent.FindElement(path); element != nil {
		return element.SelectAttrValue(key, "")
	}
	return ""
}

// textOf returns the text of the first element on a path, or "".
func textOf(parent *etree.Element, path string) string {
	if element := parent.FindElement(path); element != nil {
		return strings.TrimSpace(element.Text())
	}
	return ""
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
