package registry

import (
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
)

// fields resolves the members of owner, or the parameters of a method.
func (l *loader) fields(entries []entry, owner *Type, params bool) []*Field {
	var fields []*Field
	for _, e := range entries {
		f := &Field{
			Name: e.Name, Type: l.fieldType(e, owner), Depth: e.Indirection, Optional: e.Optional,
			In: !params || e.Input == nil || *e.Input, Out: params && e.Output, Event: e.Handle == "event",
			CountOut: e.CountOutput, Condition: text(e.Condition), Bits: e.Bitwidth,
		}
		f.Count = countExpression(e.Count)
		f.Shape = shapeOf(f, e.Handle)
		if f.Shape == Fixed {
			f.Length = l.product(f.Count)
		}
		fields = append(fields, f)
	}
	return fields
}

// text returns a JSON string's content, or any other value as it is written.
func text(raw json.RawMessage) string {
	var s string
	if json.Unmarshal(raw, &s) != nil {
		return string(raw)
	}
	return s
}

func (l *loader) fieldType(e entry, owner *Type) *Type {
	var nested entry
	if json.Unmarshal(e.Type, &nested) != nil {
		return l.typeNamed(text(e.Type))
	}
	t := &Type{Name: owner.Name, D3D12: owner.D3D12}
	if e.Name != "" {
		t.Name += "_" + e.Name
		l.Types = append(l.Types, t)
	}
	l.fill(t, nested)
	nameFields(Members(t.Fields))
	return t
}

// countExpression reduces the forms of a count to one C expression.
func countExpression(raw json.RawMessage) string {
	count := text(raw)
	if strings.HasPrefix(count, "[") {
		return strings.ReplaceAll(strings.Trim(count, "[]"), ",", "*")
	}
	if inner, ok := strings.CutPrefix(count, "_Inexpressible_("); ok {
		return strings.TrimSuffix(inner, ")")
	}
	return count
}

// product evaluates the size of a fixed array.
func (l *loader) product(count string) int {
	size := 1
	for factor := range strings.SplitSeq(count, "*") {
		if e, ok := l.entries[factor]; ok {
			factor = e.Value.String()
		}
		n, err := strconv.Atoi(factor)
		if err != nil {
			l.failf("array size %q is not a constant", count)
		}
		size *= n
	}
	return size
}

func shapeOf(f *Field, handle string) Shape {
	kind, counted := f.Type.Kind, f.Count != ""
	switch {
	case f.Name == "":
		return Inline
	case kind == Opaque || kind == Void && !counted && handle == "":
		if f.Optional {
			return Omitted
		}
		return Stop
	case handle == "com" || kind == Object:
		return objectShape(f)
	case kind == Handle && f.Depth == 1:
		return OutHandle
	case f.Depth == 0 && counted:
		return Fixed
	case f.Depth == 0:
		return Value
	case counted:
		return countedShape(f)
	case f.Depth > 1:
		return Stop
	case kind == Char || kind == WideChar:
		return String
	}
	return Pointer
}

func objectShape(f *Field) Shape {
	result, many := f.Depth == 2 && f.Out && !f.In, f.Depth == 2 && f.Count != ""
	switch {
	case result && many:
		return OutObjects
	case result:
		return OutObject
	case many:
		return InObjects
	}
	return InObject
}

func countedShape(f *Field) Shape {
	unknown := strings.HasPrefix(f.Count, `"`)
	switch kind := f.Type.Kind; {
	case unknown && f.Depth == 2:
		return Address
	case unknown:
		return Unsized
	case kind == Void:
		return Blob
	case f.Depth == 1:
		return Array
	case kind == WideChar:
		return Strings
	case kind == Struct:
		return Indirect
	}
	return Unsized
}

var hungarian = regexp.MustCompile(`^(ppv|pp|pv|p|lp)[A-Z]`)

// exported capitalizes a name. A matrix's element _12 becomes M12.
func exported(name string) string {
	return strings.Replace(strings.ToUpper(name[:1]), "_", "M", 1) + name[1:]
}

// nameFields gives siblings their Go names. The prefix that marks a pointer is
// dropped unless that would give two of them one name.
func nameFields(fields []*Field) {
	uses := map[string]int{}
	for _, f := range fields {
		f.GoName = exported(f.Name)
		if prefix := hungarian.FindString(f.Name); prefix != "" {
			f.GoName = f.Name[len(prefix)-1:]
		}
		uses[f.GoName]++
	}
	for _, f := range fields {
		if uses[f.GoName] > 1 {
			f.GoName = exported(f.Name)
		}
	}
}
