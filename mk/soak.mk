.PHONY: soak gpu-soak

SOAK_FAULTS ?= 500
SOAK_ROUNDS ?= 10000
SOAK = $(GO) test -count=1 -v -timeout=0 ./integration/soak -args -faults=$(SOAK_FAULTS) -rounds=$(SOAK_ROUNDS)

soak: rig ## Run a desktop beside programs that are killed, stopped, starved and fed garbage (SOAK_FAULTS, SOAK_ROUNDS)
	$(SOAK)

gpu-soak: build ## The same on this machine's GPU and DXVK, without OpenGL
	$(SOAK) -together=8 -opengl=false -nereid=$(CURDIR)/bin/nereid
