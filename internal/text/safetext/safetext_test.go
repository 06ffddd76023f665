package safetext

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func TestEscape(t *testing.T) {
	for _, c := range []struct{ name, in, want string }{
		{"plain", `C:\Spiele\größe "2".exe`, `C:\Spiele\größe "2".exe`},
		{"terminal title", "\x1b]0;x\a", `\x1b]0;x\a`},
		{"forged line", "a\nlevel=ERROR\t", `a\nlevel=ERROR\t`},
		{"C1 control and delete", "\u009b\x7f", `\u009b\x7f`},
		{"direction override", "a\u202eb", `a\u202eb`},
		{"stray byte", "\xff", `\xff`},
		{"long", strings.Repeat("a", 5000), strings.Repeat("a", maxLength) + "…"},
	} {
		if got := Escape(c.in); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}

func FuzzEscape(f *testing.F) {
	f.Add("game.exe\x1b[2J\xc3")
	f.Fuzz(func(t *testing.T, s string) {
		got := Escape(s)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return !unicode.IsPrint(r) }) {
			t.Errorf("Escape(%q) = %q", s, got)
		}
	})
}
