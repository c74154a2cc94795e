//! Which program in the run has made a connection. A program chooses its own name, so no verdict rests on it.

use std::fs;
use std::path::Path;

use tokio::net::TcpStream;

use super::Namespace;
use super::ports::Ports;

const LONGEST_NAME: usize = 32;

/// A connection's end inside the run.
#[derive(Clone, Copy, Default)]
pub(crate) struct Caller {
    own_port: u16,
    dialled_port: u16,
}

/// A process in the run.
pub struct Program {
    /// What it calls itself, such as `npm`.
    pub name: String,
    /// The name of the file that it runs, such as `node`.
    pub executable: String,
}

impl Caller {
    pub(crate) fn of(client: &TcpStream) -> Self {
        Self {
            own_port: client.peer_addr().map_or(0, |address| address.port()),
            dialled_port: client.local_addr().map_or(0, |address| address.port()),
        }
    }

    /// It reads `/proc`, so it is only for a connection that would be asked about.
    pub(crate) fn program(self, namespace: &dyn Namespace) -> Option<Program> {
        let inode = Ports::inside(namespace).ok()?.inode_of(self.own_port, self.dialled_port)?;
        let socket = format!("socket:[{inode}]");
        let outside = fs::read_link("/proc/self/ns/net").ok()?;
        let is_inside =
            |process: &Path| fs::read_link(process.join("ns/net")).is_ok_and(|it| it != outside);
        let holds_socket = |process: &Path| {
            let mut open = fs::read_dir(process.join("fd")).into_iter().flatten().flatten();
            open.any(|fd| fs::read_link(fd.path()).is_ok_and(|it| it.as_os_str() == &*socket))
        };
        let mut processes = fs::read_dir("/proc").ok()?.flatten().map(|entry| entry.path());
        let process = processes.find(|it| is_inside(it) && holds_socket(it))?;
        let executable = fs::read_link(process.join("exe")).ok()?;
        let executable = first_word(&executable.file_name()?.to_string_lossy());
        let name = match first_word(&fs::read_to_string(process.join("comm")).ok()?) {
            name if name.starts_with("git-remote-") => "git".into(),
            // Node names its first thread.
            name if name.is_empty() || name.ends_with("MainThread") => executable.clone(),
            name => name,
        };
        Some(Program { name, executable })
    }
}

/// No more than a name, since it stands among Pinfold's own words.
fn first_word(text: &str) -> String {
    let is_plain = |c: &char| c.is_ascii_alphanumeric() || "._+-".contains(*c);
    text.chars().take_while(is_plain).take(LONGEST_NAME).collect()
}
