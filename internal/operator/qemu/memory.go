package qemu

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/text/bytesize"
	"github.com/nereid-gpu/nereid/internal/text/qemuargs"
)

const (
	memoryID = "nereid-ram"
	// ramAlignment is what QEMU rounds -m up to.
	ramAlignment = 8192
)

// memoryDevices add to the RAM in which a guest may put what the device must read.
var memoryDevices = []string{"pc-dimm", "nvdimm", "virtio-mem", "virtio-mem-pci", "hv-balloon"}

// shareMemory puts all of the guest's RAM in shared files, since the device
// reads the guest's queues and pictures from it.
func (l *Line) shareMemory() error {
	backends := map[string]bool{}
	use := func(id string) {
		if id != "" {
			backends[strings.TrimPrefix(id, "/objects/")] = true
		}
	}
	use(l.merged("machine")["memory-backend"])
	for _, node := range l.all("numa") {
		use(node.props["memdev"])
	}
	if len(backends) == 0 {
		backend, err := l.newBackend()
		if err != nil {
			return err
		}
		for _, it := range l.all("mem-path") {
			it.drop()
		}
		l.items = append(l.items, newOption("object", backend), newOption("machine", "memory-backend="+memoryID))
	}
	for _, device := range l.all("device") {
		if slices.Contains(memoryDevices, device.props["driver"]) {
			use(device.props["memdev"])
		}
	}
	for _, object := range l.all("object") {
		if !backends[object.props["id"]] {
			continue
		}
		if err := shareBackend(object); err != nil {
			return err
		}
	}
	return nil
}

func (l *Line) newBackend() (string, error) {
	text := l.merged("m")["size"]
	// A bare number means MiB in -m, and bytes in -machine.
	if text != "" && strings.Trim(text, "0123456789.") == "" {
		text += "M"
	}
	size, err := bytesize.Parse(cmp.Or(text, l.merged("machine")["memory.size"], "128M"))
	if err != nil {
		return "", fmt.Errorf("-m: %w", err)
	}
	size = (size + ramAlignment - 1) &^ (ramAlignment - 1)
	common := fmt.Sprintf("id=%s,size=%s,share=on", memoryID, size)
	path := l.last("mem-path")
	if path == "" {
		return "memory-backend-memfd," + common, nil
	}
	if !isFolder(path) {
		return "", fmt.Errorf("-mem-path %s is not a folder, and sharing a file would overwrite it; use -object memory-backend-file,share=on", path)
	}
	return "memory-backend-file," + common + ",mem-path=" + qemuargs.Escape(path), nil
}

// shareBackend edits one of the user's own memory objects.
func shareBackend(object *item) error {
	kind := object.props["qom-type"]
	if kind == "memory-backend-ram" {
		// A memfd is the same memory with a descriptor, and is shared by default.
		object.set("qom-type", "memory-backend-memfd")
	}
	if object.props.On("share", kind != "memory-backend-file") {
		return nil
	}
	// In a folder QEMU makes a temporary file, which holds nothing that could be lost.
	if kind == "memory-backend-file" && !isFolder(object.props["mem-path"]) {
		return fmt.Errorf("the device cannot reach the guest's RAM in %s %q; give it share=on if the guest may change that file", kind, object.props["id"])
	}
	object.set("share", "on")
	return nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
