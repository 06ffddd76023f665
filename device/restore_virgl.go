package device

import "encoding/binary"

// Offsets in struct virgl_caps_v2, of which virgl_caps_v1 is the start.
const (
	virglMasksEnd    = 264 // of the formats and the features
	virglVideoMemory = 692 // which the renderer's name follows
	virglNameEnd     = 760
)

// virglLacks reports whether a host has less than a guest was told. An update of the host's driver
// renames it and may add to it, and that must not cost a user the saved VM. Beyond the first masks,
// a word is a mask or a maximum.
func virglLacks(told, now []byte) bool {
	if len(now) < len(told) {
		return true
	}
	for at := 0; at+4 <= len(told); at += 4 {
		was, is := binary.LittleEndian.Uint32(told[at:]), binary.LittleEndian.Uint32(now[at:])
		switch {
		case was&^is == 0, at >= virglVideoMemory && at < virglNameEnd:
		case at > 0 && at < virglMasksEnd, was > is:
			return true
		}
	}
	return false
}
