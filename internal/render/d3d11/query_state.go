package d3d11

import (
	"encoding/binary"
	"slices"
	"sync/atomic"

	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
)

// queryState is what a save must know of a query, and what it leaves to add to the query's result.
// A save has to end a query that has been begun, and a restored query has counted nothing.
type queryState struct {
	kind  d3d.D3D11_QUERY
	begun atomic.Bool
	// carried is the result up to the last save. It lasts until the query is issued anew.
	carried atomic.Pointer[[]byte]
	// registered is state.query, for the Ends between draws, which have no time for a look-up.
	registered atomic.Pointer[query]
}

func (q *queryState) withSlot() *query {
	if q == nil {
		return nil
	}
	return q.registered.Load()
}

// begin and end follow the calls on an immediate context. Both ignore nil.
func (q *queryState) begin() {
	if q != nil && q.kind != d3d.D3D11_QUERY_EVENT && q.kind != d3d.D3D11_QUERY_TIMESTAMP && !q.begun.Swap(true) {
		q.forget()
	}
}

func (q *queryState) end() {
	if q != nil && !q.begun.Swap(false) {
		q.forget()
	}
}

func (q *queryState) forget() {
	if q.carried.Load() != nil {
		q.carried.Store(nil)
	}
}

// adjust turns the library's result into the program's.
func (q *queryState) adjust(result []byte, d *gpuDevice) {
	if q == nil {
		return
	}
	carried, le := q.carried.Load(), binary.LittleEndian
	switch {
	case q.kind == d3d.D3D11_QUERY_TIMESTAMP && len(result) == 8 && carried == nil:
		le.PutUint64(result, le.Uint64(result)+d.timeShift.Load())
	case carried == nil || len(*carried) != len(result):
	case q.kind == d3d.D3D11_QUERY_TIMESTAMP || q.kind == d3d.D3D11_QUERY_TIMESTAMP_DISJOINT || q.kind == d3d.D3D11_QUERY_EVENT:
		copy(result, *carried)
	case slices.Contains(predicateKinds, q.kind):
		result[0] |= (*carried)[0]
	default:
		for at := 0; at+8 <= len(result); at += 8 {
			le.PutUint64(result[at:], le.Uint64(result[at:])+le.Uint64((*carried)[at:]))
		}
	}
}
