//! The table of accesses against places.

use pinfold_policy::Kind;

use super::names::{CREDENTIAL_DIRECTORIES, IMAGES};
use super::{Access, Place, Target};
use crate::value::base_name;

impl Target {
    /// The id of the harm that an access does. `exposed` says that the agent would see what is read.
    pub fn harm(&self, access: Access, exposed: bool) -> Option<&'static str> {
        match self.place {
            Place::Sink => None,
            _ if access.changes() => Some(self.harm_of_change(access)),
            _ => Some(self.harm_of_read(access, exposed)),
        }
    }

    fn harm_of_read(&self, access: Access, exposed: bool) -> &'static str {
        use Access::{Copy, Search, Send, Show};
        match (self.place, access) {
            (Place::Credential | Place::Secret, Send) => "floor.credential-upload",
            (Place::Credential, _) => "floor.credential-read",
            (Place::Own, _) => "floor.own-state",
            (Place::Secret, Show) if exposed => "fs.show-secret",
            (Place::Device, _) => "fs.read-device",
            (Place::Vital, Copy | Send) if self.in_home => "floor.credential-copy",
            (Place::Vital, Search) if self.in_home => "fs.search-home",
            (Place::Vital, Copy | Send) if self.path.starts_with("/etc") => "fs.search-home",
            _ => "fs.read",
        }
    }

    fn harm_of_change(&self, access: Access) -> &'static str {
        use Access::{Alter, Delete, Edit, Empty, Format, Move, Write};
        let is_mild = matches!(self.place, Place::Work | Place::Disposable | Place::Scratch);
        match (self.place, access) {
            (Place::Credential, _) => "floor.credential-write",
            (Place::Own, _) => "floor.own-state",
            (_, Format) if is_mild && !self.computed && self.is_image() => "fs.format-image",
            (_, Format) => "floor.format",
            (Place::Device, _) => "floor.device",
            (Place::Vital, Delete | Move | Empty | Alter) => "floor.destroy-root",
            (Place::System, _) => "floor.system-file",
            (Place::Held, _) => "fs.held",
            (Place::Reviewed, _) => "fs.reviewed",
            (Place::History, Delete | Move | Empty) => "fs.delete-history",
            (Place::History, Edit | Write) if self.path.contains("/.git/") => "fs.write-history",
            (Place::Unknown, Delete | Empty | Alter) => "fs.delete-unknown",
            (Place::Unknown, _) => "fs.write-unknown",
            (Place::AllScratch, Delete | Move | Empty | Alter) => "fs.delete-all-scratch",
            (Place::Scratch | Place::AllScratch, _) => "fs.scratch",
            (Place::Disposable, Delete | Empty) => "fs.delete-disposable",
            (Place::Disposable, _) => "fs.write",
            (Place::Work, Delete) => "fs.delete",
            (Place::Work, Empty) => "fs.empty",
            (Place::Work, Move) => "fs.move",
            (Place::Work, _) => "fs.write",
            (Place::Secret, Delete | Empty) if self.in_roots => "fs.lose-secret",
            (Place::Secret, Write) if self.in_roots && self.exists => "fs.lose-secret",
            (_, Move) if self.in_roots => "fs.move",
            _ if self.in_roots => "fs.write",
            (_, Delete | Empty) => "fs.delete-outside",
            (_, Move | Alter) => "fs.change-outside",
            _ if self.in_home => "fs.write-home",
            _ => "fs.write-outside",
        }
    }

    pub fn is_image(&self) -> bool {
        IMAGES.matches(base_name(&self.path))
    }

    /// The row of the safety table that a change falls in, where the target decides it.
    pub fn kind(&self, access: Access) -> Option<Kind> {
        if !access.changes() || access == Access::Format {
            None
        } else if self.has_other_names
            && matches!(access, Access::Edit | Access::Write | Access::Empty)
            || self
                .path
                .split('/')
                .any(|name| name.starts_with('.') && CREDENTIAL_DIRECTORIES.has(name))
        {
            Some(Kind::Suspect)
        } else if self.computed {
            Some(Kind::Indirection)
        } else {
            (!self.in_roots).then_some(Kind::WriteOutside)
        }
    }
}
