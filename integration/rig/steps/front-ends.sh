# shellcheck shell=bash
# installing quickemu, GNOME Boxes with its libvirt, and an X server for their windows
# makes: root
# uses: base

apt-get update --error-on=any
apt-get install quickemu gnome-boxes libvirt-daemon libvirt-clients qemu-system-x86 qemu-system-gui qemu-system-modules-spice \
	qemu-utils ovmf ipxe-qemu mesa-vulkan-drivers libgl1-mesa-dri dbus-daemon procps \
	xvfb xauth xdotool x11-apps netpbm apparmor
apt-get clean
