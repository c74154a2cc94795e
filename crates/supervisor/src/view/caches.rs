//! Package caches as overlays: warm inside, and never changed outside.

use std::env;
use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::debug;
use pinfold_policy::Dirs;
use pinfold_sandbox::{Content, Mount};
use pinfold_undo::disk::Dir;

use crate::trusted_host::TrustedHost;
use crate::{Location, RunError};

/// Each cache's usual place below the home directory, which is where a run sees it; then a variable that can move it
/// on the host, and its place below what that names.
const CACHES: &[(&str, &str, &str)] = &[
    (".cargo/registry", "CARGO_HOME", "registry"),
    (".cargo/git", "CARGO_HOME", "git"),
    (".npm/_cacache", "npm_config_cache", "_cacache"),
    (".local/share/pnpm/store", "PNPM_HOME", "store"),
    (".cache/yarn", "YARN_CACHE_FOLDER", ""),
    (".yarn/berry/cache", "YARN_GLOBAL_FOLDER", "cache"),
    (".bun/install/cache", "BUN_INSTALL_CACHE_DIR", ""),
    (".cache/pip", "PIP_CACHE_DIR", ""),
    (".cache/uv", "UV_CACHE_DIR", ""),
    (".cache/pre-commit", "PRE_COMMIT_HOME", ""),
    (".cache/go-build", "GOCACHE", ""),
    ("go/pkg/mod", "GOMODCACHE", ""),
    (".m2/repository", "MAVEN_USER_HOME", "repository"),
    (".gradle/caches", "GRADLE_USER_HOME", "caches"),
    (".gradle/wrapper", "GRADLE_USER_HOME", "wrapper"),
];

/// The kernel marks a volatile overlay as unsynced in this directory of its own, and will not mount it again like that.
const IN_USE: &str = "work/work";

/// One live run's layers. Two mounts of one upper directory misbehave, so each run locks a slot of its own.
#[derive(Default)]
pub(super) struct Caches {
    _lock: Option<File>,
    layers: Vec<PathBuf>,
}

impl Caches {
    pub fn overlay(
        location: &Location,
        wished: &[(PathBuf, PathBuf)],
        trusted_host: &TrustedHost,
        mounts: &mut Vec<Mount>,
    ) -> Result<Self, RunError> {
        let home = &location.dirs.home;
        let user = rustix::process::geteuid().as_raw();
        let known = CACHES.iter().map(|(usual, variable, below)| {
            (
                PathBuf::from(usual),
                env::var_os(variable)
                    .map_or(home.join(usual), |moved| Path::new(&moved).join(below)),
            )
        });
        let mut caches = Vec::new();
        let known = known.map(|cache| (cache, false));
        for ((usual, lower), is_wished) in known.chain(wished.iter().map(|it| (it.clone(), true))) {
            let Some(lower) = trusted_host.trusted(&lower) else { continue };
            let Some(found) = fs::metadata(&lower).ok().filter(fs::Metadata::is_dir) else {
                continue;
            };
            let target = home.join(&usual);
            if trusted_host.is_in_a_root(&target) {
                continue;
            }
            // Changing a file copies it up with its owner, which only works for the user's own.
            if found.uid() == user {
                caches.push((usual, lower));
            } else if is_wished {
                mounts.push(Mount::new(target, Content::Host { source: lower, writable: false }));
            } else {
                debug!("not showing the cache {}: it is another user's", lower.display());
            }
        }
        if caches.is_empty() {
            return Ok(Self::default());
        }

        let slots = location.private().join("caches");
        let (slot, lock) = free_slot(&slots).map_err(RunError::state(&slots))?;
        let mut layers = Vec::new();
        for (usual, lower) in caches {
            let layer =
                slot.join(usual.to_string_lossy().trim_start_matches('.').replace('/', "-"));
            prepare(&layer).map_err(RunError::state(&layer))?;
            let overlay =
                Content::Overlay { lower, upper: layer.join("upper"), work: layer.join("work") };
            mounts.push(Mount::new(home.join(usual), overlay).optional());
            layers.push(layer);
        }
        Ok(Self { _lock: Some(lock), layers })
    }
}

impl Drop for Caches {
    /// Marks the layers as fit to use again.
    fn drop(&mut self) {
        for layer in &self.layers {
            drop(remove_tree(&layer.join(IN_USE)));
        }
    }
}

fn free_slot(slots: &Path) -> io::Result<(PathBuf, File)> {
    let mut number = 0;
    loop {
        let slot = slots.join(number.to_string());
        Dirs::create(&slot)?;
        let lock = File::open(&slot)?;
        match lock.try_lock() {
            Ok(()) => return Ok((slot, lock)),
            Err(TryLockError::WouldBlock) => number += 1,
            Err(TryLockError::Error(error)) => return Err(error),
        }
    }
}

/// After a crash the layer may be half written. It is only a cache, so it is thrown away.
fn prepare(layer: &Path) -> io::Result<()> {
    if layer.join(IN_USE).exists() {
        remove_tree(layer)?;
    }
    ["upper", "work"].into_iter().try_for_each(|part| Dirs::create(&layer.join(part)))
}

fn remove_tree(tree: &Path) -> io::Result<()> {
    Dir::holding(tree).and_then(|(directory, name)| directory.remove_tree(name))
}
