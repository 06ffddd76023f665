package prefetch

//go:noescape
func forWrite(p *byte)
