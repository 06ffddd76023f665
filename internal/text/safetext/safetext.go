// Package safetext makes text from a guest or a plugin harmless to show.
package safetext

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

// maxLength bounds the result, ellipsis aside, in bytes.
const maxLength = 4096

// Escape returns s as one line of valid UTF-8, with everything that a terminal
// or a log reader could act on (controls, direction marks, stray bytes) spelled
// as a Go escape. Very long text is cut. Escaping twice changes nothing more.
func Escape(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		piece := s[:size]
		if !unicode.IsPrint(r) || (r == utf8.RuneError && size == 1) {
			quoted := strconv.Quote(piece)
			piece = quoted[1 : len(quoted)-1]
		}
		if b.Len()+len(piece) > maxLength {
			return b.String() + "…"
		}
		b.WriteString(piece)
		s = s[size:]
	}
	return b.String()
}
