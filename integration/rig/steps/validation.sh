# shellcheck shell=bash
# fetching the Vulkan validation layer
# makes: files
# uses: base

cd "$(mktemp -d)" || exit
apt-get update
apt-get download vulkan-validationlayers/trixie
dpkg -x vulkan-validationlayers_*.deb tree
cp tree/usr/lib/*/libVkLayer_khronos_validation.so /out/
sed 's|"library_path": *"[^"]*"|"library_path": "./libVkLayer_khronos_validation.so"|' \
	tree/usr/share/vulkan/explicit_layer.d/VkLayer_khronos_validation.json >/out/validation.json
