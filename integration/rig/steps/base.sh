# shellcheck shell=bash
# making a minimal Debian 13 root
#
# Unlike the other steps, this one runs on the host. With no mirror, mmdebstrap's own is used.
out=$1 mirror=$2 apt_settings=$3

# shellcheck disable=SC2016 # The hook's shell expands $1.
mmdebstrap --mode=root --variant=apt --verbose --keyring=/usr/share/keyrings/debian-archive-keyring.gpg \
	--include=ca-certificates \
	--aptopt='APT::Sandbox::User "root"; APT::Install-Recommends "false"; APT::Get::Assume-Yes "true";' \
	--aptopt="Acquire::Retries \"3\"; Acquire::Languages \"none\"; $apt_settings" \
	--dpkgopt=force-unsafe-io \
	--dpkgopt='path-exclude=/usr/share/locale/*' \
	trixie "$out" ${mirror:+"$mirror"}

mirror=$(grep -m1 -oE '[a-z]+://\S+' "$out/etc/apt/sources.list")
rm "$out/etc/apt/sources.list"
cat >"$out/etc/apt/sources.list.d/debian.sources" <<END
Types: deb deb-src
URIs: $mirror
Suites: trixie trixie-backports
Components: main
Signed-By: /usr/share/keyrings/debian-archive-keyring.gpg
END
printf '#!/bin/sh\nexit 101\n' >"$out/usr/sbin/policy-rc.d"
chmod +x "$out/usr/sbin/policy-rc.d"
