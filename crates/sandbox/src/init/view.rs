//! Building the file view: an empty root in memory, and only what is listed mounted into it.

mod layers;
mod merge;
mod staging;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use pinfold_plumbing::debug;
use rustix::fs::{AtFlags, CWD, Dir, Mode, OFlags};
use rustix::io::Errno;
use rustix::mount::{
    FsMountFlags, FsOpenFlags, MountAttrFlags, MountPropagationFlags, MoveMountFlags,
    OpenTreeFlags, UnmountFlags,
};

use super::read_only::{self, Frozen, GUARD};
use super::targets::{Entry, Owner, Targets, is_directory, open_handle};
use crate::error::During;
use crate::kernel::landlock::{READ_TREE, Ruleset, WRITE_ONE_FILE, WRITE_TREE};
use crate::kernel::mounts::{self, INERT, READ_ONLY};
use crate::{Content, Mount, SandboxError, Stage};

/// Where Pinfold's own files are inside. The command cannot change them.
pub const OWN_DIRECTORY: &str = "/run/pinfold";

pub(super) const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
const HARMLESS: MountAttrFlags =
    MountAttrFlags::MOUNT_ATTR_NOSUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);

pub(super) struct View {
    targets: Targets,
    proc: OwnedFd,
    ruleset: Ruleset,
    /// How many files have been made to be mounted elsewhere.
    sources: usize,
    /// The number of each amended copy among those files, by its target.
    amended: BTreeMap<PathBuf, usize>,
    /// Where something of the host's is mounted writable.
    writable: Vec<PathBuf>,
    frozen: Frozen,
    unfolded: BTreeSet<PathBuf>,
    merged: merge::Merged,
    /// The mount of [`Content::Frame`].
    frame: Option<OwnedFd>,
    /// The directory that `/proc` covers, which the command therefore cannot reach.
    under_proc: OwnedFd,
    /// Why each optional overlay that is missing could not be mounted.
    pub missing_overlays: Vec<SandboxError>,
}

impl View {
    /// Files in memory may take half of the run's limit, so that a full `/tmp` is an error and not a kill.
    pub fn new(memory_limit: u64) -> Result<Self, SandboxError> {
        let ruleset = Ruleset::new().during(Stage::Landlock, "use Landlock")?;
        let targets =
            new_root(memory_limit / 2).during(Stage::Namespaces, "mount the sandbox's root")?;
        let proc = new_proc().during(Stage::Proc, "mount a private /proc")?;
        let under_proc =
            targets.entry(Path::new("/proc")).and_then(|entry| entry.mount_point(true));
        let under_proc = under_proc.during(Stage::Proc, "mount a private /proc")?;
        let view = Self {
            frame: None,
            under_proc,
            targets,
            proc,
            ruleset,
            sources: 0,
            amended: BTreeMap::new(),
            writable: Vec::new(),
            frozen: Frozen::default(),
            unfolded: BTreeSet::new(),
            merged: merge::Merged::default(),
            missing_overlays: Vec::new(),
        };
        view.add_proc_and_dev().during(Stage::Mount, "set up /dev and /proc")?;
        Ok(view)
    }

    fn add_proc_and_dev(&self) -> io::Result<()> {
        self.ruleset.allow(&self.targets.root, READ_TREE)?;
        move_onto(&self.proc, &self.under_proc)?;
        self.ruleset.allow(&self.proc, WRITE_ONE_FILE)?;
        for device in DEVICES {
            // Read-only stops changes to the host's node, not the use of the device.
            let mount = clone_of(open_handle(CWD, device)?, READ_ONLY)?;
            self.attach(&mount, Path::new(device))?;
        }
        for (link, to) in DEVICE_LINKS {
            make_link(&self.targets.entry(Path::new(link))?, Path::new(to))?;
        }
        let options = [("ptmxmode", Some("0666")), ("mode", Some("0620"))];
        self.attach(
            &new_filesystem("devpts", &options, MountAttrFlags::MOUNT_ATTR_NOSUID)?,
            Path::new("/dev/pts"),
        )?;
        self.ruleset.allow(self.targets.existing(Path::new("/dev"))?, WRITE_ONE_FILE)
    }

    pub fn root(&self) -> io::Result<OwnedFd> {
        Ok(self.targets.existing(Path::new("/"))?)
    }

    pub fn open(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        Ok(self.targets.open(path, flags)?)
    }

