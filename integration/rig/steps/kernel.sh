# shellcheck shell=bash
# fetching the guest's kernel
# makes: files
# uses: base

apt-get update --error-on=any
apt-get install kmod xz-utils zstd
release=$(apt-cache -t trixie-backports depends linux-image-amd64 | sed -n 's/.*Depends: linux-image-//p')
cd "$(mktemp -d)" || exit
apt-get download "linux-binary-$release" "linux-modules-$release"
for deb in *.deb; do dpkg -x "$deb" .; done
ln -s usr/lib lib
depmod -b . "$release"

# An uncompressed kernel boots seconds sooner under emulation. The boot header locates it.
image=$(find . -type f -name 'vmlinuz*' | head -n 1)
field() { od -An -j "$1" -N "$2" -t "u$2" "$image"; }
dd if="$image" of=payload iflag=skip_bytes,count_bytes \
	skip=$((($(field 497 1) + 1) * 512 + $(field 584 4))) count=$(($(field 588 4) - 4))
zstd -dc payload >/out/vmlinux
cp "$image" /out/vmlinuz # for UEFI

# modules/NAME.list names the files to load, in order, to get module NAME. A built-in one has none.
mkdir /out/modules
for module in virtio-gpu virtio_console virtio_mmio uio_pci_generic 9p 9pnet_virtio overlay vgem evdev ahci sd_mod squashfs; do
	: >"/out/modules/$module.list"
	{ modprobe -d . -S "$release" --show-depends "$module" || true; } | awk '$1 == "insmod" && !seen[$2]++ { print $2 }' |
		while read -r file; do
			xz -dc "$file" >"/out/modules/$(basename "$file" .xz)"
			basename "$file" .xz >>"/out/modules/$module.list"
		done
done
