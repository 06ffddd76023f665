// Package dxvk opens stock DXVK at run time, with no window system, and adds
// what it lacks on Linux: a choice of GPU and textures shared between processes.
//
// An executable that imports this package replaces dlopen and exports the few
// functions of SDL and Vulkan that DXVK looks for; see wrapper.c.
//
// DXVK trusts its caller and does no locking. The caller of any method that
// uses a device context must have that context to itself.
package dxvk

/*
#cgo LDFLAGS: -rdynamic -ldl
#include <dlfcn.h>
#include <stdlib.h>

#include "com.h"
#include "wrapper.h"

static int32_t create_factory(uintptr_t entry, void *iid, void *out) {
	return ((int32_t (*)(void *, void *))entry)(iid, out);
}

static int32_t create_device(uintptr_t entry, void *out) {
	enum { HARDWARE = 1, SDK_VERSION = 7 };
	static const uint32_t levels[] = {0xb100, 0xb000, 0xa100, 0xa000};
	return ((int32_t (*)(void *, uint32_t, void *, uint32_t, const uint32_t *, uint32_t, uint32_t, void *, void *, void *))entry)(
		NULL, HARDWARE, NULL, 0, levels, 4, SDK_VERSION, out, NULL, NULL);
}

static const nereid_gpu *gpu_of_adapter(object interop) {
	VkHandle instance, physical;
	METHOD(interop, SLOT_INTEROP_GET_VULKAN_HANDLES, void, VkHandle *, VkHandle *)(interop, &instance, &physical);
	return nereid_find_gpu(physical);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// Options are the settings of Open. The zero value uses the system's DXVK on
// the best GPU, with no shader cache.
type Options struct {
	// Dir holds libdxvk_dxgi.so.0 and libdxvk_d3d11.so.0. If it is empty, the
	// dynamic linker looks for them.
	Dir string
	// GPU is part of a GPU's name, its UUID, or the path of its render node.
	GPU string
	// ShaderCache is a folder that the renderers of one VM share.
	ShaderCache string
}

// Library is DXVK, loaded for the life of the process.
type Library struct {
	// CreateDXGIFactory1 and D3D11CreateDevice are the addresses of those
	// functions.
	CreateDXGIFactory1, D3D11CreateDevice uintptr
	// GPU is where a device is made unless its creator names another adapter.
	GPU GPU

	cache cacheSlot
	sharing
}

// DXVK's own interfaces.
var (
	iidInteropAdapter = d3d.GUID{Data1: 0x3a6d8f2c, Data2: 0xb0e8, Data3: 0x4ab4, Data4: [8]byte{0xb4, 0xdc, 0x4f, 0xd2, 0x48, 0x91, 0xbf, 0xa5}}
	iidInteropDevice1 = d3d.GUID{Data1: 0xe2ef5fa5, Data2: 0xdc21, Data3: 0x4af7, Data4: [8]byte{0x90, 0xc4, 0xf6, 0x7e, 0xf6, 0xa0, 0x93, 0x24}}
	iidInteropSurface = d3d.GUID{Data1: 0x5546cf8c, Data2: 0x77e7, Data3: 0x4341, Data4: [8]byte{0xb0, 0x5d, 0x8d, 0x4d, 0x50, 0x00, 0xe7, 0x7d}}
)

var opened atomic.Bool

// Open loads DXVK and starts Vulkan. A process may call it once, and before it
// has other threads that read the environment from C. Its errors name a cure.
func Open(o Options) (*Library, error) {
	if opened.Swap(true) {
		return nil, errors.New("DXVK has been opened in this process already")
	}
	l := Library{cache: claimCacheSlot(o.ShaderCache)}
	if err := errors.Join(choose(o.GPU), configure(o.ShaderCache, l.cache)); err != nil {
		return nil, err
	}
	var err error
	// The second library needs the first, which is thus taken from the same folder.
	if l.CreateDXGIFactory1, err = entryPoint(o.Dir, "libdxvk_dxgi.so.0", "CreateDXGIFactory1"); err != nil {
		return nil, err
	}
	if l.D3D11CreateDevice, err = entryPoint(o.Dir, "libdxvk_d3d11.so.0", "D3D11CreateDevice"); err != nil {
		return nil, err
	}
	loader, err := load("libvulkan.so.1")
	if err != nil {
		return nil, fmt.Errorf("no Vulkan loader (%w); install libvulkan1", err)
	}
	if missing := C.nereid_bind_vulkan(loader); missing != nil {
		return nil, fmt.Errorf("the Vulkan loader lacks %s; install a libvulkan1 of version 1.3 or later", C.GoString(missing))
	}
	if l.GPU, err = l.start(); err != nil {
		return nil, noGPU(o.GPU)
	}
	return &l, nil
}

// start makes a factory and never releases it, so that all devices share its
// Vulkan instance. It returns the first adapter's GPU.
func (l *Library) start() (GPU, error) {
	iid, factory := *d3d.IDXGIFactory.IID(), com.Object(0)
	if err := failure(C.create_factory(C.uintptr_t(l.CreateDXGIFactory1), unsafe.Pointer(&iid), unsafe.Pointer(&factory))); err != nil { //nolint:gocritic // it sees the pointer check that cgo adds
		return GPU{}, err
	}
	adapter, err := firstAdapter(factory)
	if err != nil {
		return GPU{}, err
	}
	defer adapter.Release()
	if interop, hr := adapter.Query(&iidInteropAdapter); !hr.Failed() {
		defer interop.Release()
		if gpu := C.gpu_of_adapter(C.object(interop)); gpu != nil {
			return gpuFrom(gpu), nil
		}
	}
	return GPU{Name: "a GPU that the Direct3D library chose"}, nil
}

// CreateDevice makes an ID3D11Device on l.GPU, of level 11.1 or the best below.
func (l *Library) CreateDevice() (com.Object, error) {
	var device com.Object
	if err := failure(C.create_device(C.uintptr_t(l.D3D11CreateDevice), unsafe.Pointer(&device))); err != nil { //nolint:gocritic // as in start
		return 0, fmt.Errorf("DXVK cannot make a device on %s (%w); DXVK_LOG_LEVEL=info shows why", l.GPU.Name, err)
	}
	return device, nil
}

// Allocated returns the bytes of Vulkan memory that DXVK holds. It takes them in
// large chunks.
func (l *Library) Allocated() uint64 { return uint64(C.nereid_allocated()) }

// Result returns what a guest should be told of an error from this package.
func Result(err error) d3d.HRESULT {
	if err == nil {
		return d3d.S_OK
	}
	if hr, ok := errors.AsType[d3d.Error](err); ok {
		return d3d.HRESULT(hr)
	}
	return d3d.E_FAIL
}

func failure(result C.int32_t) error { return d3d.HRESULT(result).Err() }

func load(name string) (unsafe.Pointer, error) {
	cname := C.CString(name)
	defer C.free(unsafe.Pointer(cname))
	var reason [512]C.char
	handle := C.nereid_load(cname, &reason[0], C.int(len(reason)))
	if handle == nil {
		return nil, errors.New(C.GoString(&reason[0]))
	}
	return handle, nil
}

func entryPoint(dir, library, function string) (uintptr, error) {
	if dir != "" {
		library = dir + "/" + library
	}
	handle, err := load(library)
	if err != nil {
		return 0, fmt.Errorf("cannot load DXVK (%w); install libdxvk-d3d11-0 and libdxvk-dxgi0, or name their folder with --dxvk", err)
	}
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	entry := C.dlsym(handle, name)
	if entry == nil {
		return 0, fmt.Errorf("%s has no %s; name the folder of DXVK-native with --dxvk", library, function)
	}
	return uintptr(entry), nil
}

// configure sets DXVK's environment. The user's own log level stays.
func configure(shaderCache string, slot cacheSlot) error {
	settings := map[string]string{
		"DXVK_WSI_DRIVER":   "SDL3",
		"DXVK_NO_VR":        "1",
		"DXVK_LOG_PATH":     "none",
		"DXVK_STATE_CACHE":  "0", // DXVK 2 would write it to the working folder
		"DXVK_SHADER_CACHE": "0",
	}
	// A guest can make DXVK log without end, and Open has better words for the
	// errors that matter.
	if os.Getenv("DXVK_LOG_LEVEL") == "" {
		settings["DXVK_LOG_LEVEL"] = "none"
	}
	if slot != "" {
		settings["DXVK_SHADER_CACHE"], settings["DXVK_SHADER_CACHE_PATH"] = "1", string(slot)
	}
	// The Vulkan drivers' caches would otherwise be the same for all VMs.
	if shaderCache == "" {
		settings["MESA_SHADER_CACHE_DISABLE"], settings["__GL_SHADER_DISK_CACHE"] = "true", "0"
	} else {
		settings["MESA_SHADER_CACHE_DIR"], settings["__GL_SHADER_DISK_CACHE_PATH"] = shaderCache, shaderCache
	}
	for name, value := range settings {
		if err := os.Setenv(name, value); err != nil {
			return fmt.Errorf("setting %s: %w", name, err)
		}
	}
	return nil
}
