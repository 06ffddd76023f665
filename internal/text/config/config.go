// Package config reads configuration files: lines of "key = value", where each
// key is the name of a flag.
package config

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 1 << 20

// Setting is one line of a file.
type Setting struct {
	File       string
	Line       int
	Key, Value string
}

// Errorf returns an error that points at the setting's line.
func (s Setting) Errorf(format string, args ...any) error {
	return fmt.Errorf("%s:%d: %w", s.File, s.Line, fmt.Errorf(format, args...))
}

// Read returns the settings in a file, which may use only the given keys.
func Read(path string, keys []string) ([]Setting, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileSize {
		return nil, fmt.Errorf("%s is over 1 MiB, so it is not a configuration file", path)
	}
	return parse(path, data, keys)
}

var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

func parse(file string, data []byte, keys []string) ([]Setting, error) {
	// Windows editors save UTF-16, or UTF-8 with a mark. Nop leaves other bytes for parseValue to judge.
	data, _, err := transform.Bytes(textunicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	var settings []Setting
	for i, line := range strings.Split(lineEnds.Replace(string(data)), "\n") {
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		if line == "" || line[0] == '#' || line[0] == ';' {
			continue
		}
		s := Setting{File: file, Line: i + 1}
		key, value, found := strings.Cut(line, "=")
		if !found {
			return nil, s.Errorf("expected key = value, found %.60q", line)
		}
		key = strings.TrimSpace(key)
		s.Key = strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(key, "--"), "_", "-"))
		if !slices.Contains(keys, s.Key) {
			return nil, s.Errorf("unknown key %.60q; the nearest is %q", key, Nearest(s.Key, keys))
		}
		if s.Value, err = parseValue(value); err != nil {
			return nil, s.Errorf("%s: %w", s.Key, err)
		}
		settings = append(settings, s)
	}
	return settings, nil
}

// closingQuote includes the curly quotes that web pages and word processors make.
var closingQuote = map[rune]string{'"': `"`, '\'': "'", '“': "”", '‘': "’"}

// parseValue strips quotes and a trailing comment. There are no escapes.
func parseValue(text string) (string, error) {
	if !utf8.ValidString(text) || strings.ContainsRune(text, 0) {
		return "", errors.New("the value is not text; save the file as UTF-8")
	}
	trimmed := strings.TrimSpace(text)
	first, size := utf8.DecodeRuneInString(trimmed)
	if closing, quoted := closingQuote[first]; quoted {
		value, rest, closed := strings.Cut(trimmed[size:], closing)
		if !closed {
			return "", errors.New("the closing quote is missing")
		}
		if rest = strings.TrimSpace(rest); rest != "" && rest[0] != '#' && rest[0] != ';' {
			return "", fmt.Errorf("unexpected %.60q after the closing quote", rest)
		}
		return value, nil
	}
	afterSpace := false
	for i, r := range text {
		if afterSpace && (r == '#' || r == ';') {
			return strings.TrimSpace(text[:i]), nil
		}
		afterSpace = unicode.IsSpace(r)
	}
	return trimmed, nil
}

// Nearest returns the candidate that is fewest edits from word.
func Nearest(word string, candidates []string) string {
	word = word[:min(len(word), 64)]
	return slices.MinFunc(candidates, func(a, b string) int {
		return levenshtein.ComputeDistance(word, a) - levenshtein.ComputeDistance(word, b)
	})
}
