//! Measuring what the run uses, from its own `/proc`. Each dearer measure is taken only if the cheaper one is over.

use std::collections::HashMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::kernel::process::share_memory;

pub(super) struct Usage {
    /// Processes and threads.
    pub tasks: u64,
    /// An upper bound, which is exact if it is over the limit.
    pub bytes: u64,
    pub largest: Option<Process>,
}

pub(super) struct Process {
    pub pid: i32,
    pub name: String,
    pub bytes: u64,
    parent: i32,
    threads: u64,
    /// The `/proc` directory of one of its live threads.
    directory: PathBuf,
}

impl Usage {
    pub fn measure(limit: u64) -> io::Result<Self> {
        let pids = fs::read_dir("/proc")?
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
        let mut processes: Vec<_> =
            pids.filter(|pid| *pid != 1).filter_map(Process::read).collect();
        let tasks = processes.iter().map(|process| process.threads).sum();
        let resident: u64 = processes.iter().map(|process| process.bytes).sum();

        let machine = rustix::system::sysinfo();
        let mut bytes = resident + machine.sharedram * u64::from(machine.mem_unit);
        if bytes > limit {
            let files = files_in_memory(&processes)?;
            bytes = resident + files;
            if bytes > limit {
                processes.retain(|process| !share_memory(process.pid, process.parent));
                let mapped: u64 = processes.iter_mut().map(Process::measure_exactly).sum();
                // Files in memory that are also mapped count once.
                bytes = processes.iter().map(|process| process.bytes).sum::<u64>()
                    + files.saturating_sub(mapped);
            }
        }
        Ok(Self {
            tasks,
            bytes,
            largest: processes.into_iter().max_by_key(|process| process.bytes),
        })
    }
}

impl Process {
    /// `None` if it has ended meanwhile.
    fn read(pid: i32) -> Option<Self> {
        let process = Self::read_task(pid, format!("/proc/{pid}").into())?;
        if process.bytes > 0 || process.threads < 2 {
            return Some(process);
        }
        // Its first thread has ended, and only the others show its memory.
        let threads = fs::read_dir(process.directory.join("task")).ok()?;
        threads
            .filter_map(|thread| Self::read_task(pid, thread.ok()?.path()))
            .max_by_key(|thread| thread.bytes)
    }

    fn read_task(pid: i32, directory: PathBuf) -> Option<Self> {
        let stat = fs::read(directory.join("stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (name, fields) = stat.split_once('(')?.1.rsplit_once(") ")?;
        // As numbered in proc_pid_stat(5).
        let field = |number: usize| fields.split(' ').nth(number - 3)?.parse::<u64>().ok();
        let bytes = field(24)? * rustix::param::page_size() as u64;
        Some(Self {
            pid,
            name: name.to_owned(),
            bytes,
            parent: field(4)? as i32,
            threads: field(20)?,
            directory,
        })
    }

    /// Leaves out the pages that have a file on disk, and shares the rest fairly. Returns the shared memory in that.
    fn measure_exactly(&mut self) -> u64 {
        let rollup = fs::read_to_string(self.directory.join("smaps_rollup")).unwrap_or_default();
        let amount = |name: &str| {
            let value =
                rollup.lines().find_map(|line| line.strip_prefix(name)?.strip_suffix("kB"))?;
            value.trim().parse::<u64>().ok().map(|kilobytes| kilobytes << 10)
        };
        let shared = amount("Pss_Shmem:").unwrap_or(0);
        self.bytes = amount("Pss_Anon:").map_or(self.bytes, |private| private + shared);
        shared
    }
}

/// What `/tmp` and its kin, memfds and System V segments hold.
fn files_in_memory(processes: &[Process]) -> io::Result<u64> {
    let root = rustix::fs::statvfs("/")?;
    let descriptors = processes
        .iter()
        .filter_map(|process| fs::read_dir(process.directory.join("fd")).ok())
        .flatten();
    let memfds: HashMap<u64, u64> = descriptors
        .filter_map(|descriptor| Some(descriptor.ok()?.path()))
        .filter(|link| {
            fs::read_link(link)
                .is_ok_and(|name| name.as_os_str().as_encoded_bytes().starts_with(b"/memfd:"))
        })
        .filter_map(|link| fs::metadata(link).ok())
        .map(|file| (file.ino(), file.blocks() * 512))
        .collect();
    let segments = fs::read_to_string("/proc/sysvipc/shm").unwrap_or_default();
    let resident = segments
        .lines()
        .filter_map(|segment| segment.split_whitespace().nth(14)?.parse::<u64>().ok());
    Ok((root.f_blocks - root.f_bfree) * root.f_frsize
        + memfds.values().sum::<u64>()
        + resident.sum::<u64>())
}
