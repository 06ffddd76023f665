package capset

import (
	"bytes"
	"encoding/binary"
)

// VirglCaps is the data of Virgl2, which is virglrenderer's struct virgl_caps_v2, or that of Virgl,
// which is its start.
type VirglCaps []byte

const (
	virglVideoMemory = 692
	virglName        = 696
	virglNameEnd     = 760
)

// Renderer returns the host's GL_RENDERER, or "" if the data has none.
func (c VirglCaps) Renderer() string {
	if len(c) < virglNameEnd {
		return ""
	}
	name, _, _ := bytes.Cut(c[virglName:virglNameEnd], []byte{0})
	return string(name)
}

// ClearVideoMemory makes the data say that the size of video memory is unknown.
func (c VirglCaps) ClearVideoMemory() {
	clear(c[min(len(c), virglVideoMemory):min(len(c), virglName)])
}

// Covers reports whether a guest that was given told may go on with this host. An update of the
// host's driver renames it and may add to it, and neither is a reason to refuse.
func (c VirglCaps) Covers(told VirglCaps) bool {
	if len(c) < len(told) {
		return false
	}
	for at := 0; at+4 <= len(told); at += 4 {
		if !virglWordCovers(at, binary.LittleEndian.Uint32(c[at:]), binary.LittleEndian.Uint32(told[at:])) {
			return false
		}
	}
	return true
}

func virglWordCovers(at int, now, told uint32) bool {
	in := func(from, to int) bool { return at >= from && at < to }
	switch {
	// Masks: formats and features, primitives, capabilities, more formats and capabilities, multisampled formats.
	case in(4, 264), at == 288, at == 392, in(560, virglVideoMemory), in(768, 832):
		return told&^now == 0
	// The least sizes of points and lines, the positions of samples, and what only describes the host.
	case in(308, 340) && at%8 == 4, in(396, 428), in(virglVideoMemory, virglNameEnd):
		return true
	// The least offsets of texels and of gathers.
	case at == 364, at == 372:
		return int32(now) <= int32(told)
	// Alignments of buffers, which are 0 for a kind of buffer that the host lacks.
	case in(380, 392):
		return told == 0 || now != 0 && told%now == 0
	}
	return now >= told // a positive float's bits are in the order of its value
}
