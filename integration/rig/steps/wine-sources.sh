# shellcheck shell=bash
# fetching DXVK's DLLs, and the sources of Wine's tests, SDL and Dear ImGui
# makes: files
# uses: base
# reads: integration/rig/add-sid

/checkout/integration/rig/add-sid
apt-get install xz-utils
cd "$(mktemp -d)" || exit
apt-get source --download-only wine/trixie libsdl2/trixie imgui/trixie
mkdir /out/{wine,sdl,imgui,dxvk}
tar --strip-components=1 -C /out/wine -xf wine_*.orig.tar.* --wildcards \
	'*/include/wine' '*/dlls/d3d11' '*/dlls/dxgi' '*/dlls/d3d10*' '*/dlls/d3d12' '*/dlls/ntdll' '*/dlls/win32u'
tar --strip-components=1 -C /out/sdl -xf libsdl2_*.orig.tar.?z
tar --strip-components=1 -C /out/imgui -xf imgui_*.orig.tar.?z

# Wine's tests need its own Windows headers and import libraries.
apt-get download libwine-dev/trixie dxvk-wine64/sid
dpkg -x libwine-dev_*.deb /out/wine/dev
dpkg -x dxvk-wine64_*.deb dxvk
for name in d3d11 d3d10core dxgi; do cp "dxvk/usr/lib/dxvk/wine64/$name.dll.so" "/out/dxvk/$name.dll"; done
dpkg-deb -f dxvk-wine64_*.deb Version >/out/dxvk/version
