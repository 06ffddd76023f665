// Package prefetch asks for memory ahead of its use, which Go has no word for.
package prefetch

// ForWrite starts to take the cache line of b's first byte from whichever core has
// it. It never waits or faults, and does nothing on some processors.
func ForWrite(b []byte) {
	if len(b) > 0 {
		forWrite(&b[0])
	}
}
