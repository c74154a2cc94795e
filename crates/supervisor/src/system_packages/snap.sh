#!/bin/sh
name=${0##*/}
cat >&2 <<END
pinfold: $name is a snap, which cannot start inside a run: it needs snapd and a set-user-id helper.
  Install it in another way. A classic snap's own program can also be started by its path under
  /snap/NAME/current, in a run with \`--read /snap/NAME\`.
END
exit 126
