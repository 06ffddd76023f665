package trace

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// golden is a trace of format version 1, which every later release must read.
func golden(tb testing.TB) []byte {
	tb.Helper()
	data, err := os.ReadFile("testdata/version1.trace")
	if err != nil {
		tb.Fatal(err)
	}
	return data
}

func verify(data []byte) error {
	r, err := NewReader(bytes.NewReader(data))
	if err != nil {
		return err
	}
	return r.Verify()
}

// rewrite copies a trace record by record, and counts each kind.
func rewrite(data []byte) ([]byte, map[Kind]int, error) {
	r, err := NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, nil, err
	}
	var out bytes.Buffer
	w, kinds := NewWriter(&out, r.WireVersion), map[Kind]int{}
	for err == nil {
		var record Record
		if record, err = r.Next(); err != nil {
			break
		}
		if kinds[record.Kind]++; record.Kind == Texture {
			err = w.Texture(record.Object, record.Stride, record.Data)
		} else {
			err = w.record(record.Kind, record.Data, nil)
		}
	}
	if errors.Is(err, io.EOF) {
		err = w.Close()
	}
	return out.Bytes(), kinds, err
}

func TestVersion1StillReadsAndIsWhatWeWrite(t *testing.T) {
	again, kinds, err := rewrite(golden(t))
	if err != nil || !bytes.Equal(again, golden(t)) {
		t.Fatalf("rewritten to %d bytes, %v", len(again), err)
	}
	for kind := Commands; kind < End; kind++ {
		if kinds[kind] == 0 {
			t.Errorf("the trace has no %v record", kind)
		}
	}
}

func TestEveryCutAndEveryChangedByteIsFound(t *testing.T) {
	data := golden(t)
	for i := range data {
		if err := verify(data[:i]); !errors.Is(err, ErrCutOff) {
			t.Fatalf("cut at %d: %v", i, err)
		}
		data[i] ^= 0x10
		if verify(data) == nil {
			t.Fatalf("a change at %d went unseen", i)
		}
		data[i] ^= 0x10
	}
}

func TestErrorsSayWhatIsWrong(t *testing.T) {
	var framing bytes.Buffer
	w := NewWriter(&framing, 2)
	if err := errors.Join(w.Commands(transport.Header{Size: 400}.Append(nil), nil), w.Close()); err != nil {
		t.Fatal(err)
	}
	for want, data := range map[string]string{
		"not a Nereid trace": "\x89PNG",
		"format version 2":   Magic + "\x02\x00\x00\x00\x02\x00\x00\x00",
		"wire version 3":     Magic + "\x01\x00\x00\x00\x03\x00\x00\x00",
		"damaged":            framing.String(),
	} {
		if err := verify([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestOnlyOptionalRecordsMayBeUnknown(t *testing.T) {
	for kind, readable := range map[Kind]bool{End + 1: false, optional | 1: true, optional | End: true} {
		var file bytes.Buffer
		w := NewWriter(&file, 2)
		if err := errors.Join(w.record(kind, []byte("later"), nil), w.Mark(Finished), w.Close()); err != nil {
			t.Fatal(err)
		}
		if _, kinds, err := rewrite(file.Bytes()); (err == nil && kinds[Finished] == 1) != readable {
			t.Errorf("after %v, read %v: %v", kind, kinds, err)
		}
	}
}

func TestRecordLargerThanTheBuffer(t *testing.T) {
	var file bytes.Buffer
	w, want := NewWriter(&file, 1), bytes.Repeat([]byte("0123456789"), 100_000)
	if err := errors.Join(w.Memory(want), w.Close()); err != nil {
		t.Fatal(err)
	}
	r, err := NewReader(&file)
	if err != nil {
		t.Fatal(err)
	}
	if record, err := r.Next(); err != nil || !bytes.Equal(record.Data, want) {
		t.Errorf("read %d bytes, %v", len(record.Data), err)
	}
}

func FuzzReader(f *testing.F) {
	f.Add(golden(f), uint32(Commands))
	f.Add(transport.AppendRelease(nil, 1), uint32(Commands))
	f.Add(make([]byte, 16), uint32(Texture))
	f.Fuzz(func(t *testing.T, data []byte, kind uint32) {
		// A fuzzer cannot find a checksum, so the bytes are a payload too.
		var wrapped bytes.Buffer
		w := NewWriter(&wrapped, 2)
		if err := errors.Join(w.record(Kind(kind), data, nil), w.Close()); err != nil {
			t.Fatal(err)
		}
		for _, file := range [][]byte{data, wrapped.Bytes()} {
			if again, _, err := rewrite(file); err == nil && verify(again) != nil {
				t.Fatalf("a copy of a good trace is bad: %v", verify(again))
			}
		}
	})
}
