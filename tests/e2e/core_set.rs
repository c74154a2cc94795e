//! `tests/core.txt`, the tests that run under other kernels.

use std::process::Command;

use pinfold_testbed::Run;

/// A name that matches no test would be passed over in silence.
#[test]
fn every_name_is_a_test() {
    let listed = Command::new(std::env::current_exe().unwrap()).arg("--list").run().ok().stdout;
    let tests: Vec<_> = listed.lines().filter_map(|line| line.strip_suffix(": test")).collect();
    let names = include_str!("../core.txt").lines();
    let names = names.filter(|line| !line.is_empty() && !line.starts_with('#'));
    let unknown: Vec<_> = names.filter(|name| !tests.contains(name)).collect();
    assert!(unknown.is_empty(), "tests/core.txt names what is no test: {unknown:?}");
}
