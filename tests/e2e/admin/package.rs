//! The Debian package, on a machine with systemd.

use std::fs::{self, File};

use pinfold_testbed::Run;

use super::approval::at_a_terminal;
use super::{Server, assert_same};

#[test]
fn the_debian_package_serves_root_actions_and_a_hub_and_leaves_the_system_as_it_was() {
    let server = Server::boot();
    server
        .sh("systemctl disable --now pinfold-admind
             rm /usr/local/*bin/pinfold* /etc/{systemd/system,sysusers.d,tmpfiles.d,pam.d}/pinfold-admin*
             mount --mkdir -t proc none /run/whole-proc")
        .ok();
    let before = server.settings();
    let built =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/target/test-tools/built")).unwrap();
    let deb =
        built.map(|file| file.unwrap().path()).find(|path| path.extension().unwrap() == "deb");
    let mut copy = server.command("root", "cat >/var/tmp/pinfold.deb");
    copy.stdin(File::open(deb.unwrap()).unwrap()).run().ok();
    server.sh("dpkg --install /var/tmp/pinfold.deb; systemctl enable --now pinfold-admind pinfold-hub").ok();

    server
        .by(
            "nemo",
            "mkdir project; cd project; pinfold run touch made; pinfold undo --yes; test ! -e made",
        )
        .ok();
    let answers = [("[y/N]", "y"), ("Password", "correct horse battery")];
    at_a_terminal(&server, "ada", "pinfold admin run group.create herd", &answers)
        .ok()
        .prints("succeeded");
    // The password went to the package's own PAM service.
    server.sh("groupdel herd; echo 'auth required pam_deny.so' | cat - /etc/pam.d/pinfold-admin >/tmp/pam; cp /tmp/pam /etc/pam.d/pinfold-admin").ok();
    at_a_terminal(&server, "ada", "pinfold admin run group.create herd", &answers)
        .exits(1)
        .prints("not your password");

    pinfold_testbed::wait_until("the hub has started", || {
        server.holds("journalctl -u pinfold-hub | grep -q -- --setup")
    });
    server.sh("echo a long password | $(journalctl -u pinfold-hub | grep -o 'pinfold login.*' | tail -1) --user root").ok();
    server.sh("test -e /usr/lib/systemd/user/pinfold-device@.service").ok();

    server.sh("dpkg --purge pinfold").ok();
    assert!(!server.holds("pgrep '^pinfold'"));
    assert_same(&before, &server.settings(), "the package changed the system's settings");
}
