package d3d11

import (
	"encoding/binary"
	"sync"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

// A command list cannot be read back either, so its commands are kept in a journal. Recording only
// copies them. Their ids are resolved when one may be about to end, and the journal then holds the
// objects, whose contents a save may need.

// flagMapped marks an UPDATE in a journal as a map, a write and an unmap. Its RowPitch is the D3D11_MAP.
const flagMapped = 1 << 31

// A journal has what a deferred context has recorded since it was last finished. Its lock comes after history.mu.
type journal struct {
	mu       sync.Mutex
	segments []*segment
	// writes has the data of the last write to each subresource.
	writes map[writtenKey]written
	// queries has those that the commands begin or end.
	queries []*queryState
	// recorder is the call that made the deferred context, once this is a command list's.
	recorder *recipe
}

// A segment is commands in which each id stands for one object.
type segment struct {
	commands []byte
	// data has the bytes of each UNMAP among the commands, one after another.
	data []byte
	// newest is the serial of the newest node that they can name.
	newest uint64
	read   bool
	names  []name
}

type writtenKey struct {
	resource    *node
	subresource uint32
}

type written struct {
	segment  *segment
	from, to int
}

// spareSegments keeps a program that records every frame from allocating.
var spareSegments = sync.Pool{New: func() any { return new(segment) }}

// record has add append commands to the journal of a deferred context.
func (h *history) record(context *node, add func(to []byte) []byte) {
	h.edit(context, func(_ *journal, s *segment) { s.commands = add(s.commands) })
}

func (h *history) edit(context *node, change func(*journal, *segment)) {
	j := context.journal.Load()
	if j == nil { // another ring has released the context
		return
	}
	j.mu.Lock()
	opens := len(j.segments) == 0 || j.segments[len(j.segments)-1].read
	if opens {
		j.segments = append(j.segments, spareSegments.Get().(*segment))
	}
	last := j.segments[len(j.segments)-1]
	last.newest = h.serial.Load()
	change(j, last)
	j.mu.Unlock()
	if opens {
		h.mu.Lock()
		defer h.mu.Unlock()
		if context.journal.Load() == j {
			h.unread[j] = struct{}{}
		}
	}
}

// queued hears of the draw path's commands for deferred contexts.
func (s *session) queued(context *dispatch.Object, commands []byte) {
	s.history.record(nodeOf(context), func(to []byte) []byte { return append(to, commands...) })
}

// recordRun is for draw calls, and the UNMAPs of small buffers between them.
func (h *history) recordRun(context *node, commands, data []byte) {
	h.edit(context, func(_ *journal, s *segment) {
		s.commands, s.data = append(s.commands, commands...), append(s.data, data...)
	})
}

// appendWrite appends the form in which a map, a write and an unmap are saved.
func appendWrite(to []byte, resource uint64, subresource uint32, how d3d.D3D11_MAP, data []byte) []byte {
	start := len(to)
	to = transport.AppendUpdate(to, 2, resource, transport.Update{Subresource: subresource, RowPitch: uint32(how)}, data)
	binary.LittleEndian.PutUint32(to[start+4:], flagMapped)
	return to
}

// saved returns the commands with their data in the place of each UNMAP.
func (s *segment) saved() (commands []byte) {
	for rest, data := s.commands, s.data; len(rest) > 0; {
		header := transport.HeaderOf(rest)
		cmd := rest[:header.Size]
		if rest = rest[header.Size:]; header.Type != transport.TypeUnmap {
			commands = append(commands, cmd...)
			continue
		}
		c := transport.UnmapOf(cmd)
		commands, data = appendWrite(commands, c.ResourceID, 0, d3d.D3D11_MAP(c.Access.MapType()), data[:c.ByteSize]), data[c.ByteSize:]
	}
	return commands
}

// recordUpdate is for an UPDATE on a deferred context.
func (h *history) recordUpdate(t target, u transport.Update, data []byte) {
	h.record(t.recorder, func(to []byte) []byte { return transport.AppendUpdate(to, 2, uint64(t.object.ID), u, data) })
}

// recordWrite is for a map and an unmap on a deferred context. A write without a discard goes to the
// memory of the one before, and so it does here, unless recordRun may have had that one.
func (h *history) recordWrite(t target, subresource uint32, how d3d.D3D11_MAP, data []byte) {
	h.edit(t.recorder, func(j *journal, s *segment) {
		key := writtenKey{nodeOf(t.object), subresource}
		if last, ok := j.writes[key]; ok && how == d3d.D3D11_MAP_WRITE_NO_OVERWRITE && len(data) <= last.to-last.from {
			copy(last.segment.commands[last.from:], data)
			return
		}
		start := len(s.commands)
		if s.commands = appendWrite(s.commands, uint64(t.object.ID), subresource, how, data); t.desc.Width <= smallBuffer {
			return
		}
		if j.writes == nil {
			j.writes = map[writtenKey]written{}
		}
		j.writes[key] = written{s, start + transport.UpdateSizeV2, start + transport.UpdateSizeV2 + len(data)}
	})
}

// recordQueries notes queries whose results a deferred context's command list will replace.
func recordQueries(context *node, queries ...*queryState) {
	if j := context.journal.Load(); j != nil {
		j.mu.Lock()
		defer j.mu.Unlock()
		j.queries = append(j.queries, queries...)
	}
}

func (h *history) readNow(j *journal) {
	if j != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.read(j)
	}
}

