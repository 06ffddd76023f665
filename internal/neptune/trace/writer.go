package trace

import (
	"bufio"
	"fmt"
	"hash/crc32"
	"io"
	"math"
)

// Writer writes a trace. After an error of the file every later call fails too.
type Writer struct {
	// Limit bounds the size of the trace in bytes. A record that would leave no
	// room for End fails with ErrFull, and Close can still complete the trace.
	Limit uint64

	w    *bufio.Writer
	size uint64
}

// NewWriter starts the trace of a context that speaks a wire version.
func NewWriter(to io.Writer, wireVersion int) *Writer {
	w := bufio.NewWriterSize(to, 256<<10)
	_, _ = w.Write(le.AppendUint32(le.AppendUint32([]byte(Magic), Version), uint32(wireVersion)))
	return &Writer{Limit: math.MaxUint64, w: w, size: fileHeaderSize}
}

// record writes a payload given in two pieces. They may be in shared memory, so
// each byte is read once, and the checksum is of the copy.
func (w *Writer) record(kind Kind, head, rest []byte) error {
	length := uint64(len(head) + len(rest))
	if length > MaxRecord {
		return fmt.Errorf("a record of %d bytes is over the limit of %d", length, MaxRecord)
	}
	const framing = recordHeaderSize + checksumSize
	size := w.size + length + framing
	if kind != End && size+framing > w.Limit {
		return fmt.Errorf("%w of %d bytes", ErrFull, w.Limit)
	}
	w.size = size
	var header [recordHeaderSize]byte
	le.PutUint32(header[:], uint32(kind))
	le.PutUint32(header[4:], uint32(length))
	var sum uint32
	for _, piece := range [...][]byte{header[:], head, rest} {
		for len(piece) > 0 {
			if w.w.Available() == 0 {
				if err := w.w.Flush(); err != nil {
					return err
				}
			}
			n := min(len(piece), w.w.Available())
			private := append(w.w.AvailableBuffer(), piece[:n]...)
			sum, piece = crc32.Update(sum, castagnoli, private), piece[n:]
			if _, err := w.w.Write(private); err != nil {
				return err
			}
		}
	}
	_, err := w.w.Write(le.AppendUint32(w.w.AvailableBuffer(), sum))
	return err
}

// Commands records whole commands, given in two pieces.
func (w *Writer) Commands(head, rest []byte) error { return w.record(Commands, head, rest) }

// Memory records the bytes that the next RESOURCE_UNMAP copies.
func (w *Writer) Memory(data []byte) error { return w.record(Memory, data, nil) }

// Texture records the contents of an imported texture.
func (w *Writer) Texture(object uint64, stride uint32, pixels []byte) error {
	return w.record(Texture, le.AppendUint32(le.AppendUint64(nil, object), stride), pixels)
}

// Mark records Finished or Boundary.
func (w *Writer) Mark(kind Kind) error { return w.record(kind, nil, nil) }

// Flush writes out what is buffered.
func (w *Writer) Flush() error { return w.w.Flush() }

// Close completes the trace. It does not close the file.
func (w *Writer) Close() error {
	if err := w.Mark(End); err != nil {
		return err
	}
	return w.Flush()
}
