//! Where held changes wait for review: one file each, apart from the snapshots, so that they need no store.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use pinfold_policy::Dirs;

use super::{Content, HeldFile, Origin, Role, Suspect, merge};
use crate::disk::{self, Dir};
use crate::{Error, Result, clock, format};

/// Version 1 had one change for each path, with no origin or time.
const VERSION: u8 = 2;
type Version1 = (Suspect, String, Option<Content>, Option<Content>);

/// Beside that store: the versions that an accepted change replaced.
const REPLACED: &str = "replaced";

/// Where the version is that an accepted change had no room for.
#[derive(Debug, PartialEq, Eq)]
pub enum Kept {
    HostsVersion(PathBuf),
    HeldVersion(PathBuf),
}

pub struct HeldStore(pub(crate) PathBuf);

fn short_hash(bytes: &[u8]) -> String {
    format!("{:.32}", blake3::hash(bytes).to_hex())
}

impl HeldStore {
    /// A later change that has the same path and `slot` takes the file's place.
    fn name_for(path: &Path, slot: &str) -> OsString {
        short_hash(&[path.as_os_str().as_bytes(), b"\0", slot.as_bytes()].concat()).into()
    }

    fn marker_for(&self, path: &Path) -> PathBuf {
        self.0.join(short_hash(path.as_os_str().as_bytes())).with_extension("accepted")
    }

    fn load(&self, name: &OsStr) -> Result<Option<HeldFile>> {
        let file = self.0.join(name);
        let bytes = match std::fs::read(&file) {
            Err(error) if disk::is_absent(&error) => return Ok(None),
            bytes => bytes.map_err(Error::at(&file))?,
        };
        let upgrade = |(suspect, run, base, proposed): Version1| HeldFile {
            shelved: 0,
            ..HeldFile::new(suspect, run, Origin::Run, base, proposed)
        };
        let held = match format::unframe(VERSION, &bytes, &file)? {
            None => format::unframe(VERSION, &bytes, &file)?.map(upgrade),
            held => held,
        };
        Ok(held.map(|held| HeldFile { stored_as: vec![name.to_owned()], ..held }))
    }

    /// Sorted by path, and then from the oldest. A change that was made twice is there once, as the later.
    pub fn list(&self) -> Result<Vec<HeldFile>> {
        let mut by_id: BTreeMap<String, HeldFile> = BTreeMap::new();
        let names = disk::names(&self.0).unwrap_or_default();
        for name in names.iter().filter(|name| !name.as_bytes().contains(&b'.')) {
            let Some(mut held) = self.load(name)? else { continue };
            let id = held.id();
            if let Some(mut twin) = by_id.remove(&id) {
                if twin.shelved > held.shelved {
                    std::mem::swap(&mut twin, &mut held);
                }
                held.stored_as.extend(twin.stored_as);
            }
            by_id.insert(id, held);
        }
        let mut held: Vec<_> = by_id.into_values().collect();
        held.sort_by(|a, b| (a.path(), a.shelved).cmp(&(b.path(), b.shelved)));
        Ok(held)
    }

    /// Replaces the same run's earlier change to the file, but for config keys, which add up.
    /// Another run's change stays, and so does one of unknown origin.
    pub(super) fn put(&self, mut held: HeldFile) -> Result<()> {
        let name = match held.origin {
            Origin::Run => Self::name_for(held.path(), &held.run),
            Origin::Unknown => Self::name_for(held.path(), &held.id()),
        };
        if held.suspect.role == Role::Config
            && let Ok(Some(earlier)) = self.load(&name)
            && let [Some(old_base), Some(old), Some(base), Some(new)] =
                [&earlier.base, &earlier.proposed, &held.base, &held.proposed]
                    .map(|c| Content::config(c.as_ref()))
        {
            let mut edits = old_base.edits_to(&old);
            edits.extend(base.edits_to(&new));
            held.proposed = Some(Content::file_like(held.proposed.as_ref(), base.edited(&edits)));
        }
        let write = |dir: Dir| {
            dir.put_file(&name, 0o600, |file| file.write_all(&format::frame(VERSION, &held)))
        };
        Dirs::create(&self.0)
            .and_then(|()| write(Dir::open(&self.0)?))
            .map_err(Error::at(&self.0))?;
        let marker = held.proposed.as_ref().map(|content| self.marker_of_unapproved(content));
        marker.map_or(Ok(()), |marker| std::fs::write(&marker, "").map_err(Error::at(&marker)))
    }

    fn marker_of_unapproved(&self, content: &Content) -> PathBuf {
        self.0.join(short_hash(content.bytes())).with_extension("unapproved")
    }

    /// Whether this was held once and never accepted. Being committed meanwhile does not make it the project's own.
    pub(super) fn is_unapproved(&self, content: &Content) -> bool {
        self.marker_of_unapproved(content).exists()
    }

