//! The user's own settings for git and the package managers, carried inside without their tokens.
//!
//! Each file is written anew from what was understood of it, so a token in a comment stays behind too.

mod bundler;
mod cargo;
mod carrier;
mod composer;
mod files;
pub(super) mod git;
mod go;
mod maven;
mod netrc;
mod npm;
mod nuget;
pub(super) mod pnpm;
mod python;
mod records;
mod system_sources;
mod toml;
mod xml;

pub(super) use carrier::{Carrier, host_of};

/// Where the files go that have no usual place inside.
pub(super) const DIRECTORY: &str = "/run/pinfold/settings";

pub(super) fn carry_package_managers(carrier: &mut Carrier) {
    npm::carry(carrier);
    python::carry_pip(carrier);
    python::carry_uv(carrier);
    cargo::carry(carrier);
    go::carry(carrier);
    maven::carry(carrier);
    nuget::carry(carrier);
    bundler::carry(carrier);
    composer::carry(carrier);
    files::carry(carrier);
    // Only the logins for the registries found above come along.
    netrc::carry(carrier);
    system_sources::carry(carrier);
}

/// Replaces each `${NAME}` that `lookup` knows.
fn expand_variables<'a>(text: &str, lookup: impl Fn(&str) -> Option<&'a str>) -> String {
    let mut pieces = text.split("${");
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        match piece.split_once('}').and_then(|(name, rest)| Some([lookup(name)?, rest])) {
            Some(parts) => expanded.extend(parts),
            None => expanded.extend(["${", piece]),
        }
    }
    expanded
}
