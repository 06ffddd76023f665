package ring

// Span is a run of bytes in shared memory, in two pieces where it passes the
// end of a circular buffer. The guest can change them at any time.
type Span struct{ first, second []byte }

// Flat makes a Span of one piece.
func Flat(b []byte) Span { return Span{first: b} }

// Len gives the number of bytes.
func (s Span) Len() int { return len(s.first) + len(s.second) }

// CopyTo copies the first bytes to private memory and returns how many.
func (s Span) CopyTo(dst []byte) int {
	n := copy(dst, s.first)
	return n + copy(dst[n:], s.second)
}

// Skip drops the first n bytes, n being at most Len.
func (s Span) Skip(n int) Span {
	if n < len(s.first) {
		return Span{s.first[n:], s.second}
	}
	return Span{first: s.second[n-len(s.first):]}
}

// Whole gives the first n bytes in place, if they are in one piece.
func (s Span) Whole(n int) ([]byte, bool) {
	if n > len(s.first) {
		return nil, false
	}
	return s.first[:n], true
}
