//! Adding a directory of the host in mid-run. It is masked out of the command's sight, and then moved into its place.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use rustix::io::Errno;

use super::{View, clone_of, move_onto, source_path};
use crate::init::read_only;
use crate::init::targets::{Entry, Owner};
use crate::kernel::mounts::{self, INERT};

impl View {
    /// Landlock's rules are fixed at the launch, so the frame has the right to write for all that may be mounted in it.
    pub(super) fn place_frame(&mut self, target: &Path) -> io::Result<()> {
        self.sources += 1;
        let directory = self.targets.entry(&source_path(self.sources))?.mount_point(true)?;
        let frame = clone_of(directory, INERT)?;
        self.targets.claim(&frame, Owner::Root)?;
        self.attach_writable(&frame, target)?;
        self.frame = Some(frame);
        Ok(())
    }

    /// Mount points can be made in the frame only while it is open.
    pub(super) fn close_frame(&self, is_closed: bool) -> io::Result<()> {
        self.frame.as_ref().map_or(Ok(()), |frame| mounts::set_read_only(frame, is_closed))
    }

    pub fn stage(&mut self, target: &Path, mount: OwnedFd) -> io::Result<()> {
        self.unstage()?;
        let directory = self.under_proc.try_clone()?;
        let entry = Entry { directory, name: "staged".as_ref(), owner: Owner::Root };
        move_onto(&mount, entry.mount_point(true)?)?;
        self.targets.staged = Some((target.to_owned(), mount));
        self.writable.push(target.to_owned());
        Ok(())
    }

    pub fn unstage(&mut self) -> io::Result<()> {
        self.targets.staged.take().map_or(Ok(()), |(_, mount)| read_only::unmount(&mount))
    }

    pub fn reveal(&mut self) -> io::Result<()> {
        let (target, _) = self.targets.staged.as_ref().ok_or(Errno::INVAL)?;
        self.freeze(&[target.into()])?;
        let (target, mount) = self.targets.staged.take().ok_or(Errno::INVAL)?;
        self.close_frame(false)?;
        let attached = self.attach(&mount, &target);
        if attached.is_err() {
            read_only::unmount(&mount)?;
        }
        self.close_frame(true).and(attached)
    }
}
