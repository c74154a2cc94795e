//! The user's git settings.

use std::path::{Path, PathBuf};

use pinfold_plumbing::disk;
use pinfold_policy::Pattern;
use pinfold_sandbox::Mount;
use pinfold_undo::git;
use pinfold_undo::git::config::{Config, Edits, Key};

use super::{Carrier, DIRECTORY, host_of};

const SECTIONS: &[&str] = &[
    "add",
    "advice",
    "alias",
    "am",
    "apply",
    "author",
    "blame",
    "branch",
    "checkout",
    "clean",
    "clone",
    "color",
    "column",
    "commit",
    "committer",
    "core",
    "diff",
    "feature",
    "fetch",
    "filter",
    "format",
    "gc",
    "grep",
    "help",
    "i18n",
    "index",
    "init",
    "interactive",
    "lfs",
    "log",
    "merge",
    "notes",
    "pack",
    "pager",
    "pretty",
    "protocol",
    "pull",
    "push",
    "rebase",
    "remote",
    "rerere",
    "safe",
    "stash",
    "status",
    "submodule",
    "tag",
    "transfer",
    "user",
    "versionsort",
    "worktree",
];
/// These lead to places or programs outside.
const LEFT_OUT: &[&str] =
    &["askpass", "fsmonitor", "gitproxy", "hookspath", "proxy", "sshcommand", "templatedir"];
/// Keys that name a file, which comes along, and the file that git reads by default.
const FILES: &[(&str, Option<&str>)] = &[
    ("core.excludesfile", Some("git/ignore")),
    ("core.attributesfile", Some("git/attributes")),
    ("commit.template", None),
    ("gpg.ssh.allowedsignersfile", None),
];
const DEEPEST_INCLUDE: usize = 10;

/// Git's settings on the host, and those that the run gets.
#[derive(Default)]
pub(in crate::credentials) struct GitSettings {
    /// In order, from files that the run cannot have written.
    pub host: Vec<(String, String)>,
    /// The contents of the files that settings name, by key.
    files: Vec<(&'static str, String)>,
    carried: Edits,
}

impl GitSettings {
    pub fn read(carrier: &mut Carrier, workspace: &Path) -> Self {
        let mut settings = Self::default();
        if carrier.variable("GIT_CONFIG_NOSYSTEM").is_none() {
            let system =
                carrier.variable("GIT_CONFIG_SYSTEM").unwrap_or("/etc/gitconfig").to_owned();
            carrier.system_file(&system, |carrier, text| {
                settings
                    .take(carrier, text, Path::new(&system), workspace, 0)
                    .map(|()| String::new())
            });
        }
        let global = match carrier.variable("GIT_CONFIG_GLOBAL") {
            Some(path) => vec![path.into()],
            None => vec![
                carrier.config_home().join("git/config"),
                carrier.trusted_host.home.join(".gitconfig"),
            ],
        };
        for path in global {
            carrier.read(&path, |carrier, text| settings.take(carrier, text, &path, workspace, 0));
        }
        for &(key, default) in FILES {
            let named = settings.get(key).map(|path| carrier.trusted_host.expand(path));
            let path = named.or_else(|| Some(carrier.config_home().join(default?)));
            let both =
                |carrier: &mut Carrier, text: &str| Ok((text.to_owned(), carrier.encoded(text)));
            if let Some((text, bytes)) = path.and_then(|path| carrier.read(&path, both)) {
                let place = Path::new(DIRECTORY).join(key);
                settings.set(key, &[&place.to_string_lossy()]);
                carrier.additions.mounts.push(Mount::file(place, bytes));
                settings.files.push((key, text));
            }
        }
        settings
    }

    /// The value that counts on the host.
    pub fn get(&self, key: &str) -> Option<&str> {
        self.host.iter().rfind(|(known, _)| known == key).map(|(_, value)| value.as_str())
    }

    /// The text of the file that a key names.
    pub fn file(&self, key: &str) -> &str {
        self.files.iter().find(|(known, _)| *known == key).map_or("", |(_, text)| text)
    }

    /// Sets a key inside.
    pub fn set(&mut self, dotted: &str, values: &[&str]) {
        let (section, rest) = dotted.split_once('.').unwrap_or_default();
        let (subsection, name) =
            rest.rsplit_once('.').map_or((None, rest), |(sub, name)| (Some(sub.into()), name));
        self.carried.insert(
            Key { section: section.into(), subsection, name: name.into() },
            values.iter().map(|&value| Some(value.into())).collect(),
        );
    }

    pub fn text(&self) -> Vec<u8> {
        Config::default().edited(&self.carried)
    }

