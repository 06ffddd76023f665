# shellcheck shell=bash
# What the rig needs from the host: packages, namespaces and apt's settings.

die() {
	echo "rig: $*" >&2
	exit 1
}

# need PACKAGE... installs the missing packages as root, and names them otherwise.
need() {
	command -v dpkg-query >/dev/null || die "the rig needs a Debian or Ubuntu host"
	local package missing=()
	for package; do
		[ "$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null)" = installed ] || missing+=("$package")
	done
	[ ${#missing[@]} -gt 0 ] || return 0
	[ "$EUID" = 0 ] || die "host packages are missing; run: sudo apt-get install ${missing[*]}"
	echo "rig: installing ${missing[*]}" >&2
	# An unrelated source that cannot be reached fails the update, but not the installation.
	apt-get update -qq >/dev/null 2>&1 || true
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

need_user_namespaces() {
	unshare --map-root-user --mount true 2>/dev/null && return
	local cure="run as root, and outside any chroot"
	if [ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]; then
		cure="run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0"
	fi
	die "this user may not create user namespaces; $cure"
}

# Installing Debian packages takes more than one user id, hence the subordinate range.
need_root() {
	[ "$EUID" != 0 ] || return 0
	need uidmap
	local user file
	user=$(id -un)
	for file in /etc/subuid /etc/subgid; do
		grep -qsE "^($user|$EUID):" "$file" ||
			die "$user has no range in $file; run: sudo usermod --add-subuids 100000-165535 --add-subgids 100000-165535 $user"
	done
	need_user_namespaces
}

# as_root COMMAND... runs a command as root, real or mapped, with mounts of its own.
as_root() { (become_root "$@"); }

# become_root replaces the shell, so that the command keeps its process id and gets its signals.
become_root() {
	need_root
	local map=()
	[ "$EUID" = 0 ] || map=(--map-root-user --map-auto)
	exec unshare "${map[@]}" --mount -- "$@"
}

# Prints the host's Debian mirror, or nothing where the host is not Debian.
mirror() {
	if [ -n "${NEREID_MIRROR:-}" ]; then
		echo "$NEREID_MIRROR"
	elif grep -qx ID=debian /etc/os-release; then
		# shellcheck disable=SC2016 # apt expands these.
		apt-get indextargets --no-release-info --format '$(RELEASE) $(REPO_URI)' |
			awk -v name="$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" '
				!found && $2 ~ /^https?:/ && ($1 == name || $1 ~ /^(stable|testing|unstable|sid)$/) { found = $2 }
				END { print found }'
	fi
}

# Prints the host's apt settings that decide whether the mirror can be reached and is current.
apt_settings() {
	apt-config dump | grep -iE '^Acquire::(Check-Valid-Until|Check-Date|https?::Proxy)\b' || true
}