    /// Shows a file of the host that is held by a handle. If it is a device, it stays usable.
    pub fn show_read_only(&self, file: &OwnedFd, target: &Path) -> io::Result<()> {
        self.attach(&clone_of(file, READ_ONLY)?, target)
    }

    pub fn proc(&self) -> &OwnedFd {
        &self.proc
    }

    pub fn ruleset(&self) -> &Ruleset {
        &self.ruleset
    }

    pub fn add(&mut self, mount: &Mount) -> Result<(), SandboxError> {
        let absent = |error: &io::Error| {
            matches!(
                Errno::from_io_error(error),
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS)
            )
        };
        let placed = self.place(&mount.target, &mount.content);
        let is_absent = placed.as_ref().is_err_and(absent);
        match &placed {
            Ok(()) => debug!("mounted {mount}"),
            Err(error) if mount.optional && is_absent => debug!("skipped {mount}: {error}"),
            Err(error) => debug!("cannot mount {mount}: {error}"),
        }
        let is_overlay = matches!(mount.content, Content::Overlay { .. } | Content::Merged { .. });
        let step = format_args!("put {} in the sandbox", mount.target.display());
        match placed.during(Stage::Mount, step) {
            Err(error) if mount.optional && is_overlay => {
                self.missing_overlays.push(error);
                Ok(())
            }
            Err(_) if mount.optional && is_absent => Ok(()),
            placed => placed,
        }
    }

    pub fn add_detached(&self, target: &Path, mount: &OwnedFd) -> Result<(), SandboxError> {
        debug!("mounting {}: the host's, read-only, with no file owned by root", target.display());
        self.attach(mount, target)
            .during(Stage::Mount, format_args!("put {} in the sandbox", target.display()))
    }

    /// Makes the view this process's root, and lets go of the host's tree.
    pub fn enter(&self) -> Result<(), SandboxError> {
        let enter = || -> io::Result<()> {
            // Root owns /proc/sys and needs no capability to change much of it.
            if rustix::process::geteuid().is_root() {
                mounts::restrict(&self.proc, READ_ONLY)?;
            }
            self.close_frame(true)?;
            rustix::process::fchdir(&self.targets.root)?;
            rustix::process::pivot_root(".", ".")?;
            Ok(rustix::mount::unmount(".", UnmountFlags::DETACH)?)
        };
        enter().during(Stage::Mount, "switch to the sandbox's root")
    }

    /// Makes what is writable in these trees read-only, until [`thaw`](Self::thaw).
    pub fn freeze(&mut self, trees: &[OsString]) -> io::Result<()> {
        let is_in_a_tree = |place: &&PathBuf| trees.iter().any(|tree| place.starts_with(tree));
        self.frozen = Frozen::new(&self.targets, self.writable.iter().filter(is_in_a_tree))?;
        Ok(())
    }

    pub fn thaw(&mut self, guarded: &[OsString]) -> io::Result<()> {
        for path in guarded.iter().map(Path::new) {
            // The host may have removed it, or a mask may hide it.
            let Ok(file) = self.targets.existing(path) else { continue };
            if self.frozen.can_guard(&file)? {
                match self.attach(&clone_of(file, GUARD)?, path) {
                    Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                    attached => attached?,
                }
            }
        }
        std::mem::take(&mut self.frozen).thaw()
    }

    pub fn unmount(&self, path: &Path) -> io::Result<()> {
        read_only::unmount(&self.targets.existing(path)?)
    }

    pub fn lift_guard(&self, file: &Path) -> io::Result<()> {
        read_only::lift_guard(&self.targets, file)
    }

    fn place(&mut self, target: &Path, content: &Content) -> io::Result<()> {
        if matches!(
            content,
            Content::Host { writable: true, .. } | Content::Pinned { writable: true }
        ) {
            self.writable.push(target.to_owned());
        }
        match content {
            Content::Host { source, writable: false } => {
                self.attach(&clone_of(open_handle(CWD, source)?, INERT | READ_ONLY)?, target)
            }
            Content::Host { source, writable: true } => {
                self.attach_writable(&clone_of(open_handle(CWD, source)?, INERT)?, target)
            }
            Content::Private(source) => {
                let mount = clone_of(open_handle(CWD, source)?, INERT)?;
                self.targets.claim(&mount, Owner::Private)?;
                self.attach_writable(&mount, target)
            }
            Content::Overlay { lower, upper, work } => {
                self.attach_writable(&overlay(&[lower], upper, work)?, target)
            }
            Content::Layers(layers) => self.place_layers(target, layers),
            Content::Merged { source, except } => self.merge(source, target, except),
            Content::Scratch => {
                let directory = self.targets.entry(target)?;
                let made = directory.mount_point(true)?;
                rustix::fs::chmodat(
                    &directory.directory,
                    directory.name,
                    Mode::from(0o1777),
                    AtFlags::empty(),
                )?;
                self.ruleset.allow(made, WRITE_TREE)
            }
            Content::File { bytes, mode } => self.place_made(target, mode & 0o222 != 0, |entry| {
                let file = make_file(entry, bytes, *mode)?;
                // The umask may have taken some away.
                if mode & 0o222 != 0 {
                    rustix::fs::fchmod(file, Mode::from(*mode))?;
                }
                Ok(())
            }),
            Content::Amended(_) if let Some(source) = self.amended.get(target) => {
                self.attach_made(*source, target, false)
            }
            Content::Amended(changes) => {
                let original =
                    File::from(self.targets.open(target, OFlags::NONBLOCK | OFlags::CLOEXEC)?);
                let kept = changes.last().map_or(0, |(at, _)| *at);
                self.place_made(target, false, |entry| {
                    let copy = make_file(entry, &[], 0o444)?;
                    rustix::fs::sendfile(&copy, &original, None, kept as usize)?;
                    changes.iter().try_for_each(|(at, bytes)| copy.write_all_at(bytes, *at))
                })?;
                self.amended.insert(target.to_owned(), self.sources);
                Ok(())
            }
            Content::Link(to) => self.place_made(target, false, |entry| make_link(entry, to)),
            Content::Hidden if is_directory(self.targets.existing(target)?)? => {
                self.place_made(target, false, |entry| Ok(entry.mount_point(true).map(drop)?))
            }
            Content::Hidden => {
                self.place_made(target, false, |entry| make_file(entry, &[], 0).map(drop))
            }
            Content::Pinned { writable } => {
                let mount = clone_of(
                    self.targets.existing(target)?,
                    if *writable { INERT } else { INERT | READ_ONLY },
                )?;
                self.attach(&mount, target)
            }
            Content::Again(source) => {
                self.attach(&clone_of(self.targets.existing(source)?, INERT)?, target)
            }
            Content::Device => self.show_read_only(&open_handle(CWD, target)?, target),
            Content::Frame => self.place_frame(target),
            Content::Unfolded => self.unfold(target),
            Content::Underlay => {
                self.ruleset.allow(open_handle(CWD, target)?, READ_TREE | WRITE_ONE_FILE)
            }
        }
    }

    /// Makes something in its place if that is free, and otherwise makes it elsewhere and mounts it there.
    fn place_made(
        &mut self,
        target: &Path,
        writable: bool,
        make: impl Fn(&Entry) -> io::Result<()>,
    ) -> io::Result<()> {
        let entry = self.targets.entry(target)?;
        if entry.is_free_in_root() {
            return make(&entry);
        }
        self.sources += 1;
        make(&self.targets.entry(&source_path(self.sources))?)?;
        self.attach_made(self.sources, target, writable)
    }

    fn attach_made(&self, source: usize, target: &Path, writable: bool) -> io::Result<()> {
        let mount = clone_of(
            self.targets.existing(&source_path(source))?,
            if writable { INERT } else { INERT | READ_ONLY },
        )?;
        self.attach(&mount, target)
    }

    fn unfold(&mut self, target: &Path) -> io::Result<()> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let covered =
            rustix::fs::openat(self.targets.existing(target)?, ".", flags, Mode::empty())?;
        let cover = new_filesystem("tmpfs", &[("mode", Some("0755"))], HARMLESS)?;
        self.targets.claim(&cover, Owner::Root)?;
        self.attach(&cover, target)?;
        self.unfolded.insert(target.to_owned());
        for listed in Dir::read_from(&covered)? {
            let listed = listed?;
            let name = OsStr::from_bytes(listed.file_name().to_bytes());
            if name != "." && name != ".." {
                self.attach(
                    &clone_of(open_handle(&covered, name)?, READ_ONLY)?,
                    &target.join(name),
                )?;
            }
        }
        Ok(())
    }

    fn attach(&self, mount: &OwnedFd, target: &Path) -> io::Result<()> {
        let entry = self.targets.entry(target)?;
        let attach = || move_onto(mount, entry.mount_point(is_directory(mount)?)?);
        match attach() {
            // A single file of the host is mounted here, and the host has replaced it. Nothing can cover it now.
            Err(Errno::NOENT) if entry.owner != Owner::Host => {
                let directory = pinfold_plumbing::handle_path(&entry.directory);
                let how = UnmountFlags::DETACH | UnmountFlags::NOFOLLOW;
                rustix::mount::unmount(Path::new(&directory).join(entry.name), how)?;
                Ok(attach()?)
            }
            attached => Ok(attached?),
        }
    }

    fn attach_writable(&self, mount: &OwnedFd, target: &Path) -> io::Result<()> {
        self.attach(mount, target)?;
        self.ruleset.allow(mount, if is_directory(mount)? { WRITE_TREE } else { WRITE_ONE_FILE })
    }
}

