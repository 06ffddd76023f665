package d3d12

import (
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/render/d3d12/vkd3d"
	"github.com/nereid-gpu/nereid/internal/render/dispatch"
)

const (
	maxQueries = 1 << 20
	// queryCost is about what a query takes in the driver.
	queryCost = 128
)

// queryHeap is an ID3D12QueryHeap.
type queryHeap struct {
	object
	host   vkd3d.Object
	desc   d3d.D3D12_QUERY_HEAP_DESC
	stages queryStages
}

func (h *queryHeap) cost() uint64 { return uint64(h.desc.Count) * queryCost }

func (h *queryHeap) destroy() {
	h.host.Release()
	h.gpu.s.refund(h.cost())
}

// openQuery is one that a list has begun.
type openQuery struct {
	heap  *queryHeap
	kind  d3d.D3D12_QUERY_TYPE
	index uint32
}

func registerQueries(h *dispatch.Hooks) {
	on(h, (*device).createQueryHeap)
	records(h, inDirect|inCompute, (*list).beginQuery)
	records(h, forCopying, (*list).endQuery)
	records(h, forCopying, (*list).resolveQueries)
	records(h, inDirect|inCompute, func(l *list, in inputs, m *msg12.ID3D12GraphicsCommandList_SetPredication) error {
		buffer := input[*resource](in, m.Buffer)
		if buffer != nil && (m.AlignedBufferOffset%8 != 0 || !buffer.holds(m.AlignedBufferOffset, 8) || m.Operation > d3d.D3D12_PREDICATION_OP_NOT_EQUAL_ZERO) {
			return invalid("there is no predicate at offset %d with the operation %d", m.AlignedBufferOffset, m.Operation)
		}
		l.setPredicate(buffer, m.AlignedBufferOffset, m.Operation)
		return nil
	})
}

func (d *device) createQueryHeap(r request, m *msg12.ID3D12Device_CreateQueryHeap) (err error) {
	h := &queryHeap{desc: *m.Desc}
	if h.desc.Type == d3d.D3D12_QUERY_HEAP_TYPE_COPY_QUEUE_TIMESTAMP {
		h.desc.Type = d3d.D3D12_QUERY_HEAP_TYPE_TIMESTAMP
	}
	if h.desc.Type > d3d.D3D12_QUERY_HEAP_TYPE_SO_STATISTICS || h.desc.Count-1 >= maxQueries || h.desc.NodeMask > 1 {
		return invalid("no heap of queries is like %+v", h.desc)
	}
	if err := d.gpu.s.charge(h.cost()); err != nil {
		return err
	}
	h.stages.of = make([]queryStage, h.desc.Count)
	d.gpu.begin(h, d3d.ID3D12QueryHeap, d)
	f := new(vkd3d.Frame)
	if h.host, err = d.gpu.device.Create(f, d3d.SlotID3D12Device_CreateQueryHeap, d3d.ID3D12QueryHeap, vkd3d.Address(f, &h.desc)); err != nil {
		h.drop()
		return err
	}
	return r.give(h, m.Riid, m.Heap)
}

// resultSize checks that the heap has count queries of a kind from first on.
func (h *queryHeap) resultSize(kind d3d.D3D12_QUERY_TYPE, first, count uint32) (uint64, error) {
	wanted, size := d3d.D3D12_QUERY_HEAP_TYPE(d3d.D3D12_QUERY_HEAP_TYPE_SO_STATISTICS), sizeOf[d3d.D3D12_QUERY_DATA_SO_STATISTICS]()
	switch kind {
	case d3d.D3D12_QUERY_TYPE_OCCLUSION, d3d.D3D12_QUERY_TYPE_BINARY_OCCLUSION:
		wanted, size = d3d.D3D12_QUERY_HEAP_TYPE_OCCLUSION, 8
	case d3d.D3D12_QUERY_TYPE_TIMESTAMP:
		wanted, size = d3d.D3D12_QUERY_HEAP_TYPE_TIMESTAMP, 8
	case d3d.D3D12_QUERY_TYPE_PIPELINE_STATISTICS:
		wanted, size = d3d.D3D12_QUERY_HEAP_TYPE_PIPELINE_STATISTICS, sizeOf[d3d.D3D12_QUERY_DATA_PIPELINE_STATISTICS]()
	}
	if kind > d3d.D3D12_QUERY_TYPE_SO_STATISTICS_STREAM3 || h.desc.Type != wanted || uint64(first)+uint64(count) > uint64(h.desc.Count) {
		return 0, invalid("the heap %+v has no %d queries of type %d from %d on", h.desc, count, kind, first)
	}
	return uint64(size), nil
}

