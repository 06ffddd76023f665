package d3d12

import (
	"errors"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch/check"
)

// A shader that reads a descriptor of the wrong kind, or one that was never written, gets nonsense from
// a GPU. A software driver crashes. So there, each list notes the descriptors that its shaders
// declare, and those that do not suit them become null when it is submitted. That cannot be known
// sooner, since a program may write descriptors after it has closed a list.

// tableRead is where a pipeline's shader finds one binding.
type tableRead struct {
	check.Binding
	parameter int
	offset    uint64
}

// descriptorRead is the same for one draw or dispatch.
type descriptorRead struct {
	check.Binding
	heap  *descriptorHeap
	index uint64
}

// noteReads comes before a draw or a dispatch.
func (l *list) noteReads(b *bindings) error {
	for _, r := range l.pipeline.reads {
		heap, handle := l.heaps[tableType(&b.signature.parameters[r.parameter])], b.tables[r.parameter]
		index := uint64(uint32(handle))/increment + r.offset
		if heap == nil || index >= uint64(heap.desc.NumDescriptors) {
			return errors.New("a shader reads a table that has no heap, or past the end of its heap")
		}
		if l.commands.reads == nil {
			l.commands.reads = map[descriptorRead]struct{}{}
		}
		if heap.desc.Type == viewHeap {
			l.commands.reads[descriptorRead{r.Binding, heap, index}] = struct{}{}
		}
	}
	return nil
}

// nullMisfits comes before each submission.
func (r *recording) nullMisfits() {
	if len(r.reads) == 0 {
		return
	}
	r.gpu.descriptors.Lock()
	defer r.gpu.descriptors.Unlock()
	for read := range r.reads {
		kind := map[d3d.D3D12_DESCRIPTOR_RANGE_TYPE]viewKind{
			d3d.D3D12_DESCRIPTOR_RANGE_TYPE_SRV: shaderView, d3d.D3D12_DESCRIPTOR_RANGE_TYPE_UAV: unorderedView,
		}[read.Type]
		slot := &read.heap.slots[read.index]
		if v := *slot; v == nil || v.kind != kind || v.resource.isBuffer() != read.Buffer || v.resource.shape.Samples > 1 != read.Multisampled {
			r.gpu.writeNull(kind, 0, read.heap.host.cpu+read.index*read.heap.host.increment)
			*slot = nil
		}
	}
}
