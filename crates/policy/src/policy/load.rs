//! Finding the layers of a policy and applying them in order.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Authority, Origin, Policy};
use crate::file::{self, EXTENSIONS};
use crate::text::{UnknownWord, visible, visible_path};
use crate::{Dirs, FileError, PolicyFile, parse_yaml, read_settings};

const ADMINISTRATOR_FILE: &str = "/etc/pinfold/policy.yaml";
const REPOSITORY_FILE: &str = ".pinfold.yaml";
const AUTONOMY_VARIABLE: &str = "PINFOLD_AUTONOMY";
const LONGEST_CHAIN: usize = 16;

/// Why the layers do not come to a policy. Each message names the cause and the fix.
#[derive(Debug, thiserror::Error)]
pub enum PolicyError {
    #[error(transparent)]
    File(#[from] FileError),
    #[error(
        "there is no policy `{}`; create {}, or give the path of a file",
        visible(name),
        visible_path(expected)
    )]
    Missing { name: String, expected: PathBuf },
    #[error("{} extends itself, or more than {LONGEST_CHAIN} others; remove one `extends`", visible_path(.0))]
    Loop(PathBuf),
    #[error(
        "both {} and {} answer to that policy's name, and a run could have written the first; \
         remove one, or give a path with a slash in it",
        visible_path(.0),
        visible_path(.1)
    )]
    Shadowed(PathBuf, PathBuf),
    #[error("the policy is to come from ${}, which is not set; keep it in the environment", visible(.0))]
    Unset(String),
    #[error("${AUTONOMY_VARIABLE}: {0}")]
    Autonomy(UnknownWord),
    #[error("layer {number}, at `{}`: {}", visible(text), visible(problem))]
    InPlace { number: usize, text: String, problem: String },
}

/// What a policy is made from, besides the files that always apply.
pub struct Sources<'a> {
    /// Where the user's policies are.
    pub dirs: &'a Dirs,
    /// Where the repository's `.pinfold.yaml` is.
    pub workspace: &'a Path,
    /// What was given with `--policy`.
    pub named: Option<&'a str>,
    /// The last layer of the user's own.
    pub flags: PolicyFile,
}

type Found = (PathBuf, PolicyFile);
type Layer = (Origin, PolicyFile);

impl Policy {
    /// Reads every layer, and folds them into one policy.
    pub fn load(sources: Sources<'_>) -> Result<Self, PolicyError> {
        let Sources { dirs, workspace, named, mut flags } = sources;
        let tighter = std::mem::take(&mut flags.tighter);
        let search_path = SearchPath { directory: dirs.policies(), workspace };
        let mut policy = Self::default();

        let default = search_path.first(spellings(&search_path.directory, "default"))?;
        let mut layers =
            default.map_or(Ok(Vec::new()), |found| search_path.with_ancestors(found))?;
        layers.extend(from_environment()?);
        layers.extend(named.map_or(Ok(Vec::new()), |named| search_path.layers_of(named))?);
        let mut applied = Vec::new();
        for (origin, file) in layers {
            // Two policies may extend the same one.
            if !applied.contains(&origin) {
                applied.push(origin.clone());
                policy.apply(file, origin, Authority::Overlay, workspace, &dirs.home);
            }
        }
        policy.apply(flags, Origin::Flags, Authority::Overlay, workspace, &dirs.home);

        // These can only tighten, so each spelling counts.
        let in_etc = file::spellings(ADMINISTRATOR_FILE.as_ref()).map(|it| read(it, true));
        let in_workspace =
            file::spellings(&workspace.join(REPOSITORY_FILE)).map(|it| read(it, false));
        for found in in_etc.into_iter().chain(in_workspace) {
            let Some((path, file)) = found? else { continue };
            policy.apply(
                file,
                Origin::File(path.into()),
                Authority::Tighten,
                workspace,
                &dirs.home,
            );
        }
        for (name, file) in tighter {
            let origin = Origin::Named(name.into());
            policy.apply(file, origin, Authority::Tighten, workspace, &dirs.home);
        }
        Ok(policy)
    }
}

/// Where policies are looked for.
struct SearchPath<'a> {
    /// The user's own.
    directory: PathBuf,
    workspace: &'a Path,
}

