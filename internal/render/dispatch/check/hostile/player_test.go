package hostile_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/com"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/layout"
	"github.com/nereid-gpu/nereid/internal/neptune/msg"
	"github.com/nereid-gpu/nereid/internal/neptune/transport"
	"github.com/nereid-gpu/nereid/internal/neptune/wire"
	"github.com/nereid-gpu/nereid/internal/render/d3d11/dxvk"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

const deviceID, contextID d3d.ID = 1, 2

var (
	// Package host answers these itself.
	hosted = regexp.MustCompile(`Context4\.|KeyedMutex\.|^\w+$`)
	// These build the state that the rest work on, or put it to use.
	favoured = regexp.MustCompile(`Create(Buffer|Texture|.*View|.*Shader|InputLayout)|\.(Draw|Dispatch|Copy|Clear[RUDV]|Resolve|Generate|OMSetRender|IASet|RSSetView|[VP]SSet|CSSet)`)
)

// A player is one seed's guest.
type player struct {
	*inventor
	stream   *dispatch.Stream
	context  com.Object
	timeline *dxvk.Timeline
	coder    wire.Coder
	objects  []*dispatch.Object
	lastID   d3d.ID
	made     int
}

func playSeed(library *dxvk.Library, seed uint64) error {
	device, err := library.CreateDevice()
	if err != nil {
		return err
	}
	var hooks dispatch.Hooks
	dxvk.InstallWorkarounds(&hooks)
	table := dispatch.NewTable(dispatch.Config{Version: wire.V2, Run: com.Run, Hooks: &hooks, Describe: func(o *dispatch.Object) {
		o.Info = dxvk.Inspect(com.Object(o.Ptr()), o.Type)
	}})
	p := &player{stream: table.NewStream(), context: dxvk.ImmediateContext(device), lastID: contextID, coder: wire.Coder{Version: wire.V2}}
	if p.inventor, err = newInventor(rand.New(rand.NewPCG(seed, 0))); err != nil {
		return err
	}
	if p.timeline, err = dxvk.NewTimeline(device); err != nil {
		return err
	}
	if err := errors.Join(p.stream.Register(deviceID, uintptr(device), d3d.ID3D11Device),
		p.stream.Register(contextID, uintptr(p.context), d3d.ID3D11DeviceContext)); err != nil {
		return err
	}
	p.adopt(deviceID)
	p.adopt(contextID)

	var methods []*wire.Method
	for i := range msg.Methods {
		switch m := &msg.Methods[i]; {
		case favoured.MatchString(m.Name):
			methods = append(methods, slices.Repeat([]*wire.Method{m}, 12)...)
		case !hosted.MatchString(m.Name):
			methods = append(methods, m)
		}
	}
	for i := range *calls {
		switch p.IntN(40) {
		case 0:
			p.release()
		case 1, 2:
			p.query()
		case 3, 4, 5:
			p.write()
		default:
			p.call(pick(p.inventor, methods...))
		}
		if *step || i%256 == 0 {
			p.finish()
		}
	}
	p.finish()
	p.stream.Close()
	table.Close()
	p.timeline.Close()
	fmt.Println("made", p.made, "objects")
	return nil
}

func (p *player) finish() {
	p.stream.Flush()
	p.timeline.Wait(p.timeline.Signal())
}

func (p *player) mint() d3d.ID {
	p.lastID++
	return p.lastID
}

func (p *player) adopt(id d3d.ID) {
	if o, _, err := p.stream.Lookup(id, d3d.IUnknown); err == nil {
		p.objects = append(p.objects, o)
		p.made++
	}
}

// choose returns an object that may have an interface, or nil.
func (p *player) choose(want d3d.Interface) *dispatch.Object {
	var fit []*dispatch.Object
	for _, o := range p.objects {
		// The device and its context have all the later versions of their interfaces.
		if o.Type.Is(want) || o.ID <= contextID && want.Is(o.Type) {
			fit = append(fit, o)
		}
	}
	switch {
	case p.IntN(100) == 0:
		return pick(p.inventor, p.objects...)
	case len(fit) == 0:
		return nil
	case want.Is(d3d.ID3D11DeviceContext) && p.IntN(4) != 0:
		return fit[0]
	}
	return pick(p.inventor, fit...)
}

func (p *player) release() {
	if i := p.IntN(len(p.objects)); p.objects[i].ID > contextID {
		p.show("release", p.objects[i].ID)
		p.stream.Release(p.objects[i].ID)
		p.objects = slices.Delete(p.objects, i, i+1)
	}
}

