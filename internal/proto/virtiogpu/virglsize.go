package virtiogpu

import "math"

const (
	virglTargetBuffer    = 0
	virglTargetTexture3D = 3
	// virglBindStaging, as the only bind flag, makes a buffer that lives in guest memory alone.
	virglBindStaging = 1 << 19
	stagingBytes     = 4096

	// unknownTexelBits is the most that any format for textures takes.
	unknownTexelBits = 128
)

// A formatRun is a range of virgl formats, as numbered in enum virgl_formats.
type formatRun struct{ first, last uint32 }

// texelBits gives what a host stores for one texel of each virgl format. Drivers
// pad three channels to four, and desktop GPUs store ETC and ASTC decompressed.
var texelBits = func() map[uint32]uint64 {
	table := map[uint32]uint64{}
	for bits, runs := range map[uint64][]formatRun{
		4: {{105, 106}, {109, 110}, {113, 114}, {143, 144}},
		8: {
			{9, 11}, {23, 23}, {64, 64}, {69, 69}, {74, 74}, {82, 82}, {95, 95}, {107, 108}, {111, 112}, {115, 116}, {127, 127},
			{130, 130}, {139, 139}, {145, 148}, {150, 150}, {168, 169}, {177, 177}, {181, 181}, {201, 203}, {205, 207}, {255, 258},
			{312, 312}, {318, 318},
		},
		16: {
			{5, 7}, {12, 16}, {48, 48}, {52, 52}, {56, 56}, {60, 60}, {65, 65}, {70, 70}, {75, 75}, {83, 83}, {91, 91}, {96, 96},
			{117, 118}, {120, 120}, {122, 122}, {133, 133}, {135, 135}, {141, 142}, {149, 149}, {151, 152}, {154, 156}, {158, 158},
			{163, 167}, {170, 171}, {178, 178}, {182, 182}, {185, 185}, {189, 189}, {204, 204}, {208, 211}, {213, 215}, {227, 228},
			{242, 242}, {247, 248}, {254, 254}, {263, 264}, {275, 276}, {311, 311}, {313, 313}, {319, 321},
		},
		32: {
			{1, 4}, {8, 8}, {17, 22}, {28, 28}, {32, 32}, {36, 36}, {40, 40}, {44, 44}, {49, 49}, {53, 53}, {57, 57}, {61, 61},
			{66, 68}, {71, 72}, {76, 77}, {84, 85}, {87, 87}, {92, 92}, {97, 104}, {119, 119}, {121, 121}, {123, 125}, {128, 129},
			{131, 132}, {134, 134}, {136, 137}, {140, 140}, {153, 153}, {157, 157}, {159, 160}, {162, 162}, {172, 176}, {179, 180},
			{183, 184}, {186, 186}, {190, 190}, {193, 193}, {197, 197}, {212, 212}, {216, 219}, {221, 223}, {225, 226}, {229, 233},
			{243, 245}, {249, 250}, {253, 253}, {265, 274}, {277, 306}, {308, 308}, {314, 317},
		},
		64: {
			{24, 24}, {29, 29}, {33, 33}, {37, 37}, {41, 41}, {45, 45}, {50, 51}, {54, 55}, {58, 59}, {62, 63}, {88, 88}, {93, 94},
			{126, 126}, {138, 138}, {161, 161}, {187, 188}, {191, 192}, {194, 194}, {198, 198}, {220, 220}, {224, 224}, {234, 238},
			{246, 246}, {251, 252},
		},
	} {
		for _, run := range runs {
			for format := run.first; format <= run.last; format++ {
				table[format] = bits
			}
		}
	}
	return table
}()

// compressed reports whether a host stores a virgl format in blocks of 4 by 4 texels.
func compressed(format uint32) bool {
	return format >= 105 && format <= 116 || format >= 143 && format <= 146 || format >= 255 && format <= 258
}

// Bytes returns the storage that a host needs for the resource, with all its
// levels, layers and samples. It is 0 for an empty one, and at most 2^62.
func (m ResourceCreate3D) Bytes() uint64 {
	switch {
	case m.Width == 0 || m.Height == 0:
		return 0
	case m.Target == virglTargetBuffer && m.Bind == virglBindStaging:
		return min(uint64(m.Width), stagingBytes)
	case m.Target == virglTargetBuffer:
		return uint64(m.Width)
	}
	bits, known := texelBits[m.Format]
	if !known {
		bits = unknownTexelBits
	}
	block := 1.0
	if compressed(m.Format) {
		block = 4
	}
	// Floating point holds every real size exactly, and cannot overflow on the others.
	var texels float64
	for level := range min(m.LastLevel, 31) + 1 {
		side := func(n uint32) float64 { return math.Ceil(float64(max(n>>level, 1))/block) * block }
		depth := m.Depth
		if m.Target == virglTargetTexture3D {
			depth >>= level
		}
		texels += side(m.Width) * side(m.Height) * float64(max(depth, 1))
	}
	return uint64(min(texels*float64(max(m.ArraySize, 1))*float64(max(m.NrSamples, 1))*float64(bits)/8, 1<<62))
}
