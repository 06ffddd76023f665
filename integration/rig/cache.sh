# shellcheck shell=bash disable=SC2154 # $here and $checkout come from rig.
# The cache of steps. A step is a script in steps/ whose header lines say how it runs:
#
#   # makes: root    it changes a copy of the base root, which is the result
#   # makes: files   it runs in a throwaway copy of the base root and fills /out
#   # makes: host    it runs on the host, in the checkout, and fills the folder that it is given
#   # uses: STEP...  it sees those steps' results under /steps
#   # reads: PATH... it reads those files of the checkout, which it sees at /checkout
#
# A result's folder is named after all that went into it and never changes afterwards, so
# checkouts share results, and a new recipe leaves the users of the old one alone.

steps=$NEREID_CACHE/rig

step_names() { basename -s .sh "$here"/steps/*.sh; }

header() { sed -n "s/^# $2: //p" "$here/steps/$1.sh"; }

step_dir() {
	local used sum
	sum=$({
		grep -v '^\s*#' "$here/steps/$1.sh"
		for used in $(header "$1" uses); do basename "$(step_dir "$used")"; done
		cd "$checkout" || exit
		for used in $(header "$1" reads); do cat "$used"; done
	} | sha256sum)
	echo "$steps/$1-${sum:0:12}"
}

# step NAME prints the step's folder, after building it if need be.
step() {
	[ -f "$here/steps/$1.sh" ] || die "no step is named $1; there are: $(step_names | xargs)"
	local dir
	dir=$(step_dir "$1")
	if [ ! -d "$dir" ]; then
		[ -z "${NEREID_RIG:-}" ] || die "step $1 is not built; outside the rig, run: bin/rig --prepare $1"
		mkdir -p "$steps"
		(
			flock -n 9 || { echo "rig: $1: waiting for another process that is building it" && flock 9; }
			[ -d "$dir" ] || build "$1" "$dir"
		) 9>"$dir.lock" >&2 </dev/null
	fi
	echo "$dir"
}

build() {
	local name=$1 out=$2.partial log=$2.log used binds=(--bind "$checkout" /checkout)
	need_root
	[ "$name" != base ] || need mmdebstrap debian-archive-keyring
	for used in $(header "$name" uses); do
		used=("$(step "$used")" "/steps/$used")
		binds+=(--bind "${used[@]}")
	done

	echo "rig: $name: $(sed -n '2s/^# //p' "$here/steps/$name.sh")"
	as_root rm -rf --one-file-system "$out"
	local script=(env -C / LC_ALL=C.UTF-8 DEBIAN_FRONTEND=noninteractive bash -euxo pipefail "/checkout/integration/rig/steps/$name.sh")
	case $name:$(header "$name" makes) in
	base:*)
		logged "$name" "$log" as_root bash -euxo pipefail "$here/steps/base.sh" "$out" "$(mirror)" "$(apt_settings)"
		;;
	*:host)
		mkdir "$out"
		logged "$name" "$log" env -C "$checkout" bash -euxo pipefail "$here/steps/$name.sh" "$out"
		;;
	*:root)
		as_root cp -a "$(step base)" "$out"
		logged "$name" "$log" as_root "$here/enter" --keep "${binds[@]}" "$out" "${script[@]}"
		;;
	*)
		mkdir "$out"
		logged "$name" "$log" as_root "$here/enter" "${binds[@]}" --bind "$out" /out "$(step base)" "${script[@]}"
		;;
	esac
	# With one owner, the cache can be deleted like any other folder.
	as_root chown -hR 0:0 "$out"
	mv "$out" "$2"
}

# logged NAME LOG COMMAND... keeps the command's output in a file and shows a line of it now and then.
logged() {
	local name=$1 log=$2 start=$SECONDS shown=$SECONDS line
	if ! "${@:3}" 2>&1 9>&- | tee "$log" | while IFS= read -r line; do
		if ((SECONDS - shown >= 10)); then
			shown=$SECONDS
			echo "rig: $name: $((shown - start)) s: ${line:0:100}"
		fi
	done; then
		tail -n 25 "$log"
		die "$name: failed; the whole log is in $log"
	fi
	echo "rig: $name: done in $((SECONDS - start)) s"
}

prune() {
	local name keep path
	keep=$(for name in $(step_names); do step_dir "$name"; done)
	for path in "$steps"/*; do
		grep -qxF "$steps/$(basename "$path" | cut -d. -f1)" <<<"$keep" || as_root rm -rf --one-file-system "$path"
	done
}
