package d3d11

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math/rand/v2"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/executor"
)

// A restorer carries out saved steps. It files each object under an id of its own until the end, so
// that the object lives whether or not the guest has an id for it.
type restorer struct {
	*executor.Restoring
	s  *session
	ch *channel
	// An object's id is base plus its number. base is random, so that no id of the guest's is near it.
	base uint64
	last uint32
	// atEnd has what the later steps would undo.
	atEnd []func() error
	rows  []byte
}

// Restore rebuilds what Save wrote.
func (s *session) Restore(from *executor.Restoring) error {
	r := &restorer{Restoring: from, s: s, ch: from.Worker.(*channel), base: rand.Uint64()>>2 | 1<<63}
	for {
		step, err := saved.Next[step](r.Reader)
		if err == nil && step.End {
			break
		}
		if err == nil {
			err = r.apply(step)
		}
		if r.ch.FlushAndAdvance(); err != nil {
			return err
		}
		if isClosed(s.Done()) {
			return errors.New("the context has failed")
		}
	}
	for _, f := range r.atEnd {
		if err := f(); err != nil {
			return err
		}
	}
	for number := r.last; number > 0; number-- {
		r.release(r.id(number))
	}
	r.ch.FlushAndAdvance()
	return nil
}

func (r *restorer) apply(s step) error {
	switch {
	case s.Call != nil:
		return r.call(s.Call)
	case s.Open != nil:
		return r.open(s.Open)
	case s.Immediate != 0:
		return r.make(s.Immediate, d3d.ID3D11DeviceContext, func(d *gpuDevice) (com.Object, error) {
			d.immediate.AddRef()
			return d.immediate, nil
		})
	case s.NewState != 0:
		return r.make(s.NewState, d3d.ID3DDeviceContextState, func(d *gpuDevice) (com.Object, error) {
			state, hr := newContextState(d.object)
			return state, hr.Err()
		})
	case s.Device != nil:
		return r.device(s.Device)
	case s.Query != nil:
		return r.query(s.Query)
	case s.Resource != nil:
		return r.resource(s.Resource)
	case s.ID != nil:
		return r.name(*s.ID)
	case s.Fence != nil:
		return r.fence(s.Fence)
	}
	_, d, err := r.find(s.Skips, d3d.ID3D11DeviceContext)
	if err == nil {
		d.lock.SkipPredicated.Store(true)
	}
	return err
}

func (r *restorer) id(number uint32) d3d.ID { return d3d.ID(r.base + uint64(number)) }

func (r *restorer) release(id d3d.ID) {
	r.ch.Forget()
	r.ch.Stream().Release(id)
}

// find returns an object, which is filed as the given interface or a later one, and its device.
func (r *restorer) find(number uint32, as d3d.Interface) (*dispatch.Object, *gpuDevice, error) {
	o, _, err := r.ch.Stream().Lookup(r.id(number), as)
	if err != nil || !o.Type.Is(as) {
		return nil, nil, r.Damaged(fmt.Sprintf("object %d is no %v", number, as))
	}
	d, err := r.s.deviceOf(o)
	return o, d, err
}

// make gives the next number to an object that create makes on the device of another.
func (r *restorer) make(of uint32, as d3d.Interface, create func(*gpuDevice) (com.Object, error)) error {
	parent, d, err := r.find(of, d3d.IUnknown)
	if err != nil {
		return err
	}
	object, err := create(d)
	if err != nil {
		return err
	}
	r.last++
	if err := r.ch.Stream().Register(r.id(r.last), uintptr(object), as); err != nil {
		return err
	}
	if as == d3d.ID3D11Texture2D {
		r.s.history.keepOpened(r.ch.Stream().Find(r.id(r.last), as), parent)
	}
	return nil
}

func (r *restorer) open(e *savedOpen) error {
	b, err := r.Blob(e.Key)
	if err != nil {
		return err
	}
	if b.Texture() == nil {
		return r.Damaged(fmt.Sprintf("memory %d is no texture", e.Key))
	}
	t := b.Texture().Texture
	claim := dxvk.ClaimFor(t, layout.Format(e.Format))
	return r.make(e.Of, d3d.ID3D11Texture2D, func(d *gpuDevice) (com.Object, error) {
		texture, err := r.s.open(d, b, claim)
		return texture, r.explain(fmt.Sprintf("opening a shared texture of %dx%d", t.Width, t.Height), err)
	})
}

