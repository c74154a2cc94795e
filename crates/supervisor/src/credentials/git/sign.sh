#!/bin/sh
# Git's gpg.program and gpg.ssh.program inside a run. A key that is not here signs outside.
relay=/run/pinfold/bin/pinfold
case "$1 $2" in
"-Y sign")
  for word; do
    [ "$file" = -f ] && key=$word
    file=$word
  done
  grep -qs 'PRIVATE KEY' "$key" && exec ssh-keygen "$@"
  [ -r "$key" ] && key=$(cat "$key")
  exec $relay relay git-sign ssh "$key" <"$file" >"$file.sig"
  ;;
-Y\ *) exec ssh-keygen "$@" ;;
*\ -bsau)
  [ -d "${GNUPGHOME:-$HOME/.gnupg}" ] && gpg --list-secret-keys -- "$3" >/dev/null 2>&1 && exec gpg "$@"
  exec $relay relay git-sign openpgp "$3"
  ;;
*) exec gpg "$@" ;;
esac
