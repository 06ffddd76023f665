package native

import (
	"bytes"
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// privateData stays in the guest, since it may be a reference to any COM object
// of the program's. The bytes are then its address.
type privateData struct {
	bytes  []byte
	object programObject
	// end, if set, is called when the entry goes. The library keeps registrations this way.
	end func()
}

func (d privateData) release() {
	if d.object.Release(); d.end != nil {
		d.end()
	}
}

func (c *call) setPrivateData(key *d3d.GUID, _ uint32, data []byte) d3d.HRESULT {
	return c.replacePrivateData(key, privateData{bytes: bytes.Clone(data)})
}

func (c *call) setPrivateDataInterface(key *d3d.GUID, a address) d3d.HRESULT {
	if a != 0 && key != nil {
		programObject(a).AddRef()
	}
	return c.replacePrivateData(key, privateData{bytes: binary.NativeEndian.AppendUint64(nil, uint64(a)), object: programObject(a)})
}

// replacePrivateData removes the entry if data has no bytes.
func (c *call) replacePrivateData(key *d3d.GUID, data privateData) d3d.HRESULT {
	if key == nil {
		return d3d.E_INVALIDARG
	}
	o := c.object
	graph.Lock()
	old, had := o.private[*key]
	switch {
	case data.bytes == nil:
		delete(o.private, *key)
	case o.private == nil:
		o.private = map[d3d.GUID]privateData{*key: data}
	default:
		o.private[*key] = data
	}
	graph.unlock()
	old.release()
	if data.bytes == nil && !had {
		return d3d.S_FALSE
	}
	return d3d.S_OK
}

func (c *call) getPrivateData(key *d3d.GUID, size *uint32, out []byte) d3d.HRESULT {
	if key == nil || size == nil {
		return d3d.E_INVALIDARG
	}
	graph.Lock()
	data, ok := c.object.private[*key]
	graph.unlock()
	*size = uint32(len(data.bytes))
	switch {
	case !ok:
		return d3d.DXGI_ERROR_NOT_FOUND
	case out == nil:
		return d3d.S_OK
	case len(out) < len(data.bytes):
		return d3d.DXGI_ERROR_MORE_DATA
	case data.object != 0:
		data.object.AddRef()
	}
	copy(out, data.bytes)
	return d3d.S_OK
}

func (o *object) releasePrivateData() {
	for _, data := range o.private {
		data.release()
	}
}
