//! The system calls that a command may not make, and the filter that refuses them and reports others.

use std::collections::BTreeMap;
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{EAFNOSUPPORT, ENOSYS, EPERM, c_long, sock_filter};

use super::{check, process};
use crate::file_calls::{When, heard};

#[derive(Clone, Copy)]
enum Refuse {
    Always(i32),
    /// If the argument at this index has any of these bits.
    WithFlags(u32, u32),
    /// If the argument at this index is one of these values.
    WithArgument(u32, &'static [u32]),
    /// Unless the first argument is one of these address families.
    OtherFamilies(&'static [u32]),
}

use Refuse::{Always, OtherFamilies, WithArgument, WithFlags};

pub const SYS_FCHMODAT2: c_long = 452;
const SYS_OPEN_TREE_ATTR: c_long = 467;
const FAMILIES: &[u32] =
    &[libc::AF_UNIX as u32, libc::AF_INET as u32, libc::AF_INET6 as u32, libc::AF_NETLINK as u32];

/// Calls that need a capability are left out: the command has none, and cannot gain any without a user namespace.
const REFUSED: &[(c_long, Refuse)] = &[
    // A new user namespace would bring capabilities, and with them most of the kernel's attack surface.
    (libc::SYS_unshare, WithFlags(0, libc::CLONE_NEWUSER as u32)),
    (libc::SYS_clone, WithFlags(0, libc::CLONE_NEWUSER as u32)),
    (libc::SYS_setns, Always(EPERM)),
    // Its flags are in memory, where a filter cannot look. On ENOSYS the C library falls back to `clone`.
    (libc::SYS_clone3, Always(ENOSYS)),
    // A clone of a mount would show what a mask covers.
    (libc::SYS_open_tree, Always(EPERM)),
    (SYS_OPEN_TREE_ATTR, Always(EPERM)),
    (libc::SYS_open_by_handle_at, Always(EPERM)),
    // The vault's key and the user's tickets may be in the kernel's keyrings.
    (libc::SYS_keyctl, Always(ENOSYS)),
    (libc::SYS_add_key, Always(ENOSYS)),
    (libc::SYS_request_key, Always(ENOSYS)),
    // Operations on a ring pass no filter.
    (libc::SYS_io_uring_setup, Always(ENOSYS)),
    // These reach past the namespaces, or mostly serve kernel exploits.
    (libc::SYS_bpf, Always(EPERM)),
    (libc::SYS_perf_event_open, Always(EPERM)),
    (libc::SYS_userfaultfd, Always(EPERM)),
    (libc::SYS_syslog, Always(EPERM)),
    // Some families, such as vsock, ignore the network namespace.
    (libc::SYS_socket, OtherFamilies(FAMILIES)),
    (libc::SYS_socketpair, OtherFamilies(FAMILIES)),
    // On the host, such a file would run with this user's rights for anyone.
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, WithFlags(1, libc::S_ISUID)),
    (libc::SYS_fchmod, WithFlags(1, libc::S_ISUID)),
    (libc::SYS_fchmodat, WithFlags(2, libc::S_ISUID)),
    (SYS_FCHMODAT2, WithFlags(2, libc::S_ISUID)),
    // Typing into a terminal.
    (libc::SYS_ioctl, WithArgument(1, &[libc::TIOCSTI as u32, libc::TIOCLINUX as u32])),
    // Init enforces the limits, and runs as the same user.
    (libc::SYS_prlimit64, WithArgument(0, &[1])),
];

#[cfg(target_arch = "x86_64")]
const ARCHITECTURE: u32 = 0xc000_003e;
#[cfg(target_arch = "aarch64")]
const ARCHITECTURE: u32 = 0xc000_00b7;
/// x32 calls share x86-64's architecture, and have this bit in their number.
const X32_BIT: u32 = 0x4000_0000;

// Offsets into `seccomp_data`.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

const ALLOW: sock_filter = statement(libc::BPF_RET, libc::SECCOMP_RET_ALLOW);

const NOTIFY: sock_filter = statement(libc::BPF_RET, libc::SECCOMP_RET_USER_NOTIF);

/// Installs the filter on this process and all that it starts. If calls that change files are to be heard, returns
/// their listener.
pub fn enforce(hears_file_calls: bool) -> io::Result<Option<OwnedFd>> {
    let mut filter = vec![load(ARCH), jump(libc::BPF_JEQ, ARCHITECTURE, 1, 0), fail(ENOSYS)];
    filter.extend([load(NUMBER), jump(libc::BPF_JGE, X32_BIT, 0, 1), fail(ENOSYS)]);
    filter.extend(search(&programs(hears_file_calls)));
    install(&mut filter, hears_file_calls)
}

/// Finds out whether the command could be given a listener.
pub fn try_listener() -> io::Result<()> {
    // SAFETY: the call takes only integers.
    let has_no_filter = unsafe { libc::prctl(libc::PR_GET_SECCOMP) } == 0;
    if has_no_filter {
        // The kernel looks at the flags before it finds that the program is missing.
        // SAFETY: it reads nothing from a null pointer.
        let tried = check(unsafe {
            libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, LISTENING, 0usize)
        });
        return match tried {
            Err(error) if error.raw_os_error() != Some(libc::EFAULT) => Err(error),
            _ => Ok(()),
        };
    }
    let (child, tried) = process::spawn_borrowing(0, || {
        rustix::thread::set_no_new_privs(true)?;
        install(&mut [ALLOW], true).map(drop)
    })?;
    rustix::process::waitpid(Some(child), rustix::process::WaitOptions::empty())?;
    tried.ok_or(io::ErrorKind::Interrupted)?
}

