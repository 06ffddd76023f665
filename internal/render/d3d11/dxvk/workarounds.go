package dxvk

import (
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// maxClearRects is how many rectangles fit in one of DXVK's command chunks.
const maxClearRects = 1000

// InstallWorkarounds hooks the valid calls that would crash DXVK 3.1.
func InstallWorkarounds(hooks *dispatch.Hooks) {
	// A video processor keeps a pointer to its enumerator, but no reference.
	dispatch.Handle(hooks, func(c *dispatch.Call, a *msg.ID3D11VideoDevice_CreateVideoProcessor) {
		c.Forward()
		if processor := c.Result(a.VideoProcessor); processor != 0 {
			a.Ret = keepAlive(com.Object(processor), com.Object(c.Ptr(a.Enum)))
		}
	})
	// With no output, these only ask whether the arguments are right. DXVK writes to it anyway.
	dispatch.Handle(hooks, func(c *dispatch.Call, a *msg.ID3D11VideoDevice_CreateVideoProcessorInputView) {
		if a.Ret = d3d.S_FALSE; a.VPIView != nil {
			c.Forward()
		}
	})
	dispatch.Handle(hooks, func(c *dispatch.Call, a *msg.ID3D11VideoDevice_CreateVideoProcessorOutputView) {
		if a.Ret = d3d.S_FALSE; a.VPOView != nil {
			c.Forward()
		}
	})
	dispatch.Handle(hooks, func(c *dispatch.Call, a *msg.ID3D11DeviceContext1_ClearView) {
		if a.NumRects <= maxClearRects {
			c.Forward()
			return
		}
		for rects := range slices.Chunk(a.Rect[:min(len(a.Rect), int(a.NumRects))], maxClearRects) {
			a.Rect, a.NumRects = rects, uint32(len(rects))
			c.Forward()
		}
	})
}
