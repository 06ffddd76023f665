.PHONY: demo gpu-test shaders

demo: rig ## Render the demo in a QEMU guest, check it, and put QEMU's screendump in out/demo.png
	@mkdir -p out
	$(GO) test -count=1 -v -run '^TestDirect3D$$/^demo$$' ./integration -args -demo-picture=$(CURDIR)/out/demo.png
	@echo "The picture is in out/demo.png"

gpu-test: build ## Run the demo, the scenes and the compositor on this machine's GPU, with no VM (NEREID_FLAGS)
	@mkdir -p out
	CGO_ENABLED=0 $(GO) build -o out/scenes ./integration/guest/scenes
	out/scenes --nereid='bin/nereid $(NEREID_FLAGS)' --picture=out/gpu-demo.png screen all compositor
	out/scenes --nereid='bin/nereid --wire-version=1 $(NEREID_FLAGS)' screen all compositor

# Each function named vs_*, hs_*, ds_*, gs_*, ps_* or cs_* in FILE.hlsl becomes FILE.FUNCTION.dxbc.
shaders: ## Rebuild the committed DXBC from its HLSL
	@set -e; for source in $$(git ls-files -co --exclude-standard '*.hlsl'); do \
		for entry in $$(sed -nE 's/^\w+ ([vhdgpc]s_\w+)\(.*/\1/p' $$source); do \
			echo "$$source: $$entry"; \
			bin/rig --in hlsl vkd3d-compiler -x hlsl -b dxbc-tpf -p $${entry%%_*}_5_0 -e $$entry \
				-o $${source%.hlsl}.$$entry.dxbc $$source; \
		done; \
	done
