//! Users' authorized keys, and the SSH server's options.

use super::accounts::{USER, user};
use super::definition::{Family, action, family, protected, read};
use super::parameter::{ACCOUNT, Kind, PORT, Parameter, YES_NO, made_of, required, text};
use crate::Risk::{High, Read};
use crate::locks::Locks;
use crate::machine::files::{self, Access};
use crate::plan::{Plan, Planned, lines};

/// Options before the key could name a command to run, so the line must start with the key's type.
const KEY: Kind =
    text("KEY", "a line of a .pub file, such as \"ssh-ed25519 AAAA… alice@laptop\"", |text| {
        let is_key = ["ssh-ed25519 ", "ssh-rsa ", "ecdsa-sha2-", "sk-ssh-", "sk-ecdsa-"]
            .iter()
            .any(|kind| text.starts_with(kind));
        made_of(&text.split_whitespace().collect::<Vec<_>>().join(" "), " +/=@._-:,()", 4096)
            .filter(|_| is_key)
    });
const FINGERPRINT: Kind = text(
    "FINGERPRINT",
    "a key's fingerprint as ssh.key.list shows it, such as SHA256:uN…",
    |text| made_of(text, ":+/", 50).filter(|text| text.starts_with("SHA256:")),
);
const SECONDS: Kind = Kind::Number(0, 86_400);
const COUNT: Kind = Kind::Number(1, 1000);

/// Options that name a program or a file are left out.
const OPTIONS: [(&str, Kind); 16] = [
    ("AllowAgentForwarding", YES_NO),
    ("AllowGroups", ACCOUNT.list()),
    ("AllowTcpForwarding", Kind::OneOf(&["yes", "no", "local", "remote"])),
    ("AllowUsers", ACCOUNT.list()),
    ("ClientAliveCountMax", COUNT),
    ("ClientAliveInterval", SECONDS),
    ("KbdInteractiveAuthentication", YES_NO),
    ("LogLevel", Kind::OneOf(&["INFO", "VERBOSE"])),
    ("LoginGraceTime", SECONDS),
    ("MaxAuthTries", COUNT),
    ("MaxSessions", COUNT),
    ("PasswordAuthentication", YES_NO),
    ("PermitRootLogin", Kind::OneOf(&["no", "prohibit-password", "yes"])),
    ("Port", PORT),
    ("PubkeyAuthentication", YES_NO),
    ("X11Forwarding", YES_NO),
];
const OPTION_NAMES: [&str; OPTIONS.len()] = {
    let mut names = [""; OPTIONS.len()];
    let mut places = names.as_mut_slice();
    let mut options = OPTIONS.as_slice();
    while let ([place, more_places @ ..], [(name, _), more_options @ ..]) = (places, options) {
        *place = name;
        places = more_places;
        options = more_options;
    }
    names
};
const OPTION: Parameter = required("option", Kind::OneOf(&OPTION_NAMES));
const VALUE: Kind =
    text("VALUE", "the option's value, such as no", |text| made_of(text, " -_.,", 1024));
/// sshd keeps the first value that it reads.
const OPTIONS_FILE: &str = "/etc/ssh/sshd_config.d/00-pinfold.conf";

#[rustfmt::skip]
pub const KEYS: Family = family("SSH keys", Locks::ACCOUNTS, &[
    action("ssh.key.list", Read, "List the keys that may log in as a user", &[USER], |p| {
        let keys = Keys::of(p)?.text;
        p.feed(if keys.is_empty() { "cat" } else { "ssh-keygen -l -f -" }, keys);
        Ok(())
    }),
    action("ssh.key.add", High, "Let a key log in as a user", &[USER, required("key", KEY)], add_key),
    action("ssh.key.remove", High, "Stop a key from logging in as a user", &[USER, required("fingerprint", FINGERPRINT)], remove_key),
]);

#[rustfmt::skip]
pub const SERVER: Family = family("The SSH server", Locks::SSHD, &[
    read("sshd.options", "Show the SSH server's effective options", &[], "sshd -T"),
    action("sshd.set", High, "Set an option of the SSH server", &[OPTION, required("value", VALUE)], set_option).provisional(),
    action("sshd.unset", High, "Remove an option that sshd.set set", &[OPTION], |p| {
        let option = p.get("option");
        change_options(p, |old| lines::without(old, lines::setting(&option)))
    }).provisional(),
]);

