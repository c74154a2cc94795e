//! Directories outside the workspace that the project says it needs, such as a path dependency on `../lib`.
//!
//! A build only reads them, and no read is ever paused. So they are asked about before the run starts. A run can write
//! the files that name them, so a name earns a question and nothing more.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use pinfold_plumbing::disk::{self, Dir};
use pinfold_policy::text::shell_word;
use pinfold_policy::{Origin, Policy, Refusal, RuleId, Sourced, places};
use rustix::fs::FileType;

use super::surroundings::{is_all_scratch, is_hidden};
use super::{describe_grant, lasting, name_of};
use crate::location::path_from;
use crate::view::{self, Protected};
use crate::{Ask, Location, RunError};

/// Each file, and the texts of which a line in it has one if it names a dependency's directory.
const MANIFESTS: &[(&str, &[&str])] = &[
    ("CMakeLists.txt", &["add_subdirectory"]),
    ("Cargo.toml", &["path"]),
    ("Gemfile", &["path"]),
    ("Pipfile", &["path"]),
    ("composer.json", &["\"url\""]),
    ("go.mod", &["=>"]),
    ("go.work", &["/"]),
    ("mix.exs", &["path:"]),
    ("package.json", &["\"file:", "\"link:", "\"portal:"]),
    ("pnpm-workspace.yaml", &["../"]),
    ("pom.xml", &["<module>", "<relativePath>"]),
    ("pubspec.yaml", &["path:"]),
    ("pyproject.toml", &["path", "file:"]),
    ("requirements-dev.txt", &["/"]),
    ("requirements.txt", &["/"]),
    ("settings.gradle", &["includeBuild", "projectDir"]),
    ("settings.gradle.kts", &["includeBuild", "projectDir"]),
];
const MOST_MANIFEST_BYTES: u64 = 256 << 10;
/// How many directories are looked into, and how many paths of each are followed.
const MOST_FOLLOWED: usize = 64;
const MOST_DEPENDENCIES: usize = 8;

pub(super) struct Dependency {
    /// The whole repository, if it is a part of one.
    pub directory: PathBuf,
    /// The manifest or the link.
    pub named_by: PathBuf,
}

/// Asks in the terminal about each dependency that the run would lack, and adds those that it may have to the policy.
pub(crate) fn ask_about_dependencies(
    location: &Location,
    policy: &mut Policy,
    ask: &Ask,
) -> Result<(), RunError> {
    if !matches!(ask, Ask::Terminal(_)) {
        return Ok(());
    }
    let granted = || policy.writable.iter().chain(&policy.readable);
    let lacking = find(location, |path| granted().any(|it| path.starts_with(&it.value)));
    for Dependency { directory, named_by } in lacking {
        let denials = location.private().join("denied-dependencies");
        let denial = denials.join(places::workspace_id(&directory));
        if denial.is_symlink()
            || location.trust.relies_on(&directory)
            || Protected::find(location).objection(&directory, location, policy).is_some()
        {
            continue;
        }
        let name = name_of(&directory, location);
        let described = format!("{name} (named by {})", name_of(&named_by, location));
        let (request, effects) = describe_grant(&directory, &described);
        lasting::remember(location, &directory);
        let warden = location.warden(policy.clone(), ask.clone())?;
        let decided = warden.decide(request, &effects);
        warden.close();
        match decided {
            Ok(_) => {
                let origin = Origin::Named("your answer".into());
                policy.writable.push(Sourced { value: directory, origin });
            }
            Err(Refusal { explanation, .. }) => {
                if !explanation.is_by(RuleId::Parked) {
                    // If this fails, the next run only asks again.
                    let _ = fs::create_dir(denials);
                    let _ = symlink(&directory, denial);
                }
                let flag = format!("--read {}", shell_word(&directory.to_string_lossy()));
                location.notice(format_args!("left out {name}: allow it with {flag}"));
            }
        }
    }
    Ok(())
}

