//! What a run sees of the file system: nothing, but for what is listed here.

mod ecryptfs;
mod file_grants;
mod gpu;
mod grants;
mod layers;
mod libraries;
mod linked_programs;
mod links;
mod private_home;
mod restrictions;
mod sockets;
mod system;
mod tool_directories;
mod toolchains;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};

pub(crate) use libraries::SEARCH_PATHS;
use pinfold_plumbing::debug;
use pinfold_policy::{Dirs, Policy};
use pinfold_sandbox::{Content, Layer, Mount};
pub(crate) use private_home::PrivateHome;
pub(crate) use restrictions::Protected;
use restrictions::Restrictions;
pub(crate) use sockets::hide_sockets;
pub(crate) use system::{is_scratch, is_the_systems, mount_system, shows};
pub(crate) use tool_directories::moves_a_cache;
pub(crate) use toolchains::locate;

use crate::environment::Reach;
use crate::location::Additions;
use crate::neighbours::{Surroundings, is_hidden};
use crate::system_packages::allows_installs;
use crate::trusted_host::TrustedHost;
use crate::{Location, RunError};
use file_grants::FileGrants;
use layers::{Choice, Slot};

/// The user's part of the view. Drop it after the sandbox, since it holds what the sandbox has mounted.
pub(crate) struct View {
    pub surroundings: Surroundings,
    /// Mounts that take access away, and so must come after all others.
    pub restrictions: Vec<Mount>,
    pub file_grants: FileGrants,
    pub protected: Protected,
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
        let protected = Protected::find(location);
        grants::check_workspace(location, &protected)?;
        grants::check_links(location, policy)?;
        let trusted_host = TrustedHost::new(location, policy);
        let mut writable = vec![workspace.clone()];
        writable.extend(grants::checked(location, &policy.writable, &protected)?);
        let granted_to_read = grants::checked(location, &policy.readable, &protected)?;
        let mut readable = granted_to_read.clone();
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
        let frame = frame_around(location, &granted, &layers);
        additions.mounts.extend(frame.map(|frame| Mount::new(frame, Content::Frame)));
        if policy.gpu.as_ref().is_some_and(|is_passed| is_passed.value) {
            additions.mounts.extend(gpu::mounts()?);
        }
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
        let surroundings = Surroundings {
            home: dirs.home.clone(),
            frame: frame.map(Into::into),
            writable,
            readable: granted_to_read,
            shown,
        };
        Ok(Self { surroundings, restrictions, file_grants, protected, _slot: slot })
    }

    /// What the run finds at a path that a variable names.
    pub fn reach(&self, path: &Path) -> Reach {
        if !path.is_absolute() {
            return Reach::Absent;
        }
        let is_in =
            |roots: &[PathBuf], path: &Path| roots.iter().any(|root| path.starts_with(root));
        let Surroundings { home, frame, writable, shown, .. } = &self.surroundings;
        match path.canonicalize() {
            Ok(real) if self.protected.holds(&real) => Reach::Hidden,
            Ok(real) if is_in(shown, &real) || shows(&real) || real == *home => Reach::Shown,
            Ok(real) if real == Path::new("/dev/null") || real == Path::new("/tmp") => Reach::Shown,
            Ok(_) => Reach::Hidden,
            Err(_) if is_in(writable, path) => Reach::Creatable,
            Err(_) if is_in(frame.as_slice(), path) => Reach::Absent,
            Err(_) if path.starts_with(home) || path.starts_with("/tmp") => Reach::Creatable,
            Err(_) => Reach::Absent,
        }
    }
}

/// Whether a run could have every path that a policy grants.
pub fn check_grants(location: &Location, policy: &Policy) -> Result<(), RunError> {
    grants::check_links(location, policy)?;
    let protected = Protected::find(location);
    [&policy.readable, &policy.writable]
        .into_iter()
        .try_for_each(|paths| grants::checked(location, paths, &protected).map(drop))
}

/// The directory above the workspace, unless the run needs to write there or has it in view already.
fn frame_around<'a>(
    location: &'a Location,
    granted: &[(&PathBuf, bool)],
    layers: &[Layer],
) -> Option<&'a Path> {
    let home = &location.dirs.home;
    let above = location.workspace.parent()?;
    let is_the_runs_own = home.starts_with(above)
        || system::makes(above)
        || above.strip_prefix(home).is_ok_and(is_hidden)
        || layers.iter().any(|layer| layer.target.starts_with(above))
        || granted
            .iter()
            .any(|(path, read_only)| !read_only && path.starts_with(above) && path.is_file());
    let is_shown = shows(above)
        || granted.iter().any(|(path, _)| above.starts_with(path))
        || layers.iter().any(|layer| above.starts_with(&layer.target));
    (!is_the_runs_own && !is_shown).then_some(above)
}
