package trace

import (
	"bufio"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"os"

	"github.com/nereid-gpu/nereid/internal/neptune/transport"
)

const (
	bufferSize = 64 << 10
	// smallRecord is the most that is kept in memory before its checksum is known
	// to be right, if the trace can be read twice. Only a record that holds a
	// single command is longer.
	smallRecord = 1 << 20
)

// Reader reads the records of a trace. It holds one record at a time.
type Reader struct {
	// WireVersion is the Neptune wire version of the commands.
	WireVersion int
	// CommandLimit bounds the data of one command, as the command-size setting
	// does. It starts as MaxRecord for a file, where a damaged length costs no
	// memory, and as DefaultCommandLimit for a stream.
	CommandLimit uint64
	// Wants, if set, picks the kinds of record whose Data the caller needs. The
	// content of the others is checked and passed over.
	Wants func(Kind) bool

	r      *bufio.Reader
	file   io.ReaderAt // nil for a stream
	offset int64
	data   []byte
}

// NewReader reads a trace's header.
func NewReader(from io.Reader) (*Reader, error) {
	r := &Reader{CommandLimit: DefaultCommandLimit, r: bufio.NewReaderSize(from, bufferSize), offset: fileHeaderSize}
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
		r.file, r.CommandLimit = file, MaxRecord
	}
	return r, err
}

// Fork gives a second reader at the same place. r must come from OpenFile.
func (r *Reader) Fork() *Reader {
	fork := &Reader{WireVersion: r.WireVersion, CommandLimit: r.CommandLimit, r: bufio.NewReaderSize(nil, bufferSize), file: r.file}
	fork.MoveTo(r.offset)
	return fork
}

// Offset gives where the next record starts.
func (r *Reader) Offset() int64 { return r.offset }

// MoveTo makes the record at offset the next one. r must come from OpenFile or Fork.
func (r *Reader) MoveTo(offset int64) {
	if ahead := offset - r.offset; ahead >= 0 && ahead < int64(r.r.Buffered()) {
		_, _ = r.r.Discard(int(ahead)) // cannot fail within the buffer
	} else {
		r.r.Reset(io.NewSectionReader(r.file, offset, math.MaxInt64-offset))
	}
	r.offset = offset
}

func cutOff(err error, where string) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return fmt.Errorf("%w %s", ErrCutOff, where)
	}
	return err
}

// damage is a fault in the bytes of a record.
type damage struct{ error }

// Next returns the next record, whose commands are well framed. It returns
// io.EOF in place of the End record. Callers pass over the kinds that they do not know.
func (r *Reader) Next() (Record, error) {
	record := Record{Offset: r.offset}
	length, err := r.read(&record)
	if err != nil {
		where := fmt.Sprintf("at the record that starts at byte %d", r.offset)
		if d, ok := errors.AsType[damage](err); ok {
			return Record{Offset: r.offset}, fmt.Errorf("the trace is damaged %s: %w", where, d.error)
		}
		return Record{Offset: r.offset}, cutOff(err, where)
	}
	r.offset += recordHeaderSize + int64(length) + checksumSize
	if record.Kind == End {
		return record, io.EOF
	}
	return record, nil
}

// read fills in the next record and returns the length in its header.
func (r *Reader) read(record *Record) (int, error) {
	var header [recordHeaderSize]byte
	if _, err := io.ReadFull(r.r, header[:]); err != nil {
		return 0, err
	}
	record.Kind = Kind(le.Uint32(header[:]))
	length := int(le.Uint32(header[4:]))
	if err := r.checkHeader(record.Kind, length); err != nil {
		return 0, err
	}
	keep := length
	if record.Kind&optional != 0 || r.Wants != nil && !r.Wants(record.Kind) {
		keep = 0
		if record.Kind == Texture {
			keep = textureHeadSize
		}
	}
	sum := crc32.Checksum(header[:], castagnoli)
	if keep > smallRecord && r.file != nil {
		content := io.NewSectionReader(r.file, r.offset+recordHeaderSize, int64(length)+checksumSize)
		if err := checkRest(bufio.NewReaderSize(content, bufferSize), sum, length); err != nil {
			return 0, err
		}
	}
	if keep > cap(r.data) {
		r.data = make([]byte, max(keep, min(2*keep, smallRecord)))
	}
	record.Size, record.Data = length, r.data[:keep]
	if _, err := io.ReadFull(r.r, record.Data); err != nil {
		return 0, err
	}
	if err := checkRest(r.r, crc32.Update(sum, castagnoli, record.Data), length-keep); err != nil {
		return 0, err
	}
	return length, record.parse()
}

// checkHeader refuses what no writer makes, before any content is read.
func (r *Reader) checkHeader(kind Kind, length int) error {
	switch {
	case kind&optional == 0 && (kind < Commands || kind > End):
		return damage{fmt.Errorf("there is no record of %v", kind)}
	case length > MaxRecord:
		return damage{fmt.Errorf("it claims %d bytes, and a record holds at most %d", length, MaxRecord)}
	case kind == Texture && length < textureHeadSize:
		return damage{fmt.Errorf("a texture has only %d bytes", length)}
	case kind == Commands && length > smallRecord && uint64(length-transport.UpdateSizeV2) > r.CommandLimit:
		cure := "raise command-size"
		if r.file == nil {
			cure = "if the trace is not damaged, read it from a file and not from a pipe"
		}
		return fmt.Errorf("the record at byte %d has a command of %d bytes, which is over the limit of %d; %s", r.offset, length, r.CommandLimit, cure)
	}
	return nil
}

// checkRest passes over the last n bytes of a record's content, and compares the
// checksum that follows them. sum is the checksum of the record so far.
func checkRest(from *bufio.Reader, sum uint32, n int) error {
	for n > 0 {
		piece, err := from.Peek(min(n, from.Size()))
		if err != nil {
			return err
		}
		sum, n = crc32.Update(sum, castagnoli, piece), n-len(piece)
		_, _ = from.Discard(len(piece)) // cannot fail after Peek
	}
	var stored [checksumSize]byte
	if _, err := io.ReadFull(from, stored[:]); err != nil {
		return err
	}
	if sum != le.Uint32(stored[:]) {
		return damage{errors.New("its checksum is wrong")}
	}
	return nil
}

func (r *Record) parse() (err error) {
	switch r.Kind {
	case Commands:
		for rest := r.Data; len(rest) > 0; {
			if _, _, rest, err = transport.Next(rest); err != nil {
				return damage{err}
			}
		}
	case Texture:
		r.Object, r.Stride = le.Uint64(r.Data), le.Uint32(r.Data[8:])
		r.Size, r.Data = r.Size-textureHeadSize, r.Data[textureHeadSize:]
	}
	return nil
}

// OnlyCommands is a Reader.Wants for a caller that needs no other content.
func OnlyCommands(kind Kind) bool { return kind == Commands }

// Verify reads the rest of the trace and returns its first fault.
func (r *Reader) Verify() error {
	r.Wants = OnlyCommands
	for {
		if _, err := r.Next(); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
	}
}
