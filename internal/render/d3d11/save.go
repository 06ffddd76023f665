package d3d11

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
	"github.com/nereid-gpu/nereid/renderer"
)

// Freeze publishes all work, so that shared memory and the queries' slots are up to date.
func (s *session) Freeze(keep func(uint64, renderer.Memory)) error {
	for _, d := range *s.objects.devices.Load() {
		if d.opened.Do(d.open); d.err != nil {
			return d.err
		}
		d.finish(true)
		d.lock.Lock()
		for d.publishQueries(true); d.queries.count.Load() > 0 && !isClosed(s.Done()); d.publishQueries(true) {
			runtime.Gosched() // the library's own thread has yet to see that the GPU is done
		}
		d.lock.Unlock()
	}
	for _, n := range s.history.living() {
		if n.tiled {
			return errors.New("it has tiled resources")
		}
		if t := s.textures.find(n.shared); t != nil && t.exports.Load() > 1 {
			return errors.New("it has exported one texture twice")
		} else if t != nil && t.key.Load() != 0 {
			keep(t.key.Load(), t.Memory)
		}
	}
	return nil
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// living returns the nodes of the objects that exist, from the oldest. It resolves every journal.
func (h *history) living() []*node {
	h.mu.Lock()
	defer h.mu.Unlock()
	for j := range h.unread {
		h.read(j)
	}
	h.sweepLocked()
	return slices.SortedFunc(maps.Values(h.byObject), func(a, b *node) int { return cmp.Compare(a.serial, b.serial) })
}

// A saver writes the steps of a frozen context. Nothing changes the history meanwhile but its sweep,
// which finds nothing, so the saver reads it without the lock. After an error it writes no more.
type saver struct {
	*executor.Saving
	s   *session
	err error

	living  map[*node]bool
	numbers map[*node]uint32
	last    uint32
	// written has the nodes that have a number, in that order.
	written []*node
	devices map[uintptr]*deviceSaver
	// recorders has a deferred context for the command lists of each ID3D11Device.
	recorders map[*node]uint32
}

type deviceSaver struct {
	*gpuDevice
	// of and context are the numbers of its first object and of its immediate context.
	of, context uint32
	results     map[*node][]byte
}

// Save writes the objects, their contents, the state of each device context, and the ids.
func (s *session) Save(to *executor.Saving) error {
	v := &saver{Saving: to, s: s, living: map[*node]bool{}, numbers: map[*node]uint32{}, devices: map[uintptr]*deviceSaver{}, recorders: map[*node]uint32{}}
	living := s.history.living()
	for _, d := range *s.objects.devices.Load() {
		v.devices[uintptr(d.object)] = &deviceSaver{gpuDevice: d, results: map[*node][]byte{}}
	}
	for _, n := range living {
		v.living[n] = true
	}
	defer v.readQueries(living)()

	filings := s.Table.Filings()
	slices.SortStableFunc(filings, func(a, b dispatch.Filing) int { return cmp.Compare(nodeOf(a.Object).serial, nodeOf(b.Object).serial) })
	for _, f := range filings {
		v.object(nodeOf(f.Object))
	}
	var pipelines []func()
	for _, d := range *s.objects.devices.Load() {
		pipelines = append(pipelines, v.pipelines(v.devices[uintptr(d.object)], living))
	}
	for i := 0; i < len(v.written); i++ { // each may add more
		v.history(v.written[i])
	}
	for _, d := range *s.objects.devices.Load() {
		v.contents(v.devices[uintptr(d.object)])
	}
	for _, write := range pipelines {
		write()
	}
	for _, f := range filings {
		v.put(step{ID: &savedID{uint64(f.ID), v.numbers[nodeOf(f.Object)], uint8(f.Type), uint32(min(f.Registrations, math.MaxInt32))}})
	}
	v.fences(filings)
	v.put(step{End: true})
	return v.err
}

func (v *saver) fail(err error) { v.err = cmp.Or(v.err, err) }

func (v *saver) put(s step) {
	if v.err == nil {
		v.err = saved.Put(v.Writer, s)
	}
}

// make writes a step that makes one object.
func (v *saver) make(s step) uint32 {
	v.put(s)
	v.last++
	return v.last
}

// call writes commands after the objects that they name. Their results take the numbers after v.last
// as it is then, the first of which it returns.
func (v *saver) call(commands []byte, names []name, on uint32, results ...uint64) uint32 {
	c := &savedCall{Size: uint32(len(commands)), Results: results, On: on}
	for _, n := range names {
		c.Names = append(c.Names, savedID{ID: uint64(n.id), Object: v.object(n.node), Interface: uint8(n.as)})
	}
	if uint64(len(commands)) > math.MaxUint32 {
		v.fail(errors.New("a command list is over 4 GiB"))
	}
	if v.put(step{Call: c}); v.err == nil {
		_, v.err = v.Write(commands)
	}
	v.last += uint32(len(results))
	return v.last + 1 - uint32(len(results))
}

// send writes one call of a device context.
func (v *saver) send(context uint32, m wire.Message, names []name, results ...uint64) uint32 {
	return v.call(encodeCall(nil, v.s.WireVersion(), m.Op(), m), names, context, results...)
}

// object returns the number of n, and first writes the steps that make it if that has not been done.
func (v *saver) object(n *node) uint32 {
	if number, done := v.numbers[n]; done || v.err != nil {
		return number
	}
	d, shared := v.devices[n.device], v.s.textures.find(n.shared)
	switch j := n.journal.Load(); {
	case j != nil && j.recorder != nil:
		v.number(n, v.commandList(j))
	case shared != nil && shared.key.Load() != 0 && n.recipe != nil:
		v.number(n, v.make(step{Open: &savedOpen{v.object(n.recipe.names[0].node), shared.key.Load(), uint32(shared.Desc.Format)}}))
	case n.recipe != nil && n.recipe.command != nil:
		var ids []uint64
		for _, result := range n.recipe.results {
			ids = append(ids, uint64(result.id))
		}
		first := v.call(n.recipe.command, n.recipe.names, 0, ids...)
		for i, result := range n.recipe.results {
			v.number(result.node, first+uint32(i))
		}
	case n.kind.Is(d3d.ID3DDeviceContextState) && d != nil && d.of != 0: // the library made it, at the first swap
		v.number(n, v.make(step{NewState: d.of}))
	default:
		v.fail(fmt.Errorf("nothing is known that would make its %v again", n.kind))
	}
	return v.numbers[n]
}

// number follows the step that has made n.
func (v *saver) number(n *node, number uint32) {
	v.numbers[n], v.written = number, append(v.written, n)
	d := v.devices[n.device]
	if d == nil || v.err != nil {
		return
	}
	if d.of == 0 {
		d.of = number
		library, _ := v.s.library() // it has made the device
		e := &savedDevice{Of: number, Abilities: library.AbilitiesOf(d.object)}
		d.lock.Lock()
		e.Clock, e.Frequency, v.err = dxvk.Clock(d.immediate)
		d.lock.Unlock()
		e.Clock += d.timeShift.Load()
		v.put(step{Device: e})
	}
	if n.query != nil && v.living[n] {
		v.query(n, d)
	}
}

func (v *saver) commandList(j *journal) uint32 {
	for _, s := range j.segments { // these may be lists, which need the recorder too
		for _, n := range s.names {
			v.object(n.node)
		}
	}
	device := j.recorder.names[0].node
	if v.recorders[device] == 0 {
		v.recorders[device] = v.call(j.recorder.command, j.recorder.names, 0, uint64(j.recorder.results[0].id))
	}
	v.segments(v.recorders[device], j.segments...)
	const list = firstBoundID
	return v.send(v.recorders[device], &msg.ID3D11DeviceContext_FinishCommandList{CommandList: new(d3d.ID(list))}, nil, list)
}

func (v *saver) segments(context uint32, segments ...*segment) {
	for _, s := range segments {
		v.call(s.saved(), s.names, context)
	}
}

// history writes the settings of an object, and what it has recorded if it is a deferred context.
func (v *saver) history(n *node) {
	for _, set := range n.settings {
		v.call(set.command, set.names, 0)
	}
	if j := n.journal.Load(); j != nil && j.recorder == nil {
		v.segments(v.numbers[n], j.segments...)
	}
	if n.kind.Is(d3d.ID3D11Resource) && v.living[n] {
		for key := range v.stateOf(n).mappings {
			v.contextNumber(key.context)
		}
	}
}

// contextNumber returns 0 for a context that has gone.
func (v *saver) contextNumber(context com.Object) uint32 {
	h := &v.s.history
	h.mu.Lock()
	n := h.find(context)
	h.mu.Unlock()
	if n == nil || !n.kind.Is(d3d.ID3D11DeviceContext) {
		return 0
	}
	return v.object(n)
}
