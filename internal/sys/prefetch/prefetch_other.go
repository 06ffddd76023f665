//go:build !amd64

package prefetch

func forWrite(*byte) {}
