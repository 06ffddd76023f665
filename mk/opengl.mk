.PHONY: bench-opengl bench-venus test-venus

bench: bench-opengl

bench-opengl: rig ## Compare glmark2 in a guest with QEMU's own virtio-gpu-gl
	@bin/rig --prepare xserver
	$(GO) test -run='^$$' -bench=Glmark2 -benchtime=3x -timeout=30m ./integration

bench-venus: rig ## Compare Neptune with DXVK over Venus in one guest
	$(GO) test -run='^$$' -bench=AgainstVenus -benchtime=3x -timeout=30m ./integration

test-venus: rig ## Render through Venus on an emulated host that has /dev/udmabuf
	NEREID_NESTED=1 $(GO) test -count=1 -run='^TestVenusRendersAFrame$$' -timeout=90m ./integration
