//! An agent's instructions that lie outside the workspace: those of the folders above it, and what `@path` imports.
//!
//! A run can write `@~/anything` into a file of the workspace, so what an import may reach unasked depends on who
//! could have written it.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use pinfold_policy::text::visible_path;
use pinfold_policy::{Action, Effect, Kind, Request, Subject, Tier};

use super::ProfileSetup;
use super::copies::{entries, read_text};
use crate::RunError;
use crate::trusted_host::Place;

const MOST_HOPS: usize = 5;
const MOST_FILES: usize = 512;
const MOST_QUESTIONS: usize = 8;

/// What a file may bring in without a question.
#[derive(Clone)]
enum Reach {
    /// Only the user could have written it.
    Anything,
    /// The Markdown in its own folder, which a run there could read too.
    Within(PathBuf),
    Nothing,
}

/// A file, or a directory of files, that the agent will look for.
struct Wanted {
    inside: PathBuf,
    on_host: PathBuf,
    reach: Reach,
    hops: usize,
    /// Whether the profile carries it in some other way.
    is_carried: bool,
}

impl ProfileSetup<'_> {
    pub(super) fn copy_instructions(&mut self) -> Result<(), RunError> {
        let mut left = self.first_wanted();
        left.reverse();
        let mut seen = BTreeSet::new();
        let mut questions = 0;
        while let Some(wanted) = left.pop().filter(|_| seen.len() < MOST_FILES) {
            let Some(place) = self.trusted_host.locate(&wanted.on_host) else { continue };
            if !seen.insert(wanted.inside.clone()) {
                continue;
            }
            match place {
                Place::Writable(path) if path.is_symlink() => {}
                Place::Writable(path) if path.is_dir() => left.extend(files_in(&wanted, &path)),
                Place::Writable(path) => {
                    left.extend(self.imports_of(&wanted, &path, &Reach::Nothing))
                }
                Place::Trusted(path) => {
                    let Some(real) = self.showable(&path) else { continue };
                    if real.is_dir() {
                        left.extend(files_in(&wanted, &real));
                    } else if self.admit_instructions(&wanted, &real, &mut questions)? {
                        left.extend(self.imports_of(
                            &wanted,
                            &real,
                            &self.reach_of(&wanted, &real),
                        ));
                    }
                }
            }
        }
        Ok(())
    }

    fn first_wanted(&self) -> Vec<Wanted> {
        let instructions = &self.profile.instructions;
        let mut wanted = Vec::new();
        for own in &instructions.own {
            wanted.push(Wanted {
                inside: self.inside(own),
                on_host: self.on_host(own),
                reach: Reach::Anything,
                hops: 0,
                is_carried: true,
            });
        }
        for folder in self.run.location.directory.ancestors() {
            let can_be_a_workspace = !self.trusted_host.home.starts_with(folder);
            let reach =
                if can_be_a_workspace { Reach::Within(folder.into()) } else { Reach::Anything };
            wanted.extend(instructions.names.iter().map(|name| Wanted {
                inside: folder.join(name),
                on_host: folder.join(name),
                reach: reach.clone(),
                hops: 0,
                is_carried: false,
            }));
        }
        wanted
    }

    /// Returns whether the run will have the file.
    fn admit_instructions(
        &mut self,
        wanted: &Wanted,
        real: &Path,
        questions: &mut usize,
    ) -> Result<bool, RunError> {
        if wanted.is_carried || crate::view::shows(&wanted.inside) {
            return Ok(true);
        }
        let is_granted = self.run.policy.readable.iter().any(|root| real.starts_with(&root.value));
        let is_within_reach = match &wanted.reach {
            Reach::Anything => true,
            Reach::Within(folder) => real.starts_with(folder) && is_markdown(real),
            Reach::Nothing => false,
        };
        let is_agents_own = is_markdown(real) && self.is_beside_own_instructions(wanted);
        if !is_granted && !is_within_reach && !is_agents_own {
            *questions += 1;
            if *questions > MOST_QUESTIONS || !self.may_import(real)? {
                return Ok(false);
            }
        }
        Ok(self.copy_in(&wanted.inside, real).is_some())
    }

    fn may_import(&mut self, real: &Path) -> Result<bool, RunError> {
        let path = real.to_string_lossy().into_owned();
        let shown = visible_path(real);
        let reason = format!(
            "lets {} read {shown}, which this project's instructions name",
            self.profile.name
        );
        let subject = Subject { path: Some(path.clone()), ..Subject::default() };
        let effect =
            Effect::new(Action::FsRead, Kind::Inspection, Tier::Privileged, "fs.import", reason);
        let mut policy = self.run.policy.clone();
        // Autonomy is about tool calls, and never widens what a run sees.
        policy.autonomy = Default::default();
        self.ask_before_start(
            policy,
            Request::new(Action::FsRead, path),
            effect.about(subject),
            &shown,
        )
    }

    fn is_beside_own_instructions(&self, wanted: &Wanted) -> bool {
        let places = self.profile.instructions.own.iter();
        let mut places = places.flat_map(|own| [self.inside(own), self.on_host(own)]);
        places.any(|own| own.parent() == wanted.on_host.parent())
    }

    /// How far the imports of a file outside the workspace reach.
    fn reach_of(&self, wanted: &Wanted, real: &Path) -> Reach {
        match &wanted.reach {
            _ if self.is_beside_own_instructions(wanted) => Reach::Anything,
            Reach::Anything if wanted.hops == 0 => Reach::Anything,
            Reach::Within(folder) if real.starts_with(folder) => wanted.reach.clone(),
            _ => real.parent().map_or(Reach::Nothing, |folder| Reach::Within(folder.into())),
        }
    }

    fn imports_of(&self, file: &Wanted, real: &Path, reach: &Reach) -> Vec<Wanted> {
        if !self.profile.instructions.imports || file.hops >= MOST_HOPS {
            return Vec::new();
        }
        let wanted = |import: String| {
            let import = self.trusted_host.expand(&import);
            // The file may be a link, whose imports are beside it or beside what it leads to.
            let mut on_host = beside(real, &import);
            if !on_host.exists() {
                on_host = beside(&file.on_host, &import);
            }
            Wanted {
                inside: beside(&file.inside, &import),
                on_host,
                reach: reach.clone(),
                hops: file.hops + 1,
                is_carried: false,
            }
        };
        let imports = imports_in(&read_text(real).unwrap_or_default());
        imports.into_iter().map(wanted).filter(|it| it.on_host.is_file()).collect()
    }
}

