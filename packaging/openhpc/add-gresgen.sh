#!/bin/bash
# The recipe step of gresgen.md.j2 as a script. It is safe to run twice.
set -euo pipefail

usage() {
	cat >&2 <<USAGE
usage: $0 (--chroot DIR | --image NAME) [--nvidia | --amd-repo] [--suffix TEXT] [--slurm-dir DIR]

  --chroot DIR     a Warewulf 3 image
  --image NAME     a Warewulf 4 image
  --nvidia         install only the hook, and nothing of AMD's (implied on aarch64)
  --amd-repo       enable AMD's repository in the image, and take rocm-smi from there, not from EPEL
  --suffix TEXT    the end of the packages' names (default -ohpc; '' outside OpenHPC)
  --slurm-dir DIR  where slurm.conf is (default /etc/slurm)
USAGE
	exit 2
}

chroot='' image='' amd=1 amd_repo=0 suffix=-ohpc slurm_dir=/etc/slurm settings=/etc/gresgen/conf.d/ohpc.conf
while (($#)); do
	[[ $1 == --nvidia || $1 == --amd-repo ]] || (($# > 1)) || usage
	case $1 in
	--chroot) chroot=$(realpath -e -- "$2") && shift ;;
	--image) image=$2 && shift ;;
	--suffix) suffix=$2 && shift ;;
	--slurm-dir) slurm_dir=$2 && shift ;;
	--nvidia) amd=0 ;;
	--amd-repo) amd_repo=1 ;;
	*) usage ;;
	esac
	shift
done
[[ -n $chroot$image && (-z $chroot || -z $image) ]] || usage

refuse() {
	echo "$0: $1; nothing was changed" >&2
	exit 2
}
[[ -f $slurm_dir/slurm.conf ]] || refuse "$slurm_dir/slurm.conf is missing; set Slurm up first"
[[ $(uname -m) == x86_64 ]] || amd=0
((amd || !amd_repo)) || refuse "--amd-repo is for AMD nodes on x86_64"
root=$chroot
if [[ -n $image ]]; then
	command -v wwctl >/dev/null || refuse "--image needs Warewulf 4's wwctl"
	noun=image in_image=(exec --build=false "$image" --)
	# Before 4.6, an image is a container, and is rebuilt after each command. wwctl then
	# parses that command twice, and would drop dnf's -y without a second --.
	wwctl image --help >/dev/null 2>&1 || noun=container in_image=(exec "$image" -- --)
	root=$(wwctl "$noun" show "$image") || refuse "Warewulf has no $noun $image"
fi

install_in_image() {
	if [[ -n $chroot ]]; then
		dnf -y --installroot="$chroot" install "$1"
	else
		wwctl "$noun" "${in_image[@]}" /usr/bin/dnf -y install "$1"
	fi
}

# add_line FILE LINE appends by rename, after ending a last line that lacks its end or has a backslash.
add_line() {
	local file new
	file=$(realpath -- "$1")
	new=$file.gresgen-new
	if [[ -f $file ]]; then cp -p -- "$file" "$new"; else install -m 644 /dev/null "$new"; fi
	[[ -z $(tail -c 1 -- "$new") ]] || echo >>"$new"
	if tail -n 1 -- "$new" | grep -q '[\]'; then echo >>"$new"; fi
	echo "$2" >>"$new"
	mv -- "$new" "$file"
}

# The controller needs the empty fragment too.
dnf -y install "gresgen$suffix"
if ((amd_repo)); then
	# A repository that is enabled in the same transaction would supply nothing.
	install_in_image "gresgen-rocm-release$suffix"
fi
if ((amd)); then
	install_in_image "gresgen-rsmi$suffix"
else
	install_in_image "gresgen-slurmd$suffix"
fi

if ! grep -Eqis '^\s*Include\s+/run/gresgen/gres\.conf' "$slurm_dir/gres.conf"; then
	add_line "$slurm_dir/gres.conf" 'Include /run/gresgen/gres.conf'
	# A site that has had gresgen before keeps its own choice about draining.
	if [[ -d /etc/gresgen/conf.d ]]; then
		install -d -o slurm /home/gresgen
		printf '%s\n' 'usage_dir = /home/gresgen' 'drain = yes' 'undrain = yes' >"$settings"
	fi
fi
if [[ -f $settings && -n $root && -d $root/etc/gresgen/conf.d ]]; then
	[[ -e $root$settings ]] || install -m 644 "$settings" "$root$settings"
	systemctl --root="$root" enable gresgen
fi
if ! grep -Eqi '^\s*GresTypes\s*=' "$slurm_dir/slurm.conf"; then
	add_line "$slurm_dir/slurm.conf" 'GresTypes=gpu'
elif ! grep -Eqi '^\s*GresTypes\s*=[^#]*\bgpu\b' "$slurm_dir/slurm.conf"; then
	echo "Add gpu to GresTypes= in $slurm_dir/slurm.conf." >&2
fi

if [[ -n $image ]]; then
	wwctl "$noun" build "$image"
elif command -v wwvnfs >/dev/null; then
	wwvnfs --chroot "$chroot"
fi

cat <<NEXT
Boot the nodes. Then collect 'gresgen detect --format json' from them, and give it to
'gresgen merge --format patch --scripts --slurm-conf $slurm_dir/slurm.conf', whose patch adds each
node's Gres=, the prolog and the epilog. Restart Slurm; 'gresgen doctor' on a node then shows what is on.
NEXT
if grep -Eqi '^([^#]*\s)?Name="?gpu\b' "$slurm_dir/gres.conf"; then
	cat <<NEXT
$slurm_dir/gres.conf has Name=gpu lines of your own. On the nodes that they cover, the hook
stands aside: it writes no GPU lines, and Slurm goes on using yours. To hand a node over,
take it out of those lines and restart its slurmd.
NEXT
elif grep -Ei '^\s*Include\s' "$slurm_dir/gres.conf" | grep -qv '/run/gresgen/gres\.conf'; then
	cat <<NEXT
$slurm_dir/gres.conf includes other files. If a Name=gpu line there covers a node, the hook
stands aside on it until you take the node out of that line and restart its slurmd.
NEXT
fi
