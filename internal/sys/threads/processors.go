package threads

import "runtime"

// Processors is how many the process may keep busy. Unlike runtime.NumCPU it heeds a cgroup's quota,
// which threads that spin would use up, and the variable GOMAXPROCS. Later calls of runtime.GOMAXPROCS
// do not change it.
var Processors = runtime.GOMAXPROCS(0)
