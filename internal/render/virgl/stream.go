package virgl

import (
	"encoding/binary"
	"image"
	"iter"
)

// Commands and object types of the virgl protocol that name a texture, or make or free something.
const (
	cmdCreateObject      = 1
	cmdDestroyObject     = 3
	cmdInlineWrite       = 9
	cmdBlit              = 16
	cmdCopyRegion        = 17
	cmdSetSubContext     = 28
	cmdCreateSubContext  = 29
	cmdDestroySubContext = 30
	cmdTransfer          = 43
	cmdCopyTransfer      = 45
	cmdClearTexture      = 47
	cmdCreateResource    = 48
	// lastKnownCommand is the last one that virglrenderer 1.0 has. Later versions have more.
	lastKnownCommand = 61

	objectShader       = 4
	objectSamplerView  = 6
	objectSurface      = 8
	objectQuery        = 9
	objectStreamOutput = 10
	objectMSAASurface  = 11
)

// A command is one virgl command with its header: the command in byte 0, an
// object type in byte 1, and the number of words that follow in the high half.
type command []byte

// commands yields each whole command with its offset. It leaves out one that is cut short.
func commands(stream []byte) iter.Seq2[int, command] {
	return func(yield func(int, command) bool) {
		for offset := 0; len(stream)-offset >= 4; {
			size := 4 + 4*int(binary.LittleEndian.Uint16(stream[offset+2:]))
			if size > len(stream)-offset || !yield(offset, stream[offset:offset+size]) {
				return
			}
			offset += size
		}
	}
}

// word returns a word of the command, or 0 beyond its end. The header is word 0.
func (c command) word(i int) uint32 {
	if 4*i >= len(c) {
		return 0
	}
	return binary.LittleEndian.Uint32(c[4*i:])
}

// use says what commands may do to a texture.
type use uint8

const (
	unused use = iota
	read
	written // and perhaps read
)

// A reference is a command's mention of a resource.
type reference struct {
	resource uint32
	use      use
	// lasting is set for a view or surface, through which later commands go
	// on using the resource.
	lasting bool
}

// references returns what a command other than a region copy names. Spare
// entries have resource 0.
func (c command) references() [2]reference {
	switch c[0] {
	case cmdCreateObject:
		switch c[1] {
		case objectSamplerView:
			return [2]reference{{c.word(2), read, true}}
		case objectSurface, objectMSAASurface:
			return [2]reference{{c.word(2), written, true}}
		}
	case cmdBlit:
		return [2]reference{{c.word(4), written, false}, {c.word(13), read, false}}
	case cmdInlineWrite, cmdTransfer, cmdCopyTransfer, cmdClearTexture:
		return [2]reference{{c.word(1), written, false}}
	}
	return [2]reference{}
}

// An area is a rectangle of a resource.
type area struct {
	resource uint32
	rect     image.Rectangle
}

// regionCopy returns the two sides of a cmdCopyRegion.
func (c command) regionCopy() (from, to area) {
	width, height := c.word(11), c.word(12)
	return area{c.word(6), rectangle(c.word(8), c.word(9), width, height)},
		area{c.word(1), rectangle(c.word(3), c.word(4), width, height)}
}
