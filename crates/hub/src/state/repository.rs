//! A hub's copies of repositories.
//!
//! The database holds each repository's refs and packs, so that any hub serves it and a backup has it. A hub keeps a
//! bare copy, which it updates before each request. A push is acknowledged once the database has it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use serde_bytes::ByteBuf;
use tokio::sync::{OwnedMutexGuard, Semaphore};
use tokio::task::{spawn_blocking, yield_now};

use super::hub::Hub;
use crate::store::tables::Repo;
use crate::store::{now, sql};
use crate::{Code, Result};

const LARGEST_OUTPUT: u64 = 1 << 20;
const PART_BYTES: u64 = 256 << 10;
const MOST_PACKS: usize = 50;
const CONFIG: &str = "[core]\nrepositoryformatversion = 0\nbare = true\n[receive]\nunpackLimit = 1\nautogc = false\n\
    [repack]\nwriteBitmaps = false\nupdateServerInfo = false\n[uploadpack]\nallowFilter = true\n";

static PROCESSES: Semaphore = Semaphore::const_new(4);

/// This hub's copy of a repository, as the database has it, with nobody else using it.
pub struct Repository {
    hub: &'static Hub,
    pub repo: Repo,
    directory: PathBuf,
    pub protocol: &'static str,
    _turn: OwnedMutexGuard<()>,
}

impl Repository {
    /// `None` if there is none, or `may_read` refuses it. While this waited, a push may have taken a package's review away.
    pub async fn open(
        hub: &'static Hub,
        path: &str,
        may_read: impl FnOnce(&Repo) -> bool,
    ) -> Result<Option<Self>> {
        let lock = Arc::clone(hub.repositories.borrow_mut().entry(path.into()).or_default());
        let _turn = lock.lock_owned().await;
        let Some(repo) = Repo::find(&hub.store, path).await?.filter(may_read) else {
            return Ok(None);
        };
        let directory = hub.directory.join("git").join(&repo.id);
        let repository = Self { hub, repo, directory, protocol: "", _turn };
        repository.update_from_database().await?;
        Ok(Some(repository))
    }

    fn pack_file(&self, name: &str) -> PathBuf {
        self.directory.join(format!("objects/pack/{name}.pack"))
    }

