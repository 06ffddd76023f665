package device

import (
	"fmt"

	"github.com/nereid-gpu/nereid/blob"
	"github.com/nereid-gpu/nereid/renderer"
)

// export stages a plugin's memory for the guest to claim.
func (l *link) export(m *renderer.Export) error {
	d, c := l.d, l.contexts[m.Context]
	if c == nil {
		renderer.CloseFiles(m)
		return nil
	}
	h, err := l.plugin.adopt(m.Memory)
	if err != nil {
		return breach("it exported bad memory: " + err.Error())
	}
	if h.writeCount = m.WriteCount; h.writeCount != 0 && (!h.Mappable() || h.writeCount%4 != 0 || h.writeCount >= h.Size()&^3) {
		h.Release()
		return breach(fmt.Sprintf("it exported memory that has no word at offset %d", m.WriteCount))
	}
	d.withdraw(c, m.BlobID)
	if m.BlobID == 0 {
		err = invalid("blob id 0 is not for exports")
	} else if err = d.roomInContext(c); err == nil {
		err = d.admit(c, h)
	}
	reply := &renderer.Exported{Context: m.Context, BlobID: m.BlobID, Key: h.key()}
	if err != nil {
		h.Release()
		reply.Error = err.Error()
	} else {
		c.exports[m.BlobID] = h
	}
	l.send(reply)
	return nil
}

func (d *Device) withdraw(c *context, blobID uint64) {
	if h := c.exports[blobID]; h != nil {
		delete(c.exports, blobID)
		d.releaseMemory(h)
	}
}

// claim hands over an export, and with it its entry in the account.
func (c *context) claim(blobID, size uint64) (*hostMemory, error) {
	h := c.exports[blobID]
	if h == nil {
		return nil, invalid(fmt.Sprintf("nothing is exported as blob %d", blobID))
	}
	if size > blob.PageAlign(h.Size()) {
		return nil, invalid(fmt.Sprintf("blob %d has %d bytes, not %d", blobID, h.Size(), size))
	}
	delete(c.exports, blobID)
	return h, nil
}
