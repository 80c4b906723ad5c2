#!/bin/sh
# Usage: install-from-conda.sh DIR PACKAGE PROGRAM...
# Installs a package from conda-forge under DIR, and links the programs into DIR/bin.
set -eu
dir=$1 package=$2
shift 2

if ! command -v micromamba >/dev/null; then
	echo "This needs $package. Put its $1 on PATH, or install micromamba, with which this takes it from conda-forge." >&2
	exit 1
fi
prefix=conda-$1
mkdir -p "$dir/bin"
rm -rf "${dir:?}/$prefix"
micromamba create -y -q -p "$dir/$prefix" -c conda-forge "$package"
# Only these go on PATH, so that nothing they bring along can shadow Go.
for program; do
	ln -sf "../$prefix/bin/$program" "$dir/bin/$program"
done
