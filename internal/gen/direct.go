package main

import (
	"fmt"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
	"github.com/nereid-gpu/nereid/internal/neptune/batch"
)

// directDecoder writes the host's draw path for one method. The code accepts
// only what the general path would pass to the library unchanged.
type directDecoder struct {
	scope
	method *registry.Method
}

func emitDirect(f *file, m *registry.Method, own checks) {
	d := directDecoder{scope{f, m.Params, localName}, m}
	f.line("func direct%s(s *Stream, r *[maxRecord]uint64, b []byte) int {", m.GoName())
	if m.Interface.Name != "ID3D11DeviceContext" {
		d.giveUpIf("s.target.kind.rank() < %d", m.Interface.Rank)
	}
	d.read()
	for _, p := range m.Params {
		d.validate(p)
	}
	for _, c := range own {
		d.giveUpIf("%s != d3d.S_OK", c.call(m, "s.target.info", d.checkArgument))
	}
	d.record()
	f.line("}\n")
}

func (d directDecoder) giveUpIf(format string, args ...any) {
	d.file.line("if %s {\nreturn 0\n}", fmt.Sprintf(format, args...))
}

func headSize(p *registry.Field) int {
	if p.Shape == registry.Value {
		size, _ := typeLayout(p.Type)
		return max(size, 4)
	}
	return 8
}

func hasElements(p *registry.Field) bool {
	return p.Shape != registry.Value && p.Shape != registry.InObject
}

// read gives each parameter a variable: its value, its id, or the bytes of its
// elements beside their number. Between arrays, one test bounds all the reads.
func (d directDecoder) read() {
	params := d.method.Params
	var pending *registry.Field // an array whose elements are next
	for len(params) > 0 || pending != nil {
		n, size := 0, 0
		for n < len(params) && (n == 0 || !hasElements(params[n-1])) {
			size += headSize(params[n])
			n++
		}
		if pending != nil {
			d.takeElements(pending)
		}
		if n > 0 {
			d.giveUpIf("len(b) < %d", size)
		}
		pending = nil
		offset := 0
		for _, p := range params[:n] {
			d.readHead(p, fmt.Sprintf("b[%d:%d]", offset, offset+headSize(p)))
			if offset += headSize(p); hasElements(p) {
				pending = p
				d.file.line("b = b[%d:]", offset)
			}
		}
		params = params[n:]
	}
}

func (d directDecoder) readHead(p *registry.Field, at string) {
	name := localName(p)
	switch {
	case p.Shape == registry.Array:
		d.file.line("%sLen := length(%s)", name, at)
	case hasElements(p):
		d.file.line("%sLen := le.Uint64(%s)", name, at)
	case p.Shape == registry.InObject:
		d.file.line("%sID := le.Uint64(%s)", name, at)
	case isFloat(p):
		d.file.line("%s := floatAt(%s)", name, at)
	default:
		d.file.line("%s := %s(le.Uint%d(%s))", name, goName(p.Type), 8*headSize(p), at)
	}
}

func (d directDecoder) takeElements(p *registry.Field) {
	name, size := localName(p), pointerSize
	if p.Shape != registry.InObjects {
		size, _ = typeLayout(p.Type)
	}
	d.giveUpIf("%sLen > wire.MaxSlots || uint64(len(b)) < %[1]sLen*%d", name, size)
	d.file.line("%s := b[:%[1]sLen*%d]", name, size)
	if p != d.method.Params[len(d.method.Params)-1] {
		d.file.line("b = b[len(%s):]", name)
	}
}

// validate compares an array with its count, or resolves an object.
func (d directDecoder) validate(p *registry.Field) {
	name, null := localName(p), nullMeaning(d.method.FullName(), p)
	var want string
	switch p.Shape {
	case registry.Value:
		return
	case registry.InObject:
		i := p.Type.Interface
		d.file.line("%s := s.object(%[1]sID, %d, %d) // %s", name, i.Rank, i.Descendants, i.Name)
		if null == "wire.Required" {
			d.giveUpIf("%s == nil || %[1]sID == 0", name)
		} else {
			d.giveUpIf("%s == nil", name)
		}
		return
	case registry.Fixed, registry.Pointer:
		want = fmt.Sprint(max(p.Length, 1))
		if p.Optional {
			null = "wire.Nullable"
		}
	default:
		want = d.count(p.Count)
	}
	switch {
	case null == "wire.Nullable":
		d.giveUpIf("%sLen != %s && %[1]sLen != 0", name, want)
	case p.Shape == registry.InObjects && keepsSlots(d.method.FullName()):
		d.giveUpIf("%sLen != %s && (%[1]sLen != 0 || %[2]s != d3d.D3D11_KEEP_UNORDERED_ACCESS_VIEWS)", name, want)
	default:
		d.giveUpIf("%sLen != %s", name, want)
	}
}

func (d directDecoder) checkArgument(p *registry.Field) string {
	switch name := localName(p); p.Shape {
	case registry.Value:
		return name
	case registry.InObject:
		return name + ".info"
	case registry.Array:
		return fmt.Sprintf("elements[%s](%s)", goName(p.Type), name)
	default:
		return fmt.Sprintf("element[%s](%s)", strings.TrimPrefix(paramType(p), "*"), name)
	}
}

// record fills in the batch record, with its arrays of objects at the end.
func (d directDecoder) record() {
	shape, args := arguments(d.file, d.method, func(p *registry.Field) string {
		switch name := localName(p); {
		case isFloat(p):
			return name
		case p.Shape == registry.Value:
			return "uint64(" + name + ")"
		case p.Shape == registry.InObject:
			return name + ".ptr"
		case p.Shape == registry.InObjects:
			return "firstOrNull(" + name + "Ptrs)"
		default:
			return "firstOrNull(" + name + ")"
		}
	})
	words := fmt.Sprint(batch.Prefix + len(args))
	for _, p := range d.method.Params {
		if name, i := localName(p), p.Type.Interface; p.Shape == registry.InObjects {
			d.file.line("%sPtrs := r[%s:][:%[1]sLen] // %[3]s", name, words, i.Name)
			d.giveUpIf("!s.objects((*slots)(r[%s:]), %s, %d, %d)", words, name, i.Rank, i.Descendants)
			words += " + len(" + name + "Ptrs)"
		}
	}
	for i, arg := range args {
		d.file.line("r[%d] = %s", batch.Prefix+i, arg)
	}
	d.file.line("words := %s", words)
	d.file.line("r[0], r[1] = batch.Header(%#08x, %s, %d, words), s.target.ptr", d.method.Op, shape, d.method.Slot)
	d.file.line("return words")
}
