PREFIX ?= /usr/local
DESTDIR ?=
export PREFIX DESTDIR

QEMU_PATCHES := $(wildcard packaging/qemu/*.patch)

# The DLLs are for 64-bit x86 programs.
WINE_PART := $(if $(filter x86_64,$(shell uname -m)),wine)

.PHONY: man guest-check install uninstall dxvk vkd3d qemu deb release cross test-packages test-front-ends

man:
	@mkdir -p out
	GOOS= GOARCH= CGO_ENABLED=0 $(GO) run ./cmd/nereid manual >out/nereid.1

guest-check:
	CGO_ENABLED=0 $(GO) build -o bin/ ./cmd/nereid-guest-check

build: man guest-check

# Under sudo the go command is often out of reach; then what "make" built is installed.
install: $(if $(shell command -v $(GO)),build $(WINE_PART)) ## Install, with DXVK, vkd3d and QEMU if they were built (PREFIX, DESTDIR)
	packaging/install nereid manual system guest $$([ ! -f bin/nereid-wine ] || echo wine) $$([ ! -d out/dxvk ] || echo dxvk) $$([ ! -d out/vkd3d ] || echo vkd3d) $$([ ! -f out/qemu/nereid-qemu ] || echo qemu)
	@[ -n "$(DESTDIR)" ] || [ "$$(id -u)" != 0 ] || install -d -m 1777 /run/nereid /var/cache/nereid
	@[ -d out/dxvk ] || echo "Unless the system has DXVK's native libraries, run 'make dxvk' and install again."
	@[ -d out/vkd3d ] || echo "For Direct3D 12, unless the system has vkd3d 2.1 or vkd3d-proton, run 'make vkd3d' and install again."
	@[ -f out/qemu/nereid-qemu ] || echo "For the patched QEMU, run 'make qemu' and install again."

uninstall: ## Remove what install put in place, unless a libvirt domain needs it (FORCE=1)
	@[ -n "$(DESTDIR)" ] || packaging/enabled-domains "$(PREFIX)" || [ -n "$(FORCE)" ] || \
		{ echo "Nothing was removed. Run those commands first, or give FORCE=1."; exit 1; }
	packaging/install --remove nereid manual system guest wine dxvk vkd3d qemu

dxvk: ## Get DXVK's libraries, for a distribution that has none
	@mkdir -p out
	dir=$$(bin/rig --path dxvk) && rm -rf out/dxvk && mkdir out/dxvk && cp "$$dir"/lib/*.so.0 "$$dir"/copyright "$$dir"/version out/dxvk/

vkd3d: ## Get vkd3d's libraries, which serve Direct3D 12
	@mkdir -p out
	dir=$$(bin/rig --path vkd3d) && rm -rf out/vkd3d && mkdir out/vkd3d && cp "$$dir"/lib/*.so.1 "$$dir"/copyright "$$dir"/version out/vkd3d/

qemu: out/qemu/nereid-qemu ## Build the patched QEMU for this host (QEMU_SOURCE, QEMU_OPTIONS)

out/qemu/nereid-qemu: $(QEMU_PATCHES) $(QEMU_SOURCE)
	@[ -n "$(QEMU_SOURCE)" ] || command -v apt-get >/dev/null || \
		{ echo "Download QEMU 11.1's source, then run: make qemu QEMU_SOURCE=qemu-11.1.N.tar.xz"; exit 1; }
	packaging/qemu/build $(or $(QEMU_SOURCE),"$$(bin/rig --path qemu-source)"/qemu_*.orig.tar.*) $@ $(QEMU_OPTIONS)

deb: build wine dxvk vkd3d out/deb/qemu/nereid-qemu ## Make packages for Debian 13 in out/deb
	bin/rig --in base packaging/deb/build

out/deb/qemu/nereid-qemu: $(QEMU_PATCHES)
	bin/rig --in base packaging/deb/build-qemu $(CURDIR)/$(@D)

release: build wine dxvk vkd3d out/deb/qemu/nereid-qemu ## Make an archive that runs from any folder, in out/release
	bin/rig --in base packaging/release

cross: ## Build the device for arm64, as out/arm64/nereid
	GOOS=linux GOARCH=arm64 CGO_ENABLED=0 $(GO) build -o out/arm64/ ./cmd/nereid

test-packages: rig deb release ## Install in a clean Debian 13 and run a guest under libvirt (as root)
	$(GO) test -count=1 -timeout=60m -v -tags=packages -run=Installed ./integration

test-front-ends: rig release ## Run guests under quickemu, libvirt's session mode and Boxes, from the archive (as root)
	$(GO) test -count=1 -timeout=60m -v -tags=packages -run=FrontEnd ./integration
