package d3d11

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// resolve serves ResolveSubresource, which Triton also uses between two formats.
func (s *session) resolve(c *dispatch.Call, a *msg.ID3D11DeviceContext_ResolveSubresource) {
	side := func(id d3d.ID, index uint32) dxvk.Subresource {
		return dxvk.Subresource{Texture: com.Object(c.Ptr(id)), Desc: &c.Object(id).Info.Resource, Index: index}
	}
	dst, src := side(a.DstResource, a.DstSubresource), side(a.SrcResource, a.SrcSubresource)
	if dst.Desc.Kind != layout.Texture2D || src.Desc.Kind != layout.Texture2D || !check.Converts(dst.Desc.Format, src.Desc.Format) {
		c.Forward()
		return
	}
	lock := s.Table.ContextLock(c.This)
	lock.Lock()
	defer lock.Unlock()
	if err := dxvk.ResolveConverting(com.Object(c.This), dst, src); err != nil {
		c.Fail(fmt.Errorf("converting a resolved picture: %w", err))
	}
}
