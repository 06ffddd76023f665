// nereid-baseline draws one kind of frame through Direct3D 11's C interface, for "nereid bench".
// The libraries that it is given are DXVK's, or Nereid's guest library under the same names.
//
// Usage: nereid-baseline WORK[:NUMBER] SHADER_FOLDER LIBRARY_FOLDER
#include "stage.h"

static ID3D11Fence *fence;
static UINT64 signalled;

static void end_frame(unsigned unfinished) {
	MUST(CONTEXT(Signal, fence, ++signalled));
	if (signalled > unfinished)
		MUST(ID3D11Fence_SetEventOnCompletion(fence, signalled - unfinished, NULL));
}

int main(int argc, char **argv) {
	const struct work *work = argc != 4 ? NULL : find_work(basic_works, argv[1]) ?: find_work(game_works, argv[1]);
	if (!work)
		fail("this program is for \"nereid bench\" to run");
	open_device(argv[3], argv[2]);
	CREATE(Fence, 0, 0, &IID_ID3D11Fence, (void **)&fence);
	serve(work, end_frame);
}
