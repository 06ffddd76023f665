package layout

// Memory holds the rows of an extent. Data starts at the first texel.
type Memory struct {
	Data                 []byte
	RowPitch, DepthPitch uint32
}

// Tight takes data for the rows of e with no padding. A slice of e must be under 4 GiB.
func (e Extent) Tight(data []byte) Memory {
	return Memory{data, uint32(e.RowBytes()), uint32(e.RowBytes() * e.Rows())}
}

func (e Extent) isTight(m Memory) bool {
	return (e.Rows() == 1 || uint64(m.RowPitch) == e.RowBytes()) && (e.Depth == 1 || uint64(m.DepthPitch) == e.RowBytes()*e.Rows())
}

// Copy copies the rows of e, as far as both memories reach, and leaves what lies between them alone.
func (e Extent) Copy(dst, src Memory) {
	if e.isTight(dst) && e.isTight(src) {
		copy(dst.Data, src.Data[:min(e.Size(), uint64(len(src.Data)))])
		return
	}
	size := e.RowBytes()
	for z := range uint64(e.Depth) {
		for y := range e.Rows() {
			copy(dst.row(y, z, size), src.row(y, z, size))
		}
	}
}

func (m Memory) row(y, z, size uint64) []byte {
	rest := m.Data[min(mulAdd(z, uint64(m.DepthPitch), y*uint64(m.RowPitch)), uint64(len(m.Data))):]
	return rest[:min(size, uint64(len(rest)))]
}
