//! What the project's own remotes have. A run did not make that up, unless it pushed it there.

use std::io::Write;
use std::path::{Path, PathBuf};

use crate::git::config::{Config, Edits, Key};
use crate::git::{self, Checkout, Remote};
use crate::{Project, disk};

/// What the supervisor knows of the network. Ids are in binary.
pub trait Network: Send + Sync {
    /// What the branches and tags at a URL name, asked from outside the run.
    fn tips_at(&self, url: &str) -> Vec<Vec<u8>>;
    /// The commits that the run has pushed anywhere. `None` if it may have changed that repository in another way.
    fn pushed(&self, url: &str) -> Option<Vec<Vec<u8>>>;
}

fn is_url(key: &Key) -> bool {
    key.section == "remote" && key.name == "url"
}

/// Has a line for each URL that a run gave a remote.
fn list_of_added(project: &Project) -> PathBuf {
    project.state.join("remotes-of-runs")
}

fn line_for(url: &[u8]) -> String {
    format!("1 {}\n", blake3::hash(url).to_hex())
}

/// A remote that a run adds does not become the project's own.
pub fn note_added(project: &Project, edits: &Edits) -> std::io::Result<()> {
    let urls =
        edits.iter().filter(|(key, _)| is_url(key)).flat_map(|(_, urls)| urls.iter().flatten());
    let lines: String = urls.map(|url| line_for(url)).collect();
    if lines.is_empty() {
        return Ok(());
    }
    std::fs::File::options()
        .create(true)
        .append(true)
        .open(list_of_added(project))?
        .write_all(lines.as_bytes())
}

/// `is_writable` says whether a run could have changed a directory.
pub fn of(
    project: &Project,
    network: Option<&dyn Network>,
    is_writable: impl Fn(&Path) -> bool,
) -> Vec<Remote> {
    let Ok(Some(checkout)) = Checkout::of(&project.workspace, &[]) else { return Vec::new() };
    let config = disk::read(&checkout.common.join("config"), 1 << 20).ok();
    let config = config.and_then(|text| Config::parse(&text).ok()).unwrap_or_default();
    let added = std::fs::read_to_string(list_of_added(project)).unwrap_or_default();
    let urls =
        config.settings().iter().filter(|it| is_url(&it.key)).filter_map(|it| it.value.as_deref());
    let urls = urls
        .filter(|url| !added.contains(&line_for(url)))
        .filter_map(|url| str::from_utf8(url).ok());
    let ask = |url: &str| {
        let local =
            url.strip_prefix("file://").or(Some(url)
                .filter(|url| url.split('/').next().is_some_and(|start| !start.contains(':'))));
        let Some(local) = local else {
            let tips = network?.tips_at(url).into_iter().collect();
            return Some(Remote { tips, pushed: network?.pushed(url)? });
        };
        let top = git::resolve(&project.workspace, local.as_bytes())?;
        let git = git::directory_of(&top).unwrap_or(top);
        (!is_writable(&git))
            .then(|| Remote { tips: git::tips(&git).into_iter().collect(), pushed: Vec::new() })
    };
    urls.filter_map(ask).collect()
}