// explain names the limit if memory has run out.
func (r *restorer) explain(what string, err error) error {
	switch {
	case err == nil:
		return nil
	case executor.StatusOf(err) == d3d.E_OUTOFMEMORY:
		return fmt.Errorf("%s: %w; the GPU is full, or --context-memory or --memory is lower than it was", what, err)
	}
	return fmt.Errorf("%s: %w", what, err)
}

func (r *restorer) name(e savedID) error {
	as := d3d.Interface(e.Interface)
	if !as.Valid() || e.ID == 0 || e.Object == 0 || e.Object > r.last {
		return r.Damaged(fmt.Sprintf("id %#x cannot exist", e.ID))
	}
	q := dispatch.Query{Source: r.id(e.Object), Minted: d3d.ID(e.ID), IID: as.IID()}
	r.ch.AdjustQuery(&q)
	return r.ch.Stream().Alias(q, int(e.Registrations))
}

func (r *restorer) call(e *savedCall) error {
	commands, err := r.Bytes(e.Size)
	if err != nil {
		return err
	}
	for _, n := range e.Names {
		if err := r.name(n); err != nil {
			return err
		}
	}
	if e.On == 0 {
		err = r.Run(commands)
	} else {
		err = r.runOn(r.id(e.On), commands)
	}
	if err != nil {
		return err
	}
	for _, id := range e.Results {
		o, _, err := r.ch.Stream().Lookup(d3d.ID(id), d3d.IUnknown)
		if err != nil {
			method := "a call"
			if executor.StartsWhole(commands) {
				method = dispatch.CallNames()[uint32(transport.HeaderOf(commands).Type)]
			}
			return fmt.Errorf("%s has failed; this GPU lacks something, or a limit on memory or objects is lower than it was", method)
		}
		r.last++
		if err := r.ch.Stream().Alias(dispatch.Query{Source: o.ID, Minted: r.id(r.last), IID: o.Type.IID()}, 1); err != nil {
			return err
		}
		r.release(o.ID)
	}
	for _, n := range e.Names {
		r.release(d3d.ID(n.ID))
	}
	return nil
}

// runOn sends commands to one device context.
func (r *restorer) runOn(context d3d.ID, commands []byte) error {
	// The first calls bytes of commands are calls that have yet to be run.
	for calls := 0; calls < len(commands); {
		h, cmd, rest, err := transport.Next(commands[calls:])
		if err != nil {
			return err
		}
		if !h.Type.IsTransport() {
			binary.LittleEndian.PutUint64(cmd[8:], uint64(context))
			if calls += len(cmd); len(rest) > 0 {
				continue
			}
			return r.Run(commands)
		}
		if err := r.Run(commands[:calls]); err != nil {
			return err
		}
		if err := r.update(context, h, cmd); err != nil {
			return err
		}
		commands, calls = rest, 0
	}
	return nil
}

func (r *restorer) update(context d3d.ID, h transport.Header, cmd []byte) error {
	u, offset, err := transport.DecodeUpdate(cmd, h.Size)
	if err != nil || h.Type != transport.TypeUpdate {
		return r.Damaged("a command list has a command that none can have")
	}
	data := cmd[offset:][:u.ByteSize]
	t, err := r.ch.target(h.ObjectID, uint64(context))
	if err != nil {
		return r.Damaged(err.Error())
	}
	if h.Flags != flagMapped {
		u.ContextID, h.Flags = uint64(context), 0
		return r.ch.updateWith(h, u, data)
	}
	_ = r.ch.useTarget(t, true) // only an immediate context can have to wait
	// A write that fails now failed when the program made it.
	_ = r.ch.write(transport.TypeUnmap, t, u.Subresource, d3d.D3D11_MAP(u.RowPitch), data)
	return nil
}
