//! What a release stored opens in every later one. Each archive in `tests/fixtures/stored` is a home directory that a
//! release left, and is never made again.

use pinfold_testbed::Run;

use crate::world;

#[test]
fn the_vault_ledger_grants_and_snapshots_of_0_1_open() {
    world(|w| {
        w.command("tar")
            .arg("-xzC")
            .arg(&w.home)
            .run_with_input(include_bytes!("../fixtures/stored/0.1.tar.gz"))
            .ok();
        w.pinfold(&["audit", "verify"]).ok();
        w.pinfold(&["log"]).ok().prints("echo after > file");
        w.pinfold(&["grants"]).ok().prints("ok.test");
        w.host("PINFOLD_PASSPHRASE_FILE=~/passphrase pinfold secret list")
            .ok()
            .prints("SAMPLE")
            .prints("ok.test");
        w.pinfold(&["undo", "--yes"]).ok();
        assert_eq!(w.read("file"), "before\n");
    });
}
