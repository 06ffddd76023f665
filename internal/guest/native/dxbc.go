package native

import (
	"bytes"
	"crypto/md5"
	"encoding"
	"encoding/binary"
)

// The header of a DXBC container is the magic, the checksum, a version, the size, the number of
// chunks, and the offset of each. A chunk starts with its tag and its size.
const (
	checksumAt, checksumEnd = 4, 20
	sizeAt, countAt         = 24, 28
	offsetsAt               = 32
	chunkHeader             = 8
)

// dxbcChunks returns the chunks of shader code by their tags, or nil unless the code is
// exactly one container with a right checksum.
func dxbcChunks(code []byte) map[string][]byte {
	le := binary.LittleEndian
	if len(code) < offsetsAt || !bytes.HasPrefix(code, []byte("DXBC")) || int(le.Uint32(code[sizeAt:])) != len(code) ||
		int(le.Uint32(code[countAt:])) > (len(code)-offsetsAt)/4 || !bytes.Equal(dxbcChecksum(code[checksumEnd:]), code[checksumAt:checksumEnd]) {
		return nil
	}
	chunks := map[string][]byte{}
	for i := range int(le.Uint32(code[countAt:])) {
		chunk := from(code, le.Uint32(code[offsetsAt+4*i:]))
		if len(chunk) < chunkHeader || int(le.Uint32(chunk[4:])) > len(chunk)-chunkHeader {
			return nil
		}
		chunks[string(chunk[:4])] = chunk[chunkHeader:][:le.Uint32(chunk[4:])]
	}
	return chunks
}

// dxbcChecksum is the state of MD5 after data and DXBC's own padding, in which the last block
// starts with the number of bits and ends with twice the number of bytes plus one.
func dxbcChecksum(data []byte) []byte {
	le, whole := binary.LittleEndian, len(data)&^(md5.BlockSize-1)
	var padding [2 * md5.BlockSize]byte
	end := padding[:]
	if tail := data[whole:]; len(tail) < md5.BlockSize-8 {
		end = padding[:md5.BlockSize]
		end[4+copy(end[4:], tail)] = 0x80
	} else {
		end[copy(end, tail)] = 0x80
	}
	le.PutUint32(end[len(end)-md5.BlockSize:], uint32(len(data))*8)
	le.PutUint32(end[len(end)-4:], uint32(len(data))*2+1)

	hash := md5.New()
	hash.Write(data[:whole])
	hash.Write(end)
	// The saved state is a tag of four bytes, and then the four words in big-endian order.
	state, _ := hash.(encoding.BinaryMarshaler).MarshalBinary() // It cannot fail.
	var sum []byte
	for at := 4; at < 4+md5.Size; at += 4 {
		sum = le.AppendUint32(sum, binary.BigEndian.Uint32(state[at:]))
	}
	return sum
}
