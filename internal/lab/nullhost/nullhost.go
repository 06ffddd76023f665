// Package nullhost runs the production decoder, with every check on, into
// methods that do nothing. It measures what a call costs before Direct3D.
package nullhost

import (
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// Host replays one stream.
type Host struct {
	stream   *dispatch.Stream
	commands []byte
	private  []byte
	perPass  int

	vtable [256]func(this, a, b, c, d, e uint64) uint64
	made   int
}

// New returns a host that has every object that the stream names. The stream
// must hold only method calls, none of which returns an object or wants a reply.
func New(stream []byte) (*Host, error) {
	h := &Host{commands: stream, private: make([]byte, len(stream))}
	for slot := range h.vtable {
		h.vtable[slot] = func(_, _, _, _, _, _ uint64) uint64 { return 0 }
	}
	objects, calls, err := survey(stream)
	if err != nil {
		return nil, err
	}
	h.perPass = calls
	h.stream = dispatch.NewTable(dispatch.Config{Version: wire.V1, Run: h.run}).NewStream()
	for id, of := range objects {
		if err := h.stream.Register(id, uintptr(id), of); err != nil {
			return nil, err
		}
	}
	return h, nil
}

// survey returns the most derived interface that the stream uses each id as.
// It takes a stream of either version for version 1, which accepts both.
func survey(stream []byte) (objects map[d3d.ID]d3d.Interface, calls int, err error) {
	objects = map[d3d.ID]d3d.Interface{}
	note := func(id d3d.ID, of d3d.Interface) {
		if !objects[id].Is(of) {
			objects[id] = of
		}
	}
	catalog, coder := wire.NewCatalog(msg.Methods), wire.Coder{Version: wire.V1}
	for ; len(stream) > 0; calls++ {
		header, command, rest, err := transport.Next(stream)
		var method *wire.Method
		if err == nil {
			method, err = catalog.Find(coder.Version, header.Type)
		}
		if err == nil {
			err = coder.DecodeCommand(method.New(), command[transport.HeaderSize:])
		}
		if err == nil && (header.WantsReply() || len(coder.Outputs) > 0 || method.Interface() == 0) {
			err = fmt.Errorf("%s needs a real library: it makes an object or wants a reply", method.Name)
		}
		if err != nil {
			return nil, 0, fmt.Errorf("command %d: %w", calls+1, err)
		}
		note(d3d.ID(header.ObjectID), method.Interface())
		for _, in := range coder.Inputs {
			note(*in.Slot, in.Type)
		}
		stream = rest
	}
	if calls == 0 {
		return nil, 0, errors.New("the stream is empty")
	}
	return objects, calls, nil
}

// run stands in for the C loop of package com, which a program without cgo
// cannot have. It does the same work for each record.
func (h *Host) run(words []uint64, running *atomic.Uint32) (result uint64) {
	for at := 0; at < len(words); {
		r := recordAt(words, at)
		op, _, slot, length := batch.Parse(r[0])
		publish(running, op)
		at += length
		h.made++
		result = h.vtable[uint8(slot)](r[1], r[2], r[3], r[4], r[5], r[6])
	}
	return result
}

// Pass copies the stream to private memory, as a ring does, and executes it. It
// returns the number of calls, and fails unless each one reached its method.
func (h *Host) Pass() (calls int, err error) {
	h.made = 0
	for rest := h.private[:copy(h.private, h.commands)]; len(rest) > 0; {
		n, err := h.stream.Execute(rest, nil)
		if err != nil {
			return 0, err
		}
		rest = rest[n:]
	}
	h.stream.Flush()
	if h.made != h.perPass {
		return 0, fmt.Errorf("the checks refused %d of the stream's %d calls", h.perPass-h.made, h.perPass)
	}
	return h.made, nil
}

// Decode makes repeat passes over a stream and returns the number of calls.
func Decode(stream []byte, repeat int) (calls int, err error) {
	h, err := New(stream)
	for ; repeat > 0 && err == nil; repeat-- {
		var n int
		n, err = h.Pass()
		calls += n
	}
	return calls, err
}
