// Package savedtest helps fuzzers past the checksums of a saved state.
package savedtest

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"slices"
)

// Reseal returns a container with all checksums made right, also those of a container that is one of its records.
func Reseal(state []byte) []byte {
	const start, header = 12, 8
	state, table := slices.Clone(state), crc32.MakeTable(crc32.Castagnoli)
	if len(state) < start {
		return state
	}
	sum := crc32.Checksum(state[:start], table)
	for rest := state[start:]; len(rest) >= header; {
		end := header + int(binary.LittleEndian.Uint32(rest[4:]))
		if end+4 > len(rest) {
			break
		}
		if payload := rest[header:end]; bytes.HasPrefix(payload, state[:8]) {
			copy(payload, Reseal(payload))
		}
		sum = crc32.Update(sum, table, rest[:end])
		binary.LittleEndian.PutUint32(rest[end:], sum)
		rest = rest[end+4:]
	}
	return state
}
