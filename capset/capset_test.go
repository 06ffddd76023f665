package capset

import (
	"bytes"
	"slices"
	"testing"
)

func FuzzNeptune(f *testing.F) {
	f.Add(append([]byte{2, 0, 0, 0, 0x80}, make([]byte, 55)...))
	f.Add(make([]byte, 59))
	f.Fuzz(func(t *testing.T, data []byte) {
		caps, err := ParseNeptune(data)
		if (err == nil) != (len(data) >= 60) {
			t.Fatalf("%d bytes: %v", len(data), err)
		}
		if err != nil {
			return
		}
		want := slices.Concat(data[:8], make([]byte, 52))
		if set := caps.Set(); set.ID != 7 || uint8(caps.WireVersion) != data[0] || !bytes.Equal(set.Data, want) {
			t.Errorf("%v became %+v and then %+v", data, caps, set)
		}
	})
}
