.PHONY: test-saving gpu-test-saving bench-saving out/mover

SEED ?= 1
MOVING_CASES = -suite $$suite/d3d11-tests -library out/mover -out out/mover -timeout 10m -seed $(SEED) -restored 100 $(CONFORMANCE_FLAGS)

out/mover: build out/conformance-runner
	CGO_ENABLED=1 $(GO) build -buildmode=c-shared -o $@/libdxvk_d3d11.so.0 ./integration/mover/library
	@ln -sf libdxvk_d3d11.so.0 $@/libdxvk_dxgi.so.0
	CGO_ENABLED=1 $(GO) test -c -o $@/scenes ./integration/mover

test-saving: out/mover ## Run the scenes and Wine's cases with saves and restores inside them (SEED)
	$(GO) test -count=1 ./integration/mover -args -all -seed=$(SEED)
	suite=$$(bin/rig --path wine-suite) && bin/rig out/conformance-runner $(MOVING_CASES)

gpu-test-saving: out/mover ## The same on this machine's GPU, DXVK and SDL 3 (SEED)
	out/mover/scenes -all -seed=$(SEED) -nereid=bin/nereid
	suite=$$(bin/rig --path wine-suite) && DXVK_CONFIG=dxgi.deferSurfaceCreation=True out/conformance-runner $(MOVING_CASES)

bench-saving: ## Measure a save and a restore against copying, on lavapipe; with NEREID_RIG=none, on this machine's GPU
	$(GO) test -run='^$$' -bench=Save -benchtime=3x ./internal/render/d3d11
