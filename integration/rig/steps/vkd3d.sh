# shellcheck shell=bash
# fetching vkd3d, and the source of its tests
# makes: files
# uses: base
# reads: integration/rig/add-sid packaging/vkd3d/relabel

# Debian 13's own vkd3d is 1.2, which cannot be loaded. Its tests are the judge all the same.
/checkout/integration/rig/add-sid
apt-get install binutils xz-utils
cd "$(mktemp -d)" || exit
apt-get download libvkd3d1/sid libvkd3d-shader1/sid libvkd3d-headers/sid
for deb in *.deb; do dpkg -x "$deb" tree; done
mkdir /out/{lib,include,suite}
cp -L tree/usr/lib/*/libvkd3d{,-shader}.so.1 /out/lib/
cp -a tree/usr/include/vkd3d /out/include/
cp tree/usr/share/doc/libvkd3d1/copyright /out/
dpkg-deb -f libvkd3d1_*.deb Version >/out/version
/checkout/packaging/vkd3d/relabel /out/lib/libvkd3d-shader.so.1
if LD_LIBRARY_PATH=/out/lib ldd -r /out/lib/libvkd3d.so.1 2>&1 | grep 'not found\|undefined'; then exit 1; fi

apt-get source --download-only vkd3d/trixie
tar --strip-components=1 -C /out/suite -xf vkd3d_*.orig.tar.* --wildcards '*/tests' '*/include/private'
basename vkd3d_*.dsc .dsc >/out/suite/version
