# shellcheck shell=bash
# fetching the Direct3D 11 tests from Debian's Wine source
# makes: files
# uses: base

apt-get update --error-on=any
apt-get install xz-utils
cd "$(mktemp -d)" || exit
apt-get source --download-only wine/trixie
tar --strip-components=4 -C /out -xf wine_*.orig.tar.* --wildcards '*/dlls/d3d11/tests/d3d11.c'
sed -n 's/^Version: //p' wine_*.dsc | head -n 1 >/out/version
