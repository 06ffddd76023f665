package nullhost_test

import (
	"os"
	"strings"
	"testing"

	"github.com/nereid-gpu/nereid/internal/lab/nullhost"
	"github.com/nereid-gpu/nereid/internal/testenv"
	"github.com/nereid-gpu/nereid/internal/testenv/vectors"
)

func drawStream(tb testing.TB) *nullhost.Host {
	tb.Helper()
	stream, err := os.ReadFile(testenv.Shared(tb, "neptune", "draw-stream.bin"))
	if err != nil {
		tb.Fatal(err)
	}
	h, err := nullhost.New(stream)
	if err != nil {
		tb.Fatal(err)
	}
	return h
}

func TestDrawStreamAllocatesNothing(t *testing.T) {
	h := drawStream(t)
	allocations := testing.AllocsPerRun(5, func() {
		if calls, err := h.Pass(); calls != 5000 || err != nil {
			t.Fatalf("made %d calls, want 5000: %v", calls, err)
		}
	})
	if allocations != 0 {
		t.Errorf("a pass allocates %v times", allocations)
	}
}

func TestDecode(t *testing.T) {
	for _, test := range []struct{ name, stream, wantErr string }{
		{"Draw", "064c00ff 00000000 0200000000000000 20000000 00000000 | 03000000 00000000", ""},
		{"empty", "", "empty"},
		{"cut off", "064c00ff 00000000 0200000000000000 20000000 00000000 | 03000000", "cut off"},
		{"reply", "064c00ff 01000000 0200000000000000 20000000 00000000 | 03000000 00000000", "real library"},
		{"constant buffer slot 99", "004c00ff 00000000 0200000000000000 30000000 00000000 | " +
			"63000000 01000000 0100000000000000 0900000000000000", "refused 1"},
	} {
		t.Run(test.name, func(t *testing.T) {
			calls, err := nullhost.Decode(vectors.Hex(t, test.stream), 3)
			if test.wantErr == "" && (err != nil || calls != 3) {
				t.Errorf("made %d calls, want 3: %v", calls, err)
			}
			if test.wantErr != "" && (err == nil || !strings.Contains(err.Error(), test.wantErr)) {
				t.Errorf("got %v, want an error about %q", err, test.wantErr)
			}
		})
	}
}

func BenchmarkDrawStream(b *testing.B) {
	h, total := drawStream(b), 0
	for b.Loop() {
		calls, err := h.Pass()
		if err != nil {
			b.Fatal(err)
		}
		total += calls
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(total), "ns/call")
}
