.PHONY: guest-library conformance gpu-conformance conformance-d3d12 gpu-conformance-d3d12 out/conformance-runner

guest-library: ## Build bin/libnereid-d3d11.so, and bin/guest/ where it has DXVK-native's names
	CGO_ENABLED=1 $(GO) build -buildmode=c-shared -o bin/libnereid-d3d11.so ./cmd/libnereid-d3d11
	@rm -f bin/libnereid-d3d11.h
	@mkdir -p bin/guest
	@for name in d3d11 dxgi; do ln -sf ../libnereid-d3d11.so bin/guest/libdxvk_$$name.so.0; done
	@ln -sf ../libnereid-d3d11.so bin/guest/libnereid-d3d12.so

build: guest-library

conformance: build out/conformance-runner ## Run Wine's Direct3D 11 tests on DXVK and through Nereid, and compare (CONFORMANCE_FLAGS)
	suite=$$(bin/rig --path wine-suite) && bin/rig out/conformance-runner -suite $$suite/d3d11-tests $(CONFORMANCE_FLAGS)

# A driver may have no off-screen surfaces, so DXVK is told to make none until a case presents.
gpu-conformance: build out/conformance-runner ## The same on this machine's GPU, DXVK and SDL 3 (CONFORMANCE_FLAGS)
	suite=$$(bin/rig --path wine-suite) && DXVK_CONFIG=dxgi.deferSurfaceCreation=True out/conformance-runner -suite $$suite/d3d11-tests $(CONFORMANCE_FLAGS)

SUITE12 = -name conformance-d3d12 -suite $$suite/d3d12-tests -direct $$suite/d3d12-tests-direct $(CONFORMANCE_FLAGS)

conformance-d3d12: build out/conformance-runner ## Run vkd3d's Direct3D 12 tests on vkd3d and through Nereid, and compare (CONFORMANCE_FLAGS)
	suite=$$(bin/rig --path vkd3d-suite) && bin/rig out/conformance-runner $(SUITE12)

gpu-conformance-d3d12: build out/conformance-runner ## The same on this machine's GPU, DXVK and vkd3d (CONFORMANCE_FLAGS)
	suite=$$(bin/rig --path vkd3d-suite) && out/conformance-runner $(SUITE12)

out/conformance-runner:
	CGO_ENABLED=0 $(GO) build -o $@ ./integration/conformance
