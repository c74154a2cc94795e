//! Users, groups and the rules for passwords. No action sets a password, since a preview would have to show it.

use std::path::Path;

use super::definition::{Family, action, family, protected, read};
use super::parameter::{ACCOUNT, Kind, PATH, Parameter, optional, preset, required};
use crate::Risk::{High, Medium};
use crate::locks::Locks;
use crate::machine::accounts::{self, Group, User};
use crate::plan::{Plan, Planned, Step, lines};
use crate::{Error, Role};

pub const USER: Parameter = required("user", ACCOUNT);
const GROUP: Parameter = required("group", ACCOUNT);
const DAYS: Kind = Kind::Number(-1, 99_999);
/// The ids of people, as opposed to the system's own accounts and nobody.
const PEOPLE: std::ops::Range<u32> = 1000..60_000;
/// Membership is as good as root.
const POWERFUL: &[&str] =
    &["root", "disk", "docker", "kmem", "libvirt", "lxd", "incus-admin", "shadow", "staff"];
const QUALITY_FILE: &str = "/etc/security/pwquality.conf";

#[rustfmt::skip]
pub const ACCOUNTS: Family = family("Users and groups", Locks::ACCOUNTS, &[
    read("user.list", "List the users", &[], "getent passwd"),
    read("user.show", "Show a user's ids and groups", &[USER], "id {user}"),
    read("user.aging", "Show when a user's password and account expire", &[USER], "chage --list {user}"),
    read("user.sessions", "List who is logged in", &[], "loginctl list-sessions"),
    read("group.list", "List the groups", &[], "getent group"),
    action("user.create", High, "Create a user, with a home directory and no password", &[USER, preset("shell", PATH, "/bin/bash")], create_user),
    action("user.delete", High, "Delete a user, and keep their files", &[USER], delete_user),
    action("user.lock", High, "Bar a user from logging in, by password or by key", &[USER], lock),
    action("user.unlock", High, "Let a locked user log in again", &[USER], unlock),
    action("user.shell", High, "Set a user's login shell", &[USER, required("shell", PATH)], |p| {
        let user = person(p)?;
        check_shell(p)?;
        p.set("old", &user.shell);
        if user.shell != p.get("shell") {
            p.run("usermod --shell {shell} {user}").undo("usermod --shell {old} {user}");
        }
        Ok(())
    }),
    action("user.aging.set", High, "Set how often a user must change their password (-1 lifts a limit)",
        &[USER, optional("max_days", DAYS), optional("min_days", DAYS), optional("warn_days", DAYS)], |p| {
        if p.text("{max_days}\n{min_days}\n{warn_days}\n").is_empty() {
            return p.unfit("give at least one of max_days, min_days and warn_days");
        }
        person(p)?;
        shadow(p)?;
        p.run("chage --maxdays={max_days} --mindays={min_days} --warndays={warn_days} {user}").undo(RESTORE_AGING);
        Ok(())
    }),
    action("group.create", Medium, "Create a group", &[GROUP], |p| {
        if p.observe("The group now", "getent group {group}")?.is_empty() {
            p.run("groupadd {group}").undo("groupdel {group}");
        }
        Ok(())
    }),
    action("group.delete", High, "Delete a group", &[GROUP], delete_group),
    action("group.add-member", High, "Add a user to a group", &[GROUP, USER], |p| membership(p, true)),
    action("group.remove-member", High, "Take a user out of a group", &[GROUP, USER], |p| membership(p, false)),
    action("password.rules", High, "Set what a new password must be like",
        &[required("min_length", Kind::Number(8, 256)), optional("min_classes", Kind::Number(0, 4))], |p| {
        if !p.read("/etc/pam.d/common-password")?.lines().any(|line| !line.starts_with('#') && line.contains("pam_pwquality")) {
            return Err(Error::MissingTool { program: "pam_pwquality".into(), package: Some("libpam-pwquality") });
        }
        let settings = p.text("minlen = {min_length}\nminclass = {min_classes}\n");
        p.edit(QUALITY_FILE, |old| lines::with_settings(old, &settings)).map(drop)
    }),
]);

const RESTORE_AGING: &str = "chage --mindays={min} --maxdays={max} --warndays={warn} {user}";

