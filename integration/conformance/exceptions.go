package main

const noDirect3D10 = "the wire has no Direct3D 10 interfaces"

// exceptions are, for each wire version, the cases that may have more failed checks
// through Nereid than straight on DXVK, each with the limit of the wire that causes it.
var exceptions = map[int]map[string]string{
	1: {
		"test_device_context_state": noDirect3D10,
		"test_deferred_context_map": "an update cannot name a deferred context",
	},
	2: {"test_device_context_state": noDirect3D10},
}

// exceptions12 are the same for vkd3d's tests.
var exceptions12 = map[string]string{
	"test_read_write_subresource": "the wire has no ReadFromSubresource",
}

// exceptionsRestored hold only across a restore, and only where the case fails straight on DXVK too.
// Its result there depends on what the process has done before, and a restore starts a new one.
var exceptionsRestored = map[string]string{
	"test_stream_output_components": "on lavapipe, the first stream-output layout that a process gives a shader affects the later ones",
}
