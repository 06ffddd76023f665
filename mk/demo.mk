.PHONY: shaders

# Each function named vs_*, hs_*, ds_*, gs_*, ps_* or cs_* in FILE.hlsl becomes FILE.FUNCTION.dxbc.
shaders: ## Rebuild the committed DXBC from its HLSL
	@set -e; for source in $$(git ls-files -co --exclude-standard 'internal/scene/*.hlsl' 'internal/neptune/guest/*.hlsl'); do \
		for entry in $$(sed -nE 's/^\w+ ([vhdgpc]s_\w+)\(.*/\1/p' $$source); do \
			echo "$$source: $$entry"; \
			bin/rig --in hlsl vkd3d-compiler -x hlsl -b dxbc-tpf -p $${entry%%_*}_5_0 -e $$entry \
				-o $${source%.hlsl}.$$entry.dxbc $$source; \
		done; \
	done
