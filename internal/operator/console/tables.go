package console

import (
	"cmp"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/daemon/machine"
	"github.com/nereid-gpu/nereid/internal/qapi"
	"github.com/nereid-gpu/nereid/internal/text/bytesize"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
)

// A Table is rows of cells.
type Table [][]string

// String aligns the columns, and makes every cell harmless to a terminal.
func (t Table) String() string {
	var out strings.Builder
	w := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, row := range t {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(safetext.Escape(cell), "-")
		}
		_, _ = fmt.Fprintln(w, strings.Join(cells, "\t")) // A strings.Builder cannot fail.
	}
	_ = w.Flush()
	return out.String()
}

func table[T any](heading string, list []T, row func(T) []string) Table {
	t := Table{strings.Fields(heading)}
	for _, item := range list {
		t = append(t, row(item))
	}
	return t
}

func number[N int | uint32 | uint64](n N) string { return fmt.Sprint(n) }

// optional shows zero as an empty cell.
func optional[N int | uint32](n N) string {
	if n == 0 {
		return ""
	}
	return number(n)
}

func micros(us int64) string {
	d := time.Duration(us) * time.Microsecond
	switch {
	case d >= time.Second:
		d = d.Round(100 * time.Millisecond)
	case d >= time.Millisecond:
		d = d.Round(100 * time.Microsecond)
	}
	return d.String()
}

// Machines lists running devices.
func Machines(list []machine.Running) Table {
	return table("VM UID QMP", list, func(r machine.Running) []string { return []string{r.Name, number(r.UID), r.Socket} })
}

// CommandTable lists QMP commands.
func CommandTable(list []qapi.Command) Table {
	return table("COMMAND", list, func(c qapi.Command) []string { return []string{c.Name} })
}

// CapsetTable lists capability sets.
func CapsetTable(list []qapi.Capset) Table {
	return table("ID NAME PLUGIN WIRE-VERSION MAX-VERSION SIZE READS", list, func(s qapi.Capset) []string {
		return []string{number(s.ID), s.Name, s.Plugin, optional(s.WireVersion), number(s.MaxVersion), number(s.Size), number(s.Reads)}
	})
}

// ContextTable lists contexts.
func ContextTable(list []qapi.Context) Table {
	return table("ID NAME CAPSET STATE PID MEMORY FENCES CALLS FRAMES NOTE", list, func(c qapi.Context) []string {
		note := c.Cause
		if c.Tracing {
			note = "tracing"
		}
		if c.Gone {
			note = "gone since failing at " + time.UnixMicro(c.Ended).Format(time.DateTime) + ": " + note
		}
		return []string{
			number(c.ID), c.Name, capset.ID(c.Capset).String(), c.State, optional(c.PID), c.Memory.Rounded(),
			number(c.PendingFences), number(c.Calls), number(c.Frames), note,
		}
	})
}

// ResourceTable lists resources.
func ResourceTable(list []qapi.Resource) Table {
	return table("ID KIND SIZE PIXELS FORMAT BACKING MAPPED-AT CREATOR CONTEXTS", list, func(r qapi.Resource) []string {
		var pixels, at string
		if r.Width != 0 {
			pixels = fmt.Sprintf("%dx%d", r.Width, r.Height)
		}
		if r.Mapped {
			at = fmt.Sprintf("%#x", r.Offset)
		}
		return []string{
			number(r.ID), r.Kind, r.Size.Rounded(), pixels, optional(r.Format), r.Backing.Rounded(), at,
			optional(r.Creator), strings.ReplaceAll(strings.Trim(fmt.Sprint(r.Contexts), "[]"), " ", ","),
		}
	})
}

// FenceTable lists pending fences.
func FenceTable(list []qapi.Fence) Table {
	return table("ID CONTEXT TIMELINE AGE", list, func(f qapi.Fence) []string {
		timeline := "device"
		if f.Timeline >= 0 {
			timeline = number(f.Timeline)
		}
		return []string{number(f.ID), optional(f.Context), timeline, micros(f.Age)}
	})
}

// TraceTable says what a trace holds.
func TraceTable(t qapi.Trace) Table {
	if t.Context == 0 {
		return Table{{"No context started while recording, so " + t.Filename + " holds nothing. Start the program after trace-start."}}
	}
	return Members(t)
}

// Members shows one result with a row for each member, named as in its JSON.
func Members[T any](result T) Table {
	return appendMembers(nil, "", reflect.ValueOf(result))
}

func appendMembers(t Table, name string, v reflect.Value) Table {
	below := func(member string) string { return strings.TrimPrefix(name+"."+member, ".") }
	switch v = reflect.Indirect(v); {
	case !v.IsValid():
	case v.Kind() == reflect.Struct:
		for field, value := range v.Fields() {
			member, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			t = appendMembers(t, below(member), value)
		}
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			t = appendMembers(t, below(strconv.Itoa(i)), v.Index(i))
		}
	case v.Type() == reflect.TypeFor[bytesize.Size]():
		t = append(t, []string{name, bytesize.Size(v.Uint()).Rounded()})
	default:
		t = append(t, []string{name, fmt.Sprint(v)})
	}
	return t
}
