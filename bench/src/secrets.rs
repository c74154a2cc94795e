//! What lending and masks cost a run's start.

use pinfold_testbed::{Run, World};

use crate::fixtures::{bubblewrap, launch};
use crate::measure::{Target, compare, medians, report, time};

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

pub fn masked_files(w: &World) {
    w.write("file", "text");
    w.git_init();
    for number in 0..20 {
        let keys = (0..3).map(|key| format!("SERVICE{key}_KEY=made-up-{number}-{key}\n"));
        w.write(format!("app{number}/.env"), String::from_iter(keys));
    }
    w.inside(&[], "cat app*/.env").ok().prints("KEY=pinfold").lacks("made-up");
    let [ours, theirs] = medians(
        300,
        [&mut || time(&mut launch(w, &["--quiet"])), &mut || time(&mut bubblewrap(w))],
    );
    compare("Start a run, 20 masked files", ours, "bubblewrap", theirs, 2.0);
}
