//! pnpm's settings. A project records the path of its store, and pnpm refuses to go on with another.
//!
//! Left alone, pnpm would choose a store inside the project, since a run has the project on a mount of its own.

use std::path::PathBuf;

use pinfold_policy::Dirs;
use pinfold_sandbox::{Content, Mount};

use super::{Carrier, npm};
use crate::{Location, view};

pub(in crate::credentials) fn carry(carrier: &mut Carrier, location: &Location) {
    let settings = carrier.read(&carrier.config_home().join("pnpm/rc"), npm::file);
    let is_used = settings.is_some()
        || location.workspace.join("package.json").exists()
        || view::locate("pnpm".as_ref()).is_some();
    if !is_used {
        return;
    }
    let trusted_host = carrier.trusted_host;
    let named = carrier.pnpm_store.take().or_else(|| beside_the_project(location));
    let is_in_view = named.is_none() && usual_store(carrier).parent().is_some_and(|it| it.exists());
    let store = named.unwrap_or_else(|| usual_store(carrier));
    if !is_in_view && !store.starts_with(&trusted_host.home) && !trusted_host.is_writable(&store) {
        let own = location.private().join("caches/pnpm-store");
        if Dirs::create(&own).is_ok() {
            carrier.additions.mounts.push(Mount::new(&store, Content::Private(own)).optional());
        }
    }
    let text = format!("{}store-dir={}\n", settings.unwrap_or_default(), store.display());
    carrier.place(trusted_host.home.join(".config/pnpm/rc"), text);
    // pnpm 11 reads this instead.
    carrier.additions.set("pnpm_config_store_dir", store);
}

/// pnpm keeps a store at the top of each other disk that has projects.
fn beside_the_project(location: &Location) -> Option<PathBuf> {
    let above = location.workspace.ancestors().skip(1);
    above.map(|directory| directory.join(".pnpm-store")).find(|store| store.is_dir())
}

fn usual_store(carrier: &Carrier) -> PathBuf {
    match carrier.variable("PNPM_HOME") {
        Some(home) => carrier.trusted_host.expand(home).join("store"),
        None => carrier.path("XDG_DATA_HOME", ".local/share").join("pnpm/store"),
    }
}