func (p *player) query() {
	source := p.objects[pick(p.inventor, 0, 1, p.IntN(len(p.objects)), p.IntN(len(p.objects)))].ID
	iid, id := p.iid(), p.mint()
	p.show("query "+d3d.InterfaceOf(&iid).String(), source, id)
	if ref, hr, err := p.stream.QueryInterface(dispatch.Query{Source: source, Minted: id, IID: &iid, Reuse: true}); err == nil && !hr.Failed() {
		p.adopt(ref.ID)
	}
}

func (p *player) show(what string, ids ...d3d.ID) {
	if *step {
		fmt.Printf("%s %#x\n", what, ids)
	}
}

// call invents a message, and learns from decoding it which of its ids are
// inputs, and of what type.
func (p *player) call(method *wire.Method) {
	target := p.choose(method.Interface())
	if target == nil {
		return
	}
	draft, m := method.New(), method.New()
	p.message(reflect.ValueOf(draft).Elem())
	body, err := p.coder.EncodeCommand(draft)
	if err != nil || p.coder.DecodeCommand(m, slices.Clone(body)) != nil {
		return
	}
	for _, in := range p.coder.Inputs {
		*in.Slot = 0
		if o := p.choose(in.Type); o != nil && !mayTakeHours(method, o) {
			*in.Slot = o.ID
		}
	}
	first := p.lastID + 1
	for _, out := range p.coder.Outputs {
		if out.Slot != nil && out.Minted != 0 {
			*out.Slot = p.mint()
		}
	}
	if *step {
		p.show(fmt.Sprintf("%s %.900s", method.Name, p.coder.CommandJSON(m)), target.ID)
	}
	if body, err = p.coder.EncodeCommand(m); err != nil {
		return
	}
	command := transport.Header{Type: method.Op, ObjectID: uint64(target.ID), Size: uint32(transport.HeaderSize + len(body))}.Append(nil)
	// An error would end a real context. Going on is harder on the checks.
	if _, err := p.stream.Execute(append(command, body...), nil); err != nil {
		p.show("fatal: " + err.Error())
	}
	for id := first; id <= p.lastID; id++ {
		p.adopt(id)
	}
}

// mayTakeHours reports an indirect call whose counts the GPU may have made up.
func mayTakeHours(method *wire.Method, o *dispatch.Object) bool {
	const written = d3d.D3D11_BIND_RENDER_TARGET | d3d.D3D11_BIND_UNORDERED_ACCESS | d3d.D3D11_BIND_STREAM_OUTPUT
	return strings.HasSuffix(method.Name, "Indirect") && o.Info.Resource.BindFlags&written != 0
}

// write does what the transport's UPDATE or MAP would.
func (p *player) write() {
	o, on := p.choose(d3d.ID3D11Resource), p.choose(d3d.ID3D11DeviceContext)
	if o == nil || !o.Type.Is(d3d.ID3D11Resource) || !on.Type.Is(d3d.ID3D11DeviceContext) {
		return
	}
	p.stream.Sync()
	context, resource, desc, index := com.Object(on.Ptr()), com.Object(o.Ptr()), &o.Info.Resource, p.index()
	if p.IntN(2) == 0 {
		how := d3d.D3D11_MAP(p.IntN(7))
		p.show(fmt.Sprint("map ", index, how), o.ID, on.ID)
		if m, hr := dxvk.Map(context, resource, desc, index, how, 0); !hr.Failed() {
			clear(m.Data)
			dxvk.Unmap(context, resource, index)
		}
		return
	}
	var box *layout.Box
	if p.IntN(2) == 0 {
		box = new(layout.Box(p.box()))
	}
	rowPitch, depthPitch := p.size()*16, p.size()*1024
	p.show(fmt.Sprint("update ", index, box, rowPitch, depthPitch), o.ID, on.ID)
	if u, err := check.Update(desc, index, box, rowPitch, depthPitch, uint64(len(p.fenced))); err == nil && !u.Box.Empty() {
		whole, _ := desc.Subresource(index)
		part, _ := whole.Crop(u.Box)
		data := p.fenced[uint64(len(p.fenced))-part.Span(rowPitch, depthPitch):]
		context.Call(d3d.SlotID3D11DeviceContext1_UpdateSubresource1, uintptr(resource), uintptr(index),
			uintptr(unsafe.Pointer(&u.Box)), uintptr(unsafe.Pointer(&data[0])), uintptr(rowPitch), uintptr(depthPitch), uintptr(u.Flags))
	}
}
