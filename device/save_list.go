package device

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/screen/pixel"
	"github.com/nereid-gpu/nereid/internal/sys/dmabuf"
	"github.com/nereid-gpu/nereid/internal/sys/unixfd"
	"github.com/nereid-gpu/nereid/renderer"
	"github.com/nereid-gpu/nereid/virtqueue"
)

// This file turns a frozen device into the steps that write it. It runs under Device.mu, and the
// steps do not. No command runs and no reset comes before the last of them.

// add writes an entry, and then has follow, unless it is nil, write its bytes.
func (s *saver) add(e entry, follow func() error) {
	s.steps = append(s.steps, func() error {
		if err := saved.Put(s.w, e); err != nil || follow == nil {
			return err
		}
		return cmp.Or(follow(), s.w.Err())
	})
}

func (s *saver) list(queues Queues) {
	d := s.d
	s.add(entry{Header: d.header()}, nil)
	var running []*context
	for _, id := range slices.Sorted(maps.Keys(d.contexts)) {
		c := d.contexts[id]
		e := &savedContext{ID: id, Name: c.name, Capset: c.set.ID, Renders: c.renders}
		if c.failed() {
			e.Failed, e.Cause, e.Signal, e.LastCall = c.state, c.cause, c.signal, c.lastCall
		}
		s.add(entry{Context: e}, nil)
		if c.link == nil {
			continue
		}
		if running = append(running, c); c.cannotSave() != nil {
			s.lost[c] = c.cannotSave()
		}
	}
	s.listMemory(running)
	for id := range d.resourceIDsFrom(0) {
		s.listResource(d.resources[id])
	}
	for _, c := range running {
		s.listRunning(c)
	}
	for _, c := range running {
		if s.lost[c] == nil {
			s.add(entry{Renderer: c.id}, func() error { return s.writeRenderer(c) })
		}
	}
	for i := range d.scanouts {
		s.listOutput(i)
	}
	s.listCommands(queues)
}

func (d *Device) header() *savedHeader {
	h := &savedHeader{PageSize: uint32(os.Getpagesize()), HostMemory: d.cfg.HostMemory, Outputs: d.cfg.Outputs, Serial: d.serial}
	for _, set := range d.capsets {
		e := savedCapset{ID: set.ID, MaxVersion: set.MaxVersion, Data: set.Data}
		if set.plugin != nil {
			e.Renderer = set.plugin.Hello.Description
		}
		h.Capsets = append(h.Capsets, e)
	}
	return h
}

// idOf returns 0 for nil, and for a context that has been destroyed.
func (d *Device) idOf(c *context) uint32 {
	if c == nil || d.contexts[c.id] != c {
		return 0
	}
	return c.id
}

func (s *saver) listMemory(running []*context) {
	d, all := s.d, map[uint64]*hostMemory{}
	for _, c := range running {
		if s.lost[c] == nil {
			maps.Copy(all, s.keeps[c])
		}
	}
	for key, a := range d.allocations {
		if h := a.memory; h != nil && (h.Mappable() || h.plugin.has(renderer.Saves)) {
			all[key] = h
		}
	}
	for _, key := range slices.Sorted(maps.Keys(all)) {
		h := all[key]
		h.Retain()
		s.retained = append(s.retained, h)
		e := &savedMemory{Key: key, Size: h.Size(), Opaque: !h.Mappable(), Texture: saveTexture(h.texture), WriteCount: h.writeCount}
		if h.plugin != nil {
			e.Exporter = capset.ID(h.plugin.Hello.Capsets[0].ID)
		}
		if a := d.allocations[key]; a != nil {
			e.Payer, e.MutexHeld, e.MutexHolder, e.MutexValue = d.idOf(a.payer), a.mutex.holder != nil, d.idOf(a.mutex.holder), a.mutex.value
		}
		s.add(entry{Memory: e}, func() error { return s.writeMemory(h) })
	}
}

func (s *saver) writeMemory(h *hostMemory) error {
	if !h.Mappable() {
		err := s.fromPlugin(s.w, func(file *os.File) (*link, func(uint64) renderer.Message, func()) {
			return s.d.copierLink(h.plugin), func(seq uint64) renderer.Message {
				return &renderer.SaveTexture{Seq: seq, Memory: h.describe(), File: file}
			}, h.Retain().Release
		})
		if err != nil {
			return fmt.Errorf("a shared texture of %dx%d: %w", h.texture.Width, h.texture.Height, err)
		}
		return nil
	}
	bytes, err := h.Bytes()
	if err != nil {
		return err
	}
	if h.kind != renderer.MemoryDMABuf {
		return writeSparse(s.w, h.File(), bytes)
	}
	copied := make([]byte, len(bytes))
	if err := dmabuf.Read(h.File(), func() error {
		return s.d.memory.Access(func(virtqueue.View) error { // a dma-buf can fault
			copy(copied, bytes)
			return nil
		})
	}); err != nil {
		return err
	}
	_, err = s.w.Write(copied)
	return err
}

// writeSparse writes the mapping of a memfd. Reading a hole would make the kernel fill it.
func writeSparse(w *saved.Writer, file *os.File, bytes []byte) error {
	for at, size := int64(0), int64(len(bytes)); at < size; {
		start, end, err := unixfd.NextData(file, at)
		if errors.Is(err, io.EOF) || start >= size {
			w.Zeros(uint64(size - at))
			break
		}
		if err != nil {
			return err
		}
		w.Zeros(uint64(start - at))
		at = min(max(end, start+1), size)
		if _, err := w.Write(bytes[start:at]); err != nil {
			return err
		}
	}
	return nil
}