    /// The packs here that have an index.
    fn packs(&self) -> Result<Vec<String>> {
        let files = fs::read_dir(self.directory.join("objects/pack"))?.flatten();
        Ok(files
            .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".idx")?.to_owned()))
            .collect())
    }

    async fn update_from_database(&self) -> Result<()> {
        let directory = &self.directory;
        let wanted = &self.repo.packs;
        let _ = fs::remove_dir_all(directory.join("refs"));
        fs::create_dir_all(directory.join("refs"))?;
        fs::create_dir_all(directory.join("objects/pack"))?;
        fs::write(directory.join("config"), CONFIG)?;
        fs::write(directory.join("HEAD"), format!("ref: {}\n", self.repo.head))?;
        fs::write(directory.join("packed-refs"), &self.repo.refs)?;
        for file in fs::read_dir(directory.join("objects/pack"))?.flatten() {
            if !wanted.iter().any(|name| file.path().file_stem() == Some(name.as_ref())) {
                fs::remove_file(file.path())?;
            }
        }
        let present = self.packs()?;
        for name in wanted.iter().filter(|name| !present.contains(name)) {
            let _ = fs::remove_file(self.pack_file(name));
            let mut file = File::create(self.pack_file(name))?;
            for part in 0i64.. {
                let next = "SELECT bytes FROM packs WHERE repo = $1 AND name = $2 AND part = $3";
                let Some(bytes) =
                    sql!(self.hub.store, next, &self.repo.id, name, part)?.value::<ByteBuf>()?
                else {
                    break;
                };
                file.write_all(&bytes)?;
                yield_now().await;
            }
            self.output(&["index-pack", &format!("objects/pack/{name}.pack")]).await?;
        }
        Ok(())
    }

    /// Stores what a push has changed, unless another hub has taken a push meanwhile.
    pub async fn save(&self) -> Result<()> {
        let store = &self.hub.store;
        let id = &self.repo.id;
        let stored = &self.repo.packs;
        let refs = self.output(&["for-each-ref", "--format=%(objectname) %(refname)"]).await?;
        if refs == self.repo.refs {
            return Ok(());
        }
        if stored.len() >= MOST_PACKS {
            self.output(&["repack", "-a", "-d", "-q"]).await?;
        }
        let packs = self.packs()?;
        for name in packs.iter().filter(|name| !stored.contains(name)) {
            let mut file = File::open(self.pack_file(name))?;
            for part in 0i64.. {
                let Some(bytes) = read_part(&mut file)? else { break };
                sql!(
                    store,
                    "INSERT INTO packs VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING",
                    id,
                    name,
                    part,
                    bytes
                )?;
                yield_now().await;
            }
        }
        let branches = refs
            .lines()
            .filter_map(|line| Some(line.split_once(' ')?.1))
            .filter(|name| name.starts_with("refs/heads/"));
        let head = branches.min_by_key(|name| *name != self.repo.head).unwrap_or(&self.repo.head);
        let db = store.begin().await?;
        let saved = sql!(
            db,
            "UPDATE repos SET refs = $4, packs = $5, head = $6, updated_at = $7 WHERE id = $1 AND refs = $2 AND packs = $3 RETURNING id",
            id,
            &self.repo.refs,
            stored.join(" "),
            &refs,
            packs.join(" "),
            head,
            now(),
        )?;
        if saved.is_empty() {
            return Err(Code::Conflict.because("another push came first; fetch, and push again"));
        }
        for name in stored.iter().filter(|name| !packs.contains(name)) {
            sql!(db, "DELETE FROM packs WHERE repo = $1 AND name = $2", id, name)?;
        }
        db.commit().await
    }

    pub async fn output(&self, arguments: &[&str]) -> Result<String> {
        let mut file = tempfile::tempfile_in(&self.hub.directory)?;
        self.run(arguments, Stdio::null(), file.try_clone()?.into()).await?;
        if file.stream_position()? > LARGEST_OUTPUT {
            return Err(Code::TooLarge.because("the list of refs or files is larger than 1 MB"));
        }
        file.rewind()?;
        io::read_to_string(file).map_err(Code::Invalid.cannot("read a name in the repository"))
    }

    pub async fn run(&self, arguments: &[&str], input: Stdio, output: Stdio) -> Result<()> {
        let mut git = Command::new("git");
        git.args(arguments)
            .current_dir(&self.directory)
            .stdin(input)
            .stdout(output)
            .stderr(Stdio::null());
        git.env_clear().envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
        git.envs([("GIT_DIR", "."), ("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_PROTOCOL", self.protocol)]);
        let _room = PROCESSES.acquire().await;
        let status = spawn_blocking(move || git.status())
            .await?
            .map_err(Code::Unavailable.cannot("run git on the hub"))?;
        if !status.success() {
            let subcommand = arguments.first().unwrap_or(&"");
            return Err(Code::Invalid.because(format!("git {subcommand} failed: {status}")));
        }
        Ok(())
    }
}

/// The next piece of a file, of a size to store or send. `None` at its end.
pub fn read_part(file: &mut File) -> io::Result<Option<Vec<u8>>> {
    let mut part = Vec::new();
    file.take(PART_BYTES).read_to_end(&mut part)?;
    Ok(if part.is_empty() { None } else { Some(part) })
}

/// Removes the copies of repositories that have been deleted.
pub async fn sweep(hub: &Hub) -> Result<()> {
    hub.repositories.borrow_mut().retain(|_, lock| Arc::strong_count(lock) > 1);
    for copy in fs::read_dir(hub.directory.join("git")).into_iter().flatten().flatten() {
        if sql!(hub.store, "SELECT 1 FROM repos WHERE id = $1", copy.file_name().to_str())?
            .is_empty()
        {
            spawn_blocking(move || fs::remove_dir_all(copy.path()));
        }
    }
    Ok(())
}
