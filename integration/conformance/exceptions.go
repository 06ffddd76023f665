package main

// exceptions are the cases that may do worse through Nereid than straight on
// DXVK, each with the limit of the Neptune wire that causes it.
var exceptions = map[string]string{
	"test_device_context_state": "the wire has no Direct3D 10 interfaces",
}
