//! The rows for a secret that is bound to `ok.test`: the gate and the library send it to the same places.

use pinfold_testbed::{Internet, Run};

use crate::vault::keep;
use crate::world;

const VALUE: &str = "real-secret-value-0123456789";

/// A URL, and whether the secret goes there.
const TABLE: [(&str, bool); 4] = [
    ("https://ok.test/page", true),
    ("https://no.test/page", false),
    ("http://ok.test/page", false),
    ("https://ok.test@no.test/page", false),
];

const INJECT: &str = "import pinfold, sys
print(pinfold.BlindVault().inject('KEY', {'Authorization': 'Bearer $CREDENTIAL'}, sys.argv[1]))";

#[test]
fn every_surface_sends_a_secret_to_the_same_hosts() {
    world(|w| {
        let internet = Internet::start(w);
        keep(w, "KEY", VALUE);
        let passphrase = w.write("~/passphrase", "open sesame");
        let python = w.install_wheel();
        let arrivals = || {
            let requests = internet.seen("request");
            requests.iter().filter(|request| request.to_string().contains(VALUE)).count()
        };
        for (url, is_sent) in TABLE {
            let before = arrivals();
            let curl = format!("curl -s -H \"Authorization: Bearer $KEY\" {url}");
            w.contained(&["--secret", "KEY", "--allow-host", "no.test"], &curl)
                .env("PINFOLD_PASSPHRASE_FILE", &passphrase)
                .run();
            assert_eq!(arrivals() > before, is_sent, "the gate, {url}");

            let mut library = w.command(&python);
            library.args(["-c", INJECT, url]).env("PINFOLD_PASSPHRASE_FILE", &passphrase);
            if is_sent {
                library.run().ok().prints(VALUE);
            } else {
                library.run().fails().says("goes only to ok.test").lacks(VALUE);
            }
        }
    });
}
