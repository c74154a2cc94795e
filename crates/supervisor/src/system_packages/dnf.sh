# Stands in for dnf and yum, after layer.sh. `dnf download` checks no signature, so this does.
own_dnf() { /usr/bin/dnf --setopt={cachedir,logdir,persistdir}="$state/dnf" "$@"; }
field() { rpm -qp --nosignature --queryformat "$1" "$2"; }

# Accepts the keys that the machine has imported, and those that its sources name as files.
verify() {
  local keys=$state/keys key
  rm -rf "$keys" && mkdir "$keys"
  rpm -qa 'gpg-pubkey*' --queryformat '%{DESCRIPTION}\n' >"$keys.asc" || true
  for key in "$keys.asc" $(cat /dev/null /etc/yum.repos.d/*.repo | grep -o 'file://[^ ,]*' | sed 's|file://||; s|$[a-z_]*|*|g'); do
    rpmkeys --dbpath "$keys" --import "$key" 2>/dev/null || true
  done
  rpmkeys --dbpath "$keys" --define '_pkgverify_level signature' --checksig "$@" >&2 && return
  say "nothing was installed, since a package lacks a signature by a key that this machine trusts"
  exit 1
}

# Of a package's script, this does only the lines that add alternatives with plain paths.
run_script() {
  local script link name path
  script=$(field '%|POSTIN?{%{POSTIN}}|\n%|POSTTRANS?{%{POSTTRANS}}|' "$2" | sed -z 's/\\\n//g')
  while read -r _ link name path; do
    [[ -e $link ]] || { mkdir -p "$root${link%/*}" && ln -sfn "$path" "$root$link" && echo "$link" >>"$state/packages/$1/list"; }
  done < <(grep alternatives <<<"$script" | grep -oE -e '--(install|slave|follower)\s+/[^$ ]+\s+\S+\s+/[^$ ]+')
  if grep -qvE '^\s*(#|$)|ldconfig|alternatives[^$]*$' <<<"$script"; then
    say "$1 has its files in place, but the rest of its script needs root and was not run"
  fi
}

install_packages() {
  local file name wanted=() new=()
  prepare_layer
  for name; do
    if rpm -q --whatprovides "$name" &>/dev/null; then echo "Package $name is already installed."; else wanted+=("$name"); fi
  done
  ((${#wanted[@]})) || return 0
  rm -rf "$state/fetched"
  own_dnf download --resolve --arch "$(uname -m),noarch" --destdir "$state/fetched" "${wanted[@]}"
  new=("$state"/fetched/*.rpm)
  ((${#new[@]})) || return 0
  verify "${new[@]}"
  for file in "${new[@]}"; do
    name=$(field '%{NAME}' "$file")
    echo "Installing $name ..."
    forget "$name"
    mkdir "$state/packages/$name"
    rpm2archive - <"$file" | extract "$name" --gzip
    # Packages own directories of the system, and some of those are read-only.
    find "$root" -type d ! -perm -u+w -exec chmod u+w {} +
    run_script "$name" "$file"
  done
  rm -rf "$state/fetched"
  merge
  refresh_linker_cache
  refresh_indexes
  merge
  say "installed for this project alone; the machine is unchanged"
}

case $is_dry${operands[0]-} in
install | reinstall) install_packages "${operands[@]:1}" ;;
remove | erase)
  for name in "${operands[@]:1}"; do require_own "$name" && forget "$name"; done
  merge
  ;;
update | upgrade | distro-sync | autoremove)
  say "${operands[0]} does nothing inside a run, which cannot change the machine's packages"
  ;;
*) own_dnf "$@" ;;
esac
