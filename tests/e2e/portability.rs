//! The Debian package and the wheel, as `scripts/package` builds them, need no newer C library than they say.

use pinfold_testbed::{TOOLS, World};

use crate::world;

const OLDEST_GLIBC: [u32; 2] = [2, 28];
/// glibc's own.
const LIBRARIES: [&str; 7] =
    ["ld-linux", "libc.", "libdl.", "libm.", "libpthread.", "librt.", "libutil."];

/// What keeps a program or a library from loading with the oldest glibc.
fn newer_needs(w: &World, file: &str) -> Vec<String> {
    let headers = w.host(&format!("objdump --private-headers {file}")).ok().prints("GLIBC_").stdout;
    let is_newer = |line: &&str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["NEEDED", library] => !LIBRARIES.iter().any(|name| library.starts_with(name)),
        ["RELR", _] => true,
        [.., last] => last.strip_prefix("GLIBC_").is_some_and(|version| {
            let numbers = version.split('.').map(|number| number.parse().unwrap_or(u32::MAX));
            numbers.gt(OLDEST_GLIBC)
        }),
        [] => false,
    };
    headers.lines().filter(is_newer).map(str::to_owned).collect()
}

#[test]
fn the_packages_need_only_glibc_2_28() {
    world(|w| {
        w.host(&format!("dpkg --extract {TOOLS}/built/*.deb deb")).ok();
        w.host(&format!("python3 -m zipfile --extract {TOOLS}/built/*manylinux_2_28*.whl wheel"))
            .ok();
        let files = w.host("ls deb/usr/bin/* wheel/*.data/scripts/* wheel/pinfold/*.so").ok();
        for file in files.stdout.lines() {
            assert_eq!(newer_needs(w, file), [""; 0], "{file}");
        }
        w.host(&format!("dpkg --field {TOOLS}/built/*.deb Depends")).ok().prints("libc6 (>= 2.28)");
        // Cargo links for this machine.
        assert_ne!(newer_needs(w, "/mnt/bin/pinfold"), [""; 0]);
    });
}
