package dxvk

import (
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

const (
	// MiscLinearExport is Neptune's own misc flag for a texture meant for display.
	MiscLinearExport = 0x40000000
	// MiscSharing holds the misc flags that send a texture to CreateShared.
	MiscSharing = d3d.D3D11_RESOURCE_MISC_SHARED | d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX |
		d3d.D3D11_RESOURCE_MISC_SHARED_NTHANDLE | MiscLinearExport
)

// Route is a way to share a texture.
type Route uint8

const (
	// RouteHost renders straight into a linear memfd that anyone can map.
	RouteHost Route = 1 << iota
	// RouteOpaque keeps the texture in GPU memory that the same GPU can open.
	RouteOpaque
	// RouteCopy keeps a private texture, which Publish copies into a memfd. It
	// can be displayed, but not opened.
	RouteCopy
)

func (r Route) String() string {
	switch r {
	case RouteHost:
		return "host memory"
	case RouteOpaque:
		return "GPU memory"
	case RouteCopy:
		return "a copy"
	}
	return "no route"
}

// Shared is the part of a shared texture that Direct3D does not know of.
type Shared struct {
	// Desc is the description, with the misc flags that DXVK was not shown.
	Desc layout.Resource
	// Route is 0 for a texture that cannot leave its context.
	Route Route
	// Memory is what to export. Its file stays open as long as the texture lives.
	Memory renderer.Memory

	texture com.Object // a reference only on RouteCopy
	owner   *sharer
	image   *image // nil on RouteCopy, which has the two below
	staging com.Object
	pixels  []byte
}

// RowPitch returns the pitch to report to a guest. Opaque memory has none, and
// gives that of the rows which a copier delivers.
func (s *Shared) RowPitch() uint64 {
	if stride := s.Memory.Texture.Stride; stride != 0 {
		return uint64(stride)
	}
	extent, _ := s.Desc.Subresource(0)
	return extent.RowBytes()
}

// plain returns a description as DXVK must see it.
func plain(desc layout.Resource) layout.Resource {
	desc.MiscFlags &^= MiscSharing
	desc.Depth, desc.MipLevels = 1, desc.Mips()
	return desc
}

// external reports whether a texture can live on an image of ours. DXVK manages
// the memory of those that are mapped or tiled.
func external(desc layout.Resource) bool {
	return desc.Kind == layout.Texture2D && desc.Usage == d3d.D3D11_USAGE_DEFAULT && desc.CPUAccessFlags == 0 &&
		desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED == 0 && desc.Format.Block().Bytes != 0
}

// flat reports whether one run of rows holds the whole texture.
func flat(desc layout.Resource) bool {
	return desc.Mips() == 1 && desc.ArraySize == 1 && desc.Samples == 1 &&
		!desc.Format.Block().Planar() && !desc.Format.DepthStencil() && desc.BindFlags&d3d.D3D11_BIND_DEPTH_STENCIL == 0
}

// routesFor lists the routes that suit a texture, best first.
func routesFor(desc layout.Resource) []Route {
	switch {
	case !external(desc):
		return nil
	case !flat(desc):
		return []Route{RouteOpaque}
	case desc.MiscFlags&MiscLinearExport != 0:
		return []Route{RouteHost, RouteOpaque, RouteCopy}
	}
	return []Route{RouteOpaque, RouteHost, RouteCopy}
}

// DisplayFormat returns the virtio-gpu format of a DXGI one, or 0.
func DisplayFormat(f layout.Format) uint32 {
	const bgra, bgrx, rgba = 1, 2, 67
	switch f {
	case d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS, d3d.DXGI_FORMAT_R8G8B8A8_UNORM, d3d.DXGI_FORMAT_R8G8B8A8_UNORM_SRGB:
		return rgba
	case d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8A8_UNORM, d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB:
		return bgra
	case d3d.DXGI_FORMAT_B8G8R8X8_TYPELESS, d3d.DXGI_FORMAT_B8G8R8X8_UNORM, d3d.DXGI_FORMAT_B8G8R8X8_UNORM_SRGB:
		return bgrx
	}
	return 0
}

// CreateShared makes a 2D texture of zeros on the best route that the driver
// offers; Shared then tells how to export it. desc must have passed the checks
// for any texture.
//
// immediate is the lock of the device's immediate context, and must not be
// held. It is taken now, and once more from another goroutine after the texture
// has been destroyed.
func (l *Library) CreateShared(device com.Object, desc layout.Resource, immediate sync.Locker) (com.Object, error) {
	s, err := l.begin(device, desc, immediate)
	if err != nil {
		return 0, err
	}
	for _, route := range routesFor(desc) {
		if route&l.barred != 0 {
			continue
		}
		if err = s.create(device, route); err == nil {
			s.Route = route
			break
		}
		if errors.Is(err, errOutOfMemory) {
			l.free(s)
			return 0, err
		}
	}
	if s.Route == 0 {
		if s.texture, err = CreatePlain(device, plain(desc)); err != nil {
			l.free(s)
			return 0, err
		}
	}
	t := &s.Memory.Texture
	t.Width, t.Height = desc.Width, desc.Height
	if desc.Samples == 1 {
		t.Format = DisplayFormat(desc.Format)
	}
	if s.image != nil {
		t.GPU, t.Description = s.image.uuid(), encodeDesc(s.Desc)
	}
	return l.track(s)
}

// create makes the texture on one route, or leaves s as it was.
func (s *Shared) create(device com.Object, route Route) error {
	if route == RouteCopy {
		return s.createCopied(device)
	}
	desc := plain(s.Desc)
	m, zeros, err := learn(device, desc, route == RouteOpaque)
	if err != nil {
		return err
	}
	defer zeros.Release()
	place := m.onHost
	if route == RouteOpaque {
		place = m.onGPU
	}
	memory, err := place(nil)
	if err != nil {
		m.free()
		return err
	}
	s.owner.immediate.Lock()
	s.texture, err = m.wrap(desc, false)
	if err == nil && route == RouteOpaque {
		// New GPU memory may hold what another program left in it.
		s.owner.timeline.context.Call(d3d.SlotID3D11DeviceContext_CopyResource, uintptr(s.texture), uintptr(zeros))
	}
	s.owner.immediate.Unlock()
	// Nobody else may touch the memory before that work is done.
	s.owner.finish()
	if err != nil {
		m.free()
		unixfd.Close(memory.File)
		return err
	}
	s.image, s.Memory = m, memory
	return nil
}

func (s *Shared) createCopied(device com.Object) error {
	extent, _ := s.Desc.Subresource(0)
	memory := renderer.Memory{Kind: renderer.MemoryShared, Size: pageAlign(extent.Size())}
	memory.Texture.Stride = uint32(extent.RowBytes())
	var pixels []byte
	var staging com.Object
	texture, err := CreatePlain(device, plain(s.Desc))
	if err == nil {
		staging, err = stagingFor(device, s.Desc)
	}
	if err == nil {
		memory.File, err = unixfd.Memfd("nereid-texture", memory.Size)
	}
	if err == nil {
		pixels, err = unixfd.Map(memory.File, 0, memory.Size)
	}
	if err != nil {
		texture.Release()
		staging.Release()
		unixfd.Close(memory.File)
		return err
	}
	s.texture, s.staging, s.pixels, s.Memory = texture, staging, pixels, memory
	return nil
}

func (s *Shared) free() {
	s.image.free()
	s.staging.Release()
	unixfd.Unmap(s.pixels)
	unixfd.Close(s.Memory.File)
}

func encodeDesc(desc layout.Resource) []byte {
	encoded, err := binary.Append(nil, binary.LittleEndian, desc)
	if err != nil {
		panic(err) // a Resource has a fixed size
	}
	return encoded
}

// creatorsDesc reads the description that came with exported memory. Another
// process wrote it, so it gets the limits of Direct3D 11 applied.
func creatorsDesc(t renderer.Texture) (layout.Resource, error) {
	var desc layout.Resource
	n, err := binary.Decode(t.Description, binary.LittleEndian, &desc)
	if err != nil || n != len(t.Description) {
		return desc, errors.New("it is not a Direct3D texture that can be opened")
	}
	const maxSide, maxLayers, maxSamples = 16384, 2048, 32
	if !external(desc) || desc.Width != t.Width || desc.Height != t.Height || desc.Depth != 1 || desc.Samples-1 >= maxSamples ||
		desc.Width-1 >= maxSide || desc.Height-1 >= maxSide || desc.ArraySize-1 >= maxLayers || desc.MipLevels != desc.Mips() {
		return desc, fmt.Errorf("its description is false: %+v", desc)
	}
	return desc, nil
}

// matches reports whether an importer's description fits the creator's. The
// drivers swap sRGB and typeless formats for their UNORM forms.
func matches(claim, desc layout.Resource) bool {
	sameFormat := claim.Format == desc.Format || DisplayFormat(desc.Format) != 0 && DisplayFormat(claim.Format) == DisplayFormat(desc.Format)
	return sameFormat && claim.Width == desc.Width && claim.Height == desc.Height && claim.Mips() == desc.MipLevels &&
		claim.Layers() == desc.ArraySize && max(claim.Samples, 1) == desc.Samples && claim.BindFlags&^desc.BindFlags == 0
}

// OpenShared makes a texture on memory that CreateShared made in any process.
// It is built from the creator's description, which claim, unless nil, must
// match. The memory's file stays the caller's. immediate is as for CreateShared.
func (l *Library) OpenShared(device com.Object, memory renderer.Memory, claim *layout.Resource, immediate sync.Locker) (com.Object, error) {
	desc, err := creatorsDesc(memory.Texture)
	if err == nil && claim != nil && !matches(*claim, desc) {
		err = fmt.Errorf("it was made as %+v, not as %+v", desc, *claim)
	}
	var s *Shared
	if err == nil {
		s, err = l.begin(device, desc, immediate)
	}
	if err == nil {
		if err = s.open(device, memory); err == nil {
			return l.track(s)
		}
		l.free(s)
	}
	return 0, fmt.Errorf("opening a shared texture: %w: %w", d3d.Error(d3d.E_INVALIDARG), err)
}

func (s *Shared) open(device com.Object, memory renderer.Memory) error {
	desc := plain(s.Desc)
	m, sample, err := learn(device, desc, false)
	if err != nil {
		return err
	}
	sample.Release()
	s.image = m
	switch {
	case memory.Texture.GPU != m.uuid():
		err = errors.New("it belongs to another GPU")
	case memory.Kind == renderer.MemoryOpaque:
		s.Route = RouteOpaque
		_, err = m.onGPU(&memory)
	case memory.Kind == renderer.MemoryShared && flat(desc):
		s.Route = RouteHost
		_, err = m.onHost(&memory)
	default:
		err = fmt.Errorf("its memory is of kind %d", memory.Kind)
	}
	if err != nil {
		return err
	}
	s.Memory = memory
	if s.Memory.File, err = unixfd.Dup(memory.File); err != nil {
		return err
	}
	s.owner.immediate.Lock()
	defer s.owner.immediate.Unlock()
	s.texture, err = m.wrap(desc, true)
	return err
}

// Describe tries the routes on a device of its own, and tells a person what
// this host renders with and how it shares textures.
func (l *Library) Describe() (string, error) {
	device, err := l.CreateDevice()
	if err != nil {
		return "", err
	}
	defer device.Release()
	var immediate sync.Mutex
	var routes [2]Route
	for i, flags := range []uint32{MiscLinearExport, d3d.D3D11_RESOURCE_MISC_SHARED} {
		texture, err := l.CreateShared(device, layout.Resource{
			Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_B8G8R8A8_UNORM, Width: 64, Height: 64, MipLevels: 1, ArraySize: 1,
			Samples: 1, BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE, MiscFlags: flags,
		}, &immediate)
		if err != nil {
			return "", fmt.Errorf("making a shared texture on %s: %w", l.GPU.Name, err)
		}
		routes[i] = l.Shared(texture).Route
		texture.Release()
	}
	sharing := "textures shared through " + routes[1].String()
	if routes[1] == RouteCopy {
		sharing = "no textures shared between contexts, which a Windows desktop needs"
	}
	return fmt.Sprintf("DXVK on %v; display through %v; %s", l.GPU, routes[0], sharing), nil
}