pub fn user(p: &Plan) -> Planned<User> {
    let found = accounts::users()?.into_iter().find(|user| user.name == p.get("user"));
    found.map_or_else(|| p.unfit("there is no local user {user}; user.list shows them"), Ok)
}

fn person(p: &mut Plan) -> Planned<User> {
    let user = user(p)?;
    if !PEOPLE.contains(&user.uid) {
        return protected(p.text("the account {user}"), "it belongs to the system");
    }
    p.observe("The account now", "getent passwd {user}")?;
    Ok(user)
}

fn group(p: &mut Plan) -> Planned<Group> {
    p.observe("The group now", "getent group {group}")?;
    let found = accounts::groups()?.into_iter().find(|group| group.name == p.get("group"));
    found.map_or_else(|| p.unfit("there is no local group {group}; group.list shows them"), Ok)
}

/// Takes the user's days from /etc/shadow as values, and returns the password's hash.
fn shadow(p: &mut Plan) -> Planned<String> {
    p.observe("Its dates now", "chage --list {user}")?;
    let row =
        accounts::table("/etc/shadow")?.into_iter().find(|row| row.first() == Some(&p.get("user")));
    let mut fields = row
        .map_or_else(|| p.unfit("{user} is missing from /etc/shadow; run pwck"), Ok)?
        .into_iter()
        .skip(1);
    let hash = fields.next().unwrap_or_default();
    for (name, days) in
        ["changed", "min", "max", "warn", "inactive", "expires"].into_iter().zip(fields)
    {
        p.set(name, if days.is_empty() { "-1" } else { &days });
    }
    Ok(hash)
}

/// Refuses to take away the only person who could put things right.
fn keep_an_administrator(user: &User, leaving: Option<&str>) -> Planned {
    let mut groups = accounts::groups()?;
    groups.retain(|group| Role::of_group(&group.name) >= Some(Role::Admin));
    let shadow = accounts::table("/etc/shadow")?;
    let is_locked = |name: &String| {
        shadow
            .iter()
            .any(|row| row.first() == Some(name) && row.get(7).is_some_and(|day| day == "1"))
    };
    let seats = || {
        groups
            .iter()
            .flat_map(|group| group.members.iter().map(move |member| (&group.name, member)))
    };
    let is_lost = |(group, member): (&String, &String)| {
        *member == user.name && leaving.is_none_or(|left| left == group)
    };
    if seats().any(is_lost) && seats().all(|seat| is_lost(seat) || is_locked(seat.1)) {
        return protected(&user.name, "they are the last administrator");
    }
    Ok(())
}

fn check_shell(p: &Plan) -> Planned {
    let shell = p.get("shell");
    let listed = p.read("/etc/shells")?;
    let mut shells = listed.lines().map(str::trim).chain(["/usr/sbin/nologin", "/bin/false"]);
    if shells.any(|known| known == shell) {
        Ok(())
    } else {
        p.unfit("{shell} is not in /etc/shells")
    }
}

fn create_user(p: &mut Plan) -> Planned {
    check_shell(p)?;
    let home = p.text("/home/{user}");
    if !(p.observe("The account now", "getent passwd {user}")?
        + &p.try_look("getent group {user}")?.stdout)
        .is_empty()
    {
        return p.unfit("there is a user or a group named {user} already");
    }
    if Path::new(&home).symlink_metadata().is_ok() {
        return p
            .unfit("/home/{user} exists, and the new user would inherit it; move it away first");
    }
    p.run("useradd --create-home --home-dir /home/{user} --user-group --shell {shell} {user}")
        .undo("userdel {user}");
    p.work.undo.push(Step::RemoveSkeleton { home: crate::machine::files::resolved(home) });
    Ok(())
}

