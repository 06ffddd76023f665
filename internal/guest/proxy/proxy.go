// Package proxy is a guest's typed view of the host's objects. Each DXGI and
// Direct3D interface is a type whose methods take the C parameters, encode
// the call and, where the real drivers would, wait for its reply.
//
// A nil pointer or slice is NULL. An output object is minted by the call and
// stored through its pointer; it is 0 if the call is known to have failed.
// Calls that draw or set state allocate nothing.
package proxy

import (
	"bytes"
	"fmt"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
)

// Conn carries commands to the host.
type Conn interface {
	Version() wire.Version
	// NewID returns an id that has not been used.
	NewID() d3d.ID
	// Begin returns room for one command of so many bytes, header included.
	// If replySize is not 0, the command asks for a reply of at most that
	// size. End always follows, so a lock may be held between the two.
	Begin(size, replySize int) []byte
	// End sends the command. If that asks for a reply, End waits for it and
	// returns a copy.
	End() (reply []byte, err error)
	// SyncCreation reports whether calls that return only objects, or only a
	// status, wait for a reply too.
	SyncCreation() bool
	// Bound is told of each object that a call returned. Each is one
	// registration, which one COM_RELEASE ends.
	Bound(ref wire.Ref)
	// Fail is told why a call could not be encoded, sent or answered.
	Fail(err error)
}

// Learner is a Conn that may know a reply without waiting for it.
type Learner interface {
	// Foresee is shown each command that would wait, and returns its reply or nil. With a reply,
	// the command is sent only if send is set, and nobody waits for it.
	Foresee(op transport.Type, body []byte) (reply []byte, send bool)
	// Learn is told of each reply that was waited for, and may keep it.
	Learn(reply []byte, status d3d.HRESULT)
}

// Resolver is a Conn whose callers' structs hold something other than ids for their objects.
type Resolver interface {
	Resolve(held d3d.ID) d3d.ID
}

// IUnknown is an object of any interface.
type IUnknown struct {
	Conn Conn
	ID   d3d.ID
}

// AsIUnknown returns the proxy of an object.
func AsIUnknown(conn Conn, id d3d.ID) IUnknown { return IUnknown{conn, id} }

var (
	catalog = sync.OnceValue(func() wire.Catalog { return wire.NewCatalog(msg.Methods, msg12.Methods) })
	coders  = sync.Pool{New: func() any { return new(wire.Coder) }}
	// Only the structs of Direct3D 12's methods, which are numbered last, are given to a Resolver.
	firstOp12 = new(msg12.ID3D12Object_GetPrivateData).Op()
)

// call makes the call that m describes. status is where m holds its HRESULT,
// if it has one.
func (o IUnknown) call(m wire.Message, status *d3d.HRESULT) d3d.HRESULT {
	c := coders.Get().(*wire.Coder)
	defer coders.Put(c)
	c.Version, c.Mint, c.Outputs = o.Conn.Version(), o.Conn.NewID, c.Outputs[:0]
	if c.Resolve = nil; m.Op() >= firstOp12 {
		if r, ok := o.Conn.(Resolver); ok {
			c.Resolve = r.Resolve
		}
	}

	hr := d3d.E_NOTIMPL
	method, err := catalog().Find(c.Version, m.Op())
	if err == nil {
		if hr, err = o.exchange(c, method, m, status); err != nil {
			err = fmt.Errorf("%s: %w", method.Name, err)
		}
	}
	if err != nil {
		o.Conn.Fail(err)
	}
	for _, out := range c.Outputs {
		if out.Slot == nil {
			continue
		}
		ref := wire.Ref{ID: out.Minted, Primary: out.Minted, Type: out.Type}
		if method.HasRefs(c.Version) {
			ref = out.Ref
		}
		if hr.Failed() {
			ref = wire.Ref{}
		}
		if *out.Slot = ref.ID; ref.ID != 0 {
			o.Conn.Bound(ref)
		}
	}
	return hr
}

func (o IUnknown) exchange(c *wire.Coder, method *wire.Method, m wire.Message, status *d3d.HRESULT) (d3d.HRESULT, error) {
	body, err := c.EncodeCommand(m)
	if err != nil {
		return d3d.E_INVALIDARG, err
	}
	waits, send := o.waits(c, method, status != nil), true
	learner, learns := o.Conn.(Learner)
	var reply []byte
	if waits && learns {
		reply, send = learner.Foresee(m.Op(), body)
		waits = reply == nil
	}
	if waits {
		var replySize int
		body = bytes.Clone(body) // sizing the reply reuses the coder's buffer
		if replySize, err = c.ReplySize(m); err != nil {
			return d3d.E_INVALIDARG, err
		}
		reply, err = o.send(m.Op(), body, replySize)
	} else if send {
		_, err = o.send(m.Op(), body, 0)
	}
	if err == nil && (waits || reply != nil) {
		err = c.DecodeReply(m, reply)
	}
	if err != nil {
		return d3d.DXGI_ERROR_DEVICE_REMOVED, err
	}
	if waits && learns {
		learner.Learn(reply, wire.At(status))
	}
	return wire.At(status), nil
}

func (o IUnknown) send(op transport.Type, body []byte, replySize int) ([]byte, error) {
	header := transport.Header{Type: op, ObjectID: uint64(o.ID), Size: uint32(transport.HeaderSize + len(body))}
	if replySize != 0 {
		header.Flags = transport.FlagReply
	}
	room := o.Conn.Begin(int(header.Size), replySize)
	copy(room[len(header.Append(room[:0])):], body)
	return o.Conn.End()
}

func (o IUnknown) waits(c *wire.Coder, method *wire.Method, hasStatus bool) bool {
	// The registry asks for Close's reply, but the drivers do not.
	if method.Op == new(msg12.ID3D12GraphicsCommandList_Close).Op() {
		return o.Conn.SyncCreation()
	}
	if method.Traits&wire.Waits != 0 || method.HasRefs(c.Version) {
		return true
	}
	// A context's status, as that of Signal, is not worth a round trip each frame.
	hasStatus = hasStatus && !method.Interface().Is(d3d.ID3D11DeviceContext)
	return (hasStatus || len(c.Outputs) > 0) && o.Conn.SyncCreation()
}
