// Package vectors gives tests the calls that Neptune's own encoder produced,
// and reads bytes that were worked out by hand.
package vectors

import (
	"encoding/hex"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/testenv"
)

// Bytes is hex in JSON.
type Bytes []byte

// UnmarshalText decodes hex.
func (b *Bytes) UnmarshalText(text []byte) (err error) {
	*b, err = hex.AppendDecode(nil, text)
	return err
}

// Vector is one call in wire version 1.
type Vector struct {
	Name, Case string
	Command    Bytes
	// Dirty is Command with garbage in its padding, if it has any.
	Dirty    Bytes `json:"command_dirty"`
	Reply    Bytes
	ObjectID string `json:"object_id"`
	Args     json.RawMessage
	Out      map[string]json.RawMessage
	Ret      json.RawMessage
	Reserved int `json:"reply_reserved"`
}

// All returns every vector, or skips the test if they are not there.
func All(tb testing.TB) []Vector {
	tb.Helper()
	data, err := os.ReadFile(testenv.Shared(tb, "neptune", "vectors.jsonl"))
	if err != nil {
		tb.Fatal(err)
	}
	var all []Vector
	for line := range strings.Lines(string(data)) {
		var v Vector
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			tb.Fatal(err)
		}
		all = append(all, v)
	}
	if len(all) == 0 {
		tb.Fatal("the file of vectors is empty")
	}
	return all
}

// Hex decodes hex that is spaced out with blanks and bars.
func Hex(tb testing.TB, text string) []byte {
	tb.Helper()
	b, err := hex.DecodeString(strings.Join(strings.Fields(strings.ReplaceAll(text, "|", " ")), ""))
	if err != nil {
		tb.Fatal(err)
	}
	return b
}

// SameJSON reports whether two documents hold the same values.
func SameJSON(a, b []byte) bool {
	normal := func(text []byte) string {
		var value any
		if json.Unmarshal(text, &value) != nil {
			return ""
		}
		sorted, _ := json.Marshal(value) // it was just decoded
		return string(sorted)
	}
	return normal(a) != "" && normal(a) == normal(b)
}
