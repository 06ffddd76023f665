# shellcheck shell=bash
# installing vkd3d-compiler, which turns HLSL into DXBC
# makes: root
# uses: base
# reads: integration/rig/add-sid

/checkout/integration/rig/add-sid
apt-get install -t sid vkd3d-compiler
