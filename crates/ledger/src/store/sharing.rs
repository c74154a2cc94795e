//! A ledger that several machines can open, as in a home directory on NFS.
//!
//! The write-ahead log has its index in shared memory, which two machines do not share, so each would write over the
//! other's events. Such a ledger has a rollback journal, which needs only the file system's locks.

use std::path::Path;
use std::time::Duration;

use pinfold_plumbing::debug;
use rusqlite::{Connection, ErrorCode, OpenFlags};

use super::wait_for_lock;
use crate::error::Fault;

/// How often to look for what another machine wrote, of which the kernel tells nothing.
pub(crate) const LOOK_AGAIN: Duration = Duration::from_millis(500);

/// The magic numbers of file systems that other machines may have mounted too.
const NETWORKED: &[(u32, &str)] = &[
    (0x0000_6969, "NFS"),
    (0xff53_4d42, "CIFS"),
    (0xfe53_4d42, "SMB"),
    (0x0102_1997, "9p"),
    (0x00c3_6400, "Ceph"),
    (0x5346_414f, "OpenAFS"),
    (0x6b41_4653, "AFS"),
    (0x0bd0_0bd0, "Lustre"),
    (0x4750_4653, "GPFS"),
    (0x1983_0326, "BeeGFS"),
    (0x6573_5546, "FUSE"),
];

/// Moves a database on such a file system to a rollback journal. That lasts, so its server keeps to it too.
pub(super) fn prepare(database: &Path, flags: OpenFlags) -> Result<(), Fault> {
    let magic = rustix::fs::statfs(database).map_err(std::io::Error::from)?.f_type as u32;
    let Some((_, name)) = NETWORKED.iter().find(|(known, _)| *known == magic) else {
        return Ok(());
    };
    debug!("the ledger is on {name}, so it has a rollback journal");
    let mut attempts = 0;
    loop {
        // In this locking mode, what is left in a write-ahead log is read with no shared memory.
        let changed = Connection::open_with_flags(database, flags).and_then(|db| {
            db.busy_timeout(Duration::ZERO)?;
            db.execute_batch("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=DELETE")
        });
        match changed {
            Err(error)
                if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy)
                    && wait_for_lock(attempts) =>
            {
                attempts += 1;
            }
            changed => return Ok(changed?),
        }
    }
}

pub(super) fn is_shared(db: &Connection) -> rusqlite::Result<bool> {
    db.query_row("PRAGMA journal_mode", [], |row| Ok(row.get::<_, String>(0)? != "wal"))
}
