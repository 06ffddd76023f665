package executor

import (
	"encoding/binary"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

func (ch *Channel) queryInterface(h transport.Header, cmd []byte) error {
	c, err := transport.Decode[transport.QueryInterface](cmd)
	if err != nil {
		return err
	}
	// Only the window tells which dialect's reply the guest has made room for.
	long, v1 := transport.ReplySize[transport.ObjectRef](), ch.s.opts.WireVersion == 1
	withRef := h.WantsReply() && len(ch.reply.room) >= long && (!v1 || int(ch.reply.size) == long)
	q := dispatch.Query{Source: d3d.ID(h.ObjectID), Minted: d3d.ID(c.GuestID), Reuse: withRef && !v1, IID: &d3d.GUID{
		Data1: binary.LittleEndian.Uint32(c.IID[:]),
		Data2: binary.LittleEndian.Uint16(c.IID[4:]),
		Data3: binary.LittleEndian.Uint16(c.IID[6:]),
		Data4: [8]byte(c.IID[8:]),
	}}
	for _, w := range ch.workers {
		w.AdjustQuery(&q)
	}
	ref, hr, err := ch.Stream().QueryInterface(q)
	if err != nil {
		return err
	}
	if !withRef {
		// A replay has room for any reply, so a trace must not ask for one.
		transport.Header{Type: h.Type, ObjectID: h.ObjectID, Size: h.Size}.Append(cmd[:0])
		return ch.Result(h, hr)
	}
	var body transport.ObjectRef
	if hr == d3d.S_OK {
		body = transport.ObjectRef{ID: uint64(ref.ID), PrimaryID: uint64(ref.Primary), Interface: uint32(ref.Type)}
	}
	return Answer(ch, h, uint32(hr), body)
}
