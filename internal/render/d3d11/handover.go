package d3d11

import (
	"fmt"
	"maps"
	"strings"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/renderer"
)

// Windows hands a shared texture from one program to another with a Flush and no fence, and the
// receiver sends nothing at all. So each use of such a texture first waits for a turn, which comes
// when the other contexts have done what the guest gave them earlier.

// A turn lasts until the context's next flush, since a program cannot give a texture away without
// one. A turn to read also ends with its span of commands: a draw counts as reading whatever is
// still bound, which the program may acquire only later.
type turn struct {
	flushes, span uint64
	write         bool
}

// uses has the IDs of shared textures, and for each whether it is written.
type uses map[uint32]bool

func (u uses) add(more uses) uses {
	if u == nil {
		return maps.Clone(more)
	}
	for id, write := range more {
		u[id] = u[id] || write
	}
	return u
}

// use precedes work of an immediate context on shared textures. It may postpone the command.
func (s *session) use(stream *dispatch.Stream, wanted uses) error {
	for id, write := range wanted {
		if t := s.textures.find(id); t != nil {
			if err := s.needTurn(stream, t, write); err != nil {
				return err
			}
		}
	}
	for id, write := range wanted {
		if t := s.textures.find(id); t != nil {
			stream.Sync()
			t.device.lock.Lock()
			err := t.device.sharing.Use(t.Shared, write)
			t.device.lock.Unlock()
			if err != nil {
				s.Fail(renderer.FaultFailed, fmt.Errorf("fetching a shared texture's contents: %w", err))
			}
		}
	}
	return nil
}

func (s *session) needTurn(stream *dispatch.Stream, t *sharedTexture, write bool) error {
	key, want := t.key.Load(), turn{s.textures.flushes.Load(), stream.Span(), write}
	if has := t.turn.Load(); key == 0 || has != nil && has.flushes == want.flushes && (has.write || *has == want) {
		return nil
	}
	return stream.Postpone(func() {
		s.AwaitTurn(key, write, want.flushes)
		s.awaitPublished(key, write, t.device)
		t.turn.Store(&want)
	})
}

// Settle waits until the GPU has done the flushed writes to some memory, and perhaps the reads.
func (s *session) Settle(key uint64, reads bool) { s.awaitPublished(key, reads, nil) }

// awaitPublished leaves out one device, whose own work is in order anyway.
func (s *session) awaitPublished(key uint64, reads bool, except *gpuDevice) {
	for _, t := range s.textures.on(key) {
		if done := t.device.sharing.Published(t.Shared, reads); done != nil && t.device != except {
			select {
			case <-done:
			case <-s.Done():
			}
		}
	}
}

// useTarget is use for a transport command.
func (ch *channel) useTarget(t target, write bool) error {
	switch {
	case t.object.Tag == 0:
		return nil
	case t.recorder != nil:
		ch.s.objects.with(uintptr(t.context), func(st *state) { st.uses = st.uses.add(uses{t.object.Tag: write}) })
		return nil
	}
	return ch.s.use(ch.Stream(), uses{t.object.Tag: write})
}

// flushForReadBack ends a context's turns when it maps for reading. Direct3D flushes then, so a program
// that captures the frames of another need never call Flush.
func (ch *channel) flushForReadBack(context d3d.ID) {
	if ch.s.textures.count.Load() == 0 {
		return
	}
	if o, _, err := ch.Stream().Lookup(context, d3d.ID3D11DeviceContext); err == nil && !o.Info.Deferred {
		if d, err := ch.s.deviceOf(o); err == nil {
			if pending, _ := d.sharing.Pending(); pending {
				d.signal(milestone{})
			}
		}
	}
}

// callRole says what a device context's method does with the pipeline.
type callRole uint8

const (
	// A method with no role works on the resources that it names, if any.
	binds callRole = iota + 1
	draws
)

