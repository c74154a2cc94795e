//! Where held changes wait for review: one file each, apart from the snapshots, so that they need no store.

use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::Dirs;
use serde::{Deserialize, Serialize};

use super::{Content, Role, Suspect};
use crate::disk::{self, Dir};
use crate::show::{self, Side};
use crate::{Error, Result, clock, format};

pub struct Shelf(pub(crate) PathBuf);

/// A change that a run made to a held file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct HeldFile {
    pub(crate) suspect: Suspect,
    pub run: String,
    /// What the host had when the change was held.
    pub(crate) base: Option<Content>,
    pub(crate) proposed: Option<Content>,
}

impl HeldFile {
    pub fn path(&self) -> &Path {
        &self.suspect.path
    }

    /// Names this very change: if a run proposes another, the id is no longer good.
    pub fn id(&self) -> String {
        let proposed = Content::digest(self.proposed.as_ref());
        let both = [self.path().as_os_str().as_bytes(), proposed.as_bytes()].concat();
        format!("{:.16}", blake3::hash(&both).to_hex())
    }

    /// What the host has now, and what it would have. Config is changed key by key, so that the
    /// user's own changes since then stay.
    fn sides(&self) -> [Option<Content>; 2] {
        let current = Content::at(self.path());
        let configs =
            [&current, &self.base, &self.proposed].map(|side| Content::config(side.as_ref()));
        let merged = match configs {
            [Some(now), Some(base), Some(proposed)] if self.suspect.role == Role::Config => {
                Some(Content::file_like(current.as_ref(), now.edited(&base.edits_to(&proposed))))
            }
            _ => self.proposed.clone(),
        };
        [current, merged]
    }

    /// Whether accepting would overwrite something that the user did after it was held.
    pub fn overwrites_later_change(&self) -> bool {
        self.suspect.role != Role::Config
            && !Content::is_same(self.base.as_ref(), Content::at(self.path()).as_ref())
    }

    /// What accepting it would do, with nothing left out for its size.
    pub fn patch(&self, name: &str) -> String {
        let [old, new] = self.sides();
        let side = |content: &Content| Side {
            mode: u32::from_str_radix(content.git_mode(), 8).unwrap_or_default(),
            bytes: Some(content.bytes().to_vec()),
            size: content.bytes().len() as u64,
        };
        show::patch(name, old.as_ref().map(side), new.as_ref().map(side), true)
    }
}

impl Shelf {
    fn name_for(path: &Path) -> String {
        format!("{:.32}", blake3::hash(path.as_os_str().as_bytes()).to_hex())
    }

    fn marker_for(&self, path: &Path) -> PathBuf {
        self.0.join(Self::name_for(path)).with_extension("accepted")
    }

    fn load(&self, file: &Path) -> Result<Option<HeldFile>> {
        match std::fs::read(file) {
            Err(error) if disk::is_absent(&error) => Ok(None),
            bytes => format::unframe(format::VERSION, &bytes.map_err(Error::at(file))?, file),
        }
    }

    /// Sorted by path.
    pub fn list(&self) -> Result<Vec<HeldFile>> {
        let names = disk::names(&self.0).unwrap_or_default();
        let items = names.iter().filter(|name| !name.as_bytes().contains(&b'.'));
        let mut held: Vec<_> = items
            .filter_map(|name| self.load(&self.0.join(name)).transpose())
            .collect::<Result<_>>()?;
        held.sort_by(|a, b| a.path().cmp(b.path()));
        Ok(held)
    }

    /// Replaces an earlier change to the same file, but for config keys, which add up.
    pub(super) fn put(&self, mut held: HeldFile) -> Result<()> {
        let name = Self::name_for(held.path());
        if held.suspect.role == Role::Config
            && let Ok(Some(earlier)) = self.load(&self.0.join(&name))
            && let [Some(old_base), Some(old), Some(base), Some(new)] =
                [&earlier.base, &earlier.proposed, &held.base, &held.proposed]
                    .map(|c| Content::config(c.as_ref()))
        {
            let mut edits = old_base.edits_to(&old);
            edits.extend(base.edits_to(&new));
            held.proposed = Some(Content::file_like(held.proposed.as_ref(), base.edited(&edits)));
        }
        let write = |dir: Dir| {
            dir.put_file(name.as_ref(), 0o600, |file| {
                file.write_all(&format::frame(format::VERSION, &held))
            })
        };
        Dirs::create(&self.0).and_then(|()| write(Dir::open(&self.0)?)).map_err(Error::at(&self.0))
    }

    /// Gives the host the change.
    pub fn accept(&self, held: &HeldFile) -> Result<()> {
        let ([_, new], path) = (held.sides(), held.path());
        // A run that is still going would otherwise take this for its own doing.
        let marker = self.marker_for(path);
        std::fs::write(&marker, Content::digest(new.as_ref()).as_bytes())
            .map_err(Error::at(&marker))?;
        if let Some(parent) = path.parent().filter(|_| new.is_some()) {
            disk::make_directories(parent).map_err(Error::at(parent))?;
        }
        Content::write(new.as_ref(), path)?;
        self.discard(held.path())
    }

    pub fn reject(&self, held: &HeldFile) -> Result<()> {
        // An accept that was killed may have left this.
        let draft = held.path().file_name().map(disk::draft_of).unwrap_or_default();
        let _ = disk::remove(&held.path().with_file_name(draft));
        self.discard(held.path())
    }

    /// Gives each held change another path.
    pub(crate) fn rebase(&self, moved: impl Fn(&Path) -> PathBuf) -> Result<()> {
        for mut held in self.list()? {
            let old = held.path().to_owned();
            held.suspect.path = (&moved(&old)).into();
            if held.path() != old {
                self.put(held)?;
                self.discard(&old)?;
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, path: &Path, run: &str) -> bool {
        let held = self.load(&self.0.join(Self::name_for(path)));
        held.ok().flatten().is_some_and(|held| held.run == run)
    }

    pub fn discard(&self, path: &Path) -> Result<()> {
        let dir = Dir::open(&self.0);
        dir.and_then(|dir| dir.remove(Self::name_for(path).as_ref())).map_err(Error::at(&self.0))
    }

    pub(super) fn was_accepted(&self, path: &Path, content: Option<&Content>, since: i64) -> bool {
        let marker = self.marker_for(path);
        disk::stat(&marker).is_ok_and(|stat| clock::changed(&stat) >= since)
            && std::fs::read(&marker)
                .is_ok_and(|digest| digest == Content::digest(content).as_bytes())
    }
}
