package d3d11

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/renderer"
)

// admit says whether the context has room for a resource.
func (s *session) admit(desc *layout.Resource) bool { return s.Admit(chargeFor(desc)) }

func chargeFor(desc *layout.Resource) uint64 {
	if desc.MiscFlags&d3d.D3D11_RESOURCE_MISC_TILED != 0 {
		return 0
	}
	return desc.Size()
}

func (s *session) charge(resource com.Object, desc *layout.Resource) {
	meter := s.gpu
	if desc.Usage == d3d.D3D11_USAGE_DYNAMIC || desc.Usage == d3d.D3D11_USAGE_STAGING {
		meter = s.host
	}
	if err := meter.Charge(resource, chargeFor(desc)); err != nil {
		s.Fail(renderer.FaultFailed, fmt.Errorf("accounting for a resource: %w", err))
	}
	s.ReportMemory()
}

// Charged gives what the live resources count for.
func (s *session) Charged() (host, gpu uint64) { return s.host.Total(), s.gpu.Total() }

// Allocated gives the Vulkan memory that DXVK holds.
func (s *session) Allocated() uint64 {
	if library := s.libraryInUse(); library != nil {
		return library.Allocated()
	}
	return 0
}