/// Those that are not in view, of the workspace, of the current directory, and of their dependencies in turn.
pub(super) fn find(location: &Location, is_in_view: impl Fn(&Path) -> bool) -> Vec<Dependency> {
    let Location { workspace, directory, dirs, .. } = location;
    let mut found: Vec<Dependency> = Vec::new();
    let mut packages = vec![workspace.clone(), directory.clone()];
    packages.dedup();
    for next in 0..MOST_FOLLOWED {
        let Some(package) = packages.get(next) else { break };
        let outside = named_in(package).into_iter().filter(|(_, it)| !it.starts_with(workspace));
        for (named_by, path) in outside.take(MOST_FOLLOWED) {
            let Ok(real) = path.canonicalize() else { continue };
            if packages.contains(&real) || !is_a_directory_of_the_users(&real, location) {
                continue;
            }
            let is_apart = |it: &&Path| !workspace.starts_with(it) && !dirs.home.starts_with(it);
            let repository =
                real.ancestors().take_while(is_apart).find(|it| it.join(".git").exists());
            let directory = repository.unwrap_or(&real).to_owned();
            let is_known = found.iter().any(|known| directory.starts_with(&known.directory));
            if !is_known && !is_in_view(&real) {
                found.push(Dependency { directory, named_by });
            }
            packages.push(real);
        }
    }
    found.truncate(MOST_DEPENDENCIES);
    found
}

fn is_a_directory_of_the_users(path: &Path, location: &Location) -> bool {
    path.is_dir()
        && !path.starts_with(&location.workspace)
        && !location.workspace.starts_with(path)
        && !path.strip_prefix(&location.dirs.home).is_ok_and(is_hidden)
        && !view::is_the_systems(path)
        && !is_all_scratch(path)
}

/// Each path that a manifest or a link in the directory names, after that file's own.
fn named_in(package: &Path) -> Vec<(PathBuf, PathBuf)> {
    let mut named = Vec::new();
    for (name, kind) in Dir::open(package).and_then(|it| it.entries()).unwrap_or_default() {
        let file = package.join(&name);
        if kind == FileType::Symlink
            && let Ok(target) = fs::read_link(&file)
        {
            named.push((file, path_from(package, &target)));
        } else if let Some((_, signs)) = MANIFESTS.iter().find(|(known, _)| name == *known)
            && let Ok(bytes) = disk::read(&file, MOST_MANIFEST_BYTES)
        {
            for path in paths_in(&String::from_utf8_lossy(&bytes), signs) {
                named.push((file.clone(), path_from(package, path.as_ref())));
            }
        }
    }
    named.sort();
    named
}

/// The words that may lead out of the directory, on the lines that have one of the `signs`.
fn paths_in<'a>(manifest: &'a str, signs: &[&str]) -> Vec<&'a str> {
    let is_comment = |line: &str| line.starts_with('#') || line.starts_with("//");
    let lines = manifest.lines().map(str::trim_start);
    let lines = lines.filter(|line| !is_comment(line) && signs.iter().any(|it| line.contains(it)));
    let words =
        lines.flat_map(|it| it.split(|c: char| c.is_whitespace() || "\"'=:,()>[]*".contains(c)));
    let words = words.map(|word| word.split_once('<').map_or(word, |(before_tag, _)| before_tag));
    // Two slashes are what is left of a URL with a host, and three of a `file:` one.
    let is_absolute =
        |word: &str| word.starts_with("///") || (word.starts_with('/') && !word.starts_with("//"));
    words.filter(|word| word.starts_with("../") || is_absolute(word)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_manifest_gives_its_dependencies_and_no_other_path() {
        for (name, text) in [
            ("CMakeLists.txt", "add_subdirectory(../lib lib)\ninstall(FILES a DESTINATION ../out)"),
            ("Cargo.toml", "lib = { path = \"../lib\" }\n# old = { path = \"../old\" }"),
            ("Gemfile", "gem 'lib', path: '../lib'"),
            (
                "composer.json",
                "{\"type\": \"path\", \"url\": \"../lib\"},\n{\"url\": \"https://a/b\"}",
            ),
            ("go.mod", "replace example.com/lib => ../lib"),
            ("go.work", "use (\n\t./app\n\t../lib\n\t// ../old\n)"),
            ("package.json", "\"lib\": \"file:../lib\",\n\"deploy\": \"cp -r dist ../site\""),
            ("pom.xml", "<module>../lib</module>"),
            ("pyproject.toml", "lib = { path = \"../lib\", editable = true }"),
            ("requirements.txt", "-e ../lib[test]\n--index-url https://a/simple"),
            ("settings.gradle.kts", "includeBuild(\"../lib\")"),
        ] {
            let (_, signs) = MANIFESTS.iter().find(|(known, _)| *known == name).unwrap();
            assert_eq!(paths_in(text, signs), ["../lib"], "{name}");
        }
    }
}
