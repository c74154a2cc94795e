//! What the file view is made of.

use std::ffi::OsString;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

/// One step in building the view. Later steps cover earlier ones.
///
/// No link is followed in any path here. A missing target is created only in the sandbox's own root and in a
/// [`Content::Private`] directory, never in a real tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    #[serde(with = "raw_path")]
    pub target: PathBuf,
    pub content: Content,
    /// Skip this step if its source or target is missing or out of the user's reach,
    /// or if it is an overlay that the file systems cannot support, which is then reported.
    pub optional: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    /// A file or tree of the host. Only before the launch.
    Host {
        #[serde(with = "raw_path")]
        source: PathBuf,
        writable: bool,
    },
    /// A writable directory of the host that belongs to the sandbox. Only before the launch.
    Private(#[serde(with = "raw_path")] PathBuf),
    /// The host's `lower`, with changes going to `upper`. It is mounted `volatile`. Only before the launch.
    Overlay {
        #[serde(with = "raw_path")]
        lower: PathBuf,
        #[serde(with = "raw_path")]
        upper: PathBuf,
        #[serde(with = "raw_path")]
        work: PathBuf,
    },
    /// Directories of the host, with changes kept apart. The target is the home directory. Only before the launch.
    Layers(Layers),
    /// A read-only tree, with the files of another directory of the view added to it. It uncovers nothing.
    Merged {
        #[serde(with = "raw_path")]
        source: PathBuf,
        /// Paths at and beneath which nothing is added or replaced.
        except: Vec<OsString>,
    },
    /// The host's device of this name. Only before the launch.
    Device,
    /// An empty directory that the command cannot change, for later steps to fill. A view has at most one. Only before
    /// the launch.
    Frame,
    /// An empty, writable directory in memory. Only before the launch.
    Scratch,
    /// A file in memory. If its mode has a write bit, it can be changed wherever its directory can.
    File {
        #[serde(with = "serde_bytes")]
        bytes: Vec<u8>,
        mode: u32,
    },
    /// A read-only copy of the file that the view has there, with bytes written at these offsets. It ends with the
    /// last of them. For a large file this is much cheaper than sending it all. Made again at one place, it is
    /// the first copy, since the offsets are those of the first file.
    Amended(Vec<(u64, serde_bytes::ByteBuf)>),
    /// A symbolic link, which can cover a file.
    Link(#[serde(with = "raw_path")] PathBuf),
    /// An empty directory over a directory, and an unreadable file over anything else.
    Hidden,
    /// What the view has there already, as a mount point: it can then be neither renamed nor removed.
    Pinned { writable: bool },
    /// What the view has at this other path.
    Again(#[serde(with = "raw_path")] PathBuf),
    /// A read-only directory, entry by entry, so that later steps can add entries to it.
    Unfolded,
    /// A directory of the host that is not shown, but whose files a stacked file system opens in the command's name.
    /// Landlock lets it. Only before the launch.
    Underlay,
}

/// The overlays of [`Content::Layers`]. They are mounted `volatile`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layers {
    /// Has a directory for each layer: see [`changes_to`](Self::changes_to).
    #[serde(with = "raw_path")]
    pub changes: PathBuf,
    /// An empty directory for the kernel, on the same file system.
    #[serde(with = "raw_path")]
    pub work: PathBuf,
    /// No layer lies inside another.
    pub all: Vec<Layer>,
}

/// One directory of the host that a run can change for itself.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layer {
    #[serde(with = "raw_path")]
    pub source: PathBuf,
    #[serde(with = "raw_path")]
    pub target: PathBuf,
    /// The path of another run's changes, which lie between the host's files and this run's.
    pub below: Option<OsString>,
    /// Whether to show it read-only if it cannot be overlaid.
    pub is_needed: bool,
}

impl Layers {
    /// Where the changes to a directory of the host go.
    pub fn changes_to(&self, source: &Path) -> PathBuf {
        self.changes.join(source.strip_prefix("/").unwrap_or(source))
    }
}

impl Mount {
    pub fn new(target: impl Into<PathBuf>, content: Content) -> Self {
        Self { target: target.into(), content, optional: false }
    }

    /// The host's path, at the same place.
    pub fn read_only(path: impl Into<PathBuf>) -> Self {
        let source = path.into();
        Self::new(source.clone(), Content::Host { source, writable: false })
    }

    /// The host's path, at the same place.
    pub fn writable(path: impl Into<PathBuf>) -> Self {
        let source = path.into();
        Self::new(source.clone(), Content::Host { source, writable: true })
    }

    /// A read-only file.
    pub fn file(target: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(target, Content::File { bytes: bytes.into(), mode: 0o444 })
    }

    pub fn amended(target: impl Into<PathBuf>, changes: Vec<(u64, Vec<u8>)>) -> Self {
        Self::new(
            target,
            Content::Amended(changes.into_iter().map(|(at, bytes)| (at, bytes.into())).collect()),
        )
    }

    pub fn hidden(target: impl Into<PathBuf>) -> Self {
        Self::new(target, Content::Hidden).optional()
    }

    #[must_use]
    pub fn optional(self) -> Self {
        Self { optional: true, ..self }
    }
}

/// For the debug log, so it shows no file's content.
impl fmt::Display for Mount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let access = |writable: &bool| if *writable { "writable" } else { "read-only" };
        write!(f, "{} (", self.target.display())?;
        match &self.content {
            Content::Host { source, writable } if *source == self.target => {
                write!(f, "the host's, {}", access(writable))
            }
            Content::Host { source, writable } => {
                write!(f, "{}, {}", source.display(), access(writable))
            }
            Content::Private(source) => write!(f, "private, kept in {}", source.display()),
            Content::Overlay { lower, .. } => write!(f, "an overlay on {}", lower.display()),
            Content::Layers(layers) => write!(f, "{} overlays", layers.all.len()),
            Content::Merged { source, .. } => write!(f, "with the files of {}", source.display()),
            Content::Device => write!(f, "the host's device"),
            Content::Frame => write!(f, "empty but for what is mounted in it"),
            Content::Scratch => write!(f, "scratch space"),
            Content::File { .. } => write!(f, "a file made for the run"),
            Content::Amended(_) => write!(f, "an amended copy"),
            Content::Link(to) => write!(f, "a link to {}", to.display()),
            Content::Hidden => write!(f, "hidden"),
            Content::Pinned { writable } => write!(f, "pinned, {}", access(writable)),
            Content::Again(source) => write!(f, "the same as {}", source.display()),
            Content::Unfolded => write!(f, "unfolded"),
            Content::Underlay => write!(f, "not shown, but under what is"),
        }?;
        write!(f, ")")
    }
}

/// Serde's own form for a path fails on names that are not UTF-8.
pub(crate) mod raw_path {
    use std::ffi::OsString;
    use std::path::{Path, PathBuf};

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        path.as_os_str().serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<PathBuf, D::Error> {
        OsString::deserialize(deserializer).map(PathBuf::from)
    }
}
