package device

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/nereid-gpu/nereid/capset"
	"github.com/nereid-gpu/nereid/internal/proto/virtiogpu"
	"github.com/nereid-gpu/nereid/internal/text/safetext"
	"github.com/nereid-gpu/nereid/renderer"
)

// suspectReads is how many reads of the Neptune capset, with no renderer started,
// point to a driver that dislikes it. A driver that likes it reads it twice.
const suspectReads = 4

// Linux drops every capability set if one has an id over maxCapsetID. It keeps the
// ids in a mask that it builds with a 32-bit shift, which is wrong past safeCapsetID.
const (
	maxCapsetID  = 63
	safeCapsetID = 30
)

// maxOpening bounds the starts of one plugin that are under way. A guest can make
// and end contexts far faster than processes start, and each start holds descriptors.
const maxOpening = 4

// A plugin is a renderer program, and those of its processes that no single
// context owns.
type plugin struct {
	renderer.Plugin
	name    string
	shared  *link // serves all contexts, unless it wants a process for each
	copier  *link
	ending  *ending       // of the last shared link, while that lasts
	opening chan struct{} // holds a token for each start
}

func (p *plugin) has(flag renderer.Flags) bool { return p.Hello.Flags&flag != 0 }

func (p *plugin) stop(why error) {
	for _, l := range []*link{p.shared, p.copier} {
		if l != nil {
			l.fail(ContextKilled, why)
		}
	}
}

// callName explains a number from a status page.
func (p *plugin) callName(call uint32) string {
	if i := slices.IndexFunc(p.Hello.CallNames, func(n renderer.CallName) bool { return n.Call == call }); i >= 0 && call != 0 {
		return safetext.Escape(p.Hello.CallNames[i].Name)
	}
	if call == 0 {
		return ""
	}
	return fmt.Sprintf("%#x", call)
}

// served is a capability set, and who serves it.
type served struct {
	capset.Set
	plugin *plugin // nil for the device's own copier
	eager  uint64  // see renderer.Capset.EagerTimelines
	reads  uint64
}

func (d *Device) addPlugins(plugins []renderer.Plugin) error {
	for _, given := range plugins {
		p := &plugin{Plugin: given, name: safetext.Escape(given.Hello.Name), opening: make(chan struct{}, maxOpening)}
		d.plugins = append(d.plugins, p)
		for _, set := range p.Hello.Capsets {
			id := capset.ID(set.ID)
			if id == 0 || set.ID > maxCapsetID || len(set.Data) > capset.MaxSize {
				return fmt.Errorf("plugin %s announces capset %d with %d bytes; the most is %d bytes, and ids are 1 to %d, "+
					"since Linux drops all capsets if one has a higher id", p.name, id, len(set.Data), capset.MaxSize, maxCapsetID)
			}
			if id > safeCapsetID {
				d.log.Warn(fmt.Sprintf("Linux guests may list this capset under a wrong id; the plugin should use one up to %d", safeCapsetID), "plugin", p.name, "capset", set.ID)
			}
			if other := d.capset(id); other != nil {
				return fmt.Errorf("plugins %s and %s both serve capset %d (%v); leave one out", other.plugin.name, p.name, id, id)
			}
			d.capsets = append(d.capsets, &served{
				Set: capset.Set{ID: id, MaxVersion: set.MaxVersion, Data: set.Data}, plugin: p, eager: set.EagerTimelines,
			})
		}
	}
	if d.capset(capset.Virgl2) == nil {
		d.capsets = append(d.capsets, &served{Set: capset.NoOpenGL(), eager: ^uint64(0)})
	}
	slices.SortFunc(d.capsets, func(a, b *served) int { return cmp.Compare(a.ID, b.ID) })
	return d.findKeeper()
}

func (d *Device) capset(id capset.ID) *served {
	for _, s := range d.capsets {
		if s.ID == id {
			return s
		}
	}
	return nil
}

func (d *Device) getCapsetInfo(r *request, m virtiogpu.GetCapsetInfo) error {
	if uint64(m.CapsetIndex) >= uint64(len(d.capsets)) {
		return invalid(fmt.Sprintf("capset index %d is beyond the %d there are", m.CapsetIndex, len(d.capsets)))
	}
	s := d.capsets[m.CapsetIndex]
	r.answer(virtiogpu.OKCapsetInfo)
	r.reply = virtiogpu.Append(r.reply, virtiogpu.CapsetInfo{CapsetID: uint32(s.ID), MaxVersion: s.MaxVersion, MaxSize: uint32(len(s.Data))})
	return r.needRoom(virtiogpu.Size[virtiogpu.CapsetInfo]())
}

func (d *Device) getCapset(r *request, m virtiogpu.GetCapset) error {
	s := d.capset(capset.ID(m.CapsetID))
	if s == nil || m.Version > s.MaxVersion {
		return invalid(fmt.Sprintf("version %d of capset %d is not served", m.Version, m.CapsetID))
	}
	s.reads++
	if s.ID == capset.Neptune && !d.rendered && !d.off3D {
		if d.unusedReads++; d.unusedReads == suspectReads {
			// Programs that start together all read it before any opens a ring.
			d.clock.AfterFunc(d.limits.HangTimeout, func() { d.suggestWireVersion(s) })
		}
	}
	r.answer(virtiogpu.OKCapset)
	r.reply = append(r.reply, s.Data...)
	if d.off3D {
		clear(r.reply[virtiogpu.HeaderSize:])
	}
	return r.needRoom(len(s.Data))
}

// suggestWireVersion explains the only sign of a driver that wants another wire
// version: it reads the capset for each program, and gives up.
func (d *Device) suggestWireVersion(s *served) {
	d.mu.Lock()
	defer d.mu.Unlock()
	caps, err := capset.ParseNeptune(s.Data)
	if err != nil || d.closed || d.rendered || d.unusedReads < suspectReads {
		return
	}
	other := 1
	if caps.WireVersion == 1 {
		other = 2
	}
	d.log.Warn(fmt.Sprintf("the guest reads the Neptune capset again and again but never opens a ring; "+
		"its driver probably wants the other wire version, so try --wire-version=%d", other), "wire_version", caps.WireVersion)
}
