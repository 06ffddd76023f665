package d3d12

// heldBuffer is what a recording needs of a buffer that it holds, in one line of the cache.
type heldBuffer struct {
	number, size uint32
	address      uint64
	resource     *resource
}

// heldBuffers has some of a recording's, by the low bits of their numbers.
type heldBuffers [2048]heldBuffer

// bufferAt resolves a GPU address, and keeps its buffer for the GPU.
func (l *list) bufferAt(address, alignment uint64) (*heldBuffer, error) {
	number, c := uint32(address>>numberShift), l.commands
	b := &c.buffers[number%uint32(len(c.buffers))]
	if b.number != number {
		r, _ := l.gpu.buffers.find(number)
		if r == nil || !c.tryUse(&r.object) {
			return nil, invalid("no buffer has the address %#x", address)
		}
		*b = heldBuffer{number, uint32(r.desc.Width), r.address, r}
	}
	if uint32(address) >= b.size || address&(alignment-1) != 0 {
		return nil, invalid("the address %#x is past its buffer's %d bytes, or not a multiple of %d", address, b.size, alignment)
	}
	return b, nil
}

// hostAddress is bufferAt for the library. It also gives the bytes from there to the buffer's end.
func (l *list) hostAddress(address, alignment uint64) (host, room uint64, err error) {
	b, err := l.bufferAt(address, alignment)
	if err != nil {
		return 0, 0, err
	}
	offset := uint32(address)
	return b.address + uint64(offset), uint64(b.size - offset), nil
}
