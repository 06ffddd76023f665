package unixfd

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Touched is memory that tells how much of its start has been used, in a time that does not depend
// on its size. It is a file because mincore would miss the pages that are in swap.
type Touched struct {
	Bytes []byte
	file  *os.File
	end   int64
}

// NewTouched returns size bytes that nothing has touched.
func NewTouched(name string, size uint64) (*Touched, error) {
	file, err := Memfd(name, size)
	if err != nil {
		return nil, err
	}
	memory, err := Map(file, 0, size)
	if err != nil {
		Close(file)
		return nil, err
	}
	_ = unix.Madvise(memory, unix.MADV_NOHUGEPAGE) // A kernel without huge pages refuses.
	return &Touched{Bytes: memory, file: file}, nil
}

// End returns an offset from which nothing has been read or written since the last Forget.
func (t *Touched) End() int {
	for {
		_, next, err := NextData(t.file, t.end)
		if errors.Is(err, io.EOF) {
			return int(t.end)
		}
		if err != nil {
			return len(t.Bytes)
		}
		t.end = next
	}
}

// Forget frees the pages, whose contents are lost.
func (t *Touched) Forget() {
	_ = unix.Madvise(t.Bytes, unix.MADV_REMOVE) // End finds any pages that stay.
	t.end = 0
}

// Close frees the memory.
func (t *Touched) Close() {
	Unmap(t.Bytes)
	Close(t.file)
}
