package main

// This file lists the methods of package native that deal with a window system.

// byHandForWindows are written as the method of native's call that has their name.
var byHandForWindows = patterns{
	"IDXGIFactory.CreateSwapChain", "IDXGIFactory2.CreateSwapChainForHwnd", "ID3D11Device4.*egisterDeviceRemoved*",
}

// ofSwapChain are the methods of native's swapChain.
var ofSwapChain = patterns{"IDXGISwapChain*.*"}
