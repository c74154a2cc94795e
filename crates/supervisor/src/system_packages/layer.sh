#!/bin/bash
# The start of apt.sh and dnf.sh. The machine's own package manager chooses and fetches packages, and those scripts
# unpack them into a directory that Pinfold merges into the run's /usr and /etc.
set -euo pipefail
shopt -s nullglob
PATH=/usr/sbin:/usr/bin:/sbin:/bin
umask 022

state=$HOME/.local/state/pinfold/system
root=$state/root

say() { echo "pinfold: $*" >&2; }
merge() { /run/pinfold/bin/pinfold relay merge-packages </dev/null; }

# This also finds out, before anything is fetched, whether the run may install.
prepare_layer() {
  local directory
  # Where the machine's /bin is a link into /usr, a package's files must follow it.
  for directory in bin sbin lib lib64; do
    [[ ! -L /$directory ]] || { mkdir -p "$root/usr/$directory" && ln -sfn "usr/$directory" "$root/$directory"; }
  done
  mkdir -p "$root/etc"
  if [[ -e /usr/bin/snap && ! -e $root/usr/bin/snap ]]; then install -D /usr/bin/snap "$root/usr/bin/snap"; fi
  merge
}

# extract PACKAGE [TAR_OPTION]: unpacks the archive on stdin, and lists its files.
extract() {
  tar -xv "${@:2}" -C "$root" --keep-directory-symlink --no-same-owner --no-same-permissions --quoting-style=literal |
    sed 's|^\./$|./.|; s|^\.||; s|/$||' >"$state/packages/$1/list"
}

forget() {
  local file
  [[ -e $state/packages/$1/list ]] || return 0
  while IFS= read -r file; do
    [[ -d $root$file && ! -L $root$file ]] || rm -f -- "$root$file"
  done < <(grep -vxE '/(bin|sbin|lib|lib64)' "$state/packages/$1/list")
  rm -rf "${state:?}/packages/$1" "$root/var/lib/dpkg/info/$1"{,:*}.list
}

refresh_linker_cache() {
  if grep -qE '\.so(\.|$)' "$state"/packages/*/list; then
    ldconfig -X -C "$root/etc/ld.so.cache" 2>/dev/null || say "the linker's cache could not be made"
  fi
}

# Scripts and triggers would write these into /usr and /etc, where nothing can. Without them the packages do not work.
refresh_indexes() {
  local directory file version priority
  for directory in "$root"/usr/lib{64,/*}/graphviz; do
    [[ ! -d $directory ]] || GVBINDIR=$directory dot -c || true
  done
  for directory in "$root"/usr/lib/*/gdk-pixbuf-2.0/*/loaders; do
    [[ ! -d $directory ]] || "${directory#"$root"}/../../gdk-pixbuf-query-loaders" >"$directory.cache" || true
  done
  directory=/usr/share/glib-2.0/schemas
  [[ ! -d $root$directory ]] || glib-compile-schemas --targetdir "$root$directory" $directory || true
  [[ ! -e $root/usr/share/mime/packages/freedesktop.org.xml ]] || update-mime-database "$root/usr/share/mime" || true
  for file in "$root"/usr/share/php[0-9]*-*/*/*.ini; do
    version=${file#"$root"/usr/share/php}
    priority=$(sed -n 's/^; priority=//p' "$file")
    for directory in /etc/php/"${version%%-*}"/*/conf.d; do
      mkdir -p "$root$directory" && ln -sf "${file#"$root"}" "$root$directory/${priority:-20}-${file##*/}"
    done
  done
} 2>/dev/null

require_own() {
  [[ $1 == */* || ! -e $state/packages/$1/list ]] || return 0
  say "$1 was not installed in a run of this project, and a run cannot remove the machine's packages"
  exit 100
}

# Puts the words that are no options in `operands`. Sets `is_dry` if an option says to change nothing.
operands=()
is_dry=
is_value=
for word; do
  case $word in
  -o | -t | -c | -a | -x | --option | --target-release | --config-file | --setopt | --repo) is_value=1 && continue ;;
  -s | --simulate | --dry-run | --just-print | --print-uris | -d | --download-only | --assumeno) is_dry=1 ;;
  -*) ;;
  *) [[ $is_value ]] || operands+=("$word") ;;
  esac
  is_value=
done

mkdir -p "$state/packages"
exec 9>"$state/lock"
flock 9
