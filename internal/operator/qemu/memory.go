package qemu

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/text/bytesize"
)

const (
	memoryID = "nereid-ram"
	// ramAlignment is what QEMU rounds -m up to.
	ramAlignment = 8192
)

// memoryDevices add to the RAM in which a guest may put what the device must read.
var memoryDevices = []string{"pc-dimm", "nvdimm", "virtio-mem", "virtio-mem-pci", "hv-balloon"}

// shareMemory returns the command with all of the guest's RAM in shared files,
// since the device reads the guest's queues and pictures from it.
func (c Command) shareMemory() (Command, error) {
	c = slices.Clone(c)
	machine := c.machine()
	var backends []string
	if id := machine["memory-backend"]; id != "" {
		backends = append(backends, strings.TrimPrefix(id, "/objects/"))
	}
	for _, value := range c.values("numa") {
		node := parseProperties(value, "type")
		if node["mem"] != "" {
			return nil, errors.New("-numa node,mem= cannot be shared with the device; give each node a memdev=")
		}
		if node["memdev"] != "" {
			backends = append(backends, node["memdev"])
		}
	}
	if len(backends) == 0 {
		backend, err := c.newBackend(machine)
		if err != nil {
			return nil, err
		}
		for _, i := range slices.Backward(c.find("mem-path")) {
			c = slices.Delete(c, i, i+2)
		}
		c = append(c, "-object", backend, "-machine", "memory-backend="+memoryID)
	}
	for _, device := range c.devices() {
		if slices.Contains(memoryDevices, device["driver"]) {
			backends = append(backends, device["memdev"])
		}
	}
	return c, c.shareBackends(backends)
}

func (c Command) newBackend(machine properties) (string, error) {
	text := cmp.Or(c.merged("size", "m")["size"], machine["memory.size"])
	if text == "" && c.has("readconfig") {
		return "", errors.New("the size of the guest's RAM is hidden in -readconfig; give it with -m")
	}
	text = cmp.Or(text, "128")
	// A bare number means MiB here.
	if strings.Trim(text, "0123456789.") == "" && text != machine["memory.size"] {
		text += "M"
	}
	size, err := bytesize.Parse(text)
	if err != nil {
		return "", fmt.Errorf("-m: %w", err)
	}
	size = (size + ramAlignment - 1) &^ (ramAlignment - 1)
	common := fmt.Sprintf("id=%s,size=%s,share=on", memoryID, size)
	paths := c.values("mem-path")
	if len(paths) == 0 {
		return "memory-backend-memfd," + common, nil
	}
	path := paths[len(paths)-1]
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return "", fmt.Errorf("-mem-path %s is not a folder, and sharing a file would overwrite it; use -object memory-backend-file,share=on", path)
	}
	return "memory-backend-file," + common + ",mem-path=" + escape(path), nil
}

// shareBackends edits the user's own memory objects in place.
func (c Command) shareBackends(ids []string) error {
	for _, i := range c.find("object") {
		object := parseProperties(c[i+1], "qom-type")
		kind := object["qom-type"]
		_, chosen := object["share"]
		switch {
		case !slices.Contains(ids, object["id"]):
		case kind == "memory-backend-ram" && (!chosen || object.on("share", false)):
			// A memfd is the same memory with a descriptor, and is shared by default.
			c[i+1] = strings.Replace(c[i+1], kind, "memory-backend-memfd", 1)
		case kind == "memory-backend-ram", !object.on("share", kind != "memory-backend-file"):
			return fmt.Errorf("the device cannot reach the guest's RAM in %s %q; give it share=on", kind, object["id"])
		}
	}
	return nil
}
