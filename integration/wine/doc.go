// Package wine tests the DLLs with programs that others wrote for Windows. Each program runs in one
// prefix both on DXVK's own DLLs and through Nereid, and DXVK is the judge. "make test" runs a part
// of the tests, and "make wine-test" all of them.
package wine
