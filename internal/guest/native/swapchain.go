package native

import (
	"cmp"
	"slices"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// A Linux program has no window to take a size from. This is that of QEMU's screen.
const defaultWidth, defaultHeight = 1280, 800

// What the registry lacks of DXGI's constants.
const (
	usageShaderInput     = 0x10
	usageRenderTarget    = 0x20
	usageBackBuffer      = 0x40
	usageDiscard         = 0x200
	usageUnorderedAccess = 0x400
	maxBuffers           = 16
)

// displayFormats are those that a swap chain may have.
var displayFormats = map[d3d.DXGI_FORMAT]struct {
	from d3d.D3D_FEATURE_LEVEL
	// typeless is set if a view may add sRGB.
	typeless d3d.DXGI_FORMAT
}{
	d3d.DXGI_FORMAT_R8G8B8A8_UNORM:      {typeless: d3d.DXGI_FORMAT_R8G8B8A8_TYPELESS},
	d3d.DXGI_FORMAT_B8G8R8A8_UNORM:      {typeless: d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS},
	d3d.DXGI_FORMAT_R8G8B8A8_UNORM_SRGB: {},
	d3d.DXGI_FORMAT_B8G8R8A8_UNORM_SRGB: {},
	d3d.DXGI_FORMAT_R16G16B16A16_FLOAT:  {from: d3d.D3D_FEATURE_LEVEL_10_0},
	d3d.DXGI_FORMAT_R10G10B10A2_UNORM:   {from: d3d.D3D_FEATURE_LEVEL_10_0},
}

// swapChain is an IDXGISwapChain. It fills the screen, unless a front has given it a Window.
type swapChain struct {
	device *object
	// queue is a hold on the command queue of a swap chain for Direct3D 12, and current the buffer to draw to.
	queue   *object
	current uint32
	desc    d3d.DXGI_SWAP_CHAIN_DESC
	// The rest of DXGI_SWAP_CHAIN_DESC1.
	scaling d3d.DXGI_SCALING
	alpha   d3d.DXGI_ALPHA_MODE

	chain *client.SwapChain
	// buffers has more than the first only if Present is to keep their contents.
	// The last is then a spare, which the program cannot get.
	buffers []*object

	settings
	presenter
}

func (c *call) createSwapChain(device address, desc *d3d.DXGI_SWAP_CHAIN_DESC, out *address) d3d.HRESULT {
	if store(out, 0); desc == nil {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	return c.newSwapChain(c.object, device, *desc, out)
}

func (c *call) createSwapChainForHwnd(device address, window d3d.Handle, desc *d3d.DXGI_SWAP_CHAIN_DESC1,
	fullscreen *d3d.DXGI_SWAP_CHAIN_FULLSCREEN_DESC, _ address, out *address,
) d3d.HRESULT {
	if store(out, 0); desc == nil || desc.Stereo != 0 {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	f := wire.At(cmp.Or(fullscreen, &d3d.DXGI_SWAP_CHAIN_FULLSCREEN_DESC{Windowed: 1}))
	hr := c.newSwapChain(c.object, device, d3d.DXGI_SWAP_CHAIN_DESC{
		BufferDesc: d3d.DXGI_MODE_DESC{
			Width: desc.Width, Height: desc.Height, Format: desc.Format,
			RefreshRate: f.RefreshRate, ScanlineOrdering: f.ScanlineOrdering, Scaling: f.Scaling,
		},
		SampleDesc: desc.SampleDesc, BufferUsage: desc.BufferUsage, BufferCount: desc.BufferCount,
		OutputWindow: window, Windowed: f.Windowed, SwapEffect: desc.SwapEffect, Flags: desc.Flags,
	}, out)
	if !hr.Failed() {
		s := out.face().object.swapChain
		s.scaling, s.alpha = desc.Scaling, desc.AlphaMode
	}
	return hr
}

func (c *call) newSwapChain(factory *object, device address, desc d3d.DXGI_SWAP_CHAIN_DESC, out *address) d3d.HRESULT {
	if out == nil || device == 0 || device.object().gpu == nil && !device.object().main.is(d3d.ID3D12CommandQueue) || desc.BufferCount == 0 || desc.OutputWindow == 0 {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	s := &swapChain{device: device.object().owner(), settings: defaultSettings}
	if s.device.direct3D12 {
		s.queue = device.object()
	}
	if hr := s.build(desc); hr.Failed() {
		return hr
	}
	graph.Lock()
	defer graph.unlock()
	o := newObject(0, d3d.IDXGISwapChain4, s.device)
	o.swapChain, o.held = s, factory.hold()
	s.queue.hold()
	o.addRef()
	*out = o.main.address
	return d3d.S_OK
}

// build replaces the buffers, or on failure leaves them as they were.
func (s *swapChain) build(desc d3d.DXGI_SWAP_CHAIN_DESC) d3d.HRESULT {
	mode, gpu := &desc.BufferDesc, s.device.gpu
	format, ok := displayFormats[mode.Format]
	if !ok || gpu != nil && gpu.Level < format.from {
		return d3d.E_INVALIDARG
	}
	mode.Width, mode.Height = cmp.Or(mode.Width, defaultWidth), cmp.Or(mode.Height, defaultHeight)
	const side = d3d.D3D11_REQ_TEXTURE2D_U_OR_V_DIMENSION
	if desc.BufferCount > maxBuffers || max(mode.Width, mode.Height) > side {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	config := client.SwapChainConfig{
		Width: mode.Width, Height: mode.Height, Format: mode.Format, Typeless: format.typeless,
		Samples: desc.SampleDesc.Count, BindFlags: bindFlags(desc.BufferUsage),
		OffScreen: connection().offScreen, ToMemory: front.HasWindows,
	}
	if s.queue != nil {
		return s.build12(desc, config)
	}
	if desc.Flags&d3d.DXGI_SWAP_CHAIN_FLAG_GDI_COMPATIBLE != 0 && format.typeless == d3d.DXGI_FORMAT_B8G8R8A8_TYPELESS {
		config.MiscFlags = d3d.D3D11_RESOURCE_MISC_GDI_COMPATIBLE
	}
	chain, err := gpu.NewSwapChain(config)
	if err != nil {
		return failure("create a swap chain", err)
	}
	buffer := &backBuffer{format: mode.Format, usage: desc.BufferUsage | usageBackBuffer, multisampled: config.Samples > 1}
	ids, texture := []d3d.ID{chain.TakeBackBuffer()}, config.BackBuffer()
	if desc.SwapEffect != d3d.DXGI_SWAP_EFFECT_SEQUENTIAL && desc.SwapEffect != d3d.DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL {
		buffer.usage |= usageDiscard
	} else if desc.BufferCount > 1 {
		for range desc.BufferCount {
			id, err := gpu.NewTexture2D(&texture)
			if err != nil {
				gpu.Client.Release(ids...)
				chain.Close()
				return failure("create a swap chain", err)
			}
			ids = append(ids, id)
		}
	}
	s.replace(desc, chain, ids, d3d.ID3D11Texture2D, buffer)
	return d3d.S_OK
}

// replace takes over a new chain and its buffers.
func (s *swapChain) replace(desc d3d.DXGI_SWAP_CHAIN_DESC, chain *client.SwapChain, ids []d3d.ID, of d3d.Interface, buffer *backBuffer) {
	s.closeBuffers()
	s.desc, s.chain, s.buffers, s.current = desc, chain, nil, 0
	s.sourceWidth, s.sourceHeight = desc.BufferDesc.Width, desc.BufferDesc.Height
	graph.Lock()
	defer graph.unlock()
	for _, id := range ids {
		o := newObject(id, of, s.device)
		o.buffer, o.direct3D12 = buffer, s.queue != nil
		s.buffers = append(s.buffers, o.hold())
	}
}

// build12 makes buffers that the program draws to in turn.
func (s *swapChain) build12(desc d3d.DXGI_SWAP_CHAIN_DESC, config client.SwapChainConfig) d3d.HRESULT {
	if desc.BufferCount < 2 || desc.SampleDesc.Count != 1 || desc.SwapEffect < d3d.DXGI_SWAP_EFFECT_FLIP_SEQUENTIAL {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	chain, ids, err := connection().NewSwapChain12(s.device.main.id, s.queue.main.id, config, int(desc.BufferCount))
	if err != nil {
		return failure("create a swap chain", err)
	}
	s.replace(desc, chain, ids, d3d.ID3D12Resource, nil)
	return d3d.S_OK
}

func bindFlags(usage uint32) (flags uint32) {
	for from, to := range map[uint32]uint32{
		usageShaderInput:     d3d.D3D11_BIND_SHADER_RESOURCE,
		usageRenderTarget:    d3d.D3D11_BIND_RENDER_TARGET,
		usageUnorderedAccess: d3d.D3D11_BIND_UNORDERED_ACCESS,
	} {
		if usage&from != 0 {
			flags |= to
		}
	}
	return flags
}

func (s *swapChain) close() {
	s.closeBuffers()
	s.presenter.close()
	graph.Lock()
	defer graph.unlock()
	s.queue.drop()
}

func (s *swapChain) closeBuffers() {
	switch {
	case s.chain == nil:
	case front.HasWindows:
		// The thread that shows the last frames may be suspended, or gone if the process is ending.
		go s.chain.Close()
	default:
		s.chain.Close()
	}
	graph.Lock()
	defer graph.unlock()
	for _, o := range s.buffers {
		o.drop()
	}
}

func (s *swapChain) getBuffer(index uint32, iid *d3d.GUID, out *address) d3d.HRESULT {
	if store(out, 0); int(index) >= len(s.buffers) || s.queue == nil && index > 0 && int(index) == len(s.buffers)-1 {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	return s.buffers[index].give(d3d.InterfaceOf(iid), out)
}

func (s *swapChain) resizeBuffers(count, width, height uint32, format d3d.DXGI_FORMAT, flags uint32) d3d.HRESULT {
	graph.Lock()
	inUse := slices.ContainsFunc(s.buffers, (*object).inUse)
	graph.unlock()
	if inUse {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	desc := s.desc
	desc.BufferDesc.Width, desc.BufferDesc.Height = cmp.Or(width, desc.BufferDesc.Width), cmp.Or(height, desc.BufferDesc.Height)
	desc.BufferCount, desc.BufferDesc.Format = cmp.Or(count, desc.BufferCount), cmp.Or(format, desc.BufferDesc.Format)
	desc.Flags = flags&^waitable | desc.Flags&waitable
	return s.build(desc)
}

func (s *swapChain) resizeBuffers1(count, width, height uint32, format d3d.DXGI_FORMAT, flags uint32, _ []uint32, _ []address) d3d.HRESULT {
	return s.resizeBuffers(count, width, height, format, flags)
}

// resizeTarget has nothing to resize: the screen's mode follows the buffers.
func (s *swapChain) resizeTarget(mode *d3d.DXGI_MODE_DESC) d3d.HRESULT {
	if mode == nil {
		return d3d.DXGI_ERROR_INVALID_CALL
	}
	return d3d.S_OK
}

func (s *swapChain) setFullscreenState(fullscreen int32, _ address) d3d.HRESULT {
	s.desc.Windowed = cBool(fullscreen == 0)
	return d3d.S_OK
}

func (s *swapChain) getFullscreenState(fullscreen *int32, output *address) d3d.HRESULT {
	store(fullscreen, cBool(s.desc.Windowed == 0))
	store(output, 0)
	return d3d.S_OK
}

// answer serves a getter with one output.
func answer[T any](out *T, v T) d3d.HRESULT {
	if out == nil {
		return d3d.E_INVALIDARG
	}
	*out = v
	return d3d.S_OK
}

func (s *swapChain) getDesc(out *d3d.DXGI_SWAP_CHAIN_DESC) d3d.HRESULT { return answer(out, s.desc) }
func (s *swapChain) getHwnd(out *d3d.Handle) d3d.HRESULT               { return answer(out, s.desc.OutputWindow) }

func (s *swapChain) getDesc1(out *d3d.DXGI_SWAP_CHAIN_DESC1) d3d.HRESULT {
	d := &s.desc
	return answer(out, d3d.DXGI_SWAP_CHAIN_DESC1{
		Width: d.BufferDesc.Width, Height: d.BufferDesc.Height, Format: d.BufferDesc.Format, SampleDesc: d.SampleDesc,
		BufferUsage: d.BufferUsage, BufferCount: d.BufferCount, Scaling: s.scaling, SwapEffect: d.SwapEffect, AlphaMode: s.alpha, Flags: d.Flags,
	})
}

func (s *swapChain) getFullscreenDesc(out *d3d.DXGI_SWAP_CHAIN_FULLSCREEN_DESC) d3d.HRESULT {
	mode := &s.desc.BufferDesc
	return answer(out, d3d.DXGI_SWAP_CHAIN_FULLSCREEN_DESC{
		RefreshRate: mode.RefreshRate, ScanlineOrdering: mode.ScanlineOrdering, Scaling: mode.Scaling, Windowed: s.desc.Windowed,
	})
}

// getContainingOutput fails because the host's adapter has no outputs.
func (s *swapChain) getContainingOutput(out *address) d3d.HRESULT {
	store(out, 0)
	return d3d.DXGI_ERROR_UNSUPPORTED
}
