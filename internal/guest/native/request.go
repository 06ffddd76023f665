package native

import (
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// request is work for the C half, laid out as struct nereid_request.
type request struct {
	kind word
	args [3]word
}

// requests wait here until the call that made them returns. They are filed by thread, since an
// object can be freed far from any *call, and a call from C stays on its caller's thread.
var requests struct {
	count atomic.Int32

	mu       sync.Mutex
	byThread map[int][]request
}

// handBack makes the C half carry out a request on the calling thread, before the program's call
// returns. A thread's requests keep their order. Only code that serves a call may use it.
func handBack(kind word, args ...word) {
	r := request{kind: kind}
	copy(r.args[:], args)
	thread := unix.Gettid()
	requests.mu.Lock()
	defer requests.mu.Unlock()
	if requests.byThread == nil {
		requests.byThread = map[int][]request{}
	}
	requests.byThread[thread] = append(requests.byThread[thread], r)
	requests.count.Add(1)
}

// takeRequests moves the calling thread's oldest requests to out, and returns their number.
func takeRequests(out []request) int {
	if requests.count.Load() == 0 {
		return 0
	}
	thread := unix.Gettid()
	requests.mu.Lock()
	defer requests.mu.Unlock()
	n := copy(out, requests.byThread[thread])
	if requests.byThread[thread] = slices.Delete(requests.byThread[thread], 0, n); len(requests.byThread[thread]) == 0 {
		delete(requests.byThread, thread)
	}
	requests.count.Add(int32(-n))
	return n
}

// programObject is a COM object of the program's, or 0. Go cannot call it.
type programObject word

// AddRef takes a reference before the current call returns.
func (o programObject) AddRef() { o.handBack(requestAddRef) }

// Release drops a reference before the current call returns.
func (o programObject) Release() { o.handBack(requestRelease) }

func (o programObject) handBack(kind word) {
	if o != 0 {
		handBack(kind, word(o))
	}
}
