package device

import (
	"cmp"
	"iter"
	"math"
	"slices"
	"time"
)

// Info describes the device.
func (d *Device) Info() Info {
	d.mu.Lock()
	defer d.mu.Unlock()
	info := Info{
		Paused: d.paused, HostMemory: d.cfg.HostMemory, Mapped: d.window.Used(), Memory: d.usage().memory,
		RefreshRate: d.cfg.RefreshRate, Contexts: len(d.contexts), Resources: len(d.resources),
		Outputs: make([]OutputInfo, len(d.scanouts)), Renderers: len(d.running), BlobFiles: d.account.files, Off3D: d.off3D,
		LossySave: d.lossySave, SaveBlockers: d.saveBlockers(nil), SaveError: d.saveError,
	}
	for i, out := range d.scanouts {
		if out.resource != nil {
			info.Outputs[i] = OutputInfo{Resource: out.resource.id, Width: out.rect.Dx(), Height: out.rect.Dy()}
		}
	}
	return info
}

// Capsets lists the capability sets by id.
func (d *Device) Capsets() []CapsetInfo {
	d.mu.Lock()
	defer d.mu.Unlock()
	list := make([]CapsetInfo, len(d.capsets))
	for i, s := range d.capsets {
		list[i] = CapsetInfo{Set: s.Set, Plugin: "builtin", Reads: s.reads}
		list[i].Data = slices.Clone(s.Data)
		if s.plugin != nil {
			list[i].Plugin = s.plugin.name
		}
	}
	return list
}

// Contexts lists the contexts by id.
func (d *Device) Contexts() []ContextInfo {
	d.mu.Lock()
	list := make([]ContextInfo, 0, len(d.contexts))
	for _, c := range d.contexts {
		list = append(list, d.describeContext(c))
	}
	d.mu.Unlock()
	slices.SortFunc(list, func(a, b ContextInfo) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

func (d *Device) describeContext(c *context) ContextInfo {
	used := d.usageOf(c)
	info := ContextInfo{
		ID: c.id, Name: c.name, Capset: c.set.ID, State: c.state, Cause: c.cause, Created: c.created,
		Memory: used.memory, Resources: len(c.attached), Objects: used.objects, Rings: uint64(len(c.marks)),
		Calls: c.calls, Frames: c.frames, GPUTime: c.gpuTime, Tracing: d.tracing(c),
		Signal: c.signal, LastCall: c.lastCall, Ended: c.at,
	}
	if c.link != nil {
		info.PID, info.Calls, info.Frames = c.link.pid, c.status.Calls.Load(), max(c.frames, c.status.Frames.Load())
		info.GPUTime = time.Duration(c.status.GPUTime.Load())
	}
	d.replies.mu.Lock()
	defer d.replies.mu.Unlock()
	info.PendingFences, info.FenceLatency = len(c.fences.waiting), c.fences.latency.summary()
	return info
}

// Resources lists the resources by id.
func (d *Device) Resources() []ResourceInfo { return d.ResourcesAfter(0, math.MaxInt) }

// ResourcesAfter lists, by id, the first n resources whose ids are above after.
// The guest's commands run meanwhile, so a long list is not of one moment.
func (d *Device) ResourcesAfter(after uint32, n int) []ResourceInfo {
	const chunk = 128 // listed in one hold of the lock
	list := []ResourceInfo{}
	for len(list) < n {
		want, had := min(n-len(list), chunk), len(list)
		list = slices.Grow(list, want)
		d.mu.Lock()
		for id := range d.resourceIDsFrom(after) {
			if len(list) == had+want {
				break
			}
			if id > after {
				list, after = append(list, d.resources[id].info()), id
			}
		}
		d.mu.Unlock()
		if len(list) < had+want {
			break
		}
	}
	return list
}

func (d *Device) resourceIDsFrom(first uint32) iter.Seq[uint32] {
	return func(yield func(uint32) bool) { d.resourceIDs.AscendGreaterOrEqual(first, yield) }
}

func (res *resource) info() ResourceInfo {
	info := ResourceInfo{ID: res.id, Kind: res.kind, Size: res.size, Width: res.layout.width, Height: res.layout.height, Format: res.layout.format}
	for c := range res.contexts {
		info.Contexts = append(info.Contexts, c.id)
	}
	slices.Sort(info.Contexts)
	if res.creator != nil {
		info.Creator = res.creator.id
	}
	if res.backing != nil {
		info.Backing = res.backing.size
	}
	if res.mapping != nil {
		info.Mapped, info.Offset = true, res.mapping.offset
	}
	return info
}

// Stats returns the counters.
func (d *Device) Stats() Stats {
	d.mu.Lock()
	stats := d.stats
	d.mu.Unlock()
	stats.PendingFences = len(d.Fences())

	d.replies.mu.Lock()
	stats.Fences, stats.FenceLatency = d.replies.fences, d.replies.latency.summary()
	d.replies.mu.Unlock()

	d.screen.mu.Lock()
	defer d.screen.mu.Unlock()
	stats.FramesSent, stats.BytesSent = d.screen.frames, d.screen.bytes
	return stats
}
