// Package vkd3d opens a Direct3D 12 library at run time: vkd3d-proton if that is installed, and
// otherwise Wine's vkd3d. Both trust their caller.
package vkd3d

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
)

// Options are the settings of Open.
type Options struct {
	// Dir holds the library. If it is empty, the dynamic linker looks for vkd3d-proton, and then
	// vkd3d is taken from Packaged or from the linker.
	Dir, Packaged string
	Loader        *vulkan.Loader
	GPU           vulkan.GPU
}

// Library is loaded for the life of the process, which has only one.
type Library struct {
	// Name is for people.
	Name string
	// Proton is set for vkd3d-proton, which clears new memory and orders the common state by itself.
	Proton bool

	loader *vulkan.Loader
	gpu    vulkan.GPU
	entry  entryPoints
}

type entryPoints struct {
	createDevice, serialize, serializeVersioned uintptr
	// Only vkd3d has the rest.
	queueFamily, acquireQueue, releaseQueue uintptr
}

// convention is that of the library's methods.
var convention batch.Convention

// Convention returns that of the methods of the library that has been opened.
func Convention() batch.Convention { return convention }

// Configure sets the libraries' environment. It must run before the process has other threads that
// read that from C. A guest can make either library log without end, so the user must ask for that.
func Configure() error {
	var errs []error
	for name, value := range map[string]string{"VKD3D_DEBUG": "none", "VKD3D_SHADER_DEBUG": "none", "VKD3D_SHADER_CACHE_PATH": "0"} {
		errs = append(errs, os.Setenv(name, cmp.Or(os.Getenv(name), value)))
	}
	// The library is shown only one GPU.
	return errors.Join(append(errs, os.Unsetenv("VKD3D_VULKAN_DEVICE"), os.Unsetenv("VKD3D_FILTER_DEVICE_NAME"))...)
}

// Open loads the library. Its errors name a cure.
func Open(o Options) (*Library, error) {
	l := &Library{Name: "vkd3d-proton", Proton: true, loader: o.Loader, gpu: o.GPU}
	e := &l.entry
	errProton := bind(o.Dir, "libvkd3d-proton-d3d12core.so", "libvkd3d-proton-d3d12.so", map[string]*uintptr{
		"D3D12CreateDevice": &e.createDevice, "D3D12SerializeRootSignature": &e.serialize,
		"D3D12SerializeVersionedRootSignature": &e.serializeVersioned,
	})
	if errProton == nil {
		return l, nil
	}
	l.Name, l.Proton = "vkd3d", false
	err := bind(cmp.Or(o.Dir, o.Packaged), "libvkd3d-shader.so.1", "libvkd3d.so.1", map[string]*uintptr{
		"vkd3d_create_device": &e.createDevice, "vkd3d_serialize_root_signature": &e.serialize,
		"vkd3d_serialize_versioned_root_signature": &e.serializeVersioned, "vkd3d_get_vk_queue_family_index": &e.queueFamily,
		"vkd3d_acquire_vk_queue": &e.acquireQueue, "vkd3d_release_vk_queue": &e.releaseQueue,
		// This is not called. Releases that lack it also lack much of Direct3D 12.
		"vkd3d_queue_signal_on_cpu": new(uintptr),
	})
	if err != nil {
		return nil, fmt.Errorf("%w, and %w; install vkd3d 2.1 or vkd3d-proton, or name its folder with --vkd3d", err, errProton)
	}
	if runtime.GOARCH == "amd64" {
		convention = batch.Microsoft
	}
	return l, nil
}

// bind loads a library after the one that it needs, which is thus taken from the same folder.
func bind(dir, needed, name string, functions map[string]*uintptr) error {
	if _, err := vulkan.Load(filepath.Join(dir, needed)); err != nil {
		return err
	}
	object, err := vulkan.Load(filepath.Join(dir, name))
	if err != nil {
		return err
	}
	for function, address := range functions {
		if *address = object.Symbol(function); *address == 0 {
			return fmt.Errorf("%s is too old to have %s", name, function)
		}
	}
	return nil
}

// GPU is where devices are made.
func (l *Library) GPU() vulkan.GPU { return l.gpu }

// Allocated returns the bytes of Vulkan memory that the process's libraries hold.
func (l *Library) Allocated() uint64 { return l.loader.Allocated() }