impl SearchPath<'_> {
    /// What `--policy` comes to: a name or a file, or a JSON list of those and of policies written in place.
    /// `env:NAME` stands for what that variable holds.
    fn layers_of(&self, named: &str) -> Result<Vec<Layer>, PolicyError> {
        let named = &match named.strip_prefix("env:") {
            Some(name) => std::env::var(name).map_err(|_| PolicyError::Unset(name.into()))?,
            None => named.to_owned(),
        };
        let stored = |name: &str| self.with_ancestors(self.find(name, None)?);
        let Ok(items) = serde_json::from_str::<Vec<Value>>(named) else { return stored(named) };
        let mut layers = Vec::new();
        for (number, item) in (1..).zip(items) {
            if let Some(name) = item.as_str() {
                layers.extend(stored(name)?);
            } else {
                let file = in_place(number, &item)?;
                layers.extend(file.extends.as_deref().map_or(Ok(Vec::new()), stored)?);
                layers.push((Origin::Named(format!("layer {number}").into()), file));
            }
        }
        Ok(layers)
    }

    /// A file, after all that it extends.
    fn with_ancestors(&self, found: Found) -> Result<Vec<Layer>, PolicyError> {
        let mut chain = vec![found];
        while let Some((path, PolicyFile { extends: Some(parent), .. })) = chain.last() {
            if chain.len() > LONGEST_CHAIN {
                return Err(PolicyError::Loop(path.clone()));
            }
            chain.push(self.find(parent, path.parent())?);
        }
        Ok(chain.into_iter().rev().map(|(path, file)| (Origin::File(path.into()), file)).collect())
    }

    /// Finds a policy `beside` the file that extends it, or among the user's. With no such file, a
    /// path starts at the current directory.
    fn find(&self, name: &str, beside: Option<&Path>) -> Result<Found, PolicyError> {
        let (places, expected): (Vec<_>, _) = if is_file_name(name) {
            let path = beside.unwrap_or(Path::new("")).join(name);
            let stored = (!name.contains('/')).then(|| self.directory.join(name));
            ([path.clone()].into_iter().chain(stored).collect(), path)
        } else {
            let directories = beside.into_iter().chain([self.directory.as_path()]);
            let places = directories.flat_map(|directory| spellings(directory, name));
            (places.collect(), self.directory.join(format!("{name}.yaml")))
        };
        self.first(places)?.ok_or_else(|| PolicyError::Missing { name: name.to_owned(), expected })
    }

    /// Reads the first of these that exists. One in the workspace does not take another's place.
    fn first(
        &self,
        places: impl IntoIterator<Item = PathBuf>,
    ) -> Result<Option<Found>, PolicyError> {
        let mut places = places.into_iter();
        let found = places.by_ref().find_map(|path| read(path, true).transpose()).transpose()?;
        let Some((path, _)) = &found else { return Ok(None) };
        let directory = path.parent().and_then(|directory| directory.canonicalize().ok());
        let is_open_to_runs = directory.is_some_and(|directory| {
            directory.starts_with(self.workspace) && directory != self.directory
        });
        // On a file system that ignores letter case, one file has several spellings.
        let is_another =
            |other: &PathBuf| !other.as_os_str().eq_ignore_ascii_case(path) && other.exists();
        match places.find(|other| is_open_to_runs && is_another(other)) {
            Some(other) => Err(PolicyError::Shadowed(path.clone(), other)),
            None => Ok(found),
        }
    }
}

fn from_environment() -> Result<Option<Layer>, PolicyError> {
    let Some(word) = std::env::var_os(AUTONOMY_VARIABLE).filter(|word| !word.is_empty()) else {
        return Ok(None);
    };
    let autonomy = Some(word.to_string_lossy().parse().map_err(PolicyError::Autonomy)?);
    let origin = Origin::Named(format!("${AUTONOMY_VARIABLE}").into());
    Ok(Some((origin, PolicyFile { autonomy, ..PolicyFile::default() })))
}

/// Such a layer has no lines that its author could count, so an error quotes the place.
fn in_place(number: usize, layer: &Value) -> Result<PolicyFile, PolicyError> {
    let json = format!("{layer:#}");
    parse_yaml(Path::new(""), &json).map_err(|error| match error {
        FileError::Invalid { line, problem, .. } => {
            let text = json.lines().nth((line as usize).saturating_sub(1)).unwrap_or_default();
            PolicyError::InPlace { number, text: text.trim().trim_end_matches(',').into(), problem }
        }
        other => other.into(),
    })
}

fn is_file_name(name: &str) -> bool {
    name.contains('/')
        || name
            .rsplit_once('.')
            .is_some_and(|(_, end)| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(end)))
}

fn spellings(directory: &Path, name: &str) -> [PathBuf; EXTENSIONS.len()] {
    file::spellings(&directory.join(format!("{name}.yaml")))
}

fn read(path: PathBuf, follow_link: bool) -> Result<Option<Found>, FileError> {
    let Some(text) = read_settings(&path, follow_link)? else { return Ok(None) };
    let file = parse_yaml(&path, &text)?;
    Ok(Some((std::path::absolute(&path).unwrap_or(path), file)))
}
