# shellcheck shell=bash
# adding an X server and QEMU's windows, which its own virtio-gpu-gl needs as a baseline
# makes: root
# uses: root

cp -a --remove-destination /steps/root/etc/apt /etc/
cp -a --remove-destination /steps/root/usr /steps/root/var /
ldconfig
apt-get update
apt-get install xvfb qemu-system-gui
apt-get clean
