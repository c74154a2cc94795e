//! Debian packages.

use super::apt::{self, Removal};
use super::definition::{Family, action, family, read};
use super::parameter::{Kind, PATH, Parameter, YES_NO, made_of, optional, preset, required, text};
use crate::Risk::{High, Medium};
use crate::locks::Locks;
use crate::machine::command;
use crate::plan::{Plan, Planned};

/// apt would read a last `-` as "remove".
const NAME: Kind = text("PACKAGE", "a package's name, such as nginx", |text| {
    let is_name = |name: &String| name.starts_with(char::is_alphanumeric) && !name.ends_with('-');
    made_of(text, "+-.:", 128).filter(is_name).map(|name| name.to_ascii_lowercase())
});
const VERSION: Kind = text("VERSION", "a version, which may end in `*`, such as 1.22.*", |text| {
    made_of(text, "+-.:~*", 128)
});
const WORDS: Kind =
    text("WORDS", "words to look for, such as \"web server\"", |text| made_of(text, " +-.", 128));
const PACKAGE: Parameter = required("package", NAME);
const SOME: Parameter = required("packages", NAME.list());
const PIN_FILE: &str = "/etc/apt/preferences.d/pinfold-{file}.pref";

#[rustfmt::skip]
pub const PACKAGES: Family = Family { seconds_allowed: 2 * 3600, ..family("Packages", Locks::PACKAGES, &[
    read("package.list", "List the installed packages", &[], "dpkg-query --list"),
    read("package.search", "Search the packages that can be installed", &[required("words", WORDS)], "apt-cache search {words}"),
    read("package.show", "Describe a package", &[PACKAGE], "apt-cache show --no-all-versions {package}"),
    read("package.versions", "Show a package's versions, and which would be installed", &[PACKAGE], "apt-cache policy {package}"),
    read("package.files", "List an installed package's files", &[PACKAGE], "dpkg-query --listfiles {package}"),
    read("package.owner", "Show which package a file is from", &[required("path", PATH)], "dpkg-query --search {path}"),
    read("package.upgradable", "List the packages that have an update", &[], "apt list --upgradable -o Apt::Cmd::Disable-Script-Warning=1"),
    read("package.history", "Show what apt has done lately", &[], "tail --lines=200 /var/log/apt/history.log"),
    read("package.holds", "List the packages that are held at their version", &[], "apt-mark showhold"),
    read("package.pins", "Show the sources' priorities and the pinned packages", &[], "apt-cache policy"),
    action("package.refresh", Medium, "Fetch the lists of available packages", &[], |p| {
        p.run("apt-get update --quiet --error-on=any");
        Ok(())
    }),
    action("package.install", Medium, "Install packages", &[SOME, preset("recommends", YES_NO, "yes")], |p| {
        let recommends = (p.get("recommends") == "no").then_some("--no-install-recommends");
        p.set_list("flags", recommends);
        apt::change(p, "install", Removal::KeepsSettings)
    }),
    action("package.remove", Medium, "Remove packages, and keep their settings", &[SOME], |p| apt::change(p, "remove", Removal::KeepsSettings)),
    action("package.purge", High, "Remove packages with their settings and data", &[SOME], |p| apt::change(p, "purge", Removal::Purges)),
    action("package.autoremove", Medium, "Remove the packages that nothing needs any more", &[], |p| apt::change(p, "autoremove", Removal::KeepsSettings)),
    action("package.upgrade", High, "Upgrade some packages, or all", &[optional("packages", NAME.list())], |p| {
        let (verb, flag) = if p.has("packages") { ("install", "--only-upgrade") } else { ("upgrade", "--with-new-pkgs") };
        p.set("flags", flag);
        apt::change(p, verb, Removal::KeepsSettings)
    }),
    action("package.clean", Medium, "Delete downloaded package files, to free disk space", &[], |p| {
        if !p.observe("Downloaded files", "find /var/cache/apt/archives -name *.deb -printf %kK\\t%f\\n")?.is_empty() {
            p.run("apt-get clean");
        }
        Ok(())
    }),
    action("package.repair", High, "Finish an installation that was interrupted", &[], |p| {
        let has_journal = std::fs::read_dir("/var/lib/dpkg/updates").is_ok_and(|mut files| files.next().is_some());
        if !p.observe("What is unfinished", "dpkg --audit")?.is_empty() || has_journal {
            p.run("dpkg --force-confdef --force-confold --configure --pending");
        }
        Ok(())
    }),
    action("package.hold", Medium, "Hold packages at their version", &[SOME], |p| hold(p, true)),
    action("package.unhold", Medium, "Let held packages be upgraded again", &[SOME], |p| hold(p, false)),
    action("package.pin", Medium, "Prefer, or refuse, a version of a package",
        &[PACKAGE, required("version", VERSION), preset("priority", Kind::Number(-1000, 2000), "990")], |p| {
        if p.get("priority").parse().is_ok_and(|priority: i32| priority >= 1000) {
            p.high_risk("At this priority, an upgrade may downgrade the package.");
        }
        pin(p, "Package: {package}\nPin: version {version}\nPin-Priority: {priority}\n")
    }),
    action("package.unpin", Medium, "Remove a pin that package.pin made", &[PACKAGE], |p| pin(p, "")),
    action("package.unattended", High, "Turn daily automatic upgrades on or off", &[required("enabled", YES_NO)], |p| {
        command::find("unattended-upgrade")?;
        p.set("days", u8::from(p.get("enabled") == "yes"));
        let settings = p.text("APT::Periodic::Update-Package-Lists \"{days}\";\nAPT::Periodic::Unattended-Upgrade \"{days}\";\n");
        p.write("/etc/apt/apt.conf.d/99pinfold-unattended", &settings).map(drop)
    }),
])};

fn hold(p: &mut Plan, wanted: bool) -> Planned {
    let held = p.observe("Held now", "apt-mark showhold")?;
    let mut packages = p.list("packages");
    packages.retain(|name| held.lines().any(|line| line == name) != wanted);
    p.set_list("packages", packages);
    if p.has("packages") {
        p.look("dpkg-query --show {packages}")?;
        let hold = "apt-mark hold {packages}";
        let unhold = "apt-mark unhold {packages}";
        if wanted {
            p.run(hold).undo(unhold)
        } else {
            p.run(unhold).undo(hold)
        };
    }
    Ok(())
}

fn pin(p: &mut Plan, stanza: &'static str) -> Planned {
    if p.observe("Its versions now", "apt-cache policy {package}")?.is_empty() && !stanza.is_empty()
    {
        return p.unfit("apt knows no package {package}");
    }
    // apt skips a file with a `+` in its name.
    p.set("file", p.get("package").replace('+', "_"));
    p.write(p.text(PIN_FILE), &p.text(stanza)).map(drop)
}
