#!/bin/sh
# Stands in for sudo. It gains no privilege, and starts only what installs packages into the project's layer.
while :; do
  case ${1-} in
  -v | --validate | -k | -K) [ $# -gt 1 ] || exit 0 ;;
  -u | --user) [ "${2-}" = root ] && shift || break ;;
  -*) ;;
  env | /usr/bin/env) ;;
  *=*) export "${1?}" ;;
  *) break ;;
  esac
  shift
done
case ${1##*/} in
apt | apt-get | apt-cache | dnf | yum)
  name=${1##*/}
  shift
  exec "/run/pinfold/bin/$name" "$@"
  ;;
sh | bash) case $* in *" -c apt"* | *" -c dnf"*) exec "$@" ;; esac ;;
# Scripts ask in this way whether sudo works.
true) exit 0 ;;
esac
cat >&2 <<END
pinfold: there is no root inside a run, so sudo cannot start ${1:-a shell}.
  Try it without sudo. \`sudo apt-get install\` and \`sudo dnf install\` do work, for this project alone.
  To change the machine itself, see \`pinfold admin list\`.
END
exit 1
