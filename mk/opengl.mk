.PHONY: bench-opengl

bench: bench-opengl

bench-opengl: rig ## Compare glmark2 in a guest with QEMU's own virtio-gpu-gl
	@bin/rig --prepare xserver
	$(GO) test -run='^$$' -bench=Glmark2 -benchtime=3x -timeout=30m ./integration