// read resolves the ids in a journal's last segment. It takes any number in a command that is a live
// id for one, which is quicker than decoding. A mistake only keeps an object as long as the journal.
// The caller holds h.mu.
func (h *history) read(j *journal) {
	delete(h.unread, j)
	j.mu.Lock()
	defer j.mu.Unlock()
	if len(j.segments) == 0 || j.segments[len(j.segments)-1].read {
		return
	}
	s, seen := j.segments[len(j.segments)-1], map[d3d.ID]bool{}
	s.read = true
	found := func(id d3d.ID) {
		// A journal holds only older objects that have no open journal, so no two hold each other.
		if n, ok := h.byID[id]; ok && !seen[id] && n.node.serial <= s.newest && n.node.kind.Is(d3d.ID3D11DeviceChild) && !n.node.kind.Is(d3d.ID3D11DeviceContext) {
			seen[id], s.names = true, append(s.names, n)
			h.hold(n.node)
		}
	}
	for rest := s.commands; len(rest) > 0; {
		header := transport.HeaderOf(rest)
		body := rest[transport.HeaderSize:header.Size]
		if rest = rest[header.Size:]; header.Type == transport.TypeUpdate {
			found(d3d.ID(header.ObjectID))
			continue
		}
		for ; len(body) >= 8; body = body[4:] {
			if id := binary.LittleEndian.Uint64(body); id != 0 {
				found(d3d.ID(id))
			}
		}
	}
}

// discard ends a journal, and ignores nil. The caller holds h.mu.
func (h *history) discard(j *journal) {
	if j == nil {
		return
	}
	delete(h.unread, j)
	j.mu.Lock()
	segments := j.segments
	j.segments, j.writes = nil, nil
	j.mu.Unlock()
	for _, s := range segments {
		for _, n := range s.names {
			h.drop(n.node)
		}
		*s = segment{commands: s.commands[:0], data: s.data[:0]}
		spareSegments.Put(s)
	}
}

// finishJournal gives a deferred context's journal to its new command list. If the context keeps its
// state, its next journal starts by setting that.
func (s *session) finishJournal(c *dispatch.Call, a *msg.ID3D11DeviceContext_FinishCommandList) {
	h, context, next := &s.history, nodeOf(c.Target), new(journal)
	var kept *pipeline
	if a.RestoreDeferredContextState != 0 {
		lock := s.Table.ContextLock(c.This)
		lock.Lock()
		kept = s.capturePipeline(com.Object(c.This))
		lock.Unlock()
		defer kept.release()
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if context.journal.Load() == nil {
		return
	}
	if kept != nil {
		next.segments = []*segment{h.resolve(kept)}
		for _, n := range next.segments[0].names {
			h.hold(n.node)
		}
	}
	finished := context.journal.Swap(next)
	finished.recorder = context.recipe
	for _, list := range c.Outputs() {
		if list != nil && nodeOf(list).ids > 0 {
			finished = nodeOf(list).journal.Swap(finished)
		}
	}
	h.discard(finished)
}
