# shellcheck shell=bash
# installing a Debian 13 that runs virtual machines with libvirt, and can itself be booted
# makes: root
# uses: base

apt-get update --error-on=any
apt-get install initramfs-tools zstd
printf 'MODULES=list\nCOMPRESSLEVEL=1\n' >/etc/initramfs-tools/conf.d/small
printf '%s\n' virtio_pci virtio_blk ext4 >>/etc/initramfs-tools/modules
apt-get install libvirt-daemon-system libvirt-clients virt-install qemu-system-x86 qemu-system-gui qemu-system-modules-spice \
	ovmf swtpm-tools spice-client-gtk netpbm procps mesa-vulkan-drivers \
	linux-image-amd64 systemd-sysv systemd-container dbus udev apparmor e2fsprogs
apt-get clean