func (s *saver) listResource(res *resource) {
	e := &savedResource{
		ID: res.id, Kind: res.kind, Size: res.size, Layout: res.layout.saved(), UUID: res.uuid, Mappable: res.mappable,
		Creator: s.d.idOf(res.creator), Contexts: res.info().Contexts, Lost: res.isLost(),
	}
	if m := res.kept.create; m != nil {
		e.Create = virtiogpu.Append(nil, virtiogpu.ResourceCreate3D{
			ResourceID: res.id, Target: m.Target, Format: m.Format, Bind: m.Bind, Width: m.Width, Height: m.Height, Depth: m.Depth,
			ArraySize: m.ArraySize, LastLevel: m.LastLevel, NrSamples: m.Samples, Flags: m.Flags,
		})
	}
	if res.mapping != nil {
		e.Offset = new(res.mapping.offset)
	}
	var extents []extent
	if res.backing != nil {
		extents = res.backing.extents
		e.Extents = new(uint32(len(extents)))
	}
	pixels := res.pixels
	if h := res.memory(); h != nil && !e.Lost {
		e.Memory, pixels = h.key(), nil
	}
	s.add(entry{Resource: e}, func() error {
		var pair []byte
		for _, x := range extents {
			pair = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(pair[:0], x.addr), x.size)
			if _, err := s.w.Write(pair); err != nil {
				return err
			}
		}
		_, err := s.w.Write(pixels)
		return err
	})
}

func (s *saver) listRunning(c *context) {
	e := &savedRunning{ID: c.id}
	for isNew, marks := range map[bool]map[mark]uint32{false: c.marks, true: c.newRings} {
		for m, bits := range marks {
			e.Marks = append(e.Marks, savedMark{m.resource, m.offset, bits, isNew})
		}
	}
	if why := s.lost[c]; why != nil {
		e.Lost = why.Error()
		c.log.Warn("the context is left out of the save, and will find its GPU lost after a restore", "cause", e.Lost)
	} else {
		e.Keeps, e.Exports = slices.Sorted(maps.Keys(s.keeps[c])), map[uint64]uint64{}
		for blobID, h := range c.exports {
			e.Exports[blobID] = h.key()
		}
	}
	s.add(entry{Running: e}, nil)
}

func (s *saver) writeRenderer(c *context) error {
	err := s.fromPlugin(s.w, func(file *os.File) (*link, func(uint64) renderer.Message, func()) {
		return c.link, func(seq uint64) renderer.Message { return &renderer.Save{Context: c.wireID, Seq: seq, File: file} }, nil
	})
	if err != nil {
		return fmt.Errorf("context %d (%s): %w", c.id, c.name, err)
	}
	return nil
}

// listOutput saves the picture itself, since the guest may have drawn over its resource.
func (s *saver) listOutput(i int) {
	out, screen := s.d.scanouts[i], s.d.screen
	screen.mu.Lock()
	cursor := screen.outputs[i].cursor
	screen.mu.Unlock()
	e := &savedOutput{
		Index: uint32(i), Cursor: cursor.shape,
		CursorPos: [2]int32{int32(cursor.pos.X), int32(cursor.pos.Y)}, CursorHot: [2]uint32{uint32(cursor.hot.X), uint32(cursor.hot.Y)},
	}
	if out.resource == nil {
		s.add(entry{Output: e}, nil)
		return
	}
	r := out.rect
	e.Resource, e.Layout, e.Flipped = out.resource.id, out.saved(), out.flipped
	e.Rect = [4]uint32{uint32(r.Min.X), uint32(r.Min.Y), uint32(r.Dx()), uint32(r.Dy())}
	s.add(entry{Output: e}, func() error {
		rows := pixel.Packed(make([]byte, bytesIn(r.Size())), r.Dx(), pixel.BGRA)
		screen.mu.Lock()
		err := screen.read(i, rows)
		screen.mu.Unlock()
		if err == nil {
			_, err = s.w.Write(rows.Pix)
		}
		return err
	})
}

// listCommands takes a map or an unmap that the monitor has yet to make for done. Its resource has
// been listed as it will be.
func (s *saver) listCommands(queues Queues) {
	q := &s.d.replies
	q.mu.Lock()
	defer q.mu.Unlock()
	for flight, reply := range queues.Unsent() {
		s.add(entry{Command: &savedCommand{Flight: flight, Reply: slices.Clone(reply)}}, nil)
	}
	turns := map[*pending]int{}
	for i, e := range s.d.waiting.entries {
		if e.request != nil {
			turns[e.request.place] = i + 1
		}
	}
	add := func(p *pending) {
		e := &savedCommand{Flight: queues.Describe(p.cmd), Header: virtiogpu.Append(nil, p.header), Result: p.result, Reply: slices.Clone(p.reply[virtiogpu.HeaderSize:])}
		if c := s.d.contexts[p.header.CtxID]; !p.ready && c != nil && p.owner == &c.fences && s.lost[c] == nil {
			e.Seq = p.seq
		}
		var body []byte
		if turn := turns[p]; turn != 0 {
			body = s.d.waiting.entries[turn-1].request.body
			e.Turn, e.BodySize = uint32(turn), uint32(len(body))
		}
		s.add(entry{Command: e}, func() error {
			_, err := s.w.Write(body)
			return err
		})
	}
	for p := range q.all {
		if p.header.Flags&virtiogpu.FlagFence == 0 {
			add(p)
		}
	}
	for _, line := range q.lines {
		for p := line.first; p != nil; p = p.next {
			add(p)
		}
	}
}
