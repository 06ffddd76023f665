package testenv

import (
	"crypto/md5"
	"encoding"
	"encoding/binary"
	"slices"
)

// SignShader renews a DXBC container's checksum: MD5 with its own way of padding.
func SignShader(code []byte) {
	data := code[20:]
	whole, bits := len(data)&^63, uint32(len(data))*8
	count := binary.LittleEndian.AppendUint32(nil, bits)
	last := slices.Concat(count, data[whole:], []byte{0x80})
	if len(data)-whole >= 56 {
		last = slices.Concat(last[4:], make([]byte, 68-len(last)), count)
	}
	last = append(last, make([]byte, (60-len(last))&63)...)
	hash := md5.New()
	hash.Write(slices.Concat(data[:whole], binary.LittleEndian.AppendUint32(last, bits>>2|1)))
	state, err := hash.(encoding.BinaryMarshaler).MarshalBinary()
	if err != nil {
		panic(err)
	}
	for i := 4; i < 20; i += 4 {
		binary.LittleEndian.PutUint32(code[i:], binary.BigEndian.Uint32(state[i:]))
	}
}
