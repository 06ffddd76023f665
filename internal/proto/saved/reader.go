package saved

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
)

// Reader reads a container.
type Reader struct {
	r      *bufio.Reader
	sum    uint32
	offset int64
	err    error

	// The record in hand. One of data or of zeros is used up when both of those are empty.
	kind   uint32
	buffer []byte
	data   []byte
	zeros  uint64
}

// NewReader reads the start of a container.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{r: bufio.NewReader(from), kind: kindData}
	start := make([]byte, len(magic)+4)
	if err := r.read(start); err != nil {
		return nil, err
	}
	if string(start[:len(magic)]) != magic {
		return nil, errors.New("it is not a state that Nereid has saved")
	}
	if version := binary.LittleEndian.Uint32(start[len(magic):]); version == 0 || version > Version {
		return nil, fmt.Errorf("the saved state has version %d, and this release reads up to version %d; upgrade Nereid", version, Version)
	}
	r.sum = crc32.Checksum(start, castagnoli)
	return r, nil
}

func (r *Reader) read(p []byte) error {
	n, err := io.ReadFull(r.r, p)
	r.offset += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w: it is cut off after %d bytes", ErrDamaged, r.offset)
	}
	return err
}

// Damaged returns an error for a container whose values do not fit together.
func (r *Reader) Damaged(what string) error {
	return fmt.Errorf("%w before byte %d: %s", ErrDamaged, r.offset, what)
}

// advance reads records until one is in hand that has not been used up. Data that fits goes straight
// into room, and the caller must then use it up.
func (r *Reader) advance(room []byte) error {
	if r.err == nil {
		r.err = r.readRecords(room)
	}
	return r.err
}

func (r *Reader) readRecords(room []byte) error {
	for (r.kind == kindData || r.kind == kindZeros) && len(r.data) == 0 && r.zeros == 0 {
		var header [recordHeader]byte
		if err := r.read(header[:]); err != nil {
			return err
		}
		kind, length := binary.LittleEndian.Uint32(header[:]), binary.LittleEndian.Uint32(header[4:])
		if most := [...]uint32{kindValue: MaxValue, kindData: maxData, kindZeros: 8}; kind > kindZeros || length > most[kind] || kind == kindZeros && length != 8 {
			return r.Damaged(fmt.Sprintf("no record is of kind %d and has %d bytes", kind, length))
		}
		payload, sum := room, make([]byte, 4)
		if kind != kindData || len(room) < int(length) {
			r.buffer = slices.Grow(r.buffer[:0], int(length))
			payload = r.buffer
		}
		payload = payload[:length]
		if err := cmp.Or(r.read(payload), r.read(sum)); err != nil {
			return err
		}
		r.sum = crc32.Update(crc32.Update(r.sum, castagnoli, header[:]), castagnoli, payload)
		if r.sum != binary.LittleEndian.Uint32(sum) {
			return r.Damaged("a checksum is wrong")
		}
		if r.kind = kind; kind == kindZeros {
			r.zeros = binary.LittleEndian.Uint64(payload)
		} else {
			r.data = payload
		}
	}
	return nil
}

// Next returns the next value, or io.EOF at the end of a whole container. The bytes after the last
// value must all have been read.
func Next[T any](r *Reader) (value T, err error) {
	switch err := r.advance(nil); {
	case err != nil:
		return value, err
	case r.kind == kindEnd:
		if _, err := r.r.ReadByte(); err == nil {
			return value, r.Damaged("bytes follow its end")
		}
		return value, io.EOF
	case r.kind != kindValue:
		return value, r.Damaged("an entry has more bytes than it should")
	}
	if err := decoding.Unmarshal(r.data, &value); err != nil {
		return value, r.Damaged(err.Error())
	}
	r.kind, r.data = kindData, nil
	return value, nil
}

// Read reads the bytes that follow the last value, and returns io.EOF after them.
func (r *Reader) Read(p []byte) (int, error) {
	n, zeros, err := r.take(p)
	if zeros {
		clear(p[:n])
	}
	return n, err
}

// Fill reads len(p) bytes into memory that is all zeros. It does not touch the pages that stay so.
func (r *Reader) Fill(p []byte) error {
	for len(p) > 0 {
		n, _, err := r.take(p)
		if errors.Is(err, io.EOF) {
			return r.Damaged("an entry has fewer bytes than it should")
		} else if err != nil {
			return err
		}
		p = p[n:]
	}
	return nil
}

// SkipZeros passes over n bytes if they are known to be zeros, and reports whether it did.
func (r *Reader) SkipZeros(n uint64) bool {
	skip := r.advance(nil) == nil && r.zeros >= n // the next read meets any error again
	if skip {
		r.zeros -= n
	}
	return skip
}

// take is Read, except that it reports zeros and does not store them.
func (r *Reader) take(p []byte) (n int, zeros bool, err error) {
	switch err := r.advance(p); {
	case err != nil:
		return 0, false, err
	case r.kind == kindZeros:
		n = int(min(uint64(len(p)), r.zeros))
		r.zeros -= uint64(n)
		return n, true, nil
	case r.kind == kindData:
		n = copy(p, r.data)
		r.data = r.data[n:]
		return n, false, nil
	}
	return 0, false, io.EOF
}
