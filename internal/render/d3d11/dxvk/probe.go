package dxvk

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
)

// Device is a Direct3D device of the renderer's own, which no guest can reach.
type Device struct {
	Object com.Object
	*Sharing

	context   com.Object
	immediate sync.Mutex
}

// NewDevice makes a device on l.GPU.
func (l *Library) NewDevice() (*Device, error) {
	device, err := l.CreateDevice()
	if err != nil {
		return nil, err
	}
	timeline, err := NewTimeline(device)
	if err != nil {
		device.Release()
		return nil, err
	}
	d := &Device{Object: device, context: timeline.context}
	d.Sharing = l.NewSharing(device, timeline, &d.immediate)
	return d, nil
}

// finish publishes the work so far and waits for it.
func (d *Device) finish() error {
	d.immediate.Lock()
	defer d.immediate.Unlock()
	err := d.Publish()
	done := d.timeline.Signal()
	d.timeline.Wait(done)
	d.Reached(done)
	return err
}

// Close frees the device. Its textures must have been released.
func (d *Device) Close() {
	d.Sharing.Close()
	d.timeline.Close()
	d.Object.Release()
}

// Describe tries each kind of shared texture, and tells a person what this host renders with and
// which route each kind takes.
func (d *Device) Describe() (string, error) {
	parts := []string{fmt.Sprint("DXVK on ", d.library.GPU)}
	for _, kind := range []struct {
		name       string
		misc, mips uint32
	}{
		{"displayed textures", MiscLinearExport, 1},
		{"shared textures", d3d.D3D11_RESOURCE_MISC_SHARED, 1},
		{"shared textures with mip levels, layers or samples", d3d.D3D11_RESOURCE_MISC_SHARED, 2},
	} {
		s, err := d.Create(layout.Resource{
			Kind: layout.Texture2D, Format: d3d.DXGI_FORMAT_B8G8R8A8_UNORM, Width: 64, Height: 64, MipLevels: kind.mips, ArraySize: 1,
			Samples: 1, BindFlags: d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_SHADER_RESOURCE, MiscFlags: kind.misc,
		})
		switch {
		case err == nil:
			parts = append(parts, kind.name+" go through "+s.Route()+s.skippedRoutes())
			s.Texture.Release()
		case kind.mips > 1 || errors.Is(err, ErrUnshareable):
			parts = append(parts, kind.name+" have no route")
		default:
			return "", fmt.Errorf("making a shared texture on %s: %w", d.library.GPU.Name, err)
		}
	}
	return strings.Join(parts, "; "), nil
}

func (s *Shared) skippedRoutes() string {
	if s.twin == nil || len(s.twin.Skipped) == 0 {
		return ""
	}
	return " (tried " + strings.ReplaceAll(errors.Join(s.twin.Skipped...).Error(), "\n", ", then ") + ")"
}
