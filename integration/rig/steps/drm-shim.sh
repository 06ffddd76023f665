# shellcheck shell=bash
# fetching Mesa's stand-ins for GPUs, which let its AMD and nouveau drivers start with no hardware
# makes: files
# uses: base

cd "$(mktemp -d)" || exit
apt-get update
apt-get download mesa-drm-shim/trixie-backports
dpkg -x mesa-drm-shim_*.deb tree
cp tree/usr/lib/*/lib{amdgpu,nouveau}_noop_drm_shim.so /out/
