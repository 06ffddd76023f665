// Package trace is the file format of a recorded Neptune context, which
// docs/traces.md specifies. A reader distrusts the file.
//
// A renderer that is started with --replay plays the file of its StartTrace
// message. It sends each picture as an Export whose blob id is PictureFrame or
// PictureReadBack, waits for Exported, and ends with TraceEnded.
package trace

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Magic starts every trace.
const Magic = "NEREIDTR"

// Version is the format version that Writer writes, and the newest that Reader
// reads.
const Version = 1

const (
	// MaxRecord is the most bytes that one record holds. Direct3D 11 allows no
	// larger resource.
	MaxRecord = 1<<31 - 1
	// DefaultCommandLimit is the default of the device's command-size setting.
	DefaultCommandLimit = 256 << 20
)

const (
	fileHeaderSize   = 16 // magic, format version, wire version
	recordHeaderSize = 8  // kind, length
	checksumSize     = 4
	textureHeadSize  = 12 // object id, stride
)

// The kinds of picture that a replay gives.
const (
	// PictureFrame is an exported texture that changed before a signal.
	PictureFrame = 1
	// PictureReadBack is a texture that the guest mapped for reading.
	PictureReadBack = 2
)

// ErrCutOff is wrapped by the error for a trace that stops before its End.
var ErrCutOff = errors.New("the trace is cut off")

// ErrFull is wrapped by the error of a Writer that has reached its limit.
var ErrFull = errors.New("the trace has reached its size limit")

var (
	le         = binary.LittleEndian
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Kind says what a record holds.
type Kind uint32

// The kinds of record.
const (
	// Commands holds whole Neptune commands.
	Commands Kind = 1 + iota
	// Memory holds the bytes that the next RESOURCE_UNMAP copies from its blob.
	Memory
	// Finished says that the guest heard here that the GPU had done some work.
	Finished
	// Texture holds what another context had drawn into an imported texture.
	// It applies to all commands since the last Boundary.
	Texture
	// Boundary ends the commands that the Texture records before it apply to.
	Boundary
	// End is the last record.
	End
)

// optional is set in the kinds, of later releases, that a replay can do without.
// Any other new kind needs a new Version.
const optional Kind = 1 << 31

func (k Kind) String() string {
	if k >= Commands && k <= End {
		return [...]string{"commands", "memory", "finished", "texture", "boundary", "end"}[k-Commands]
	}
	return fmt.Sprintf("kind %d", uint32(k))
}

// Record is one record of a trace.
type Record struct {
	Kind Kind
	// Offset is where the record starts in the file.
	Offset int64
	// Object and Stride are set for a Texture.
	Object uint64
	Stride uint32
	// Size is the length of the content, not counting a Texture's Object and Stride.
	Size int
	// Data is the content, unless the reader passed over it. It is valid until
	// the reader's next record.
	Data []byte
}
