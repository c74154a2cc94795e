//! Finding the layers of a policy and applying them in order.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Authority, Origin, Policy};
use crate::text::{visible, visible_path};
use crate::{Dirs, FileError, PolicyFile, parse_yaml, read_settings};

const ADMINISTRATOR_FILE: &str = "/etc/pinfold/policy.yaml";
const REPOSITORY_FILE: &str = ".pinfold.yaml";
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];
const LONGEST_CHAIN: usize = 16;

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
}

/// What a policy is made from, besides the files that always apply.
pub struct Sources<'a> {
    pub dirs: &'a Dirs,
    pub workspace: &'a Path,
    /// What was given with `--policy`.
    pub named: Option<&'a str>,
    pub flags: PolicyFile,
}

type Found = (PathBuf, PolicyFile);
type Layer = (Origin, PolicyFile);

impl Policy {
    pub fn load(sources: Sources<'_>) -> Result<Self, PolicyError> {
        let Sources { dirs, workspace, named, mut flags } = sources;
        let tighter = std::mem::take(&mut flags.tighter);
        let directory = dirs.policies();
        let mut policy = Self::default();

        let default = by_name(&directory, "default")?;
        let mut layers =
            default.map_or(Ok(Vec::new()), |found| with_ancestors(found, &directory))?;
        layers.extend(named.map_or(Ok(Vec::new()), |named| layers_of(named, &directory))?);
        let mut applied = Vec::new();
        for (origin, file) in layers {
            // Two policies may extend the same one.
            if !applied.contains(&origin) {
                applied.push(origin.clone());
                policy.apply(file, origin, Authority::Overlay, workspace, &dirs.home);
            }
        }
        policy.apply(flags, Origin::Flags, Authority::Overlay, workspace, &dirs.home);

        let repository = read(workspace.join(REPOSITORY_FILE), false)?;
        for (path, file) in
            [read(ADMINISTRATOR_FILE.into(), true)?, repository].into_iter().flatten()
        {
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

/// What `--policy` comes to: a name or a file, or a JSON list of those and of policies written in place.
fn layers_of(named: &str, directory: &Path) -> Result<Vec<Layer>, PolicyError> {
    let stored = |name: &str| with_ancestors(find(name, Path::new(""), directory)?, directory);
    let Ok(items) = serde_json::from_str::<Vec<Value>>(named) else { return stored(named) };
    let mut layers = Vec::new();
    for (number, item) in (1..).zip(items) {
        if let Some(name) = item.as_str() {
            layers.extend(stored(name)?);
        } else {
            let origin = format!("layer {number}");
            let file: PolicyFile = parse_yaml(Path::new(&origin), &item.to_string())?;
            layers.extend(file.extends.as_deref().map_or(Ok(Vec::new()), stored)?);
            layers.push((Origin::Named(origin.into()), file));
        }
    }
    Ok(layers)
}

/// A file, after all that it extends.
fn with_ancestors(found: Found, directory: &Path) -> Result<Vec<Layer>, PolicyError> {
    let mut chain = vec![found];
    while let Some((path, PolicyFile { extends: Some(parent), .. })) = chain.last() {
        if chain.len() > LONGEST_CHAIN {
            return Err(PolicyError::Loop(path.clone()));
        }
        let beside = path.parent().unwrap_or(directory);
        let sibling = if is_file_name(parent) { None } else { by_name(beside, parent)? };
        let parent = sibling.map_or_else(|| find(parent, beside, directory), Ok)?;
        chain.push(parent);
    }
    Ok(chain.into_iter().rev().map(|(path, file)| (Origin::File(path.into()), file)).collect())
}

/// Finds a policy by its name in `directory`, or by its path from `base`.
fn find(name: &str, base: &Path, directory: &Path) -> Result<Found, PolicyError> {
    let (found, expected) = if is_file_name(name) {
        let path = base.join(name);
        let found = match read(path.clone(), true)? {
            None if !name.contains('/') => read(directory.join(name), true)?,
            found => found,
        };
        (found, path)
    } else {
        (by_name(directory, name)?, directory.join(format!("{name}.yaml")))
    };
    found.ok_or_else(|| PolicyError::Missing { name: name.to_owned(), expected })
}

fn is_file_name(name: &str) -> bool {
    name.contains('/')
        || name
            .rsplit_once('.')
            .is_some_and(|(_, end)| EXTENSIONS.iter().any(|known| known.eq_ignore_ascii_case(end)))
}

fn by_name(directory: &Path, name: &str) -> Result<Option<Found>, FileError> {
    EXTENSIONS
        .iter()
        .find_map(|end| read(directory.join(format!("{name}.{end}")), true).transpose())
        .transpose()
}

fn read(path: PathBuf, follow_link: bool) -> Result<Option<Found>, FileError> {
    let Some(text) = read_settings(&path, follow_link)? else { return Ok(None) };
    let file = parse_yaml(&path, &text)?;
    Ok(Some((std::path::absolute(&path).unwrap_or(path), file)))
}
