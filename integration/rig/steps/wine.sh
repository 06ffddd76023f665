# shellcheck shell=bash
# adding Wine and an X server to the rig
# makes: root
# uses: root

tar -C /steps/root -c --exclude=etc/{hosts,resolv.conf} etc | tar -C / -x
cp -a --remove-destination /steps/root/usr /steps/root/var /
ldconfig
rm -f /etc/apt/sources.list.d/sid.sources
apt-get update --error-on=any
apt-get install wine wine64 mount squashfs-tools xvfb xauth xdotool libxrandr2 libxcursor1 libxi6 libxcomposite1
apt-get clean
rm -r /var/lib/apt/lists/*