fn move_onto(mount: &OwnedFd, point: impl AsFd) -> Result<(), Errno> {
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::move_mount(mount, c"", point, c"", flags)
}

fn source_path(number: usize) -> PathBuf {
    Path::new(OWN_DIRECTORY).join(format!(".mounted/{number}"))
}

/// The new root is stacked on the old one, where it needs no directory and hides no path from this process.
fn new_root(size: u64) -> io::Result<Targets> {
    rustix::mount::mount_change("/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
    let root = new_filesystem(
        "tmpfs",
        &[("mode", Some("0755")), ("size", Some(&size.to_string()))],
        HARMLESS,
    )?;
    rustix::mount::move_mount(&root, c"", CWD, "/", MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?;
    Ok(Targets::new(root)?)
}

/// The kernel refuses a `/proc` that treats access times otherwise than the host's does.
fn new_proc() -> io::Result<OwnedFd> {
    new_filesystem("proc", &[], HARMLESS).or_else(|error| {
        debug!("mounting /proc with the host's options for access times, after: {error}");
        let hosts = rustix::fs::statvfs("/proc")?.f_flag.bits();
        let has = |flag| hosts & flag != 0;
        let mut attributes = HARMLESS;
        attributes.set(MountAttrFlags::MOUNT_ATTR_NOATIME, has(libc::ST_NOATIME));
        attributes.set(MountAttrFlags::MOUNT_ATTR_NODIRATIME, has(libc::ST_NODIRATIME));
        let is_strict = !has(libc::ST_NOATIME | libc::ST_RELATIME);
        attributes.set(MountAttrFlags::MOUNT_ATTR_STRICTATIME, is_strict);
        new_filesystem("proc", &[], attributes)
    })
}

fn new_filesystem(
    kind: &str,
    options: &[(&str, Option<&str>)],
    attributes: MountAttrFlags,
) -> io::Result<OwnedFd> {
    let context = rustix::mount::fsopen(kind, FsOpenFlags::FSOPEN_CLOEXEC)?;
    for (key, value) in options {
        match value {
            Some(value) => rustix::mount::fsconfig_set_string(&context, *key, *value)?,
            None => rustix::mount::fsconfig_set_flag(&context, *key)?,
        }
    }
    rustix::mount::fsconfig_create(&context)?;
    Ok(rustix::mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, attributes)?)
}

/// Layers are named by descriptor, since the option syntax has no way to spell some paths.
fn overlay(lower: &[&Path], upper: &Path, work: &Path) -> io::Result<OwnedFd> {
    let below = lower.iter().map(|path| open_handle(CWD, path)).collect::<Result<Vec<_>, _>>()?;
    let lower = below.iter().map(pinfold_plumbing::handle_path).collect::<Vec<_>>().join(":");
    let above = [open_handle(CWD, upper)?, open_handle(CWD, work)?];
    let [upper, work] = above.each_ref().map(pinfold_plumbing::handle_path);
    let options = [
        ("lowerdir", Some(lower.as_str())),
        ("upperdir", Some(&upper)),
        ("workdir", Some(&work)),
        ("userxattr", None),
        // Unmounting would otherwise sync the whole file system.
        ("volatile", None),
    ];
    new_filesystem("overlay", &options, HARMLESS)
}

pub(crate) fn clone_of(place: impl AsFd, restrictions: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE
        | OpenTreeFlags::AT_EMPTY_PATH;
    let mount = rustix::mount::open_tree(place, c"", flags)?;
    mounts::restrict(&mount, restrictions)?;
    Ok(mount)
}

fn make_file(entry: &Entry, bytes: &[u8], mode: u32) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file =
        File::from(rustix::fs::openat(&entry.directory, entry.name, flags, Mode::from(mode))?);
    file.write_all(bytes).map(|()| file)
}

fn make_link(entry: &Entry, to: &Path) -> io::Result<()> {
    Ok(rustix::fs::symlinkat(to, &entry.directory, entry.name)?)
}
