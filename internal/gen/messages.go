package main

import (
	"fmt"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// family names the file in which a method's code goes.
func family(m *registry.Method) string {
	switch name := m.FullName(); {
	case m.D3D12:
		return "d3d12"
	case strings.Contains(name, "DXGI"):
		return "dxgi"
	case m.Interface.Is("ID3D11DeviceContext"):
		return "context"
	case m.Interface.Is("ID3D11Device"):
		return "device"
	case strings.HasPrefix(name, "ID3D11Video"):
		return "video"
	}
	return "d3d11"
}

// familyFiles returns a function that gives each method its file in a package.
func familyFiles(out *output, pkg string) func(*registry.Method) *file {
	files := map[string]*file{}
	return func(m *registry.Method) *file {
		name := family(m)
		if files[name] == nil {
			files[name] = out.goFile(pkg, name)
		}
		return files[name]
	}
}

// emitMessages writes package msg, or for D3D12 package msg12.
func emitMessages(out *output, reg *registry.Registry, pkg string, d3d12 bool) {
	w := &walkers{structs: out.goFile(pkg, "structs"), all: reg.Types}
	fileOf := familyFiles(out, pkg)
	list := out.goFile(pkg, "methods")
	list.line("// Methods lists the messages of this package.\nvar Methods = []wire.Method{")
	for _, m := range reg.Methods {
		if m.D3D12 != d3d12 || !m.Sent() {
			continue
		}
		list.line("{Name: %q, Op: %#08x, %sNew: func() wire.Message { return new(%s) }},", m.FullName(), m.Op, traits(m), m.GoName())
		f := fileOf(m)
		f.line("type %s struct {", m.GoName())
		for _, p := range carried(m) {
			f.line("%s %s", p.GoName, paramType(p))
		}
		if m.Return.Kind != registry.Void {
			f.line("Ret %s", goName(m.Return))
		}
		f.line("}\n\nfunc (*%s) Op() transport.Type { return %#08x }\n", m.GoName(), m.Op)
		b := body{walkers: w, owner: m.FullName(), scope: scope{f, m.Params, selector("m")}}
		b.command(m)
		b.reply(m)
	}
	list.line("}")
	w.emitStructs()
}

func traits(m *registry.Method) string {
	var names []string
	if m.Waits() {
		names = append(names, "wire.Waits")
	}
	if m.Canonical() {
		names = append(names, "wire.Canonical")
	}
	if onlyV1.has(m.FullName()) {
		names = append(names, "wire.OnlyV1")
	}
	if names == nil {
		return ""
	}
	return "Traits: " + strings.Join(names, " | ") + ", "
}

func (b *body) command(m *registry.Method) {
	b.file.line("func (m *%s) Command(c *wire.Coder) {", m.GoName())
	for _, p := range m.Params {
		switch {
		case p.In || p.IsResult():
			b.input(p, b.spell(p))
		case b.owner == featureSupport && p.Shape == registry.Blob:
			b.file.line("wire.FeatureData(c, %q, &%s, %s)", p.Name, b.spell(p), b.count(p.Count))
			b.covers(p, b.spell(p), "wire.Nullable")
		}
	}
	b.finish()
	b.file.line("}\n")
}

func (b *body) reply(m *registry.Method) {
	b.file.line("func (m *%s) Reply(c *wire.Coder) {", m.GoName())
	switch ret := m.Return; {
	case m.ReturnsStatus():
		b.file.line("wire.ReturnStatus(c, &m.Ret)")
	case ret.Kind == registry.Void:
		b.file.line("wire.ReturnNothing(c)")
	case ret.Kind == registry.Float:
		b.file.line("wire.ReturnFloat(c, &m.Ret)")
	case ret.Kind == registry.Struct || ret.Size == 8:
		b.file.line("wire.ReturnNothing(c)")
		fallthrough
	default:
		b.file.line(`%s(c, "ret", &m.Ret)`, b.of(ret))
	}
	for _, p := range m.Params {
		if p.Out && p.Shape == registry.Stop {
			break
		}
		if p.Out && (!p.IsResult() || m.Canonical()) {
			b.output(p)
		}
	}
	b.file.line("}\n")
}

func (b *body) output(p *registry.Field) {
	at := b.spell(p)
	switch p.Shape {
	case registry.OutObject:
		b.file.line("wire.ObjectRef(c, %q)", p.Name)
	case registry.OutObjects:
		b.file.line("wire.ObjectRefs(c, %q, %s)", p.Name, at)
	case registry.OutHandle:
		b.file.line("wire.OutHandle(c, %q, &%s)", p.Name, at)
	case registry.Address:
		b.file.line("wire.Out(c, %q, &%s, wire.Int)", p.Name, at)
	case registry.Array:
		b.file.line("wire.OutArray(c, %q, &%s, %s, %s)", p.Name, at, b.extent(p), b.of(p.Type))
	case registry.Blob:
		b.file.line("wire.OutBlob(c, %q, &%s, %s)", p.Name, at, b.extent(p))
	case registry.Pointer:
		if !p.In {
			b.file.line("wire.Out(c, %q, &%s, %s)", p.Name, at, b.of(p.Type))
			return
		}
		fallthrough
	default:
		b.input(p, at)
	}
}

func (b *body) extent(p *registry.Field) string {
	room := b.count(p.Count)
	used := room
	if p.CountOut != "" {
		used = "c.Succeeded(" + b.count(p.CountOut) + ")"
	}
	return fmt.Sprintf("wire.Extent{Room: %s, Used: %s, Optional: %t}", room, used, p.Optional)
}
