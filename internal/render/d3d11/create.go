package d3d11

import (
	"errors"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// create makes a resource within the context's memory limit. ret is the call's
// result, and out its output.
func (s *session) create(c *dispatch.Call, desc layout.Resource, out *d3d.ID, ret *d3d.HRESULT) {
	if out != nil && !s.admit(&desc) {
		*ret = d3d.E_OUTOFMEMORY
		return
	}
	c.Forward()
	if resource := c.Result(out); resource != 0 {
		s.charge(com.Object(resource), &desc)
	}
}

// create2D is create for a texture that may be shared. miscFlags is in the
// call's own description.
func (s *session) create2D(c *dispatch.Call, desc layout.Resource, miscFlags *uint32, out *d3d.ID, ret *d3d.HRESULT) {
	*miscFlags &^= dxvk.MiscSharing
	if desc.MiscFlags&dxvk.MiscSharing == 0 || out == nil {
		s.create(c, desc, out, ret)
		return
	}
	d, err := s.deviceOf(c.Target)
	if err != nil {
		*ret = d3d.E_FAIL
		return
	}
	if !s.admit(&desc) {
		*ret = d3d.E_OUTOFMEMORY
		return
	}
	switch shared, err := d.sharing.Create(desc); {
	case errors.Is(err, dxvk.ErrUnshareable): // the program can use it, and only its export fails
		s.create(c, desc, out, ret)
	case err != nil:
		*ret = dxvk.Result(err)
	default:
		s.charge(shared.Texture, s.textures.add(d, shared).storage())
		c.Return(out, uintptr(shared.Texture))
	}
}

func (s *session) createBuffer(c *dispatch.Call, a *msg.ID3D11Device_CreateBuffer) {
	a.Desc.MiscFlags &^= dxvk.MiscSharing
	desc := layout.OfBuffer(a.Desc)
	if dxvk.Bindable(&desc) {
		a.Desc.BindFlags |= dxvk.BindStorage
	}
	s.create(c, desc, a.Buffer, &a.Ret)
}

func (s *session) createTexture1D(c *dispatch.Call, a *msg.ID3D11Device_CreateTexture1D) {
	a.Desc.MiscFlags &^= dxvk.MiscSharing
	s.create(c, layout.OfTexture1D(a.Desc), a.Texture1D, &a.Ret)
}

func (s *session) createTexture2D(c *dispatch.Call, a *msg.ID3D11Device_CreateTexture2D) {
	s.create2D(c, layout.OfTexture2D(a.Desc), &a.Desc.MiscFlags, a.Texture2D, &a.Ret)
}

func (s *session) createTexture2D1(c *dispatch.Call, a *msg.ID3D11Device3_CreateTexture2D1) {
	s.create2D(c, layout.OfTexture2D(a.Desc1.Older()), &a.Desc1.MiscFlags, a.Texture2D, &a.Ret)
}

func (s *session) createTexture3D(c *dispatch.Call, a *msg.ID3D11Device_CreateTexture3D) {
	a.Desc.MiscFlags &^= dxvk.MiscSharing
	s.create(c, layout.OfTexture3D(a.Desc), a.Texture3D, &a.Ret)
}

func (s *session) createTexture3D1(c *dispatch.Call, a *msg.ID3D11Device3_CreateTexture3D1) {
	a.Desc1.MiscFlags &^= dxvk.MiscSharing
	s.create(c, layout.OfTexture3D(a.Desc1.Older()), a.Texture3D, &a.Ret)
}
