.PHONY: wine wine-test wine-bench demo-wine bin/wine/nereid.so

# Without a compiler for Windows on the host, the rig's is used.
MINGW ?= $(if $(shell command -v x86_64-w64-mingw32-gcc),,bin/rig --in mingw )x86_64-w64-mingw32-gcc

WINE_DLL := internal/guest/wine/dll
WINE_SOURCES := $(wildcard $(WINE_DLL)/*.c) $(filter-out %_linux.c,$(wildcard internal/guest/native/*.c))
WINE_OBJECTS := $(WINE_SOURCES:%.c=out/wine/%.o)
WINE_FORWARDERS := $(patsubst $(WINE_DLL)/%.def,bin/wine/%.dll,$(wildcard $(WINE_DLL)/*.def))
WINE_LINK = $(MINGW) -shared -s -Wl,--no-insert-timestamp

wine: bin/wine/nereid.so bin/wine/nereid.dll $(WINE_FORWARDERS) ## Build bin/nereid-wine, and its DLLs in bin/wine/
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/nereid-wine

bin/wine/nereid.so:
	CGO_ENABLED=1 $(GO) build -buildmode=c-shared -ldflags=-w -o $@ ./internal/guest/wine/unixlib
	@rm -f bin/wine/nereid.h

bin/wine/nereid.dll: $(WINE_OBJECTS)
	@mkdir -p $(@D)
	$(WINE_LINK) -static -o $@ $^ -luser32 -lgdi32 -lsynchronization

$(WINE_FORWARDERS): bin/wine/%.dll: $(WINE_DLL)/%.def
	@mkdir -p $(@D)
	$(WINE_LINK) -nostdlib -Wl,-e,0 -o $@ $<

out/wine/%.o: %.c
	@mkdir -p $(@D)
	$(MINGW) -O2 -Wall -Werror -fno-strict-aliasing -D_WIN32_WINNT=0x0a00 -MMD -MP -c -o $@ $<

-include $(WINE_OBJECTS:.o=.d)

out/wine/%.exe: integration/wine/testdata/%.c
	@mkdir -p $(@D)
	$(MINGW) -O2 -Wall -Werror -o $@ $< -ld3d9 -ld3d11 -ld3d12 -ldxgi -lgdi32

wine-test: rig ## Run other people's Windows programs on DXVK's DLLs and on Nereid's, and compare (TESTS)
	$(GO) test -count=1 -v -timeout=2h -run='$(TESTS)' ./integration/wine -args -all

wine-bench: rig ## Measure a Windows program's frame rate, memory and draws against DXVK's DLLs
	$(GO) test -run='^$$' -bench=. -benchtime=1x -timeout=30m ./integration/wine | grep -v '^Benchmark'

demo-wine: rig ## Play a Windows game in a QEMU guest, check it, and put QEMU's screendump in out/demo-wine.png
	$(GO) test -count=1 -v -timeout=1h -run=InAGuest ./integration/wine -args -all -picture=$(CURDIR)/out/demo-wine.png
	@echo "The picture is in out/demo-wine.png"
