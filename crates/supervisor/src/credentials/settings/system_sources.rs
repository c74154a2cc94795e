//! The machine's sources of system packages.

use std::fs;
use std::path::{Path, PathBuf};

use super::Carrier;

pub(super) fn carry(carrier: &mut Carrier) {
    let mut of_apt = files_in("/etc/apt/sources.list.d", &["list", "sources"]);
    of_apt.push("/etc/apt/sources.list".into());
    for path in of_apt {
        read(carrier, &path, apt_sources);
    }
    for path in files_in("/etc/yum.repos.d", &["repo"]) {
        read(carrier, &path, dnf_sources);
    }
}

fn files_in(directory: &str, extensions: &[&str]) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| extensions.iter().any(|it| path.extension() == Some(it.as_ref()))).collect()
}

fn read(carrier: &mut Carrier, path: &Path, convert: fn(&mut Carrier, &str) -> String) {
    // A file that only root can read is hidden anyway.
    if rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok() {
        carrier.system_file(&path.to_string_lossy(), |carrier, text| Ok(convert(carrier, text)));
    }
}

/// A source in each section.
fn dnf_sources(carrier: &mut Carrier, text: &str) -> String {
    let mut carried = String::new();
    let lines: Vec<_> =
        text.lines().filter(|line| !line.trim_start().starts_with(['#', ';'])).collect();
    for section in lines.chunk_by(|_, next| !next.starts_with('[')) {
        let is_off = section.iter().any(|line| line.replace(' ', "") == "enabled=0");
        for line in section {
            let key = line.split('=').next().unwrap_or_default().trim();
            if key.contains("password") || key == "proxy" {
                carrier.withhold::<()>();
            } else if is_off {
                let harmless = carrier.plain("", line);
                carried.extend([harmless.as_deref().unwrap_or_default(), "\n"]);
            } else {
                carried.extend([&carrier.registries(line), "\n"]);
            }
        }
    }
    carried
}

/// Both of apt's formats: a source on each line, or in each paragraph.
fn apt_sources(carrier: &mut Carrier, text: &str) -> String {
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
