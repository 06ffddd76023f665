// Package drm implements package vgpu over the Linux kernel's virtio-gpu DRM driver.
// A context is an open render node; the screen is the card's first CRTC.
package drm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/nereid-gpu/nereid/internal/guest/vgpu"
)

// maxCapset is more than any capability set that the client reads; the kernel copies less.
const maxCapset = 4096

// Device is a virtio-gpu card.
type Device struct {
	node   string
	fd     int
	screen screen
}

// Open finds the first virtio-gpu card that serves a capability set. A guest may have several
// cards, such as a plain one for its screen. The error is one line that gives the cause and the cure.
func Open(capset uint32) (*Device, error) {
	nodes, _ := filepath.Glob("/dev/dri/renderD*") // The pattern is well formed.
	var problems []string
	var forbidden error
	for _, node := range nodes {
		fd, err := openNode(node)
		if err == nil {
			if err = probe(fd, capset); err == nil {
				return &Device{node: node, fd: fd, screen: screen{renderNode: node, fd: -1}}, nil
			}
			_ = unix.Close(fd) // Nothing was written.
			err = fmt.Errorf("%s: %w", node, err)
		}
		if problems = append(problems, err.Error()); errors.Is(err, fs.ErrPermission) {
			forbidden = err
		}
	}
	if forbidden != nil {
		return nil, fmt.Errorf(`%w; join the file's group, usually with "sudo usermod -aG render $USER", and log in again`, forbidden)
	}
	return nil, fmt.Errorf(`found no Nereid card: no virtio-gpu card serves capset %d (%s); start the VM with "nereid run", `+
		"or outside a VM set NEREID_SOCKET to the --socket-path of a running nereid",
		capset, cmp.Or(strings.Join(problems, "; "), "/dev/dri has no render node"))
}

func openNode(path string) (int, error) {
	fd, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, fmt.Errorf("open %s: %w", path, err)
	}
	return fd, nil
}

// probe checks the driver's name before it uses request numbers that are private to it.
func probe(fd int, capset uint32) error {
	var pin runtime.Pinner
	defer pin.Unpin()
	name := make([]byte, 32)
	if err := ioctl(fd, nrVersion, &versionArg{nameLen: uint64(len(name)), name: address(&pin, name)}); err != nil {
		return fmt.Errorf("read the driver's name: %w", err)
	}
	if driver := unix.ByteSliceToString(name); driver != "virtio_gpu" {
		return fmt.Errorf("its driver is %s", driver)
	}
	if param(fd, paramSupportedCapsets)&(1<<capset) == 0 {
		return errors.New("the capset is not offered")
	}
	for _, need := range []struct {
		param uint64
		name  string
	}{
		{param3DFeatures, "3D"},
		{paramCapsetQueryFix, "capset queries"},
		{paramResourceBlob, "blob resources"},
		{paramContextInit, "context types"},
		{paramHostVisible, "host-visible memory"},
	} {
		if param(fd, need.param) == 0 {
			return fmt.Errorf("it lacks %s; run a QEMU with Nereid's patches, or attach vhost-user-test-device-pci", need.name)
		}
	}
	return nil
}

// param reads a driver parameter; one that the kernel does not know reads as 0.
func param(fd int, id uint64) uint32 {
	var pin runtime.Pinner
	defer pin.Unpin()
	value := make([]uint32, 2)
	if ioctl(fd, nrGetParam, &paramArg{id, address(&pin, value)}) != nil {
		return 0
	}
	return value[0]
}

// Capset implements vgpu.Device. The kernel does not tell a set's size, so zeros follow it.
func (d *Device) Capset(id uint32) ([]byte, error) {
	var pin runtime.Pinner
	defer pin.Unpin()
	data := make([]byte, maxCapset)
	if err := ioctl(d.fd, nrGetCaps, &getCapsArg{id: id, addr: address(&pin, data), size: maxCapset}); err != nil {
		return nil, fmt.Errorf("read capset %d from %s: %w", id, d.node, err)
	}
	return data, nil
}

// NewContext implements vgpu.Device.
func (d *Device) NewContext(capset uint32, timelines int, name string) (vgpu.Context, error) {
	fd, err := openNode(d.node)
	if err != nil {
		return nil, err
	}
	var pin runtime.Pinner
	defer pin.Unpin()
	params := []paramArg{{contextParamCapsetID, uint64(capset)}, {contextParamNumRings, uint64(timelines)}}
	if param(fd, paramExplicitDebugName) != 0 {
		params = append(params, paramArg{contextParamDebugName, address(&pin, append([]byte(name), 0))})
	}
	if err := ioctl(fd, nrContextInit, &contextInitArg{count: uint32(len(params)), params: address(&pin, params)}); err != nil {
		return nil, errors.Join(fmt.Errorf("create a context with capset %d: %w", capset, err), unix.Close(fd))
	}
	return &Context{fd: fd, screen: &d.screen, handles: map[uint32]int{}}, nil
}

// Close gives up the card and its screen. Contexts are closed first.
func (d *Device) Close() error {
	return errors.Join(d.screen.close(), unix.Close(d.fd))
}
