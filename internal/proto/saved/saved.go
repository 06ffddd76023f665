// Package saved is the container of a saved state; docs/saving.md gives its layout. The device
// writes one, and so does each Direct3D renderer, whose container is data in the device's.
//
// A container holds values, each of which may be followed by a run of bytes. A value is a struct in
// CBOR whose fields have numbers. Those numbers are stored data: a later release may add some, and
// never gives one another meaning.
//
// The reader distrusts the container. It returns nothing without an error unless its checksum holds.
package saved

import (
	"errors"
	"hash/crc32"

	"github.com/fxamacker/cbor/v2"
)

// Version is that of the containers which this release writes. It reads all up to this one.
const Version = 1

const magic = "NEREIDST"

// The kinds of record.
const (
	kindEnd = iota
	kindValue
	kindData
	kindZeros
)

const (
	recordHeader = 8
	// maxData is small enough for a record to stay in the processor's cache while it is summed and copied.
	maxData = 256 << 10
	// MaxValue bounds the encoding of one value.
	MaxValue = 8 << 20
	// maxElements bounds an array or a map in a value.
	maxElements = 1 << 18
)

// ErrDamaged is wrapped by each error that blames the bytes of a container.
var ErrDamaged = errors.New("the saved state is damaged")

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	// Fixed options cannot fail.
	encoding, _ = cbor.EncOptions{Sort: cbor.SortCanonical}.EncMode()
	decoding, _ = cbor.DecOptions{
		MaxArrayElements: maxElements, MaxMapPairs: maxElements, DupMapKey: cbor.DupMapKeyEnforcedAPF, IndefLength: cbor.IndefLengthForbidden,
		TagsMd: cbor.TagsForbidden, ExtraReturnErrors: cbor.ExtraDecErrorUnknownField, UTF8: cbor.UTF8DecodeInvalid,
	}.DecMode()
)