fn delete_user(p: &mut Plan) -> Planned {
    let user = person(p)?;
    keep_an_administrator(&user, None)?;
    let hash = shadow(p)?;
    p.observe("Its groups now", "id {user}")?;
    p.run("userdel {user}");

    let groups = accounts::groups()?;
    let own = groups.iter().find(|group| group.gid == user.gid && group.name == user.name);
    let others: Vec<_> = groups
        .iter()
        .filter(|group| group.members.contains(&user.name))
        .map(|it| it.name.as_str())
        .collect();
    let details = [
        ("uid", user.uid.to_string()),
        ("gid", user.gid.to_string()),
        ("groups", others.join(",")),
    ];
    let more = [("comment", user.comment), ("home", user.home), ("shell", user.shell)];
    for (name, value) in details.into_iter().chain(more) {
        p.set(name, value);
    }
    if own.is_some() {
        p.undo("groupadd --force --gid {gid} {user}");
    }
    p.undo("useradd --no-create-home --uid {uid} --gid {gid} --groups {groups} --comment {comment} --home-dir {home} --shell {shell} -K SUB_UID_COUNT=0 -K SUB_GID_COUNT=0 {user}");
    p.undo_with("chpasswd --encrypted", Some(format!("{}:{hash}\n", user.name)));
    p.undo("chage --lastday={changed} --mindays={min} --maxdays={max} --warndays={warn} --inactive={inactive} --expiredate={expires} {user}");
    for (file, command) in [
        ("/etc/subuid", "usermod --add-subuids {range} {user}"),
        ("/etc/subgid", "usermod --add-subgids {range} {user}"),
    ] {
        for row in accounts::table(file).unwrap_or_default() {
            if let [name, first, count] = row.as_slice()
                && let (true, Ok(first), Ok(count @ 1..)) =
                    (*name == user.name, first.parse::<u32>(), count.parse::<u32>())
            {
                p.set("range", format!("{first}-{}", first.saturating_add(count - 1)));
                p.undo(command);
            }
        }
    }
    p.warn(p.text("Their files stay, in {home} and elsewhere, and will belong to the next user who gets the id {uid}."));
    Ok(())
}

fn lock(p: &mut Plan) -> Planned {
    keep_an_administrator(&person(p)?, None)?;
    let hash = shadow(p)?;
    if !hash.starts_with('!') {
        p.run("usermod --lock {user}").undo("usermod --unlock {user}");
    }
    // A locked password does not stop a key; an expired account does.
    if p.get("expires") != "1" {
        p.run("chage --expiredate=1 {user}").undo("chage --expiredate={expires} {user}");
    }
    Ok(())
}

fn unlock(p: &mut Plan) -> Planned {
    person(p)?;
    // A bare `!` means that there is no password, and unlocking that would make it empty.
    if shadow(p)?.starts_with("!$") {
        p.run("usermod --unlock {user}").undo("usermod --lock {user}");
    }
    // An end date that is still to come is no lock.
    let today = pinfold_ledger::Timestamp::now().as_second() / 86_400;
    if p.get("expires").parse().is_ok_and(|day: i64| (0..=today).contains(&day)) {
        p.run("chage --expiredate=-1 {user}").undo("chage --expiredate={expires} {user}");
    }
    Ok(())
}

fn delete_group(p: &mut Plan) -> Planned {
    let group = group(p)?;
    if !PEOPLE.contains(&group.gid) || Role::of_group(&group.name).is_some() {
        return protected(p.text("the group {group}"), "it belongs to the system");
    }
    p.set("gid", group.gid);
    p.run("groupdel {group}").undo("groupadd --gid {gid} {group}");
    if !group.members.is_empty() {
        p.set("members", group.members.join(","));
        p.undo("gpasswd --members {members} {group}");
    }
    Ok(())
}

fn membership(p: &mut Plan, wanted: bool) -> Planned {
    let group = group(p)?;
    let user = user(p)?;
    let add = "gpasswd --add {user} {group}";
    let remove = "gpasswd --delete {user} {group}";
    if group.members.contains(&user.name) == wanted {
        return Ok(());
    }
    if !wanted {
        keep_an_administrator(&user, Some(&group.name))?;
        p.run(remove).undo(add);
        return Ok(());
    }
    match Role::of_group(&group.name) {
        // Else an admin could make themselves what the settings keep above them.
        Some(Role::Boot) => return protected("the group pinfold-boot", "only root adds to it"),
        Some(role) => p.warn(format!(
            "{} gains the role {role}, and can then approve other users' requests.",
            user.name
        )),
        None => {}
    }
    if POWERFUL.contains(&group.name.as_str()) || matches!(group.name.as_str(), "sudo" | "wheel") {
        p.warn("Members of this group can become root.");
    }
    p.run(add).undo(remove);
    Ok(())
}
