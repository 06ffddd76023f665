package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/nereid-gpu/nereid/internal/gen/registry"
)

// thunkWriter writes the Go half of package native's thunks: each turns a call's
// words into typed arguments, for a proxy or for a function written by hand.
type thunkWriter struct {
	groups slotGroups
}

// emitThunks writes package native's thunks and vtables. A method's number is
// its place among the methods, after IUnknown's.
func emitThunks(out *output, reg *registry.Registry) {
	methods := slices.DeleteFunc(slices.Clone(reg.Methods), func(m *registry.Method) bool { return !hasThunk(m) })
	var w thunkWriter
	fileOf := familyFiles(out, "native")
	list := out.goFile("native", "thunks")
	list.line("var thunks = [...]thunk{")
	for _, name := range unknownMethods {
		list.line("{%q, (*call).%s, local},", "IUnknown."+name, lowerFirst(name))
	}
	for _, m := range methods {
		if m.Interface.Is("ID3D11Multithread") {
			list.line("{name: %q}, // C serves every call.", m.FullName())
			continue
		}
		list.line("{%q, thunk%s, %s},", m.FullName(), m.GoName(), thunkKind(m))
		f := fileOf(m)
		f.line("func thunk%s(c *call) word {", m.GoName())
		w.body(f, m)
		f.line("}\n")
	}
	list.line("{name: %q},", ownCalls[0])
	for _, name := range ownCalls[1:] {
		list.line("{%q, (*call).%s, local},", name, lowerFirst(name))
	}
	list.line("}\n")
	w.groups.emitGo(list)

	emitMethodNumbers(out, reg, methods, &w.groups)
	emitEncoders(out, methods, &w.groups)
	emitVtables(out, reg, methods)
}

func lowerFirst(name string) string { return strings.ToLower(name[:1]) + name[1:] }

func (w *thunkWriter) body(f *file, m *registry.Method) {
	if function := functionIn(byWords, m); function != "" {
		f.line("return %s()", function)
		return
	}
	function := byHandFunction(m)
	if function == "" && !forwardable(m) {
		f.line("return c.unsupported()")
		return
	}
	declareArguments(f, m, function != "")
	var kept []string
	if function == "" && m.ReturnsStatus() && !m.D3D12 {
		kept = guardOutputs(f, m)
	}
	var args []string
	for _, p := range m.Params {
		switch {
		case p.Shape == registry.Omitted && function == "":
		case function != "":
			args = append(args, localName(p))
		default:
			args = append(args, wireArgument(m, p))
		}
	}
	switch {
	case creators[function] != nil:
		args = slices.Concat([]string{"c"}, args, []string{goName(m.Params[len(m.Params)-1].Type), "c.device()." + m.Name})
	case function != "":
	case m.Interface == nil:
		function, args = "proxy."+m.Name, append([]string{"c"}, args...)
	default:
		function = fmt.Sprintf("proxy.As%s(c, c.id).%s", m.Interface.Name, m.Name)
	}
	w.answerInGuest(f, m)
	emitJudge(f, m)
	if iid := resultIID(m); iid != "" {
		f.line("if !known(%s, %s) {\nreturn word(d3d.E_NOINTERFACE)\n}", iid, localName(m.Params[slices.IndexFunc(m.Params, (*registry.Field).IsResult)]))
	}
	expression := function + "(" + strings.Join(args, ", ") + ")"
	switch {
	case m.Return.Kind == registry.Void:
		f.line("%s", expression)
		w.recall(f, m)
		f.line("return 0")
	case m.Return.Kind == registry.Float:
		f.line("return floatWord(%s)", expression)
	case returnsStruct(m):
		f.line("%s", storeResult(m, expression))
	case kept != nil:
		f.line("hr := %s\nif hr == d3d.E_INVALIDARG {", expression)
		for _, name := range kept {
			f.line("store(%s, %[1]sBefore)", name)
		}
		f.line("}\nreturn c.status(hr)")
	case m.ReturnsStatus():
		f.line("return c.status(%s)", expression)
	default:
		f.line("return word(%s)", expression)
	}
}

// answersByStatus are the methods that DXVK lets a program call with no output,
// although the registry requires one.
var answersByStatus = patterns{"ID3D11Device.CheckFormatSupport"}

// guardOutputs does what the wire cannot, since a command does not say that an output
// is NULL and a reply always has a value for it. It refuses a call that lacks a required
// output, and saves those that a refused call must leave alone. It returns their names.
func guardOutputs(f *file, m *registry.Method) (kept []string) {
	for _, p := range m.Params {
		name := localName(p)
		switch {
		case p.Shape == registry.OutObject:
			if !p.Optional && m.Interface.Is("IDXGIObject") {
				f.line("if %s == nil {\nreturn word(d3d.DXGI_ERROR_INVALID_CALL)\n}", name)
			}
		case p.Out && !p.In && p.Depth == 1 && p.Count == "" && p.Shape != registry.Omitted:
			if !p.Optional && !answersByStatus.has(m.FullName()) {
				f.line("if %s == nil {\nreturn word(d3d.E_INVALIDARG)\n}", name)
			}
			f.line("%sBefore := wire.At(%[1]s)", name)
			kept = append(kept, name)
		}
	}
	return kept
}

