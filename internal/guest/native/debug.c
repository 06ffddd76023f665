// The one entry point of DXVK's that the protocol does not know. There is no debug layer.

#include "native.h"

word DXGIGetDebugInterface1(word flags, word iid, void **out)
{
	const word no_interface = 0x80004002;

	if (out)
		*out = NULL;
	return no_interface;
}
