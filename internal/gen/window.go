package main

// This file lists the methods of package native that deal with a window system.

// byHandForWindows are written as the method of native's call that has their name.
var byHandForWindows = patterns{"IDXGIFactory.CreateSwapChain", "IDXGIFactory2.CreateSwapChainForHwnd"}

// ofSwapChain are the methods of native's swapChain.
var ofSwapChain = patterns{
	"*.Present*", "*.GetBuffer", "*.?etFullscreen*", "*.GetDesc*", "*.Resize*", "*.GetLastPresentCount", "*.GetHwnd",
	"*.IsTemporaryMonoSupported", "*.GetFrameLatencyWaitableObject",
	"*.GetCurrentBackBufferIndex", "*ColorSpace*", "*.GetContainingOutput",
}
