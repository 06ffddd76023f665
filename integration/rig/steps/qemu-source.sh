# shellcheck shell=bash
# fetching Debian's QEMU 11.1 source
# makes: files
# uses: base

apt-get update --error-on=any
cd /out || exit
apt-get source --download-only qemu/trixie-backports