/// Once a call is received, only a fatal signal ends its wait.
const LISTENING: libc::c_ulong =
    libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;

fn install(filter: &mut [sock_filter], with_listener: bool) -> io::Result<Option<OwnedFd>> {
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // Older kernels would otherwise turn off speculation for the whole run, which slows it.
    let flags = libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW | if with_listener { LISTENING } else { 0 };
    // SAFETY: `program` points into `filter`, which outlives the call; the kernel copies it.
    let returned = check(unsafe {
        libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program)
    })?;
    // SAFETY: with that flag the call returns a new descriptor, which nothing else owns.
    Ok(with_listener.then(|| unsafe { OwnedFd::from_raw_fd(returned as i32) }))
}

/// For each call that is not simply allowed, the steps that decide it. Sorted by number.
fn programs(hears_file_calls: bool) -> Vec<(c_long, Vec<sock_filter>)> {
    let mut programs = BTreeMap::new();
    for (number, when) in heard().filter(|_| hears_file_calls) {
        let steps = match when {
            When::Always => vec![NOTIFY],
            When::WithFlags(index, flags) => {
                vec![load(ARGUMENTS + 8 * index), jump(libc::BPF_JSET, flags, 1, 0), ALLOW, NOTIFY]
            }
            When::WithArgument(index, values) => one_of(index, values, vec![NOTIFY], vec![ALLOW]),
        };
        programs.insert(number, steps);
    }
    for (number, refuse) in REFUSED {
        let otherwise = programs.remove(number).unwrap_or_else(|| vec![ALLOW]);
        programs.insert(*number, refusal(*refuse, otherwise));
    }
    programs.into_iter().collect()
}

/// A binary search, because the kernel runs the filter for every call number when it is installed.
fn search(programs: &[(c_long, Vec<sock_filter>)]) -> Vec<sock_filter> {
    let (test, on_match, otherwise) = match programs.split_at(programs.len() / 2) {
        (_, []) => return vec![ALLOW],
        ([], [(number, steps), ..]) => ((libc::BPF_JEQ, number), steps.clone(), vec![ALLOW]),
        (lower, upper @ [(number, _), ..]) => {
            ((libc::BPF_JGE, number), search(upper), search(lower))
        }
    };
    [vec![jump(test.0, *test.1 as u32, otherwise.len(), 0)], otherwise, on_match].concat()
}

/// Only the low half of an argument is read, which is all that the kernel uses of these.
fn one_of(
    index: u32,
    values: &[u32],
    on_match: Vec<sock_filter>,
    on_other: Vec<sock_filter>,
) -> Vec<sock_filter> {
    let to_match = |at: usize| values.len() - 1 - at + on_other.len();
    let tests = values.iter().enumerate();
    let tests = tests.map(|(at, value)| jump(libc::BPF_JEQ, *value, to_match(at), 0)).collect();
    [vec![load(ARGUMENTS + 8 * index)], tests, on_other, on_match].concat()
}

fn refusal(refuse: Refuse, otherwise: Vec<sock_filter>) -> Vec<sock_filter> {
    match refuse {
        Always(errno) => vec![fail(errno)],
        WithFlags(index, flags) => {
            let test =
                [load(ARGUMENTS + 8 * index), jump(libc::BPF_JSET, flags, 0, 1), fail(EPERM)];
            [&test, otherwise.as_slice()].concat()
        }
        WithArgument(index, values) => one_of(index, values, vec![fail(EPERM)], otherwise),
        OtherFamilies(families) => one_of(0, families, otherwise, vec![fail(EAFNOSUPPORT)]),
    }
}

const fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, offset)
}

fn fail(errno: i32) -> sock_filter {
    statement(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | errno as u32)
}

fn jump(test: u32, value: u32, if_true: usize, if_false: usize) -> sock_filter {
    sock_filter { jt: if_true as u8, jf: if_false as u8, ..statement(libc::BPF_JMP | test, value) }
}

#[test]
fn every_jump_fits_its_byte() {
    let programs = programs(true);
    assert!(search(&programs[..programs.len() / 2]).len() <= usize::from(u8::MAX));
}
