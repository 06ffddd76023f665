.PHONY: test-drivers bench-display test-opengl-displays

bench-display: rig ## Count frames at a VNC and a SPICE client, and time QEMU's maps
	$(GO) test -run='^$$' -bench=. -benchtime=1x ./integration/display | grep -v '^Benchmark'

test-opengl-displays: rig ## Show dma-bufs on SPICE and egl-headless, with QEMU inside a guest
	$(GO) test -count=1 -v -timeout=30m -run=DisplaysWithOpenGL ./integration/display -args -opengl=.

test-drivers: rig ## Run the compositor on each route of shared textures, with stand-ins for other drivers
	$(GO) test -count=1 -v -timeout=1h ./integration/drivers -args -udmabuf
