//! What a run sees of the file system: nothing, but for what is listed here.

mod ecryptfs;
mod file_grants;
mod grants;
mod layers;
mod libraries;
mod linked_programs;
mod links;
mod private_home;
mod sockets;
mod system;
mod tool_directories;
mod toolchains;

use std::ffi::OsStr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(crate) use libraries::SEARCH_PATHS;
use pinfold_plumbing::debug;
use pinfold_policy::{Action, Dirs, Origin, Policy, places};
use pinfold_sandbox::{Content, Mount};
pub(crate) use private_home::PrivateHome;
pub(crate) use sockets::hide_sockets;
pub(crate) use system::{mount_system, shows};
pub(crate) use tool_directories::moves_a_cache;
pub(crate) use toolchains::locate;

use crate::environment::Reach;
use crate::location::Additions;
use crate::system_packages::allows_installs;
use crate::trusted_host::TrustedHost;
use crate::{Location, RunError};
use file_grants::FileGrants;
use layers::{Choice, Slot};

/// The user's part of the view. Drop it after the sandbox, since it holds what the sandbox has mounted.
pub(crate) struct View {
    /// The workspace first, then what the policy lets the run write.
    pub writable: Vec<PathBuf>,
    /// Mounts that take access away, and so must come after all others.
    pub restrictions: Vec<Mount>,
    pub file_grants: FileGrants,
    home: PathBuf,
    /// The trees of the user's that are at their own paths.
    shown: Vec<PathBuf>,
    protected: Protected,
    _slot: Option<Slot>,
}

/// What an agent's profile would like in the view, besides what the policy grants.
#[derive(Default)]
pub(crate) struct ViewRequests {
    /// Resolved paths. One that could not be granted is left out.
    pub readable: Vec<PathBuf>,
    /// Directories to treat like caches: each one's place below the home directory inside, and its path on the host.
    pub overlays: Vec<(PathBuf, PathBuf)>,
    /// Mounts for places that the view leaves empty, each with the resolved path on the host that it was made from.
    pub copies: Vec<(PathBuf, Mount)>,
}

