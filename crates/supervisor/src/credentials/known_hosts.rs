//! The default registries and the project's own remotes, as the gate sees them.

use std::sync::Arc;

use pinfold_gate::{Program, RegistryPart};
use pinfold_policy::Host;

use super::git::Git;
use super::registries::Registries;

pub(super) struct KnownHosts {
    pub registries: Registries,
    pub git: Arc<Git>,
}

impl pinfold_gate::KnownHosts for KnownHosts {
    fn registry_at(&self, host: &Host, port: u16) -> Option<RegistryPart> {
        self.registries.part_at(host, port)
    }

    fn learn(&self, host: &Host, port: u16, program: Option<&Program>) {
        if let Some(program) = program {
            self.registries.learn(host, port, &program.executable);
        }
    }

    fn note_download(&self, host: &Host, port: u16, path: &str) {
        self.registries.note_download(host, port, path);
    }

    fn has_remote_at(&self, host: &Host, port: u16) -> bool {
        self.git.own_remotes.has_web_server(host, port)
    }

    fn is_remote(&self, host: &Host, port: u16, path: &str) -> bool {
        self.git.own_remotes.has_web(host, port, path)
    }
}
