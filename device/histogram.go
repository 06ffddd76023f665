package device

import (
	"math/bits"
	"time"
)

// A histogram counts durations in microseconds, in four buckets for each power of two.
type histogram struct {
	buckets  [128]uint64
	count    uint64
	sum, max time.Duration
}

func (h *histogram) add(d time.Duration) {
	us := uint64(max(d.Microseconds(), 0))
	shift := max(bits.Len64(us)-3, 0)
	h.buckets[min(4*shift+int(us>>shift), len(h.buckets)-1)]++
	h.count++
	h.sum += d
	h.max = max(h.max, d)
}

// quantile returns the upper end of the bucket that holds the given percentile.
func (h *histogram) quantile(percent uint64) time.Duration {
	var seen uint64
	for i, n := range h.buckets {
		if seen += n; seen*100 >= h.count*percent {
			shift := max(i/4-1, 0)
			return min(time.Duration(i-4*shift+1)<<shift*time.Microsecond, h.max)
		}
	}
	return h.max
}

func (h *histogram) summary() Latency {
	return Latency{Count: h.count, Sum: h.sum, Median: h.quantile(50), P99: h.quantile(99), Max: h.max}
}
