package vulkan

// #include "interposer.h"
import "C"

// CountStreamWords calls draw, in which the library is to draw from a stream-output counter and to
// wait for that. The draw has one vertex for every four bytes. The result is the stride that the
// library asked for. Nothing else in the process may make such a draw meanwhile.
func CountStreamWords(draw func()) (stride uint32) {
	C.nereid_count_words(true)
	draw()
	return uint32(C.nereid_count_words(false))
}