impl View {
    pub fn plan(
        location: &Location,
        policy: &Policy,
        program: &OsStr,
        view_requests: &ViewRequests,
        additions: &mut Additions,
    ) -> Result<Self, RunError> {
        let Location { dirs, workspace, .. } = location;
        let protected = Protected::find(dirs);
        grants::check_workspace(location, &protected)?;
        grants::check_links(location, policy)?;
        let trusted_host = TrustedHost::new(location, policy);
        let mut writable = vec![workspace.clone()];
        writable.extend(grants::checked(location, &policy.writable, &protected)?);
        let mut readable = grants::checked(location, &policy.readable, &protected)?;
        let tools = toolchains::find(location, program, &trusted_host, additions);
        let linked = system::linked(&trusted_host);
        let elsewhere = linked.iter().map(|(_, real)| real).filter(|real| !shows(real));
        let is_fit = |path: &&PathBuf| {
            let objection = grants::objection(path, location, &protected);
            objection.inspect(|why| debug!("not showing {}: {why}", path.display())).is_none()
        };
        let libraries: Vec<_> = tools.libraries.iter().filter(is_fit).collect();
        let mut choice = Choice { location, trusted_host: &trusted_host, layers: Vec::new() };
        for path in tools.paths.iter().filter(is_fit) {
            let takes_installs = allows_installs(policy) && tools.takes_installs(path, &dirs.home);
            if !takes_installs || !choice.add(path, path, true) {
                readable.extend((!shows(path)).then(|| path.clone()));
            }
        }
        readable.extend(elsewhere.chain(&view_requests.readable).filter(is_fit).cloned());
        readable.extend(libraries.iter().copied().cloned());
        for (usual, cache) in tools.caches.iter().filter(|(_, cache)| is_fit(&cache)) {
            choice.add(cache, &dirs.home.join(usual), false);
        }
        let mut of_another_user = Vec::new();
        for (usual, source) in &view_requests.overlays {
            let target = dirs.home.join(usual);
            if !trusted_host.is_in_a_root(&target) && !choice.add(source, &target, false) {
                let content = Content::Host { source: source.clone(), writable: false };
                of_another_user.push(Mount::new(target, content));
            }
        }
        let layers = choice.layers;
        readable
            .retain(|path| !layers.iter().any(|it| it.is_needed && path.starts_with(&it.source)));

        let private_home = PrivateHome::open(location)?;
        additions.mounts.push(Mount::new(&dirs.home, Content::Private(private_home.path.clone())));
        additions.set("HOME", &dirs.home);

        // Sorted, a tree comes before whatever is inside it, and a writable path before the same one read-only.
        let mut granted: Vec<_> = (writable.iter().map(|path| (path, false)))
            .chain(readable.iter().map(|p| (p, true)))
            .collect();
        granted.sort();
        let mut file_grants = FileGrants::new(private_home);
        let mut mounted: Vec<(&PathBuf, bool)> = Vec::new();
        for (path, read_only) in granted {
            match mounted.iter().rfind(|(above, _)| path.starts_with(above)) {
                Some((_, above_is_read_only)) if read_only || !above_is_read_only => continue,
                None if let Ok(relative) = path.strip_prefix(&dirs.home)
                    && !read_only
                    && path.is_file() =>
                {
                    additions.mounts.push(file_grants.add(path, relative)?);
                }
                _ if read_only => additions.mounts.push(Mount::read_only(path)),
                _ => additions.mounts.push(Mount::writable(path)),
            }
            mounted.push((path, read_only));
        }
        additions.mounts.extend(of_another_user);
        let mut shown: Vec<_> = mounted.into_iter().map(|(path, _)| path.clone()).collect();
        let in_place = layers.iter().filter(|layer| layer.source == layer.target);
        shown.extend(in_place.map(|layer| layer.target.clone()));
        let targets = additions.mounts.iter().map(|mount| &mount.target);
        let planned: Vec<_> = targets.chain(layers.iter().map(|it| &it.target)).cloned().collect();
        let mut slot = None;
        if !layers.is_empty() {
            let (taken, mount) = Slot::take(location, layers)?;
            additions.mounts.push(mount);
            slot = Some(taken);
        }

        let is_mounted = |path: &Path| shown.iter().any(|root| path.starts_with(root));
        let is_shown =
            |path: &Path| is_mounted(path) || (shows(path) && !path.starts_with(&dirs.home));
        for (source, copy) in &view_requests.copies {
            if is_fit(&source) && !is_shown(&copy.target) {
                additions.mounts.push(copy.clone());
            }
        }
        // Scripts name their interpreters by the path that the user knows, and Homebrew's programs by `/home`.
        let homes = std::env::var_os("HOME").map(PathBuf::from).filter(|home| *home != dirs.home);
        let homes = homes.into_iter().chain(["/home".into()]);
        let mut spelled = tools.spelled;
        spelled.extend(homes.filter(|home| !trusted_host.is_writable(home)));
        spelled.extend(linked.iter().map(|(path, _)| path.clone()));
        additions.mounts.extend(links::recreate(&spelled, &dirs.home, is_shown, &planned));

        let mut restrictions = Restrictions { writable: &writable, mounts: Vec::new() };
        if rustix::process::geteuid().is_root() {
            // What stands in for a part of `/etc` is kept as `/etc` is.
            let of_etc =
                linked.iter().filter(|(path, real)| path.starts_with("/etc") && is_mounted(real));
            for (_, real) in of_etc {
                let private = pinfold_sandbox::hide_private(real);
                restrictions
                    .mounts
                    .extend(private.map_err(RunError::system("list what /etc links to"))?);
            }
        }
        let is_granted = |path: &Path| policy.readable.iter().any(|it| path.starts_with(&it.value));
        for library in libraries.into_iter().filter(|library| !is_granted(library)) {
            let secrets = libraries::hide_secrets(library).into_iter();
            restrictions.mounts.extend(secrets.filter(|it| !trusted_host.is_in_a_root(&it.target)));
        }
        restrictions.apply_policy(location, policy)?;
        for own in [&dirs.config, &dirs.data] {
            // A run that could create Pinfold's directories could write the next run's policy.
            if writable.iter().any(|root| own.starts_with(root)) {
                Dirs::create(own).map_err(RunError::state(own))?;
            }
        }
        for path in protected.0.iter().filter(|path| is_shown(path)) {
            restrictions.add(Mount::hidden(path))?;
        }
        let restrictions = restrictions.mounts;
        let home = dirs.home.clone();
        Ok(Self { restrictions, writable, file_grants, home, shown, protected, _slot: slot })
    }

    /// What the run finds at a path that a variable names.
    pub fn reach(&self, path: &Path) -> Reach {
        if !path.is_absolute() {
            return Reach::Absent;
        }
        let is_in =
            |roots: &[PathBuf], path: &Path| roots.iter().any(|root| path.starts_with(root));
        match path.canonicalize() {
            Ok(real) if self.protected.holds(&real) => Reach::Hidden,
            Ok(real) if is_in(&self.shown, &real) || shows(&real) || real == self.home => {
                Reach::Shown
            }
            Ok(real) if real == Path::new("/dev/null") || real == Path::new("/tmp") => Reach::Shown,
            Ok(_) => Reach::Hidden,
            Err(_) if path.starts_with(&self.home) || path.starts_with("/tmp") => Reach::Creatable,
            Err(_) if is_in(&self.writable, path) => Reach::Creatable,
            Err(_) => Reach::Absent,
        }
    }
}

