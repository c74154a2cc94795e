//! The machine's sources of system packages.

use std::fs;
use std::path::PathBuf;

use super::Carrier;

const LIST: &str = "/etc/apt/sources.list";
const DIRECTORY: &str = "/etc/apt/sources.list.d";

pub(super) fn carry(carrier: &mut Carrier) {
    let Ok(entries) = fs::read_dir(DIRECTORY) else { return };
    let is_read =
        |path: &PathBuf| path.extension().is_some_and(|it| it == "list" || it == "sources");
    let files = entries.flatten().map(|entry| entry.path()).filter(is_read);
    for path in files.chain([LIST.into()]) {
        // A file that only root can read is hidden anyway.
        if rustix::fs::access(&path, rustix::fs::Access::READ_OK).is_ok() {
            carrier
                .system_file(&path.to_string_lossy(), |carrier, text| Ok(sources(carrier, text)));
        }
    }
}

/// Both of apt's formats: a source on each line, or in each paragraph.
fn sources(carrier: &mut Carrier, text: &str) -> String {
    let mut carried = String::new();
    for paragraph in text.replace("\r\n", "\n").split("\n\n") {
        let is_off = |line: &str| line.replace(' ', "").eq_ignore_ascii_case("enabled:no");
        if paragraph.lines().any(is_off) {
            continue;
        }
        for line in paragraph.lines() {
            let line = line.split('#').next().unwrap_or_default();
            if !line.is_empty() {
                carried.extend([&carrier.registries(line), "\n"]);
            }
        }
        carried.push('\n');
    }
    carried
}
