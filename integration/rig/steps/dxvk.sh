# shellcheck shell=bash
# fetching DXVK, or building it if Debian's binary packages cannot be had
# makes: files
# uses: base
# reads: integration/rig/add-sid packaging/dxvk/build

# Debian 13 has DXVK's native libraries only as source. Unstable's fit until they need a newer libc.
fetch() {
	/checkout/integration/rig/add-sid &&
		apt-get download libdxvk-d3d11-0/sid libdxvk-dxgi0/sid libdxvk-native-dev/sid &&
		for deb in *.deb; do dpkg -x "$deb" tree || return; done &&
		! LD_LIBRARY_PATH=$(echo tree/usr/lib/*-linux-gnu) ldd tree/usr/lib/*/libdxvk_d3d11.so.0 2>&1 | grep 'not found'
}

cd "$(mktemp -d)" || exit
if fetch; then
	mkdir -p /out/lib /out/include
	cp -a tree/usr/lib/*/libdxvk_{d3d11,dxgi}.so* /out/lib/
	cp -a tree/usr/include/dxvk /out/include/
	cp tree/usr/share/doc/libdxvk-dxgi0/copyright /out/
	dpkg-deb -f libdxvk-dxgi0_*.deb Version >/out/version
else
	rm -f /etc/apt/sources.list.d/sid.sources
	/checkout/packaging/dxvk/build /out
fi
