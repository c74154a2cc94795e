//! Asking the project's remotes what they have, so that a teammate's change to a held file is not held.

use std::process::Stdio;

use pinfold_plumbing::debug;
use pinfold_undo::Network;

use crate::Warden;
use crate::trusted_host::TrustedHost;

/// Git's own protocol has no login, and a push in it passes the gate unread.
const PROTOCOLS: &str = "https:http:ssh";
const SSH: &str = "ssh -oBatchMode=yes -oConnectTimeout=10 -oControlMaster=no";

pub struct Remotes {
    pub trusted_host: TrustedHost,
    pub warden: Warden,
}

impl Network for Remotes {
    fn tips_at(&self, url: &str) -> Vec<Vec<u8>> {
        // A run that has reached no host has fetched nothing, and may have been meant to cause no traffic.
        if !self.warden.has_reached_a_host() {
            return Vec::new();
        }
        let ask = || {
            let mut git =
                self.trusted_host.command("timeout 20 git ls-remote --heads --tags --")?;
            for (name, _) in
                std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"GIT_"))
            {
                let is_for_the_network = name.to_str().is_some_and(|it| it.starts_with("GIT_SS"));
                if !is_for_the_network {
                    git.env_remove(name);
                }
            }
            let ssh = std::env::var("GIT_SSH_COMMAND").unwrap_or_else(|_| SSH.into());
            self.trusted_host.vet(&ssh)?;
            git.env("GIT_SSH_COMMAND", ssh).env("GIT_ALLOW_PROTOCOL", PROTOCOLS);
            git.env("GIT_TERMINAL_PROMPT", "0")
                .env("GIT_ASKPASS", "")
                .env("GCM_INTERACTIVE", "never");
            git.arg(url).stdin(Stdio::null()).output()
        };
        // These name the programs that git and ssh start.
        let settings = [".gitconfig", ".config/git/config", ".ssh/config"];
        if settings
            .iter()
            .any(|file| self.trusted_host.is_writable(&self.trusted_host.home.join(file)))
        {
            return Vec::new();
        }
        let listed = ask().map(|output| output.stdout).unwrap_or_default();
        let id_in = |line: &[u8]| hex::decode(line.split(|byte| *byte == b'\t').next()?).ok();
        let tips: Vec<_> = listed
            .split(|byte| *byte == b'\n')
            .filter_map(id_in)
            .filter(|id| !id.is_empty())
            .collect();
        debug!("a remote of the project has {} branches and tags", tips.len());
        tips
    }

    fn pushed(&self, url: &str) -> Option<Vec<Vec<u8>>> {
        self.warden.commits_pushed(url)?.iter().map(|id| hex::decode(id).ok()).collect()
    }
}
