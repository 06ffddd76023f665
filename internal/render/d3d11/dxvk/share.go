package dxvk

import (
	"errors"
	"fmt"
	"os"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/render/exported"
	"github.com/nereid-gpu/nereid/internal/render/vulkan"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
)

// Shared is the part of a shared texture that Direct3D does not know of. The texture is in video
// memory. Other processes reach either that memory itself, or a linear twin that anyone can map.
type Shared struct {
	// ID is what SharedID returns for the texture and its views.
	ID uint32
	// Texture is the ID3D11Texture2D. The one reference belongs to the caller of Create or Open.
	Texture com.Object
	// Desc is the guest's description, with the usage and misc flags that DXVK was not shown.
	Desc layout.Resource
	// Memory is what to export. Its file stays open as long as the texture lives.
	Memory renderer.Memory

	image  *vulkan.Image
	twin   *vulkan.Twin
	opaque *os.File
	ended  EndFlag

	// The rest is guarded by Sharing.mu.
	usage
	onFree []func()
}

// HasTwin reports whether Memory is a linear copy of the texture, and not the texture's own.
func (s *Shared) HasTwin() bool { return s.twin != nil }

// WriteCount returns the place in Memory of the word in which others must count their writes, or 0.
func (s *Shared) WriteCount() uint64 {
	if s.twin == nil {
		return 0
	}
	return s.twin.Rows.CountOffset()
}

// Route tells a person how other processes reach the texture.
func (s *Shared) Route() string {
	if s.twin == nil {
		return "GPU memory"
	}
	return "a twin in " + s.twin.Route.String()
}

// RowPitch returns the pitch to report to a guest. Opaque memory has none, and gives that of the
// rows which a copier delivers.
func (s *Shared) RowPitch() uint64 {
	if stride := s.Memory.Texture.Stride; stride != 0 {
		return uint64(stride)
	}
	extent, _ := s.Desc.Subresource(0)
	return extent.RowBytes()
}

// ErrUnshareable is wrapped by the error for a valid texture that cannot leave its context.
var ErrUnshareable = errors.New("the GPU's driver cannot share this kind of texture")

// Create makes a 2D texture of zeros on the best route that the driver offers. desc must have passed
// the checks for any texture. The caller must not hold the immediate context.
func (h *Sharing) Create(desc layout.Resource) (*Shared, error) {
	return h.create(desc, exported.FitsTwin(desc))
}

func (h *Sharing) create(desc layout.Resource, mayHaveTwin bool) (*Shared, error) {
	desc.Depth, desc.MipLevels = 1, desc.Mips()
	if err := validatePlain(h.device, withoutSharing(desc)); err != nil {
		return nil, err
	}
	if !fitsImage(desc) {
		return nil, ErrUnshareable
	}
	if err := h.attach(); err != nil {
		return nil, fmt.Errorf("%w: %w", ErrUnshareable, err)
	}
	routes := []func(*Shared) error{h.createOpaque, h.createWithTwin}
	switch {
	case !mayHaveTwin:
		routes = routes[:1]
	case desc.MiscFlags&MiscLinearExport != 0:
		routes[0], routes[1] = routes[1], routes[0]
	}
	// No error rules out the next route, since RADV reports a refused export as a lack of memory.
	var failures []error
	for _, create := range routes {
		s := &Shared{Desc: desc}
		err := create(s)
		if err == nil {
			s.describeMemory(h.interop.GPU)
			return h.track(s)
		}
		h.discard(s)
		failures = append(failures, err)
	}
	if last := failures[len(failures)-1]; Result(last) == d3d.E_OUTOFMEMORY {
		return nil, last
	}
	return nil, fmt.Errorf("%w: %w", ErrUnshareable, errors.Join(failures...))
}

func (s *Shared) describeMemory(gpu vulkan.GPU) {
	s.Memory = renderer.Memory{Kind: renderer.MemoryOpaque, Size: s.image.Size(), File: s.opaque}
	t := &s.Memory.Texture
	if s.twin != nil {
		s.Memory.Kind, s.Memory.Size, s.Memory.File = renderer.MemoryShared, s.twin.Rows.Size(), s.twin.File
		if t.Stride = s.twin.Rows.Stride; s.twin.Route == vulkan.RouteDMABuf {
			s.Memory.Kind = renderer.MemoryDMABuf
		}
	}
	t.Width, t.Height, t.GPU, t.Description = s.Desc.Width, s.Desc.Height, gpu.UUID, exported.Origin{Desc: s.Desc, Driver: gpu.Build}.Encode()
	if s.Desc.Samples == 1 {
		t.Format = exported.DisplayFormat(s.Desc.Format)
	}
}

