// Libnereid-d3d11 is the guest library, built with -buildmode=c-shared: DXGI and
// Direct3D 11 for a Linux program that was built against DXVK-native's headers.
package main

import _ "github.com/nereid-gpu/nereid/internal/guest/native" // Its C half has the entry points.

func main() {}
