.PHONY: bench gpu-bench

BENCHFLAGS ?=
BENCH_STREAM ?= $(wildcard $(or $(NEREID_SHARED),../shared)/neptune/draw-stream.bin)
DXVK_INCLUDE ?= $(or $(wildcard /usr/include/dxvk),$$(bin/rig --path dxvk)/include/dxvk)
VKD3D = $$(bin/rig --path vkd3d)
BASELINES := bin/nereid-baseline bin/nereid-baseline12 bin/nereid-baseline12-guest

# The rig has DXVK and QEMU but no valgrind, so the decoder is measured outside it.
bench: build rig $(BASELINES) out/flips.test ## Measure Nereid against its baselines on lavapipe and in QEMU (BENCHFLAGS, BENCH_STREAM)
	@bin/nereid bench $(BENCHFLAGS) decode --stream='$(BENCH_STREAM)'
	@bin/rig bin/nereid bench $(BENCHFLAGS) --gpu=llvmpipe --vkd3d=$(VKD3D)/lib $$(bin/nereid bench --list | grep -vx decode)
	@cd integration/flips && ../../out/flips.test -test.bench=. -test.benchtime=1x $(BENCHFLAGS) >../../out/flips.txt; \
		status=$$?; grep -Ev '^(goos|goarch|pkg|cpu): |^BenchmarkFlips|^PASS$$' ../../out/flips.txt; exit $$status

gpu-bench: build $(BASELINES) ## Measure on this machine's GPU and DXVK, with no VM (BENCHFLAGS, DXVK_INCLUDE)
	@bin/nereid bench --vkd3d=$(VKD3D)/lib $(BENCHFLAGS) --stream='$(BENCH_STREAM)'

.PHONY: out/flips.test
out/flips.test:
	$(GO) test -c -o $@ ./integration/flips

bin/nereid-baseline: $(wildcard internal/lab/bench/baseline/*) internal/render/d3d11/dxvk/sdl.c
	$(CC) -O2 -Wall -Wno-missing-braces -rdynamic -isystem "$(DXVK_INCLUDE)" -o $@ $(filter %.c,$^) -ldl -pthread

BASELINE12 := $(wildcard internal/lab/bench/baseline12/* internal/lab/bench/baseline/loop.*)
LINK_BASELINE12 = $(CC) -O2 -Wall -Wno-missing-braces -isystem $(VKD3D)/include/vkd3d -o $@ $(filter %.c,$^) -pthread -Wl,--allow-shlib-undefined

bin/nereid-baseline12: $(BASELINE12)
	$(LINK_BASELINE12) -L $(VKD3D)/lib -Wl,-rpath-link,$(VKD3D)/lib -l:libvkd3d.so.1

bin/nereid-baseline12-guest: $(BASELINE12) | guest-library
	$(LINK_BASELINE12) -DON_NEREID -L bin/guest -l:libnereid-d3d12.so