struct Keys {
    path: std::path::PathBuf,
    text: String,
    access: Access,
}

impl Keys {
    fn of(p: &Plan) -> Planned<Self> {
        let user = user(p)?;
        let home = std::path::Path::new(&user.home);
        if !home.is_dir() {
            return p.unfit("{user} has no home directory");
        }
        // Links are followed only where the user cannot have made them.
        let is_trusted = home.parent().is_some_and(files::only_root_controls);
        let path = if is_trusted { files::resolved(home) } else { home.into() }
            .join(".ssh/authorized_keys");
        let text = files::read(&path)?.map(|file| file.text).unwrap_or_default();
        Ok(Self { path, text, access: Access { mode: 0o600, uid: user.uid, gid: user.gid } })
    }
}

fn describe(p: &Plan, line: &str) -> Planned<String> {
    p.look_with("ssh-keygen -l -f -", line)
}

fn add_key(p: &mut Plan) -> Planned {
    let keys = Keys::of(p)?;
    let key = p.get("key");
    if keys.access.uid == 0 {
        return protected("root's list of keys", "a key there is a root shell");
    }
    let described = describe(p, &key)?;
    p.fact("The key", described);
    p.warn(p.text("Whoever holds this key can log in as {user}. Compare the fingerprint with one that you trust."));
    let body = key.split(' ').nth(1);
    if !keys.text.lines().any(|line| {
        !line.starts_with('#') && line.split_whitespace().any(|word| Some(word) == body)
    }) {
        p.write_as(keys.path, &lines::with(&keys.text, &key, |_| false), keys.access)?;
    }
    Ok(())
}

fn remove_key(p: &mut Plan) -> Planned {
    let keys = Keys::of(p)?;
    let wanted = p.get("fingerprint");
    let is_it = |line: &str| {
        !line.is_empty() && describe(p, line).is_ok_and(|it| it.split(' ').nth(1) == Some(&wanted))
    };
    let rest = lines::without(&keys.text, is_it);
    if rest == keys.text {
        return p.unfit("{user} has no such key; ssh.key.list shows theirs");
    }
    if rest.trim().is_empty() {
        p.warn("It is their last key.");
    }
    p.write_as(keys.path, &rest, keys.access).map(drop)
}

fn set_option(p: &mut Plan) -> Planned {
    let option = p.get("option");
    for (_, kind) in OPTIONS.iter().filter(|(name, _)| *name == option) {
        let value = kind.read("value", &p.get("value"))?;
        p.set_list("value", value);
    }
    if option == "Port" && p.try_look("systemctl is-active --quiet ssh.socket")?.code == Some(0) {
        return p
            .unfit("here ssh.socket does the listening, so this option would not move the port");
    }
    let setting = p.text("{option} {value}");
    if matches!(setting.as_str(), "PermitRootLogin yes" | "PasswordAuthentication yes") {
        p.warn("This lets anyone who can reach the server guess at passwords.");
    }
    change_options(p, |old| lines::with_settings(old, &setting))
}

fn change_options(p: &mut Plan, change: impl FnOnce(&str) -> String) -> Planned {
    let option = p.get("option");
    let now = p.try_look("sshd -T")?.stdout;
    p.fact(
        "In effect now",
        now.lines().filter(|line| lines::setting(&option)(line)).collect::<Vec<_>>().join("\n"),
    );
    let main = p.read("/etc/ssh/sshd_config")?;
    if !main
        .lines()
        .any(|line| lines::setting("Include")(line.trim()) && line.contains("sshd_config.d/*.conf"))
    {
        return p.unfit(
            "put `Include /etc/ssh/sshd_config.d/*.conf` at the top of /etc/ssh/sshd_config first",
        );
    }
    if p.edit(OPTIONS_FILE, change)? {
        // sshd makes no check without that directory, which is absent while it is stopped.
        p.run("mkdir -p /run/sshd")
            .run("sshd -t")
            .both("systemctl try-reload-or-restart ssh.service");
    }
    Ok(())
}