    /// Gives the host the change. If it clashes with a later version, returns where the one that gave way is kept.
    pub fn accept(&self, held: &HeldFile) -> Result<Option<Kept>> {
        let path = held.path();
        let now = Content::at(path);
        let merge::Outcome { content: new, overwrites } = merge::outcome(held, now.as_ref());
        // It may be one of the user's own saves, which their later one must outlast.
        let is_outdated = overwrites
            && held.origin == Origin::Unknown
            && !self.was_accepted(path, now.as_ref(), 0);
        if let Some(proposed) = held.proposed.as_ref().filter(|_| is_outdated && now.is_some()) {
            let kept = self.keep(path, proposed)?;
            self.take_off(held)?;
            return Ok(Some(Kept::HeldVersion(kept)));
        }
        let kept = now.filter(|_| overwrites).map(|now| self.keep(path, &now)).transpose()?;
        // A run that is still going would otherwise take this for its own doing.
        let marker = self.marker_for(path);
        std::fs::write(&marker, Content::digest(new.as_ref()).as_bytes())
            .map_err(Error::at(&marker))?;
        if let Some(parent) = path.parent().filter(|_| new.is_some()) {
            disk::make_directories(parent).map_err(Error::at(parent))?;
        }
        Content::write(new.as_ref(), path)?;
        if let Some(content) = &held.proposed {
            let _ = std::fs::remove_file(self.marker_of_unapproved(content));
        }
        self.take_off(held)?;
        Ok(kept.map(Kept::HostsVersion))
    }

    fn keep(&self, path: &Path, content: &Content) -> Result<PathBuf> {
        if let Content::Unread { .. } = content {
            return Err(Error::CannotKeep(path.to_owned()));
        }
        let digest = format!("{:.16}", Content::digest(Some(content)).to_hex());
        let directory = self.0.with_file_name(REPLACED).join(digest);
        Dirs::create(&directory).map_err(Error::at(&directory))?;
        let kept = directory.join(path.file_name().unwrap_or_default());
        Content::write(Some(content), &kept)?;
        Ok(kept)
    }

    pub fn reject(&self, held: &HeldFile) -> Result<()> {
        // An accept that was killed may have left this.
        let draft = held.path().file_name().map(disk::draft_of).unwrap_or_default();
        let _ = disk::remove(&held.path().with_file_name(draft));
        self.take_off(held)
    }

    /// Leaves a newer version that a live run has put in its place since it was listed.
    fn take_off(&self, held: &HeldFile) -> Result<()> {
        for name in &held.stored_as {
            if self.load(name)?.is_some_and(|stored| stored.id() == held.id()) {
                self.remove(name)?;
            }
        }
        Ok(())
    }

    fn remove(&self, name: &OsStr) -> Result<()> {
        match Dir::open(&self.0) {
            Err(error) if disk::is_absent(&error) => Ok(()),
            dir => dir.and_then(|dir| dir.remove(name)).map_err(Error::at(&self.0)),
        }
    }

    /// Gives each held change another path.
    pub(crate) fn rebase(&self, moved: impl Fn(&Path) -> PathBuf) -> Result<()> {
        for old in self.list()? {
            let mut held = old.clone();
            held.suspect.path = (&moved(old.path())).into();
            if held.path() != old.path() {
                self.put(held)?;
                self.take_off(&old)?;
            }
        }
        Ok(())
    }

    pub(super) fn has(&self, path: &Path, run: &str) -> bool {
        self.load(&Self::name_for(path, run)).is_ok_and(|held| held.is_some())
    }

    /// Forgets a change that its own run has taken back.
    pub fn discard(&self, path: &Path, run: &str) -> Result<()> {
        self.remove(&Self::name_for(path, run))
    }

    pub(super) fn was_accepted(&self, path: &Path, content: Option<&Content>, since: i64) -> bool {
        let marker = self.marker_for(path);
        disk::stat(&marker).is_ok_and(|stat| clock::changed(&stat) >= since)
            && std::fs::read(&marker)
                .is_ok_and(|digest| digest == Content::digest(content).as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::scratch;

    #[test]
    fn no_later_version_replaces_one_of_unknown_origin() {
        let (_scratch, top) = scratch();
        let held_store = HeldStore(top.join("held"));
        let path = top.join(".exrc");
        std::fs::write(&path, "old\n").unwrap();
        for (origin, text) in [
            (Origin::Unknown, "old\none\n"),
            (Origin::Unknown, "old\ntwo\n"),
            (Origin::Run, "old\ndraft\n"),
            (Origin::Run, "old\nthree\n"),
        ] {
            let suspect = Suspect { path: (&path).into(), role: Role::Setting };
            let proposed = Some(Content::file_like(None, text.into()));
            let held = HeldFile::new(suspect, "run".into(), origin, Content::at(&path), proposed);
            held_store.put(held).unwrap();
        }
        for held in held_store.list().unwrap() {
            assert_eq!(held_store.accept(&held).unwrap(), None);
        }
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "old\none\ntwo\nthree\n");
        assert!(held_store.list().unwrap().is_empty());
    }

    #[test]
    fn a_later_save_outlasts_a_version_of_unknown_origin() {
        let (_scratch, top) = scratch();
        let held_store = HeldStore(top.join("held"));
        let path = top.join(".exrc");
        std::fs::write(&path, "first\n").unwrap();
        let suspect = Suspect { path: (&path).into(), role: Role::Setting };
        let proposed = Some(Content::file_like(None, "second\n".into()));
        held_store
            .put(HeldFile::new(
                suspect,
                "run".into(),
                Origin::Unknown,
                Content::at(&path),
                proposed,
            ))
            .unwrap();
        std::fs::write(&path, "third\n").unwrap();
        let kept = held_store.accept(&held_store.list().unwrap()[0]).unwrap();
        assert!(
            matches!(kept, Some(Kept::HeldVersion(copy)) if std::fs::read(&copy).unwrap() == b"second\n")
        );
        assert_eq!(std::fs::read_to_string(&path).unwrap(), "third\n");
    }
}
