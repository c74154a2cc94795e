//! Every action that the daemon can take. The tables are constants, so they cost nothing until they are read.

mod accounts;
mod apt;
mod definition;
mod dns;
mod firewall;
mod invocation;
mod logs;
mod network;
mod packages;
mod parameter;
mod services;
mod ssh;
mod storage;
mod sudo;
mod system;
mod timers;
mod undo;

pub use definition::{Action, Family};
pub use invocation::{Invocation, effect};
pub use parameter::Parameter;

/// The whole catalogue.
pub static FAMILIES: &[Family] = &[
    services::SERVICES,
    timers::TIMERS,
    logs::LOGS,
    packages::PACKAGES,
    accounts::ACCOUNTS,
    ssh::KEYS,
    ssh::SERVER,
    sudo::SUDO,
    firewall::FIREWALL,
    firewall::BANS,
    network::NETWORK,
    dns::DNS,
    network::SYSCTL,
    storage::STORAGE,
    system::SYSTEM,
    system::PROCESSES,
    system::REBOOT,
    undo::UNDO,
];

/// Those of every family.
pub fn actions() -> impl Iterator<Item = &'static Action> {
    FAMILIES.iter().flat_map(|family| family.actions)
}
