#!/bin/bash
# The recipe step of gresgen.tex as a script. It is safe to run twice.
set -euo pipefail

usage() {
	cat >&2 <<USAGE
usage: $0 (--chroot DIR | --image NAME) [--nvidia] [--suffix TEXT] [--slurm-dir DIR]

  --chroot DIR     a Warewulf 3 image
  --image NAME     a Warewulf 4 image
  --nvidia         install only the hook, and nothing of AMD's
  --suffix TEXT    the end of the packages' names (default -ohpc; '' outside OpenHPC)
  --slurm-dir DIR  where slurm.conf is (default /etc/slurm)
USAGE
	exit 2
}

chroot='' image='' amd=1 suffix=-ohpc slurm_dir=/etc/slurm
while (($#)); do
	[[ $1 == --nvidia ]] || (($# > 1)) || usage
	case $1 in
	--chroot) chroot=$(realpath -e -- "$2") && shift ;;
	--image) image=$2 && shift ;;
	--suffix) suffix=$2 && shift ;;
	--slurm-dir) slurm_dir=$2 && shift ;;
	--nvidia) amd=0 ;;
	*) usage ;;
	esac
	shift
done
[[ -n $chroot$image && (-z $chroot || -z $image) ]] || usage
if [[ ! -f $slurm_dir/slurm.conf ]]; then
	echo "$0: $slurm_dir/slurm.conf is missing; set Slurm up first" >&2
	exit 2
fi

install_in_image() {
	if [[ -n $chroot ]]; then
		dnf -y --installroot="$chroot" install "$1"
	else
		wwctl image exec --build=false "$image" -- /usr/bin/dnf -y install "$1"
	fi
}

# add_line FILE LINE appends by rename, and mends a last line without its end.
add_line() {
	local file new
	file=$(realpath -- "$1")
	new=$file.gresgen-new
	if [[ -f $file ]]; then cp -p -- "$file" "$new"; else install -m 644 /dev/null "$new"; fi
	[[ -z $(tail -c 1 -- "$new") ]] || echo >>"$new"
	echo "$2" >>"$new"
	mv -- "$new" "$file"
}

# The controller needs the empty fragment too.
dnf -y install "gresgen$suffix"
if ((amd)); then
	# A repository that is enabled in the same transaction would supply nothing.
	install_in_image "gresgen-rocm-release$suffix"
	install_in_image "gresgen-rsmi$suffix"
else
	install_in_image "gresgen-slurmd$suffix"
fi

if ! grep -Eqis '^\s*Include\s+/run/gresgen/gres\.conf' "$slurm_dir/gres.conf"; then
	add_line "$slurm_dir/gres.conf" 'Include /run/gresgen/gres.conf'
fi
if ! grep -Eqi '^\s*GresTypes\s*=' "$slurm_dir/slurm.conf"; then
	add_line "$slurm_dir/slurm.conf" 'GresTypes=gpu'
elif ! grep -Eqi '^\s*GresTypes\s*=[^#]*\bgpu\b' "$slurm_dir/slurm.conf"; then
	echo "Add gpu to GresTypes= in $slurm_dir/slurm.conf." >&2
fi

if [[ -n $image ]]; then
	wwctl image build "$image"
elif command -v wwvnfs >/dev/null; then
	wwvnfs --chroot "$chroot"
fi

echo "Boot the nodes. For each one without Gres= in slurm.conf, add the one from 'gresgen detect --format node'."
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
