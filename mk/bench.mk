.PHONY: bench gpu-bench

BENCHFLAGS ?=
BENCH_STREAM ?= $(wildcard $(or $(NEREID_SHARED),../shared)/neptune/draw-stream.bin)
DXVK_INCLUDE ?= $(or $(wildcard /usr/include/dxvk),$$(bin/rig --path dxvk)/include/dxvk)

# The rig has DXVK and QEMU but no valgrind, so the decoder is measured outside it.
bench: build rig bin/nereid-baseline out/flips.test ## Measure Nereid against its baselines on lavapipe and in QEMU (BENCHFLAGS, BENCH_STREAM)
	@bin/nereid bench $(BENCHFLAGS) decode --stream='$(BENCH_STREAM)'
	@bin/rig bin/nereid bench $(BENCHFLAGS) --gpu=llvmpipe $$(bin/nereid bench --list | grep -vx decode)
	@cd integration/flips && ../../out/flips.test -test.bench=. -test.benchtime=1x $(BENCHFLAGS) >../../out/flips.txt; \
		status=$$?; grep -Ev '^(goos|goarch|pkg|cpu): |^BenchmarkFlips|^PASS$$' ../../out/flips.txt; exit $$status

gpu-bench: build bin/nereid-baseline ## Measure on this machine's GPU and DXVK, with no VM (BENCHFLAGS, DXVK_INCLUDE)
	@bin/nereid bench $(BENCHFLAGS) --stream='$(BENCH_STREAM)'

.PHONY: out/flips.test
out/flips.test:
	$(GO) test -c -o $@ ./integration/flips

bin/nereid-baseline: $(wildcard internal/lab/bench/baseline/*) internal/render/d3d11/dxvk/sdl.c
	$(CC) -O2 -Wall -Wno-missing-braces -rdynamic -isystem "$(DXVK_INCLUDE)" -o $@ $(filter %.c,$^) -ldl -pthread
