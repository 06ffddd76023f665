package nullhost

import (
	"sync/atomic"
	"unsafe"

	"github.com/nereid-gpu/nereid/internal/neptune/batch"
)

// publish is the plain store that the C loop makes. An atomic one would add a
// barrier to each call, and nobody else reads the word here.
func publish(running *atomic.Uint32, op uint32) { *(*uint32)(unsafe.Pointer(running)) = op }

// recordAt relies, as the C loop does, on the slack that follows a batch.
func recordAt(words []uint64, at int) *[batch.Slack]uint64 {
	return (*[batch.Slack]uint64)(unsafe.Pointer(&words[at]))
}