    fn take(
        &mut self,
        carrier: &mut Carrier,
        text: &str,
        file: &Path,
        workspace: &Path,
        depth: usize,
    ) -> Result<(), String> {
        let config = Config::parse(text.as_bytes()).map_err(|error| error.to_string())?;
        let beside = file.parent().unwrap_or(file);
        for setting in config.settings() {
            let value = setting.value.as_deref().map_or("true".into(), String::from_utf8_lossy);
            let subsection = setting.key.subsection.as_deref().map(String::from_utf8_lossy);
            let is_include = setting.key.name == "path"
                && match (setting.key.section.as_str(), &subsection) {
                    ("include", None) => true,
                    ("includeif", Some(condition)) => holds(carrier, condition, beside, workspace),
                    _ => false,
                };
            if is_include && carrier.is_trusted() && depth < DEEPEST_INCLUDE {
                let path = beside.join(carrier.trusted_host.expand(&value));
                carrier.read(&path, |carrier, text| {
                    self.take(carrier, text, &path, workspace, depth + 1)
                });
                continue;
            }
            if carrier.is_trusted() {
                self.host.push((setting.key.dotted(), value.to_string()));
            }
            if let Some((key, value)) =
                convert(carrier, &setting.key, subsection.as_deref(), &value)
            {
                self.carried.entry(key).or_default().push(Some(carrier.encoded(&value)));
            }
        }
        Ok(())
    }
}

fn convert(
    carrier: &mut Carrier,
    key: &Key,
    subsection: Option<&str>,
    value: &str,
) -> Option<(Key, String)> {
    let value = match (key.section.as_str(), key.name.as_str()) {
        ("url", "insteadof" | "pushinsteadof") => {
            let subsection = Some(carrier.url(subsection?).into());
            return Some((Key { subsection, ..key.clone() }, carrier.url(value)));
        }
        ("http", "extraheader") => {
            let (Some(host), Some((name, value))) =
                (subsection.and_then(host_of), value.split_once(':'))
            else {
                return carrier.withhold();
            };
            let is_secret = carrier.plain(name, value.trim()).is_none();
            format!(
                "{name}: {}",
                if is_secret { carrier.authorization(&[host], value) } else { value.trim().into() }
            )
        }
        ("http", "sslcainfo") => carrier.authority(value)?,
        ("user", "signingkey") | ("gpg", "format") | ("credential", "usehttppath") => value.into(),
        ("credential", "username") | ("http", "postbuffer" | "version") => {
            carrier.plain("", value)?
        }
        (_, name) if LEFT_OUT.contains(&name) => return None,
        _ if FILES.iter().any(|(file, _)| *file == key.dotted()) => return None,
        (section, name) => carrier.plain(name, value).filter(|_| SECTIONS.contains(&section))?,
    };
    let has_login =
        subsection.and_then(pinfold_vault::Url::parse).is_some_and(|url| url.has_password);
    if has_login { carrier.withhold() } else { Some((key.clone(), value)) }
}

/// Whether an `includeIf` condition holds for the workspace as the run starts.
fn holds(carrier: &Carrier, condition: &str, beside: &Path, workspace: &Path) -> bool {
    let matches = |pattern: &str, text: &str| {
        let pattern = if pattern.ends_with('/') { format!("{pattern}**") } else { pattern.into() };
        Pattern::from(pattern).matches_path(text)
    };
    let directory = || git::directory_of(workspace).unwrap_or_else(|| workspace.join(".git"));
    match condition.split_once(':') {
        Some((kind @ ("gitdir" | "gitdir/i"), pattern)) => {
            let pattern = match pattern.strip_prefix("./") {
                Some(rest) => beside.join(rest),
                None if pattern.starts_with(['/', '~']) => carrier.trusted_host.expand(pattern),
                None => format!("**/{pattern}").into(),
            };
            let fold = |path: PathBuf| match kind {
                "gitdir" => path.to_string_lossy().into_owned(),
                _ => path.to_string_lossy().to_lowercase(),
            };
            matches(&fold(pattern), &fold(directory()))
        }
        Some(("onbranch", pattern)) => {
            let head = disk::read(&directory().join("HEAD"), 4096).unwrap_or_default();
            String::from_utf8_lossy(&head)
                .trim()
                .strip_prefix("ref: refs/heads/")
                .is_some_and(|branch| matches(pattern, branch))
        }
        Some(("hasconfig", rest)) => rest
            .strip_prefix("remote.*.url:")
            .is_some_and(|pattern| remotes(workspace).iter().any(|url| matches(pattern, url))),
        _ => false,
    }
}

/// The URLs of the workspace's remotes. A run may have written them.
pub(in crate::credentials) fn remotes(workspace: &Path) -> Vec<String> {
    let config = || {
        let directory = git::directory_of(workspace)?;
        let common = disk::read(&directory.join("commondir"), 4096).ok();
        let common = common.and_then(|text| git::pointed_at(&directory.join("commondir"), &text));
        Config::parse(&disk::read(&common.unwrap_or(directory).join("config"), 1 << 20).ok()?).ok()
    };
    let config = config().unwrap_or_default();
    let urls = config
        .settings()
        .iter()
        .filter(|it| it.key.section == "remote" && it.key.name.ends_with("url"));
    urls.filter_map(|it| String::from_utf8(it.value.clone()?).ok()).collect()
}
