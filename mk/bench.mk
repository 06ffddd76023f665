.PHONY: bench

BENCHFLAGS ?=
BENCH_STREAM ?= $(wildcard $(or $(NEREID_SHARED),../shared)/neptune/draw-stream.bin)

# The rig has DXVK and QEMU but no valgrind, so the decoder is measured outside it.
bench: build rig bin/nereid-baseline ## Measure Nereid against its baselines (BENCHFLAGS, BENCH_STREAM)
	bin/nereid bench $(BENCHFLAGS) decode --stream='$(BENCH_STREAM)'
	bin/rig bin/nereid bench $(BENCHFLAGS) $$(bin/nereid bench --list | grep -vx decode)

bin/nereid-baseline: internal/bench/baseline/baseline.c internal/neptune/dxvk/sdl.c
	$(CC) -O2 -Wall -Wno-missing-braces -rdynamic -isystem "$$(bin/rig --path dxvk)/include/dxvk" -o $@ $^ -ldl
