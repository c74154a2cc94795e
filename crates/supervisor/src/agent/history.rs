//! Where an agent keeps a project's memory and sessions, on the host and inside.

use std::path::{Path, PathBuf};

use pinfold_agents::profile::{History, ProjectMarker, document};
use pinfold_plumbing::disk;
use pinfold_undo::git;

use super::ProfileSetup;
use super::copies::read_text;
use super::sessions::ResumeHint;
use crate::RunError;

impl ProfileSetup<'_> {
    pub(super) fn copy_history(&mut self, history: &History) -> Result<(), RunError> {
        let project = history.project.as_ref().map(|it| self.project_names(it)).transpose()?;
        let [on_host, inside] = project.unwrap_or_default();
        let directory = slug(&self.run.location.directory);
        let repository = slug(&self.main_checkout());
        let fill = |template: &Option<String>, project: &Option<String>| {
            let value = |name: &str| match name {
                "PROJECT" => project.clone(),
                "DIRECTORY_SLUG" => Some(directory.clone()),
                "REPOSITORY_SLUG" => Some(repository.clone()),
                _ => None,
            };
            document::fill_text(template.as_ref()?, &value).map(PathBuf::from)
        };
        let host_path = |template| fill(template, &on_host).map(|path| self.on_host(&path));
        let below_home =
            |template| Some(fill(template, &inside)?.strip_prefix("~").ok()?.to_owned());

        if let Some((from, to)) = host_path(&history.memory).zip(below_home(&history.memory)) {
            self.copy_memory(&from, &to)?;
        }
        let sessions = below_home(&history.sessions);
        if let Some((from, to)) = host_path(&history.sessions).zip(sessions.as_ref()) {
            self.copy_sessions(history, &from, to)?;
        }
        if let Some(export) = &history.export {
            self.export_session(history, export)?;
        }
        let sessions = sessions.map(|relative| self.private_home.path.join(relative));
        self.agent.resume = Some(ResumeHint::new(history, sessions, self.command));
        Ok(())
    }

    /// The name of the project's directory on the host, and inside, where it is made if there is none.
    fn project_names(&self, project: &ProjectMarker) -> Result<[Option<String>; 2], RunError> {
        let directory = &self.run.location.directory;
        let find = |among: &Path| {
            let is_this = |name: &String| {
                let marked = read_text(&among.join(name).join(&project.marker));
                marked.is_some_and(|path| Path::new(path.trim()) == directory)
            };
            disk::names(among)
                .ok()?
                .into_iter()
                .filter_map(|name| name.into_string().ok())
                .find(is_this)
        };
        let on_host = self.users_own(&project.among).and_then(|among| find(&among));
        let Ok(among) = project.among.strip_prefix("~") else { return Ok([on_host, None]) };
        if let Some(inside) = find(&self.private_home.path.join(among)) {
            return Ok([on_host, Some(inside)]);
        }
        let name = pinfold_policy::places::workspace_id(directory).to_lowercase().replace('_', "-");
        let marker = among.join(&name).join(&project.marker);
        self.private_home.write(&marker, directory.as_os_str().as_encoded_bytes())?;
        Ok([on_host, Some(name)])
    }

    /// The workspace, or the checkout that it is a linked worktree of. A run can point `.git` anywhere, so the
    /// repository must point back.
    fn main_checkout(&self) -> PathBuf {
        let workspace = &self.run.location.workspace;
        let main = || {
            let own = self.trusted_host.trusted(&git::directory_of(workspace)?)?;
            let pointer = own.join("gitdir");
            let back = git::pointed_at(&pointer, read_text(&pointer)?.as_bytes())?;
            let worktrees = own.parent().filter(|it| it.ends_with(".git/worktrees"))?;
            (back == workspace.join(".git")).then_some(worktrees.parent()?.parent()?.to_owned())
        };
        main().unwrap_or_else(|| workspace.clone())
    }
}

/// A path with a dash for each UTF-16 unit that is no letter or digit of ASCII.
fn slug(path: &Path) -> String {
    let letter = |unit: u16| u8::try_from(unit).ok().filter(u8::is_ascii_alphanumeric);
    path.to_string_lossy().encode_utf16().map(|unit| letter(unit).map_or('-', char::from)).collect()
}
