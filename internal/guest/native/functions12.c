// The functions of Direct3D 12 that have no thunk, because their commands are unlike their signatures or do not exist.

#include "native.h"

#define E_NOINTERFACE 0x80004002u

word D3D12SerializeRootSignature(word desc, word version, word blob, word error)
{
	return nereid_call(NEREID_SerializeRoot, 0, (word[]){desc, version, blob, error});
}

word D3D12SerializeVersionedRootSignature(word desc, word blob, word error)
{
	return nereid_call(NEREID_SerializeVersionedRoot, 0, (word[]){desc, blob, error});
}

word D3D12CreateRootSignatureDeserializer(word data, word size, word iid, word out)
{
	return nereid_call(NEREID_DeserializeRoot, 0, (word[]){data, size, iid, out});
}

word D3D12CreateVersionedRootSignatureDeserializer(word data, word size, word iid, word out)
{
	return nereid_call(NEREID_DeserializeVersionedRoot, 0, (word[]){data, size, iid, out});
}

// There is no debug layer, no other runtime to choose, and no experiment.

word D3D12GetDebugInterface(word iid, void **out)
{
	if (out)
		*out = 0;
	return E_NOINTERFACE;
}

word D3D12GetInterface(word class, word iid, void **out) { return D3D12GetDebugInterface(iid, out); }

word D3D12EnableExperimentalFeatures(word count) { return (uint32_t)count ? E_NOINTERFACE : 0; }
