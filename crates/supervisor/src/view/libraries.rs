//! The directories in which the user's variables tell compilers and interpreters to look for libraries.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use pinfold_sandbox::Mount;
use pinfold_vault::files::Format;
use pinfold_vault::{dotenv, holds_private_key};

/// Lists of directories.
#[rustfmt::skip]
pub(crate) const SEARCH_PATHS: &[&str] = &[
    "ACLOCAL_PATH", "CLASSPATH", "CMAKE_PREFIX_PATH", "CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH", "GEM_PATH",
    "LD_LIBRARY_PATH", "LIBRARY_PATH", "MYPYPATH", "NODE_PATH", "PERL5LIB", "PHP_INI_SCAN_DIR", "PKG_CONFIG_PATH",
    "PYTHONPATH", "RUBYLIB",
];
/// Options, of which `-I` and `-L` name directories.
const FLAGS: &[&str] = &["CFLAGS", "CGO_CFLAGS", "CGO_LDFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS"];
/// What builds use of an installation prefix.
const IN_A_PREFIX: &[&str] = &["include", "lib", "lib64", "share/cmake", "share/pkgconfig"];
/// How many levels of a directory are searched for secrets. All of it would take too long at each start.
const SEARCHED_LEVELS: usize = 2;
const LARGEST_KEY: u64 = 64 << 10;

/// As the variables spell them. They may not exist.
pub(super) fn named() -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for name in SEARCH_PATHS {
        let Some(value) = env::var_os(name) else { continue };
        for entry in env::split_paths(&value) {
            let is_of_pkg_config = entry.ends_with("pkgconfig");
            let prefix = match *name {
                "CMAKE_PREFIX_PATH" => Some(entry.as_path()),
                _ if is_of_pkg_config => entry.ancestors().nth(2),
                _ => None,
            };
            match prefix {
                Some(prefix) => paths.extend(IN_A_PREFIX.iter().map(|part| prefix.join(part))),
                // Java's way to name every archive in a directory.
                None if entry.ends_with("*") => paths.extend(entry.parent().map(Path::to_owned)),
                None => paths.push(entry),
            }
        }
    }
    for flags in FLAGS.iter().flat_map(env::var) {
        let options = flags.split_whitespace();
        let named = options.filter_map(|it| it.strip_prefix("-I").or(it.strip_prefix("-L")));
        paths.extend(named.map(PathBuf::from));
    }
    paths
}

/// Hides the secrets near the top of a directory of libraries, which is often another project.
pub(super) fn hide_secrets(directory: &Path) -> Vec<Mount> {
    let mut mounts = Vec::new();
    let mut level = vec![directory.to_owned()];
    for _ in 0..SEARCHED_LEVELS {
        let entries = std::mem::take(&mut level).into_iter().flat_map(fs::read_dir);
        for entry in entries.flatten().flatten() {
            let name = entry.file_name();
            let name = name.as_encoded_bytes();
            let Ok(kind) = entry.file_type() else { continue };
            let is_key = || {
                disk::read(&entry.path(), LARGEST_KEY).is_ok_and(|it| holds_private_key(name, &it))
            };
            let is_settings = dotenv::is_dotenv(name) || name == b".npmrc";
            let may_be_key = matches!(Format::of(name), Some(Format::Key | Format::Secrets(_)));
            let is_secret = is_settings || (may_be_key && is_key());
            // A remote's URL can hold a token.
            if (kind.is_file() && is_secret) || (kind.is_dir() && name == b".git") {
                mounts.push(Mount::hidden(entry.path()));
            } else if kind.is_dir() {
                level.push(entry.path());
            }
        }
    }
    mounts
}
