//! Grants in sudoers, each of one exact command.

use std::path::Path;

use super::accounts::{USER, user};
use super::definition::{Family, action, family, protected, read};
use super::parameter::{COMMAND, LABEL, Parameter, YES_NO, preset, required};
use crate::Risk::High;
use crate::locks::Locks;
use crate::machine::files::{self, Access};
use crate::plan::{Plan, Planned};

const NAME: Parameter = required("name", LABEL);
const GRANT_FILE: &str = "/etc/sudoers.d/pinfold-{name}";
/// Programs that run whatever they are told, or let their user do so. The person who approves judges the rest.
const SHELLS: &[&str] = &[
    "ash",
    "awk",
    "bash",
    "busybox",
    "chroot",
    "csh",
    "dash",
    "docker",
    "ed",
    "emacs",
    "env",
    "find",
    "fish",
    "gawk",
    "gdb",
    "ksh",
    "less",
    "lua",
    "make",
    "man",
    "mawk",
    "more",
    "nano",
    "nice",
    "node",
    "nohup",
    "nsenter",
    "nvim",
    "perl",
    "php",
    "pinfold",
    "pinfold-admind",
    "pkexec",
    "podman",
    "python",
    "ruby",
    "runuser",
    "screen",
    "script",
    "setpriv",
    "setsid",
    "sh",
    "su",
    "sudo",
    "systemd-run",
    "tcsh",
    "timeout",
    "tmux",
    "unshare",
    "vi",
    "vim",
    "visudo",
    "xargs",
    "zsh",
];

#[rustfmt::skip]
pub const SUDO: Family = family("sudo", Locks::ACCOUNTS, &[
    read("sudo.list", "Show what a user may run with sudo", &[USER], "sudo --list --other-user={user}"),
    action("sudo.grant", High, "Let a user run one exact command as root",
        &[NAME, USER, required("command", COMMAND), preset("password", YES_NO, "yes")], grant),
    action("sudo.revoke", High, "Remove a grant that sudo.grant made", &[NAME], |p| match p.write(p.text(GRANT_FILE), "")? {
        true => Ok(()),
        false => p.unfit("sudo.grant has made no grant named {name}"),
    }),
]);

/// Refuses a `command` that would amount to a root shell for someone.
pub fn check_root_command(p: &Plan) -> Planned {
    let command = p.get("command");
    let program = Path::new(command.split(' ').next().unwrap_or_default());
    if !program.is_file() {
        return p.unfit("the program of `{command}` does not exist");
    }
    if !files::only_root_controls(program) {
        return protected(
            "root",
            "a user could replace that program; put it where only root can write",
        );
    }
    let is_shell = |path: &Path| {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        SHELLS.contains(
            &name
                .split('.')
                .next()
                .unwrap_or_default()
                .trim_end_matches(|c: char| c.is_ascii_digit()),
        )
    };
    if is_shell(program) || is_shell(&files::resolved(program)) {
        return protected("root", "that program runs other programs, so it would be a root shell");
    }
    Ok(())
}

fn grant(p: &mut Plan) -> Planned {
    user(p)?;
    check_root_command(p)?;
    // sudoers reads a name in capitals as an alias, and `ALL` as everyone.
    if !p.get("user").contains(|c: char| c.is_ascii_lowercase()) {
        return p.unfit("sudoers would take {user} for an alias");
    }
    let command = p.get("command").replace(':', "\\:").replace(',', "\\,").replace('=', "\\=");
    // With no arguments after it, sudoers would allow any.
    p.set("command", if command.contains(' ') { command } else { command + " \"\"" });
    p.set("tag", if p.get("password") == "yes" { "PASSWD" } else { "NOPASSWD" });
    let rule = p.text("{user} ALL=(root) {tag}: {command}\n");
    p.look_with("visudo --check --quiet --file=-", &rule)?;
    p.warn("Make sure that the program has no way to start another, such as a pager or an editor.");
    p.write_as(files::resolved(p.text(GRANT_FILE)), &rule, Access::root(0o440)).map(drop)
}
