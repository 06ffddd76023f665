package saved

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
)

// Write looks for zeros in blocks of this range of sizes.
const minZeros, maxZeros = 256, 64 << 10

var zeroBlock [maxZeros]byte

// Writer writes a container. After an error it does nothing, and each method returns that error.
type Writer struct {
	w   io.Writer
	sum uint32
	// buffer has whole records, and from open on one that is being filled. open is -1 if there is none.
	buffer []byte
	open   int
	zeros  uint64
	err    error
}

// NewWriter starts a container, which Close completes.
func NewWriter(w io.Writer) *Writer {
	start := binary.LittleEndian.AppendUint32([]byte(magic), Version)
	return &Writer{w: w, sum: crc32.Checksum(start, castagnoli), buffer: start, open: -1}
}

// Put writes a value.
func Put[T any](w *Writer, value T) error {
	encoded, err := encoding.Marshal(value)
	if err == nil && len(encoded) > MaxValue {
		err = fmt.Errorf("an entry of %d bytes is over the limit of %d", len(encoded), MaxValue)
	}
	if err != nil && w.err == nil {
		w.err = err
	}
	w.record(kindValue, encoded)
	return w.err
}

// Write adds to the bytes that follow the last value. It copies p before it sums it, so others may
// change p meanwhile.
func (w *Writer) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0 && w.err == nil; {
		block := rest[:min(len(rest), maxZeros)]
		rest = rest[len(block):]
		if len(block) >= minZeros && bytes.Equal(block, zeroBlock[:len(block)]) {
			w.Zeros(uint64(len(block)))
			continue
		}
		if w.open < 0 || len(w.buffer)-w.open-recordHeader+len(block) > maxData {
			w.begin(kindData)
		}
		w.buffer = append(w.buffer, block...)
	}
	if w.err != nil {
		return 0, w.err
	}
	return len(p), nil
}

// Zeros is Write for n zeros.
func (w *Writer) Zeros(n uint64) {
	if n > 0 {
		w.seal()
		w.zeros += n
	}
}

// Err returns the first error so far.
func (w *Writer) Err() error { return w.err }

// Close writes the end of the container. It does not close the writer underneath.
func (w *Writer) Close() error {
	w.record(kindEnd, nil)
	w.flush()
	return w.err
}

func (w *Writer) record(kind uint32, payload []byte) {
	w.begin(kind)
	w.buffer = append(w.buffer, payload...)
	w.seal()
}

func (w *Writer) begin(kind uint32) {
	w.seal()
	if n := w.zeros; n > 0 {
		w.zeros = 0
		w.record(kindZeros, binary.LittleEndian.AppendUint64(nil, n))
	}
	w.open = len(w.buffer)
	w.buffer = binary.LittleEndian.AppendUint64(w.buffer, uint64(kind))
}

// seal completes the open record, if there is one.
func (w *Writer) seal() {
	if w.open < 0 {
		return
	}
	record := w.buffer[w.open:]
	binary.LittleEndian.PutUint32(record[4:], uint32(len(record)-recordHeader))
	w.sum = crc32.Update(w.sum, castagnoli, record)
	if w.buffer, w.open = binary.LittleEndian.AppendUint32(w.buffer, w.sum), -1; len(w.buffer) >= maxData {
		w.flush()
	}
}

func (w *Writer) flush() {
	if w.err == nil && len(w.buffer) > 0 {
		_, w.err = w.w.Write(w.buffer)
	}
	w.buffer = w.buffer[:0]
}