func (h *Sharing) createOpaque(s *Shared) error {
	desc := onImage(s.Desc)
	info, zeros, err := h.interop.captureImageInfo(desc, true)
	if err != nil {
		return err
	}
	defer zeros.Release()
	if s.image, s.opaque, err = h.interop.ExportImage(info); err != nil {
		return err
	}
	h.immediate.Lock()
	if s.Texture, _, err = h.interop.wrap(s.image, info, desc, false); err == nil {
		// New GPU memory may hold what another program left in it.
		h.timeline.context.Call(d3d.SlotID3D11DeviceContext_CopyResource, uintptr(s.Texture), uintptr(zeros))
	}
	h.immediate.Unlock()
	h.drain() // nobody else may touch the memory before that work is done
	return err
}

func (h *Sharing) createWithTwin(s *Shared) error {
	return h.placeBesideTwin(s, func() (*vulkan.Twin, error) { return s.image.NewTwin(exported.TwinRows(s.Desc)) })
}

// placeBesideTwin gives s a private image, and fills that from the twin that makeTwin returns.
func (h *Sharing) placeBesideTwin(s *Shared, makeTwin func() (*vulkan.Twin, error)) error {
	desc := onImage(s.Desc)
	info, sample, err := h.interop.captureImageInfo(desc, false)
	if err != nil {
		return err
	}
	sample.Release()
	if s.image, err = h.interop.PrivateImage(info); err != nil {
		return err
	}
	if s.twin, err = makeTwin(); err != nil {
		return err
	}
	h.immediate.Lock()
	defer h.immediate.Unlock()
	var resting uint32
	if s.Texture, resting, err = h.interop.wrap(s.image, info, desc, false); err != nil {
		return err
	}
	if err := s.twin.Prepare(resting); err != nil {
		return err
	}
	s.seen = s.twin.WriteCount().Load()
	return h.load(s)
}

// Open makes a texture on memory that Create made in any process, or on a surface of the device's.
// It is built from the creator's description, which claim, unless nil, must match. The memory's file stays the caller's. The caller
// must not hold the immediate context.
func (h *Sharing) Open(memory renderer.Memory, claim *layout.Resource) (*Shared, error) {
	from, err := originOf(memory.Texture)
	if len(memory.Texture.Description) == 0 && claim != nil {
		from, err = originOfSurface(memory.Texture, claim.Format)
	}
	if err == nil && claim != nil && !matches(*claim, from.Desc) {
		err = fmt.Errorf("it was made as %+v, not as %+v", from.Desc, *claim)
	}
	if err == nil {
		err = h.attach()
	}
	if err == nil {
		s := &Shared{Desc: from.Desc}
		if err = h.open(s, memory, from); err == nil {
			s.describeMemory(h.interop.GPU)
			s.Memory.Kind, s.Memory.Size, s.Memory.Texture = memory.Kind, memory.Size, memory.Texture
			return h.track(s)
		}
		h.discard(s)
	}
	if Result(err) != d3d.E_OUTOFMEMORY {
		err = fmt.Errorf("%w: %w", d3d.E_INVALIDARG.Err(), err)
	}
	return nil, fmt.Errorf("opening a shared texture: %w", err)
}

func (h *Sharing) open(s *Shared, memory renderer.Memory, from exported.Origin) error {
	gpu := h.interop.GPU
	switch {
	case memory.Kind == renderer.MemoryShared || memory.Kind == renderer.MemoryDMABuf:
		rows := exported.TwinRows(s.Desc)
		if len(memory.Texture.Description) == 0 { // The device's own surfaces have no gaps.
			rows.Stride = s.Desc.Width * rows.TexelBytes
		}
		if !exported.FitsTwin(s.Desc) || memory.Texture.Stride != rows.Stride || memory.Texture.Offset != 0 {
			return fmt.Errorf("it cannot have rows that are %d bytes apart", memory.Texture.Stride)
		}
		return h.placeBesideTwin(s, func() (*vulkan.Twin, error) {
			return s.image.OpenTwin(rows, memory.File, memory.Kind == renderer.MemoryDMABuf)
		})
	case memory.Kind != renderer.MemoryOpaque:
		return fmt.Errorf("its memory is of kind %d", memory.Kind)
	case memory.Texture.GPU != gpu.UUID:
		return errors.New("it belongs to another GPU")
	case from.Driver != gpu.Build:
		return errors.New("the host's Vulkan driver has been updated since it was made; restart the virtual machine")
	}
	desc := onImage(s.Desc)
	info, sample, err := h.interop.captureImageInfo(desc, false)
	if err != nil {
		return err
	}
	sample.Release()
	if s.image, err = h.interop.ImportImage(info, memory.File, memory.Size); err != nil {
		return err
	}
	if s.opaque, err = unixfd.Dup(memory.File); err != nil {
		return err
	}
	h.immediate.Lock()
	defer h.immediate.Unlock()
	s.Texture, _, err = h.interop.wrap(s.image, info, desc, true)
	return err
}
