// Package batch is the format in which the host queues COM calls, so that one
// crossing into C makes many.
//
// A batch is a run of records of 64-bit words. A record is a Header, the
// object, the arguments, and then any data that the arguments point to. Whoever
// runs a batch may read Slack words from the start of any record, whatever its
// length.
package batch

// Shape tells which C function type a record's call has. The 64-bit Linux
// calling conventions ignore surplus integer arguments and assign floats their
// own registers, so a few types serve every method.
type Shape uint8

// The shapes, which package com's C code repeats.
const (
	// Short has up to ShortArgs integers or pointers.
	Short Shape = iota
	// Long has up to MaxArgs.
	Long
	// Floats has a word that holds two floats, low half first, and then up
	// to ShortArgs integers.
	Floats
	// FloatResult is Short but returns a float, which the batch gives as bits.
	FloatResult
	// Write maps a buffer on a context, copies into it and unmaps it. After a discard it clears the rest.
	// Its arguments are the resource, subresource, map type, source and size.
	Write
	// Ahead makes no call. Its object is the address of memory that will be read
	// after the batch, and its argument the size. Each later call brings a line of
	// it into the cache.
	Ahead
)

// Convention is a calling convention, which a record carries as a bit of its Shape.
type Convention = Shape

const (
	// Native is the host's own convention, which DXVK's methods have.
	Native Convention = 0
	// Microsoft is ms_abi, which vkd3d's methods have on x86-64. It goes with
	// Short or Long. That convention places arguments by position, so a float has
	// the low half of a word of its own, in its place among the others. Other
	// processors have only one convention, and there the bit is ignored.
	Microsoft Convention = 1 << 7
)

const (
	// ShortArgs is the number of arguments that fit in registers.
	ShortArgs = 5
	// MaxArgs is the most arguments that a method may have.
	MaxArgs = 13
	// Prefix is the number of words before a record's arguments.
	Prefix = 2
	// Slack is how many words of a record can always be read.
	Slack = Prefix + MaxArgs
)

// Header returns the first word of a record of so many words. op is the command
// that the call serves, which is published while it runs so that a crash can be
// put down to it.
func Header(op uint32, shape Shape, slot, words int) uint64 {
	return uint64(slot) | uint64(shape)<<8 | uint64(words)<<WordsShift | uint64(op)<<32
}

// WordsShift is where a header holds the record's length.
const WordsShift = 16

// Parse undoes Header.
func Parse(header uint64) (op uint32, shape Shape, slot, words int) {
	return uint32(header >> 32), Shape(header >> 8), int(uint8(header)), int(uint16(header >> WordsShift))
}

// ShapeFor returns the shape of a call with so many integer arguments.
func ShapeFor(args int) Shape {
	if args > ShortArgs {
		return Long
	}
	return Short
}