/// Whether a run could have every path that a policy grants.
pub fn check_grants(location: &Location, policy: &Policy) -> Result<(), RunError> {
    grants::check_links(location, policy)?;
    let protected = Protected::find(&location.dirs);
    [&policy.readable, &policy.writable]
        .into_iter()
        .try_for_each(|paths| grants::checked(location, paths, &protected).map(drop))
}

/// Credential files that exist, and Pinfold's own directories, with links resolved.
struct Protected(Vec<PathBuf>);

impl Protected {
    fn find(dirs: &Dirs) -> Self {
        let candidates = places::HOME_CREDENTIALS.iter().map(|name| dirs.home.join(name));
        let credentials = candidates.filter_map(|path| match fs::symlink_metadata(&path) {
            Ok(_) => fs::canonicalize(path).ok(),
            Err(error) => {
                is_shut_out(&error).then(|| places::resolve(&path, &dirs.home, &dirs.home))
            }
        });
        let mut paths: Vec<_> =
            credentials.chain([dirs.config.clone(), dirs.data.clone()]).collect();
        paths.dedup();
        Self(paths)
    }

    fn holds(&self, path: &Path) -> bool {
        self.0.iter().any(|protected| path.starts_with(protected))
    }
}

struct Restrictions<'a> {
    writable: &'a [PathBuf],
    mounts: Vec<Mount>,
}

impl Restrictions<'_> {
    fn apply_policy(&mut self, location: &Location, policy: &Policy) -> Result<(), RunError> {
        let read_only = |path| Mount::new(path, Content::Pinned { writable: false });
        for denied in policy.denied_trees(Action::FsWrite) {
            let inner_roots = self.writable.iter().filter(|root| root.starts_with(&denied.value));
            self.mounts.extend(inner_roots.cloned().map(read_only));
            if self.root_of(&denied.value).is_some() {
                if !denied.value.exists() {
                    return Err(RunError::Unprotectable {
                        path: denied.value,
                        origin: denied.origin,
                    });
                }
                self.add(read_only(denied.value))?;
            }
        }
        // The user's own policy files can be in the workspace. The repository's is held for review instead.
        for layer in policy
            .layers
            .iter()
            .filter(|layer| layer.authority == pinfold_policy::Authority::Overlay)
        {
            if let Origin::File(file) = &layer.origin
                && let Ok(file) = fs::canonicalize(file)
                && self.root_of(&file).is_some()
            {
                self.add(read_only(file).optional())?;
            }
        }
        for hidden in policy.hidden.iter().cloned().chain(policy.denied_trees(Action::FsRead)) {
            if location.workspace.starts_with(&hidden.value) {
                let why = "the policy hides it";
                return Err(RunError::Workspace { path: location.workspace.clone(), why });
            }
            // Paths that are granted inside a hidden tree go with it.
            self.add(Mount::hidden(hidden.value))?;
        }
        Ok(())
    }

    /// Pins the directories above the target too. Renaming one would carry the file out from under the next run's mount.
    fn add(&mut self, mount: Mount) -> Result<(), RunError> {
        if let Some(root) = self.root_of(&mount.target)
            && is_there(&mount.target)?
        {
            let mut between: Vec<_> =
                mount.target.ancestors().skip(1).take_while(|above| *above != root).collect();
            between.retain(|above| !self.mounts.iter().any(|earlier| earlier.target == *above));
            let pins = between
                .into_iter()
                .rev()
                .map(|above| Mount::new(above, Content::Pinned { writable: true }).optional());
            self.mounts.extend(pins);
        }
        self.mounts.push(mount);
        Ok(())
    }

    /// The writable tree that a path is strictly inside.
    fn root_of(&self, path: &Path) -> Option<PathBuf> {
        self.writable.iter().filter(|root| path.starts_with(root) && path != *root).min().cloned()
    }
}

fn is_shut_out(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::PermissionDenied
}

/// One run can shut a directory of the user's so that what is in it seems absent, and the next can open it again.
fn is_there(path: &Path) -> Result<bool, RunError> {
    match fs::metadata(path) {
        Err(error) if is_shut_out(&error) => {
            let nearest =
                path.ancestors().find_map(|above| Some((above, fs::metadata(above).ok()?)));
            let own =
                nearest.filter(|(_, found)| found.uid() == rustix::process::geteuid().as_raw());
            own.map_or(Ok(false), |(shut, _)| {
                Err(RunError::Shut { path: path.into(), directory: shut.into() })
            })
        }
        found => Ok(found.is_ok()),
    }
}
