# shellcheck shell=bash
# fetching the source of vkd3d, which a release ships beside its libraries
# makes: files
# uses: base vkd3d
# reads: integration/rig/add-sid

/checkout/integration/rig/add-sid
sed -i 's/^Types:.*/Types: deb deb-src/' /etc/apt/sources.list.d/sid.sources
apt-get update --error-on=any
cd /out || exit
apt-get source --download-only "vkd3d=$(sed 's/+b[0-9]*$//' /steps/vkd3d/version)"
