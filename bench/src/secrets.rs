//! What lending costs a run's start.

use pinfold_testbed::{Run, World};

use crate::fixtures::launch;
use crate::measure::{Target, medians, report, time};

pub fn cached_key(w: &World) {
    let passphrase = w.write(w.outside.join("passphrase"), "correct horse battery");
    let mut set = w.command("pinfold");
    set.args(["secret", "set", "KEY", "--host", "ok.test"])
        .env("PINFOLD_PASSPHRASE_FILE", passphrase);
    set.run_with_input("value").ok();

    let [lent, plain] = medians(
        300,
        [&mut || time(&mut launch(w, &["--secret", "KEY"])), &mut || time(&mut launch(w, &[]))],
    );
    let later = (lent.as_secs_f64() - plain.as_secs_f64()) * 1000.0;
    let detail = format!("{lent:.2?} against {plain:.2?} with no secret");
    report("Start a run with a cached key: added time", later, " ms", Target::AtMost(1.0), &detail);
}