fn files_in(directory: &Wanted, real: &Path) -> Vec<Wanted> {
    let names = entries(real).into_iter();
    let names = names.filter(|name| is_markdown(name.as_ref()) || real.join(name).is_dir());
    let wanted = names.map(|name| Wanted {
        inside: directory.inside.join(&name),
        on_host: real.join(&name),
        reach: directory.reach.clone(),
        ..*directory
    });
    wanted.collect()
}

fn is_markdown(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "md")
}

/// A path from the directory of a file, with its `..` taken away as the agent does it, before any link is followed.
fn beside(file: &Path, path: &Path) -> PathBuf {
    let mut result = PathBuf::new();
    for part in file.parent().unwrap_or(file).join(path).components() {
        if part == Component::ParentDir {
            result.pop();
        } else {
            result.push(part);
        }
    }
    result
}

/// The paths after an `@` that starts a word, outside code.
fn imports_in(markdown: &str) -> Vec<String> {
    let mut imports = Vec::new();
    for prose in markdown.split("```").step_by(2).flat_map(str::lines) {
        let prose: String = prose.split('`').step_by(2).collect();
        let prose = prose.replace("\\ ", "\0");
        for word in prose.split_whitespace().filter_map(|word| word.strip_prefix('@')) {
            imports.push(word.split('#').next().unwrap_or_default().replace('\0', " "));
        }
    }
    imports
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_import_starts_a_word_outside_code() {
        let text =
            "See @a.md#top and @~/my\\ notes.md, me@b.md `x @c.md`\n```\n@d.md\n```\n- @../e.md";
        assert_eq!(imports_in(text), ["a.md", "~/my notes.md,", "../e.md"]);
    }
}
