//! Directories of the host whose changes are kept apart.
//!
//! An overlay takes about twenty times as long to mount as a directory of one takes to bind. So the directories in
//! the home share one overlay of all of it, which is never in the view itself.

use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;

use pinfold_plumbing::debug;
use rustix::fs::CWD;
use rustix::mount::MoveMountFlags;

use super::{View, clone_of, overlay};
use crate::error::During;
use crate::init::read_only::unmount;
use crate::init::targets::open_handle;
use crate::kernel::mounts::INERT;
use crate::{Layer, Layers, Stage};

impl View {
    /// A layer that cannot be mounted is reported, and does not stop the run.
    pub(super) fn place_layers(&mut self, home: &Path, layers: &Layers) -> io::Result<()> {
        let (sharing, apart): (Vec<_>, Vec<_>) = (layers.all.iter().enumerate())
            .partition(|(_, layer)| layer.source.starts_with(home) && layer.below.is_none());
        self.place_apart(layers, &apart);
        if sharing.is_empty() {
            return Ok(());
        }
        match whole_home(home, layers) {
            Ok(whole) => {
                for (_, layer) in sharing {
                    let part = open_handle(&whole, layer.source.strip_prefix(home).unwrap_or(home));
                    let mount = part.map_err(Into::into).and_then(|part| clone_of(part, INERT));
                    self.show_layer(layer, mount);
                }
                unmount(&whole)
            }
            // The kernel refuses a directory that has another file system mounted in it.
            Err(error) => {
                debug!("mounting an overlay for each directory in {}: {error}", home.display());
                self.place_apart(layers, &sharing);
                Ok(())
            }
        }
    }

    fn place_apart(&mut self, layers: &Layers, numbered: &[(usize, &Layer)]) {
        for (number, layer) in numbered {
            let work = layers.work.join(number.to_string());
            let lower: Vec<_> = layer.below.iter().map(Path::new).chain([&*layer.source]).collect();
            let mount = std::fs::create_dir_all(&work)
                .and_then(|()| overlay(&lower, &layers.changes_to(&layer.source), &work));
            self.show_layer(layer, mount);
        }
    }

    fn show_layer(&mut self, layer: &Layer, mount: io::Result<OwnedFd>) {
        let Layer { source, target, .. } = layer;
        self.writable.push(target.clone());
        let shown = mount.and_then(|mount| self.attach_writable(&mount, target));
        match shown.during(Stage::Mount, format_args!("put {} in the sandbox", target.display())) {
            Ok(()) => debug!("mounted {} (an overlay on {})", target.display(), source.display()),
            Err(error) => {
                self.missing_overlays.push(error);
                if layer.is_needed {
                    let _ = self.add(&crate::Mount::read_only(source));
                }
            }
        }
    }
}

/// Mounted in the host's tree, since older kernels bind nothing from a mount that is attached nowhere.
fn whole_home(home: &Path, layers: &Layers) -> io::Result<OwnedFd> {
    let mount = overlay(&[home], &layers.changes_to(home), &layers.work)?;
    let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_EMPTY_PATH;
    rustix::mount::move_mount(&mount, c"", open_handle(CWD, &layers.work)?, c"", flags)?;
    Ok(mount)
}