// isOpen reports whether the list has begun any of a range of queries.
func (l *list) isOpen(h *queryHeap, first, count uint32) bool {
	for q := range l.queries {
		if q.heap == h && q.index-first < count {
			return true
		}
	}
	return false
}

func (l *list) beginQuery(in inputs, m *msg12.ID3D12GraphicsCommandList_BeginQuery) error {
	const maxOpen = 64
	q := openQuery{input[*queryHeap](in, m.QueryHeap), m.Type, m.Index}
	if _, err := q.heap.resultSize(q.kind, q.index, 1); err != nil {
		return err
	}
	if q.kind == d3d.D3D12_QUERY_TYPE_TIMESTAMP || l.isOpen(q.heap, q.index, 1) || len(l.queries) == maxOpen ||
		l.kind != d3d.D3D12_COMMAND_LIST_TYPE_DIRECT && q.kind != d3d.D3D12_QUERY_TYPE_PIPELINE_STATISTICS {
		return invalid("query %d of type %d cannot begin here", q.index, q.kind)
	}
	if l.queries == nil {
		l.queries = map[openQuery]struct{}{}
	}
	l.queries[q] = struct{}{}
	l.commands.query(d3d.SlotID3D12GraphicsCommandList_BeginQuery, q)
	return nil
}

func (l *list) endQuery(in inputs, m *msg12.ID3D12GraphicsCommandList_EndQuery) error {
	q := openQuery{input[*queryHeap](in, m.QueryHeap), m.Type, m.Index}
	if _, err := q.heap.resultSize(q.kind, q.index, 1); err != nil {
		return err
	}
	if _, open := l.queries[q]; !open && q.kind != d3d.D3D12_QUERY_TYPE_TIMESTAMP {
		return invalid("query %d has not begun", q.index)
	}
	delete(l.queries, q)
	l.commands.query(d3d.SlotID3D12GraphicsCommandList_EndQuery, q)
	return nil
}

// endQueries lets the library close a list that has failed.
func (l *list) endQueries() {
	for q := range l.queries {
		l.commands.query(d3d.SlotID3D12GraphicsCommandList_EndQuery, q)
	}
	l.queries = nil
}

func (r *recording) query(slot int, q openQuery) {
	r.call(slot, uint64(q.heap.host), uint64(q.kind), uint64(q.index))
	if slot == d3d.SlotID3D12GraphicsCommandList_EndQuery {
		r.useQueries(q.heap, false, q.index, 1)
	}
}

func (l *list) resolveQueries(in inputs, m *msg12.ID3D12GraphicsCommandList_ResolveQueryData) error {
	h, to, offset := input[*queryHeap](in, m.QueryHeap), input[*resource](in, m.DestinationBuffer), m.AlignedDestinationBufferOffset
	size, err := h.resultSize(m.Type, m.StartIndex, m.NumQueries)
	if err != nil || m.NumQueries == 0 {
		return err
	}
	if offset%8 != 0 || !to.holds(offset, size*uint64(m.NumQueries)) || l.isOpen(h, m.StartIndex, m.NumQueries) {
		return invalid("%d results do not fit at offset %d, or one's query has not ended", m.NumQueries, offset)
	}
	l.commands.call(d3d.SlotID3D12GraphicsCommandList_ResolveQueryData, uint64(h.host), uint64(m.Type), uint64(m.StartIndex), uint64(m.NumQueries), uint64(to.host), offset)
	l.commands.useQueries(h, true, m.StartIndex, m.NumQueries)
	return nil
}

// setPredicate takes nil for none.
func (l *list) setPredicate(buffer *resource, offset uint64, operation d3d.D3D12_PREDICATION_OP) {
	if buffer != nil {
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_SetPredication, uint64(buffer.host), offset, uint64(operation))
	} else if l.predicated {
		l.commands.call(d3d.SlotID3D12GraphicsCommandList_SetPredication, 0, 0, 0)
	}
	l.predicated = buffer != nil
}
