.PHONY: bench-opengl bench-venus

bench: bench-opengl

bench-opengl: rig ## Compare glmark2 in a guest with QEMU's own virtio-gpu-gl
	@bin/rig --prepare xserver
	$(GO) test -run='^$$' -bench=Glmark2 -benchtime=3x -timeout=30m ./integration

bench-venus: rig ## Compare Neptune with DXVK over Venus in one guest
	$(GO) test -run='^$$' -bench=AgainstVenus -benchtime=3x -timeout=30m ./integration
