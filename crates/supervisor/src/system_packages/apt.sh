# Stands in for apt, apt-get and apt-cache, after layer.sh. The real apt verifies what it fetches.
records=$root/var/lib/dpkg/info

field() { sed -n "s/^$1: //p" "$2"; }

configure_apt() {
  mkdir -p "$state"/{lists/partial,cache/archives/partial}
  cat >"$state/apt.conf" <<END
Dir::State::lists "$state/lists";
Dir::State::status "$state/status";
Dir::State::extended_states "$state/extended_states";
Dir::Cache "$state/cache";
Dir::Log "$state/cache";
Debug::NoLocking "true";
APT::Sandbox::User "$(id -un)";
Acquire::http::Proxy "DIRECT";
Acquire::https::Proxy "DIRECT";
Acquire::Languages "none";
Acquire::IndexTargets::deb::DEP-11::DefaultEnabled "false";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Install::Pre-Invoke;
#clear APT::Install::Post-Invoke-Success;
#clear AptCli::Hooks;
END
}
apt_get() { /usr/bin/apt-get -c "$state/apt.conf" "$@"; }

refresh_lists() {
  [[ $(find "$state/lists" -maxdepth 0 -mmin -720) && $(find "$state/lists" -name '*Packages*') ]] || apt_get -q update >&2
}

# Tells apt and dpkg what is installed: the machine's packages, and the project's over them.
write_status() {
  local own=("$state"/packages/*/status)
  mkdir -p "$records" "$root/var/lib/dpkg/updates"
  cat /dev/null "${own[@]}" >"$root/var/lib/dpkg/updates/0000"
  awk 'BEGIN { RS = ""; ORS = "\n\n" } { match($0, /\nArchitecture: [^\n]*/) }
       !seen[$2 substr($0, RSTART, RLENGTH)]++' "${own[@]}" /var/lib/dpkg/status >"$state/status"
}

# The project's copy of a package must not hide a later one that the machine has installed since.
forget_outdated() {
  local package name theirs
  for package in "$state"/packages/*; do
    name=${package##*/}
    theirs=$(awk -v name="$name" 'BEGIN { RS = "" } $2 == name && /ok installed/' /var/lib/dpkg/status | field Version -)
    if [[ $theirs ]] && dpkg --compare-versions "${theirs%%$'\n'*}" ge "$(field Version "$package/status")"; then
      forget "$name"
    fi
  done
}

unpack() {
  local name package record
  name=$(dpkg-deb --field "$1" Package)
  package=$state/packages/$name
  echo "Unpacking $name ($(dpkg-deb --field "$1" Version)) ..."
  forget "$name"
  dpkg-deb --control "$1" "$package"
  dpkg-deb --fsys-tarfile "$1" | extract "$name"
  record=$name
  [[ $(field Multi-Arch "$package/control") != same ]] || record+=:$(field Architecture "$package/control")
  cp "$package/list" "$records/$record.list"
  { echo "Package: $name" && echo 'Status: install ok installed' && grep -v '^Package: \|^$' "$package/control" && echo; } >"$package/status"
  unpacked+=("$name")
}

# What packages' scripts call, done to the project's files. No service is started, and no account is made.
write_helpers() {
  local name
  mkdir -p "$state/helpers" "$state/alternatives" "$root/etc/alternatives"
  for name in addgroup adduser chgrp chown deb-systemd-helper deb-systemd-invoke dpkg-maintscript-helper \
    dpkg-statoverride dpkg-trigger groupadd invoke-rc.d ldconfig py3clean py3compile pypy3compile systemctl \
    systemd-sysusers systemd-tmpfiles ucfr update-rc.d useradd usermod; do
    ln -sf /bin/true "$state/helpers/$name"
  done
  cat >"$state/helpers/ucf" <<'END'
#!/bin/bash
[[ $* == *--purge* ]] || install -D -m 644 "${@: -2:1}" "$PINFOLD_ROOT${*: -1}"
END
  cat >"$state/helpers/update-alternatives" <<'END'
#!/bin/bash
words=("$@")
for at in "${!words[@]}"; do
  case ${words[at]} in --install | --slave) mkdir -p "$PINFOLD_ROOT${words[at + 1]%/*}" ;; *) continue ;; esac
  # The machine's own choice stays, unless the package outranks it.
  [[ ${words[at]} == --install ]] || continue
  best=$(/usr/bin/update-alternatives --query "${words[at + 2]}" 2>/dev/null | sed -n 's/^Priority: //p' | sort -n | tail -n 1)
  [[ ! $best ]] || ((words[at + 4] > best)) || exit 0
done
exec /usr/bin/update-alternatives --root "$PINFOLD_ROOT" --admindir "$PINFOLD_ROOT/../alternatives" --log /../log "$@"
END
  chmod +x "$state"/helpers/{ucf,update-alternatives}
  printf 'Config: c\nTemplates: t\n\nName: c\nDriver: File\nFilename: %s\n\nName: t\nDriver: File\nFilename: %s\n' \
    "$state/debconf.dat" "$state/templates.dat" >"$state/debconf.conf"
}

# run_script PACKAGE SCRIPT ARGUMENT…
run_script() {
  local package=$state/packages/$1 words
  [[ -x $package/$2 ]] || return 0
  words=$(cd / && PATH=$state/helpers:$PATH PINFOLD_ROOT=$root DEBIAN_FRONTEND=noninteractive \
    DEBCONF_SYSTEMRC=$state/debconf.conf DPKG_MAINTSCRIPT_PACKAGE=$1 DPKG_MAINTSCRIPT_NAME=$2 \
    DPKG_MAINTSCRIPT_ARCH=$(field Architecture "$package/control") "$package/$2" "${@:3}" 2>&1 </dev/null 9>&-) ||
    say "$1 has its files in place, but the rest of its $2 script needs root: ${words##*$'\n'}"
}

install_packages() {
  local word deb name unpacked=()
  local debs=()
  for word; do [[ $word != *.deb ]] || debs+=("$word"); done
  prepare_layer
  refresh_lists
  rm -f "$state"/cache/archives/*.deb
  apt_get --download-only --no-remove --yes "$@" | { grep --line-buffered -v '^Download complete and in download' || true; }
  for deb in "${debs[@]}" "$state"/cache/archives/*.deb; do unpack "$deb"; done
  rm -f "$state"/cache/archives/*.deb
  ((${#unpacked[@]})) || return 0
  write_status
  write_helpers
  merge
  refresh_linker_cache
  for name in "${unpacked[@]}"; do
    echo "Setting up $name ..."
    run_script "$name" postinst configure ''
    [[ ! -e /lib/systemd/system/$name.service ]] || say "$name's service is not started; run its program yourself"
  done
  refresh_indexes
  merge
  say "installed for this project alone; the machine is unchanged"
}

remove_packages() {
  local name
  write_helpers
  for name; do
    require_own "$name"
    echo "Removing $name ..."
    run_script "$name" prerm remove
    forget "$name"
  done
  write_status
  merge
}

configure_apt
forget_outdated
write_status
case $is_dry${operands[0]-} in
install | reinstall | build-dep | satisfy) install_packages "$@" ;;
remove | purge) remove_packages "${operands[@]:1}" ;;
upgrade | dist-upgrade | full-upgrade | autoremove | autopurge)
  say "${operands[0]} does nothing inside a run, which cannot change the machine's packages"
  ;;
*)
  [[ ${operands[0]-update} == update ]] || refresh_lists || true
  exec "/usr/bin/${0##*/}" -c "$state/apt.conf" "$@"
  ;;
esac
