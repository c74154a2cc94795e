//! Reading a package from a directory or a git repository. None of it is run.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pinfold_policy::read_settings;
use pinfold_policy::text::size;
use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::PackageError;
use super::manifest::{FILE, Manifest};
use super::store::Package;
use crate::jobs::LARGEST_CONTENT;
use crate::worker::whole;

const LARGEST_MANIFEST: usize = 1 << 20;

/// `source` is a directory, or else a git URL that may end in `#DIRECTORY`.
pub fn read(source: &str, revision: Option<&str>) -> Result<Package, PackageError> {
    let is_remote =
        source.contains("://") || source.split('/').next().is_some_and(|start| start.contains(':'));
    if revision.is_some() || is_remote && !Path::new(source).exists() {
        return from_git(source, revision);
    }
    let directory = Path::new(source.strip_suffix(FILE).unwrap_or(source)).join(".");
    from_directory(directory.components().collect::<PathBuf>().as_path(), None)?
        .ok_or_else(|| PackageError::NoManifest(source.into()))
}

/// No link is followed, so a package cannot have a file from elsewhere copied in.
pub fn from_directory(
    directory: &Path,
    module: Option<&str>,
) -> Result<Option<Package>, PackageError> {
    let path = directory.join(FILE);
    let Some(text) = read_settings(&path, false)? else { return Ok(None) };
    let manifest = Manifest::parse(&path, &text)?;
    let name = module.unwrap_or(&manifest.module);
    let open = || {
        let how = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let within = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        let file =
            rustix::fs::openat2(std::fs::File::open(directory)?, name, how, Mode::empty(), within)?;
        whole(std::fs::File::from(file), LARGEST_CONTENT)
    };
    let module = open().map_err(PackageError::disk("read", directory.join(name)))?;
    Ok(Some(Package { manifest, text, module }))
}

/// The clone is bare, so no filter, hook or link of the repository's comes into play.
fn from_git(source: &str, revision: Option<&str>) -> Result<Package, PackageError> {
    let (url, directory) = source.split_once('#').unwrap_or((source, ""));
    let shown = pinfold_vault::redact(source).into_owned();
    let clone =
        tempfile::tempdir().map_err(PackageError::disk("write in", std::env::temp_dir()))?;
    let git = |arguments: &[&str], limit| {
        let mut git = Command::new("git");
        git.arg("--git-dir")
            .arg(clone.path())
            .args(["-c", "protocol.ext.allow=never"])
            .args(arguments);
        let mut child = git
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .map_err(PackageError::disk("run", "git"))?;
        let stdout = child.stdout.take();
        let finish = || child.wait_with_output();
        let (printed, ended) = std::thread::scope(|scope| {
            let ended = scope.spawn(finish);
            (
                stdout.map(|stdout| whole(stdout, limit)).transpose(),
                ended.join().ok().and_then(Result::ok),
            )
        });
        match (printed, ended) {
            (Err(_), _) => Err(PackageError::Invalid {
                path: (&shown).into(),
                why: format!("it has a file of over {}", size(limit as u64)),
            }),
            (Ok(Some(printed)), Some(ended)) if ended.status.success() => Ok(printed),
            (_, ended) => {
                let said = String::from_utf8_lossy(&ended.map(|it| it.stderr).unwrap_or_default())
                    .into_owned();
                Err(PackageError::Git {
                    url: shown.clone(),
                    why: format!("{:.1000}", pinfold_vault::redact(said.trim())),
                })
            }
        }
    };
    git(&["init", "--quiet", "--bare", "--template="], LARGEST_MANIFEST)?;
    git(
        &["fetch", "--quiet", "--depth=1", "--no-tags", "--", url, revision.unwrap_or("HEAD")],
        LARGEST_MANIFEST,
    )?;
    let file = |name: &str, limit| {
        let parts =
            directory.split('/').chain(name.split('/')).filter(|part| !matches!(*part, "" | "."));
        git(
            &["cat-file", "blob", &format!("FETCH_HEAD:{}", Vec::from_iter(parts).join("/"))],
            limit,
        )
    };
    let path = Path::new(&shown).join(FILE);
    let text = String::from_utf8(file(FILE, LARGEST_MANIFEST)?)
        .map_err(|_| pinfold_policy::FileError::Encoding(path.clone()))?;
    let manifest = Manifest::parse(&path, &text)?;
    Ok(Package { module: file(&manifest.module, LARGEST_CONTENT)?, manifest, text })
}
