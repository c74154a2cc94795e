//! Programs inside that watch files, while the user saves a secret.

use pinfold_testbed::World;

use super::{Beside, DOTENV, project};
use crate::{both_users, world};

const SAVES: usize = 200;

fn watcher(w: &World, flags: &[&str]) -> Beside {
    w.write("watcher.cjs", include_str!("../../fixtures/watcher.cjs"));
    let mut watcher = Beside::running(w, flags, "exec node watcher.cjs");
    assert_eq!(watcher.line(), "ready");
    watcher
}

/// `save` sets the first line to `STEP=$n`. The watcher must hear of each save, and read nothing real.
fn save_beside_a_watcher(w: &World, saves: usize, save: &str) {
    project(w);
    w.write(".env", format!("STEP=0\n{DOTENV}"));
    w.write("~/rest", DOTENV);
    let mut watcher = watcher(w, &[]);
    for step in 1..=saves {
        w.host(&format!("n={step}; {save}")).ok();
        assert_eq!(watcher.line(), format!("STEP={step}"));
    }
    watcher.end().ok().lacks("LEAK").says(".env was saved from outside");
    assert_eq!(w.read(".env"), format!("STEP={saves}\n{DOTENV}"));
}

#[test]
fn no_save_by_vim_gives_a_watcher_a_real_value() {
    let vim = "vim -Nu NONE -i NONE -es --cmd 'set updatecount=200 writebackup backupskip= nofsync swapsync=' \
               -c \"1s/=.*/=$n/\" -c wq .env";
    world(|w| save_beside_a_watcher(w, SAVES, vim));
}

#[test]
fn no_save_by_sed_gives_a_watcher_a_real_value() {
    world(|w| save_beside_a_watcher(w, SAVES, "sed -i \"1s/=.*/=$n/\" .env"));
}

#[test]
fn no_save_in_place_gives_a_watcher_a_real_value() {
    world(|w| save_beside_a_watcher(w, SAVES, "{ echo STEP=$n; cat ~/rest; } > .env"));
}

#[test]
fn a_watcher_hears_of_a_new_file_only_once_it_is_masked() {
    both_users(|w| {
        let mut watcher = watcher(w, &[]);
        for step in 1..=5 {
            w.host("rm -f .env").ok();
            w.write(".env", format!("STEP={step}\n{DOTENV}"));
            assert_eq!(watcher.line(), format!("STEP={step}"));
        }
        watcher.end().ok().lacks("LEAK");

        let mut unguarded = self::watcher(w, &[]);
        w.write("notes.md", DOTENV);
        assert_eq!(unguarded.line(), "LEAK notes.md");
        unguarded.end().ok();
    });
}

#[test]
fn inotify_works_as_it_does_outside() {
    world(|w| {
        w.write("calls.py", include_str!("../../fixtures/inotify.py"));
        let bare = w.host("python3 calls.py").ok().prints("3000 created").stdout;
        assert_eq!(w.inside(&[], "python3 calls.py").ok().stdout, bare);
        let tail = "touch log; exec 3< <(tail -F log); for n in 1 2 3; do echo $n > new; mv new log; read -u 3 line; echo got $line; done";
        w.inside(&["--timeout", "60s"], tail).ok().prints("got 1\ngot 2\ngot 3");
    });
}
