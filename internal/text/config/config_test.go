package config

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var keys = []string{"hostmem", "gpu", "wire-version"}

func TestSpellings(t *testing.T) {
	const plain = "# GPU\nwire-version = 1\ngpu = RTX 4090\n"
	utf16 := "\xff\xfe"
	for _, c := range strings.ReplaceAll(plain, "\n", "\r\n") {
		utf16 += string(c) + "\x00"
	}
	want := []Setting{{"f", 2, "wire-version", "1"}, {"f", 3, "gpu", "RTX 4090"}}
	for name, text := range map[string]string{
		"plain":        plain,
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":           strings.ReplaceAll(plain, "\n", "\r"),
		"UTF-16":       utf16,
		"comments":     "; GPU\nwire-version = 1 # old driver\ngpu = 'RTX 4090' ; the big one",
		"pasted flags": "\n  --wire-version=1\n\t--gpu=\"RTX 4090\"",
		"loose":        "\nWire_Version\u00a0=\u00a01\ngpu = “RTX 4090”",
	} {
		got, err := parse("f", []byte(text), keys)
		if diff := cmp.Diff(want, got); diff != "" || err != nil {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
	}
}

func TestHashInValue(t *testing.T) {
	got, err := parse("f", []byte("gpu = a#b\ngpu = \"c #d\""), keys)
	if err != nil || got[0].Value != "a#b" || got[1].Value != "c #d" {
		t.Errorf("got %v, %v", got, err)
	}
}

func TestErrors(t *testing.T) {
	for text, want := range map[string]string{
		"\r\n\r\nhost-men = 1": `f:3: unknown key "host-men"; the nearest is "hostmem"`,
		"[vm]":                 `f:1: expected key = value, found "[vm]"`,
		"gpu = 'x":             "f:1: gpu: the closing quote is missing",
		"gpu = 'x' y":          `f:1: gpu: unexpected "y" after the closing quote`,
		"gpu = caf\xe9":        "f:1: gpu: the value is not text; save the file as UTF-8",
	} {
		if _, err := parse("f", []byte(text), keys); err == nil || err.Error() != want {
			t.Errorf("%q: got %v, want %s", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"gpu = \"a\" # b\r\nhostmem=4G", "\xfe\xff\x00g\xd8", "gpu=“"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		settings, err := parse("f", data, keys)
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Errorf("the error %q names no line", err)
		}
		for _, s := range settings {
			if strings.ContainsAny(s.Value, "\r\n\x00") {
				t.Errorf("the value %q spans lines", s.Value)
			}
		}
	})
}