var callRoles = func() map[transport.Type]callRole {
	roles := map[transport.Type]callRole{}
	for op, name := range dispatch.CallNames() {
		owner, method, _ := strings.Cut(name, ".")
		switch {
		case !strings.HasPrefix(owner, "ID3D11DeviceContext"):
		case strings.HasPrefix(method, "Draw"), strings.HasPrefix(method, "Dispatch"):
			roles[transport.Type(op)] = draws
		case strings.Contains(method, "Set"), method == "SwapDeviceContextState":
			roles[transport.Type(op)] = binds
		}
	}
	return roles
}()

// named returns the shared textures among a call's arguments. A copy's destination comes first.
func named(c *dispatch.Call) (found uses) {
	_, generatesMips := c.Message().(*msg.ID3D11DeviceContext_GenerateMips)
	for i, o := range c.Inputs() {
		if o.Tag == 0 {
			continue
		}
		write := i == 0
		if o.Type.Is(d3d.ID3D11View) {
			write = generatesMips || !o.Type.Is(d3d.ID3D11ShaderResourceView)
		}
		found = found.add(uses{o.Tag: write})
	}
	return found
}

// observe sees each call that takes the general path.
func (s *session) observe(c *dispatch.Call) error {
	if s.textures.count.Load() == 0 || c.Target == nil {
		return nil
	}
	isContext := c.Target.Type.Is(d3d.ID3D11DeviceContext)
	if !isContext && !c.Target.Type.Is(d3d.ID3D11VideoContext) {
		return nil
	}
	wanted := named(c)
	if execute, ok := c.Message().(*msg.ID3D11DeviceContext_ExecuteCommandList); ok {
		s.objects.with(c.Ptr(execute.CommandList), func(st *state) { wanted = wanted.add(st.uses) })
	}
	if c.Target.Info.Deferred {
		s.objects.with(c.This, func(st *state) { st.uses = st.uses.add(wanted) })
		return nil
	}
	d, err := s.deviceOf(c.Target)
	switch role := callRoles[c.Op()]; {
	case err != nil:
		return nil //nolint:nilerr // such a device has no shared texture
	case role == binds:
		if _, swaps := c.Message().(*msg.ID3D11DeviceContext1_SwapDeviceContextState); swaps || len(wanted) > 0 {
			d.lock.Watch()
		}
		return nil
	case role == draws && c.Stream.Watches(d.lock):
		return s.useBound(c.Stream, d)
	}
	return s.use(c.Stream, wanted)
}

// useBound precedes a draw on a watched context, and lets the next ones take the direct path for
// as long as its turns last.
func (s *session) useBound(stream *dispatch.Stream, d *gpuDevice) error {
	d.lock.Lock()
	bound := uses(dxvk.BoundShared(d.immediate, d.uavSlots()))
	d.lock.Unlock()
	if err := s.use(stream, bound); err != nil {
		return err
	}
	d.drawsShared.Store(len(bound) > 0)
	for _, write := range bound {
		if !write {
			stream.Exempt(d.lock)
			return nil
		}
	}
	d.lock.Unwatch()
	return nil
}

func (d *gpuDevice) uavSlots() uint32 {
	if uint32(d.object.Call(d3d.SlotID3D11Device_GetFeatureLevel)) >= uint32(d3d.D3D_FEATURE_LEVEL_11_1) {
		return d3d.D3D11_1_UAV_SLOT_COUNT
	}
	return d3d.D3D11_PS_CS_UAV_REGISTER_COUNT
}

// publishTextures makes the work so far reach other processes with the next signal. The caller holds
// the immediate context.
func (d *gpuDevice) publishTextures() {
	if pending, _ := d.sharing.Pending(); !pending {
		return
	}
	d.s.textures.flushes.Add(1)
	if d.drawsShared.Load() {
		d.lock.Watch()
	}
	if err := d.sharing.Publish(); err != nil {
		d.s.Fail(renderer.FaultFailed, fmt.Errorf("publishing shared textures: %w", err))
	}
}
