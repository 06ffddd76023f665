package saved_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/nereid-gpu/nereid/internal/proto/saved"
	"github.com/nereid-gpu/nereid/internal/testenv/savedtest"
)

type value struct {
	Name string `cbor:"1,keyasint"`
}

func write(runs ...[]byte) []byte {
	var state bytes.Buffer
	w := saved.NewWriter(&state)
	for _, run := range runs {
		_ = saved.Put(w, value{"run"}) // a buffer takes all
		for piece := range slices.Chunk(run, 100_000) {
			_, _ = w.Write(piece)
		}
	}
	_ = w.Close()
	return state.Bytes()
}

func read(state []byte) (runs [][]byte, err error) {
	r, err := saved.NewReader(bytes.NewReader(state))
	for err == nil {
		if _, err = saved.Next[value](r); errors.Is(err, io.EOF) {
			return runs, nil
		} else if err == nil {
			var run []byte
			run, err = io.ReadAll(io.LimitReader(r, 8<<20))
			runs = append(runs, run)
		}
	}
	return nil, err
}

func TestBytesComeBackAsTheyWereWritten(t *testing.T) {
	stretch := rapid.Custom(func(t *rapid.T) []byte {
		return bytes.Repeat([]byte{rapid.ByteMax(2).Draw(t, "byte")}, rapid.IntRange(0, 300_000).Draw(t, "length"))
	})
	rapid.Check(t, func(t *rapid.T) {
		var runs [][]byte
		for _, stretches := range rapid.SliceOfN(rapid.SliceOfN(stretch, 0, 4), 0, 3).Draw(t, "runs") {
			runs = append(runs, slices.Concat(stretches...))
		}
		if got, err := read(write(runs...)); err != nil || !slices.EqualFunc(got, runs, bytes.Equal) {
			t.Fatalf("%d runs came back as %d others: %v", len(runs), len(got), err)
		}
	})
}

func TestZerosTakeNoRoom(t *testing.T) {
	if size := len(write(make([]byte, 4<<20))); size > 100 {
		t.Errorf("4 MiB of zeros take %d bytes", size)
	}
}

func TestEveryCutAndEveryChangedBitIsRefused(t *testing.T) {
	state := write([]byte("one"), make([]byte, 4096), nil)
	for at := range state {
		if _, err := read(state[:at]); !errors.Is(err, saved.ErrDamaged) {
			t.Errorf("a cut at byte %d gave %v", at, err)
		}
		for bit := range 8 {
			changed := slices.Clone(state)
			changed[at] ^= 1 << bit
			if _, err := read(changed); err == nil {
				t.Errorf("bit %d of byte %d can change", bit, at)
			}
		}
	}
	if _, err := read(append(slices.Clone(state), 0)); !errors.Is(err, saved.ErrDamaged) {
		t.Errorf("a byte after the end gave %v", err)
	}
	state[8] = saved.Version + 1
	if _, err := read(state); err == nil || !strings.Contains(err.Error(), "upgrade Nereid") {
		t.Errorf("a later version gave %v", err)
	}
}

// FuzzReader checks that what is accepted can be written again.
func FuzzReader(f *testing.F) {
	f.Add(write([]byte("one"), make([]byte, 4096), nil))
	f.Fuzz(func(t *testing.T, state []byte) {
		runs, err := read(savedtest.Reseal(state))
		if err != nil {
			return
		}
		if again, err := read(write(runs...)); err != nil || !slices.EqualFunc(again, runs, bytes.Equal) {
			t.Errorf("the runs changed: %v", err)
		}
	})
}
