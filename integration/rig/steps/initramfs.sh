# shellcheck shell=bash
# building the guest's u-root initramfs
# makes: host
# reads: integration/rig/u-root/go.mod
out=$1

# The module's tools are u-root's builder and the commands that go into the image.
cd integration/rig/u-root || exit
mapfile -t commands < <(go list tool | grep /cmds/)
GOFLAGS='' CGO_ENABLED=0 GOARCH=amd64 go tool u-root -o "$out/initramfs.cpio" -defaultsh=gosh "${commands[@]}"