// declareArguments names each argument. Arrays come last, since they need their counts.
func declareArguments(f *file, m *registry.Method, byHand bool) {
	s := scope{f, m.Params, localName}
	var arrays []string
	for i, p := range m.Params {
		at, name := fmt.Sprintf("c.args[%d]", i), localName(p)
		switch {
		case p.Shape == registry.Omitted && !byHand:
		case p.Shape == registry.InObject:
			f.line("%s := address(%s)", name, at)
		case p.Shape == registry.OutObject:
			f.line("%s := pointer[address](%s)", name, at)
		case p.Shape == registry.InObjects || p.Shape == registry.OutObjects:
			arrays = append(arrays, fmt.Sprintf("%s := array[address](%s, %s)", name, at, s.count(p.Count)))
		case p.Shape == registry.Blob, p.Shape == registry.Array && p.Type.Name != "D3D11_SUBRESOURCE_DATA":
			arrays = append(arrays, fmt.Sprintf("%s := array[%s](%s, %s)", name, goName(p.Type), at, s.count(p.Count)))
		case p.Shape == registry.Fixed:
			f.line("%s := pointer[%s](%s)", name, memberType(p), at)
		case p.Depth > 0:
			f.line("%s := pointer[%s](%s)", name, goName(p.Type), at)
		case p.Type.Kind == registry.Float || p.Type.Kind == registry.Struct:
			f.line("%s := value[%s](%s)", name, goName(p.Type), at)
		default:
			f.line("%s := %s(%s)", name, goName(p.Type), at)
		}
	}
	for _, line := range arrays {
		f.line("%s", line)
	}
}

// wireArgument turns an argument into what a proxy takes.
func wireArgument(m *registry.Method, p *registry.Field) string {
	name, of := localName(p), "d3d.IUnknown"
	if p.Type.Kind == registry.Object {
		of = goName(p.Type)
	} else if iid := resultIID(m); iid != "" && p.IsResult() {
		of = "d3d.InterfaceOf(" + iid + ")"
	}
	switch {
	case p.Shape == registry.InObject:
		return fmt.Sprintf("c.in(%s, %s)", name, of)
	case p.Shape == registry.InObjects:
		return fmt.Sprintf("c.ins(%s, %s)", name, of)
	case p.Shape == registry.OutObject:
		return fmt.Sprintf("c.out(%s, %s)", name, of)
	case p.Shape == registry.OutObjects:
		return fmt.Sprintf("c.outs(%s, %s)", name, of)
	case p.Event && strings.HasPrefix(m.Name, "Register"):
		return "unarmed(" + name + ")"
	case p.Event:
		return "c.event(" + name + ")"
	}
	return name
}

// resultIID names the parameter that gives the interface of a void** result, if there is one.
func resultIID(m *registry.Method) string {
	if m.Any(func(p *registry.Field) bool { return p.Shape == registry.OutObject && p.Type.Kind != registry.Object }) {
		for _, p := range slices.Backward(m.Params) {
			if p.Type.Kind == registry.GUID && p.In {
				return localName(p)
			}
		}
	}
	return ""
}

// answerInGuest lets a getter of a context's slots return early where the guest knows what they hold.
func (w *thunkWriter) answerInGuest(f *file, m *registry.Method) {
	var ranges []string
	for _, b := range w.groups.bindings(m) {
		if b.param.IsResult() {
			ranges = append(ranges, b.inGo())
		}
	}
	for _, rule := range slotGetters {
		if ranges != nil && rule.methods.has(m.Name) {
			args := ranges
			for _, p := range m.Params {
				if p.Out && !p.IsResult() {
					args = append(args, localName(p))
				}
			}
			f.line("if c.%s(%s) {\nreturn 0\n}", rule.function, strings.Join(args, ", "))
			return
		}
	}
}

// recall follows a getter that the host has answered.
func (w *thunkWriter) recall(f *file, m *registry.Method) {
	for _, b := range w.groups.bindings(m) {
		if b.param.IsResult() {
			f.line("c.recall(%s)", b.inGo())
		}
	}
}

// forwardable reports whether a method's proxy can do all that the method must.
func forwardable(m *registry.Method) bool {
	return m.Sent() && !onlyV1.has(m.FullName()) && !withoutHost.has(m.FullName()) && !m.Any(func(p *registry.Field) bool {
		switch p.Shape {
		case registry.Stop, registry.Unsized, registry.Address, registry.Indirect, registry.Strings:
			return true
		}
		return !m.D3D12 && slices.ContainsFunc(registry.Members(p.Type.Fields), func(f *registry.Field) bool { return f.Type.Kind == registry.Object })
	})
}
