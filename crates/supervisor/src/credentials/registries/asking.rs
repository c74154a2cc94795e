//! Finding one of the user's tools, and running it outside to hear its registries.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use pinfold_plumbing::url::Url;
use pinfold_plumbing::{debug, token};
use pinfold_policy::WebServer;

use super::tools::Tool;
use crate::trusted_host::{TrustedHost, output_for};

/// Where a program or a version manager's shim keeps what it loads.
const CODE_BESIDE_BIN: [&str; 4] = ["installs", "lib", "libexec", "versions"];

/// A tool that no run can have changed.
pub(super) struct Installed {
    pub tool: &'static Tool,
    path: PathBuf,
    /// Of all that its answer depends on.
    pub fingerprint: String,
    /// Whether the run can write something that it would load.
    is_in_reach: bool,
}

impl Installed {
    pub fn find(tool: &'static Tool, host: &TrustedHost) -> Option<Self> {
        let search = env::var_os("PATH")?;
        let mut candidates = env::split_paths(&search).map(|it| it.join(tool.program));
        let (path, real) = candidates.find_map(|path| {
            let real = host.trusted(&path).filter(|real| real.is_file())?;
            Some((path, real))
        })?;
        let settings: Vec<_> = tool.settings.iter().map(|it| host.home.join(it)).collect();
        let mut facts = vec![real.to_string_lossy().into_owned()];
        for file in settings.iter().chain([&real]) {
            let file = fs::metadata(file).ok();
            facts.push(format!("{:?}", file.map(|it| (it.mtime(), it.mtime_nsec(), it.len()))));
        }
        let is_its = |name: &str| tool.variables.iter().any(|start| name.starts_with(start));
        let variables =
            env::vars_os().filter(|(name, _)| is_its(&name.to_string_lossy().to_lowercase()));
        facts.extend(variables.map(|variable| format!("{variable:?}")));
        facts.sort();

        let mut loaded = settings;
        for prefix in [&path, &real].iter().filter_map(|program| program.ancestors().nth(2)) {
            loaded.extend(CODE_BESIDE_BIN.map(|name| prefix.join(name)));
        }
        let holds_a_root = |place: &Path| host.writable.iter().any(|root| root.starts_with(place));
        let is_in_reach = loaded.iter().any(|it| host.is_writable(it) || holds_a_root(it));
        Some(Self { tool, path, fingerprint: token::digest(&facts.join("\n")), is_in_reach })
    }

    /// The URLs of its registries, with no login. `scratch` is a directory that no run sees.
    pub fn ask(&self, host: &TrustedHost, scratch: &Path) -> Option<Vec<String>> {
        let program = self.tool.program;
        if self.is_in_reach {
            debug!("{program} is not asked for its registries: the run can write what it loads");
            return None;
        }
        let directory = tempfile::tempdir_in(scratch).ok()?;
        let mut command = host.command("timeout 30 /bin/sh -c").ok()?;
        command.arg(self.tool.script).arg(&self.path).arg(directory.path());
        let output = output_for(&mut command, b"").ok()?;
        let urls = urls_in(&String::from_utf8_lossy(&output.stdout));
        debug!("{program} names {} registries", urls.len());
        Some(urls).filter(|urls| !urls.is_empty())
    }
}

/// Each ends with a slash.
fn urls_in(text: &str) -> Vec<String> {
    let plain = |word: &str| {
        let url = Url::split(word);
        let base =
            format!("{}://{}{}/", url.scheme?, url.address, url.path().trim_end_matches('/'));
        WebServer::of(Url::split(&base)).is_some().then_some(base)
    };
    text.split(|c: char| c.is_whitespace() || "\"'(),<>|".contains(c)).filter_map(plain).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn urls_are_found_among_words_and_lose_their_logins() {
        let said =
            "Base URL (default https://me:pw@a.test/simple). https://b.test,direct undefined";
        assert_eq!(super::urls_in(said), ["https://a.test/simple/", "https://b.test/"]);
    }
}
