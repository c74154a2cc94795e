# Lets Pinfold, and only Pinfold, create the user namespace for its sandbox. Commands in a run cannot create another.
abi <abi/4.0>,
include <tunables/global>

profile pinfold "/usr/bin/pinfold" flags=(unconfined) {
  userns,

  include if exists <local/pinfold>
}
