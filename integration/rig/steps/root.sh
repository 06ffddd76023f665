# shellcheck shell=bash
# installing QEMU, Mesa, virglrenderer and the programs that guests run
# makes: root
# uses: base dxvk vkd3d
# reads: integration/rig/add-sid

cat >/etc/apt/preferences.d/newer <<END
Package: src:mesa src:qemu src:seabios
Pin: release n=trixie-backports
Pin-Priority: 990

Package: src:virglrenderer
Pin: release n=sid
Pin-Priority: 990
END
/checkout/integration/rig/add-sid || true
apt-get install \
	qemu-system-x86 qemu-system-modules-opengl ipxe-qemu \
	mesa-vulkan-drivers libvulkan1 libvulkan-dev vulkan-tools libsdl3-0 \
	libvirglrenderer1 libvirglrenderer-dev virgl-server libegl1 libegl-mesa0 libgl1 libgles2 libgl1-mesa-dri \
	edid-decode libdrm-tests weston seatd kmscube glmark2-es2-drm mesa-utils-bin \
	procps strace

# QEMU's own vhost-user-gpu back end, without the GTK that its package brings along.
cd "$(mktemp -d)" || exit
apt-get download qemu-system-gui
dpkg-deb --fsys-tarfile qemu-system-gui_*.deb | tar -C / -x ./usr/lib/qemu/vhost-user-gpu

cp -a /steps/{dxvk,vkd3d}/lib/. /usr/lib/*-linux-gnu/
cp -a /steps/{dxvk,vkd3d}/include/. /usr/include/
ldconfig
ln -s /opt/nereid-qemu/bin/qemu-system-x86_64 /usr/local/bin/nereid-qemu
apt-get clean
rm -r "$PWD" /var/lib/apt/lists/*
