.PHONY: soak

SOAK_FAULTS ?= 500
SOAK_ROUNDS ?= 2000

soak: rig ## Render beside neighbours that are killed, stopped, starved and fed garbage (SOAK_FAULTS, SOAK_ROUNDS)
	$(GO) test -count=1 -v -timeout=0 ./integration/soak -args -faults=$(SOAK_FAULTS) -rounds=$(SOAK_ROUNDS)
