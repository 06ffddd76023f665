package d3d11

import (
	"fmt"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// clearUint serves ClearUnorderedAccessViewUint, which the library ignores on many shared textures.
func (s *session) clearUint(c *dispatch.Call, a *msg.ID3D11DeviceContext_ClearUnorderedAccessViewUint) {
	t := s.textures.find(c.Object(a.UnorderedAccessView).Tag)
	if t == nil {
		c.Forward()
		return
	}
	lock := s.Table.ContextLock(c.This)
	lock.Lock()
	defer lock.Unlock()
	if err := t.ClearUint(com.Object(c.This), com.Object(c.Ptr(a.UnorderedAccessView)), *a.Values); err != nil {
		c.Fail(fmt.Errorf("clearing a shared texture: %w", err))
	}
}
