# shellcheck shell=bash
# building a small QEMU with Nereid's patches, which takes a few minutes
# makes: files
# uses: base qemu-source
# reads: packaging/qemu/*.patch

apt-get update --error-on=any
apt-get install gcc libc6-dev make patch xz-utils meson ninja-build pkgconf python3-venv python3-pip python3-pycotap \
	python3-qemu-qmp python3-distlib python3-setuptools python3-wheel \
	libglib2.0-dev libpixman-1-dev zlib1g-dev libfdt-dev libpng-dev libepoxy-dev libgbm-dev libspice-server-dev
cd "$(mktemp -d)" || exit
# Without -P, tar makes symbolic links last, and on overlayfs then fails now and then to know their folders again.
tar -P --strip-components=1 -xf /steps/qemu-source/qemu_*.orig.tar.*
cat /checkout/packaging/qemu/*.patch | patch -p1
: >pc-bios/dtb/meson.build # Debian takes the firmware out of the source and packages it separately.
: >tests/meson.build

printf 'CONFIG_%s=y\n' Q35 I440FX MICROVM PCIE_PORT VGA_PCI VIRTIO_PCI VIRTIO_MMIO VIRTIO_GPU VIRTIO_VGA VIRTIO_SERIAL \
	VIRTIO_9P VHOST_USER_GPU VHOST_USER_VGA VHOST_USER_TEST >configs/devices/x86_64-softmmu/rig.mak
# Distributions build QEMU with modules. QEMU finds them relative to its binary.
./configure --prefix=/opt/nereid-qemu --libdir=lib --firmwarepath=/usr/share/qemu:/usr/share/seabios \
	--target-list=x86_64-softmmu --without-default-features --without-default-devices --with-devices-x86_64=rig \
	--enable-{tcg,kvm,vhost-user,pixman,vnc,png,attr,virtfs,fdt=system,modules,relocatable,opengl,spice,spice-protocol} \
	--disable-{download,install-blobs,debug-info,werror,qom-cast-debug} -Doptimization=1
ninja -C build qemu-system-x86_64 modules
install -Ds build/qemu-system-x86_64 /out/bin/qemu-system-x86_64
install -Ds -m 644 -t /out/lib/qemu build/*.so

# The rig's root has no SPICE server, so a test that needs one puts this folder on LD_LIBRARY_PATH.
libraries() { ldd "$1" | awk '$2 == "=>" { print $3 }' | sort; }
comm -23 <(libraries build/ui-spice-core.so) <(libraries build/qemu-system-x86_64) | xargs install -D -m 644 -t /out/lib/spice
