// Package layout works out where the bytes of Direct3D 11 resources lie: the
// block size of each DXGI format, the extent of each subresource, and how much
// memory a box takes at given pitches.
//
// Descriptions, boxes and pitches may come from a hostile guest, so nothing
// here panics or overflows on any value.
package layout

// Format is a DXGI_FORMAT.
type Format uint32

// Block describes the smallest addressable piece of a format.
type Block struct {
	// Width and Height are in texels, and zero for an unknown format.
	Width, Height uint32
	// Bytes is the size of a block; for a planar format, of one luma sample.
	Bytes uint32
	// ChromaWidth and ChromaHeight give the luma samples that share one chroma
	// sample in a planar format, and are zero in every other.
	ChromaWidth, ChromaHeight uint32
	// chromaRows is the number of rows of memory that follow the luma plane,
	// for every two rows of it.
	chromaRows uint32
}

// Planar reports whether chroma planes follow the luma plane.
func (b Block) Planar() bool { return b.ChromaWidth != 0 }

// Compressed reports whether the format is one of BC1 to BC7.
func (b Block) Compressed() bool { return b.Height > 1 }

func texel(bytes uint32) Block { return Block{Width: 1, Height: 1, Bytes: bytes} }

func packed(width, bytes uint32) Block { return Block{Width: width, Height: 1, Bytes: bytes} }

func compressed(bytes uint32) Block { return Block{Width: 4, Height: 4, Bytes: bytes} }

func planar(bytes, chromaWidth, chromaHeight, chromaRows uint32) Block {
	return Block{1, 1, bytes, chromaWidth, chromaHeight, chromaRows}
}

// runs lists DXGI_FORMAT in order. Each run of values shares one block.
var runs = []struct {
	first, last Format
	block       Block
}{
	{1, 4, texel(16)},              // R32G32B32A32
	{5, 8, texel(12)},              // R32G32B32
	{9, 22, texel(8)},              // R16G16B16A16, R32G32, R32G8X24
	{23, 47, texel(4)},             // R10G10B10A2, R11G11B10, R8G8B8A8, R16G16, R32, R24G8
	{48, 59, texel(2)},             // R8G8, R16
	{60, 65, texel(1)},             // R8, A8
	{66, 66, packed(8, 1)},         // R1
	{67, 67, texel(4)},             // R9G9B9E5
	{68, 69, packed(2, 4)},         // R8G8_B8G8, G8R8_G8B8
	{70, 72, compressed(8)},        // BC1
	{73, 78, compressed(16)},       // BC2, BC3
	{79, 81, compressed(8)},        // BC4
	{82, 84, compressed(16)},       // BC5
	{85, 86, texel(2)},             // B5G6R5, B5G5R5A1
	{87, 93, texel(4)},             // B8G8R8A8, B8G8R8X8, XR_BIAS
	{94, 99, compressed(16)},       // BC6H, BC7
	{100, 101, texel(4)},           // AYUV, Y410
	{102, 102, texel(8)},           // Y416
	{103, 103, planar(1, 2, 2, 1)}, // NV12
	{104, 105, planar(2, 2, 2, 1)}, // P010, P016
	{106, 106, planar(1, 2, 2, 1)}, // 420_OPAQUE
	{107, 107, packed(2, 4)},       // YUY2
	{108, 109, packed(2, 8)},       // Y210, Y216
	{110, 110, planar(1, 4, 1, 2)}, // NV11, whose chroma plane is padded to the size of luma
	{111, 113, texel(1)},           // AI44, IA44, P8
	{114, 115, texel(2)},           // A8P8, B4G4R4A4
	{130, 130, planar(1, 2, 1, 2)}, // P208
	{131, 131, planar(1, 1, 2, 2)}, // V208
	{132, 132, planar(1, 1, 1, 4)}, // V408
	{191, 191, texel(2)},           // A4B4G4R4
}

var blocks = func() (table [192]Block) {
	for _, run := range runs {
		for f := run.first; f <= run.last; f++ {
			table[f] = run.block
		}
	}
	return table
}()

// Block returns the format's block, which is zero if the format has no layout.
func (f Format) Block() Block {
	if f >= Format(len(blocks)) {
		return Block{}
	}
	return blocks[f]
}

// DepthStencil reports whether the format exists only as depth or stencil: the
// R32G8X24 and R24G8 families, D32_FLOAT and D16_UNORM.
func (f Format) DepthStencil() bool {
	return 19 <= f && f <= 22 || 44 <= f && f <= 47 || f == 40 || f == 55
}
