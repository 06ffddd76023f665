package check

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// MiscSharing holds the misc flags that make a texture one that other contexts or the device can reach.
const MiscSharing = d3d.D3D11_RESOURCE_MISC_SHARED | d3d.D3D11_RESOURCE_MISC_SHARED_KEYEDMUTEX |
	d3d.D3D11_RESOURCE_MISC_SHARED_NTHANDLE | transport.MiscLinearExport

// IsShared reports a shared texture, or a view of one.
func (i *Info) IsShared() bool { return i.Resource.MiscFlags&MiscSharing != 0 }
