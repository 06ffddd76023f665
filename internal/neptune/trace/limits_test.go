package trace

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// sparse returns a file of the given size that starts with content.
func sparse(tb testing.TB, content []byte, size int64) *os.File {
	tb.Helper()
	file, err := os.Create(filepath.Join(tb.TempDir(), "trace"))
	if err == nil {
		tb.Cleanup(func() { _ = file.Close() })
		_, err = file.Write(content)
	}
	if err := errors.Join(err, file.Truncate(size)); err != nil {
		tb.Fatal(err)
	}
	return file
}

func allocatedBy(f func()) uint64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return after.TotalAlloc - before.TotalAlloc
}

func TestAFlippedLengthBitCostsNoMemory(t *testing.T) {
	for _, kind := range []Kind{Commands, Memory, Texture, Boundary, optional} {
		for _, bit := range []int{24, 31} {
			var start bytes.Buffer
			w := NewWriter(&start, 2)
			if err := errors.Join(w.record(kind, transport.AppendRelease(nil, 1), nil), w.Close()); err != nil {
				t.Fatal(err)
			}
			start.Bytes()[fileHeaderSize+4+bit/8] ^= 1 << (bit % 8)
			r, err := OpenFile(sparse(t, start.Bytes(), 3<<30))
			if err != nil {
				t.Fatal(err)
			}
			if n := allocatedBy(func() { _, err = r.Next() }); n > 1<<20 || !strings.Contains(fmt.Sprint(err), "damaged") {
				t.Errorf("bit %d of a %v record cost %d bytes and gave %v", bit, kind, n, err)
			}
		}
	}
}

func TestALongCommandIsReadUpToTheLimit(t *testing.T) {
	const size = 2 * smallRecord
	var content bytes.Buffer
	w, update := NewWriter(&content, 2), transport.AppendUpdate(nil, 2, 1, transport.Update{}, make([]byte, size))
	if err := errors.Join(w.Commands(update, nil), w.Close()); err != nil {
		t.Fatal(err)
	}
	file := sparse(t, content.Bytes(), int64(content.Len()))
	for limit, fits := range map[uint64]bool{size: true, size - 1: false} {
		r, err := OpenFile(file)
		if err != nil {
			t.Fatal(err)
		}
		r.CommandLimit = limit
		record, err := r.Next()
		if fits && !bytes.Equal(record.Data, update) || !fits && !strings.Contains(fmt.Sprint(err), "command-size") {
			t.Errorf("with a limit of %d, read %d bytes: %v", limit, len(record.Data), err)
		}
	}
}

func TestMoveToRereadsAnyRecord(t *testing.T) {
	r, err := OpenFile(sparse(t, golden(t), int64(len(golden(t)))))
	if err != nil {
		t.Fatal(err)
	}
	var records []Record
	fork := r.Fork()
	for record, err := r.Next(); err == nil; record, err = r.Next() {
		record.Data = bytes.Clone(record.Data)
		records = append(records, record)
	}
	for i := range records {
		want := records[i*7%len(records)]
		fork.MoveTo(want.Offset)
		if got, err := fork.Next(); err != nil || got.Kind != want.Kind || !bytes.Equal(got.Data, want.Data) {
			t.Fatalf("the %v record at %d reads as %v: %v", want.Kind, want.Offset, got.Kind, err)
		}
	}
}

func TestAFullTraceIsCompleteAndWithinItsLimit(t *testing.T) {
	var file bytes.Buffer
	w := NewWriter(&file, 2)
	w.Limit = 1000
	var err error
	for i := 0; err == nil && i < 1000; i++ {
		err = w.Memory(make([]byte, 100))
	}
	if !errors.Is(err, ErrFull) {
		t.Fatalf("writing without end gave %v", err)
	}
	if err := errors.Join(w.Close(), verify(file.Bytes())); err != nil || file.Len() > 1000 || file.Len() < 888 {
		t.Errorf("the trace has %d bytes: %v", file.Len(), err)
	}
}

// BenchmarkVerify shows that time follows a trace's length and that memory does not.
func BenchmarkVerify(b *testing.B) {
	for _, megabytes := range []int{10, 100} {
		b.Run(fmt.Sprintf("%d MiB", megabytes), func(b *testing.B) {
			file := sparse(b, nil, 0)
			w, pixels := NewWriter(file, 2), make([]byte, 2<<20)
			for range megabytes / 2 {
				if err := errors.Join(w.Commands(transport.AppendRelease(nil, 1), nil), w.Memory(pixels)); err != nil {
					b.Fatal(err)
				}
			}
			if err := w.Close(); err != nil {
				b.Fatal(err)
			}
			b.ReportAllocs()
			b.SetBytes(int64(megabytes) << 20)
			for b.Loop() {
				r, err := OpenFile(file)
				if err == nil {
					err = r.Verify()
				}
				if err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
