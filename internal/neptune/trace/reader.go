package trace

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

// Reader reads the records of a trace.
type Reader struct {
	// WireVersion is the Neptune wire version of the commands.
	WireVersion int

	r      *bufio.Reader
	file   io.ReaderAt
	offset int64
	data   bytes.Buffer
}

// NewReader reads a trace's header.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{r: bufio.NewReaderSize(from, 64<<10), offset: fileHeaderSize}
	var header [fileHeaderSize]byte
	n, err := io.ReadFull(r.r, header[:])
	if seen := min(n, len(Magic)); string(header[:seen]) != Magic[:seen] {
		return nil, errors.New("this is not a Nereid trace; record one with trace-start")
	}
	if err != nil {
		return nil, cutOff(err, "in its header")
	}
	if version := le.Uint32(header[8:]); version == 0 || version > Version {
		return nil, fmt.Errorf("the trace has format version %d, and this Nereid reads up to %d; use a newer one", version, Version)
	}
	if r.WireVersion = int(le.Uint32(header[12:])); r.WireVersion != 1 && r.WireVersion != 2 {
		return nil, fmt.Errorf("the trace has wire version %d, and this Nereid speaks 1 and 2", r.WireVersion)
	}
	return r, nil
}

// OpenFile reads a file from its start, leaving the file's own position alone.
func OpenFile(file *os.File) (*Reader, error) {
	r, err := NewReader(io.NewSectionReader(file, 0, math.MaxInt64))
	if err == nil {
		r.file = file
	}
	return r, err
}

// Fork gives a second reader at the same place. r must come from OpenFile.
func (r *Reader) Fork() *Reader {
	rest := io.NewSectionReader(r.file, r.offset, math.MaxInt64-r.offset)
	return &Reader{WireVersion: r.WireVersion, r: bufio.NewReaderSize(rest, 64<<10), file: r.file, offset: r.offset}
}

func cutOff(err error, where string) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w %s", ErrCutOff, where)
	}
	return err
}

// Next returns the next record, whose commands are well framed. It returns
// io.EOF in place of the End record. Callers pass over the kinds that they do not know.
func (r *Reader) Next() (Record, error) {
	record := Record{Offset: r.offset}
	var header [recordHeaderSize]byte
	_, err := io.ReadFull(r.r, header[:])
	length := int64(le.Uint32(header[4:]))
	if err == nil {
		// The buffer grows with what is there, not with what the header claims.
		r.data.Reset()
		_, err = io.CopyN(&r.data, r.r, length+checksumSize)
	}
	if err != nil {
		return record, cutOff(err, fmt.Sprintf("at the record that starts at byte %d", r.offset))
	}
	record.Kind, record.Data = Kind(le.Uint32(header[:])), r.data.Bytes()[:length]
	if crc32.Update(crc32.Checksum(header[:], castagnoli), castagnoli, record.Data) != le.Uint32(r.data.Bytes()[length:]) {
		err = errors.New("its checksum is wrong")
	} else {
		err = record.parse()
	}
	if err != nil {
		return Record{Offset: r.offset}, fmt.Errorf("the trace is damaged at the record that starts at byte %d: %w", r.offset, err)
	}
	r.offset += recordHeaderSize + length + checksumSize
	if record.Kind == End {
		return record, io.EOF
	}
	return record, nil
}

func (r *Record) parse() (err error) {
	switch r.Kind {
	case Commands:
		for rest := r.Data; len(rest) > 0 && err == nil; {
			_, _, rest, err = transport.Next(rest)
		}
	case Texture:
		if len(r.Data) < textureHeadSize {
			return fmt.Errorf("a texture has only %d bytes", len(r.Data))
		}
		r.Object, r.Stride, r.Data = le.Uint64(r.Data), le.Uint32(r.Data[8:]), r.Data[textureHeadSize:]
	case Memory, Finished, Boundary, End:
	default:
		if r.Kind&optional == 0 {
			return fmt.Errorf("there is no record of %v", r.Kind)
		}
	}
	return err
}

// Verify reads the rest of the trace and returns its first fault.
func (r *Reader) Verify() error {
	for {
		if _, err := r.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
