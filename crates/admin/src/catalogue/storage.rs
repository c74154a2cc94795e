//! Disk space, mounts and swap.

use std::path::Path;

use super::definition::{Family, action, family, protected, read};
use super::parameter::{
    Kind, MEGABYTES, PATH, Parameter, YES_NO, made_of, optional, preset, required, text,
};
use crate::Risk::{High, Medium};
use crate::locks::Locks;
use crate::machine::files::{self, Access};
use crate::plan::{Plan, Planned, lines};

const PLACE: Parameter = required("path", PATH);
const SOURCE: Kind =
    text("SOURCE", "a device or share, such as /dev/sdb1, UUID=…, nas:/export or tmpfs", |text| {
        made_of(text, "/._-:=@", 256).filter(|source| !source.contains(".."))
    });
const FILE_SYSTEM: Kind = Kind::OneOf(&["ext4", "xfs", "btrfs", "vfat", "nfs", "nfs4", "tmpfs"]);
/// The system itself lives elsewhere, so nothing that it needs can be covered or taken away.
const MOUNT_AREAS: &[&str] = &["/mnt", "/media", "/srv", "/data", "/opt", "/backup", "/var/www"];
const FSTAB: &str = "/etc/fstab";

#[rustfmt::skip]
pub const STORAGE: Family = family("Disks and mounts", Locks::MOUNTS, &[
    read("disk.usage", "Show how full each file system is", &[], "df --human-readable --print-type"),
    read("disk.inodes", "Show how many inodes each file system has left", &[], "df --inodes"),
    read("disk.largest", "Show which directories under a path take much disk space",
        &[preset("path", PATH, "/"), preset("over_mb", MEGABYTES, "100")],
        "du --one-file-system --human-readable --max-depth=3 --threshold={over_mb}M {path}"),
    read("disk.devices", "List the block devices", &[], "lsblk --fs"),
    action("disk.clean-temporary", Medium, "Delete the temporary files that systemd-tmpfiles counts as old, to free disk space", &[], |p| {
        let rules = p.look("systemd-tmpfiles --cat-config")?;
        let aged = |line: &&str| !line.starts_with('#') && line.split_whitespace().nth(5).is_some_and(|age| age != "-");
        p.fact("Directories, with the age at which their files go", rules.lines().filter(aged).collect::<Vec<_>>().join("\n"));
        p.run("systemd-tmpfiles --clean");
        Ok(())
    }),
    read("mount.list", "List the mounts", &[], "findmnt --list"),
    action("mount.add", High, "Mount a file system, now and at each boot",
        &[PLACE, required("source", SOURCE), required("type", FILE_SYSTEM), preset("read_only", YES_NO, "no"), optional("size_mb", MEGABYTES)], mount),
    action("mount.remove", High, "Unmount a file system, now and at each boot", &[PLACE], unmount),
    read("swap.list", "List the swap space", &[], "cat /proc/swaps"),
    action("swap.add", High, "Make a swap file and use it, now and at each boot", &[PLACE, required("size_mb", MEGABYTES)], add_swap).untested(),
    action("swap.remove", High, "Stop using a swap file or partition, now and at each boot", &[PLACE], remove_swap).untested(),
]);

/// Picks the lines of fstab that have `path` in a column.
fn naming(column: usize, path: &str) -> impl Fn(&str) -> bool {
    move |line| {
        !line.starts_with('#')
            && line
                .split_whitespace()
                .nth(column)
                .is_some_and(|it| it.trim_end_matches('/') == path)
    }
}

/// The mount point, and what is mounted there.
fn mount_point(p: &mut Plan) -> Planned<(String, String)> {
    let path = p.get("path");
    let place = Path::new(&path);
    if !MOUNT_AREAS.iter().any(|area| place.starts_with(area)) {
        return protected(
            path,
            "mounts belong under /mnt, /media, /srv, /data, /opt, /backup or /var/www",
        );
    }
    if files::resolved(place) != place || !place.parent().is_some_and(files::only_root_controls) {
        return protected(
            path,
            "a link, or a user who can write above it, could send the mount elsewhere",
        );
    }
    Ok((
        path,
        p.observe(
            "Mounted there now",
            "findmnt --noheadings --output SOURCE,FSTYPE,OPTIONS --mountpoint {path}",
        )?,
    ))
}

fn mount(p: &mut Plan) -> Planned {
    let (path, mounted) = mount_point(p)?;
    if !mounted.is_empty() || p.read(FSTAB)?.lines().map(str::trim).any(naming(1, &path)) {
        return p.unfit("{path} is a mount point already");
    }
    if std::fs::read_dir(&path).is_ok_and(|mut entries| entries.next().is_some()) {
        return p.unfit("{path} holds files, which the mount would hide");
    }
    if p.has("size_mb") && p.get("type") != "tmpfs" {
        return p.unfit("only a tmpfs takes size_mb");
    }
    p.set("access", if p.get("read_only") == "yes" { "ro" } else { "rw" });
    p.set("options", p.text("{access},nosuid,nodev") + &p.text(",size={size_mb}m"));
    // With nofail, a missing disk does not stop the boot. `mount` is not given it, so that it does fail now.
    let entry = p.text("{source} {path} {type} {options},nofail 0 0");
    p.make_directory(Path::new(&path), Access::root(0o755));
    p.undo("umount {path}").edit(FSTAB, |old| lines::with(old, &entry, |_| false))?;
    p.both("systemctl daemon-reload")
        .run("mount --types {type} --options {options} --source {source} --target {path}");
    Ok(())
}

fn unmount(p: &mut Plan) -> Planned {
    let (path, mounted) = mount_point(p)?;
    if !mounted.is_empty() {
        p.run("umount {path}");
    }
    let was_listed = p.edit(FSTAB, |old| lines::without(old, naming(1, &path)))?;
    if was_listed {
        p.both("systemctl daemon-reload");
    }
    if let [source, kind, options] = mounted.split_whitespace().collect::<Vec<_>>().as_slice() {
        for (name, value) in [("source", source), ("type", kind), ("options", options)] {
            p.set(name, value);
        }
        p.undo(if was_listed {
            "mount --target {path}"
        } else {
            "mount --types {type} --options {options} --source {source} --target {path}"
        });
        if *kind == "tmpfs" {
            p.warn("The files in a tmpfs are lost with it, and undoing does not bring them back.");
        }
    } else if !mounted.is_empty() {
        return p.unfit("{path} has several mounts, one over another; look at it by hand");
    }
    Ok(())
}

fn add_swap(p: &mut Plan) -> Planned {
    let path = p.get("path");
    let place = Path::new(&path);
    if place.symlink_metadata().is_ok() {
        return p.unfit("{path} exists already");
    }
    let is_in_area = |parent: &Path| {
        ["/", "/var"].iter().any(|top| parent == Path::new(top))
            || MOUNT_AREAS.iter().any(|area| parent.starts_with(area))
    };
    if !place.parent().is_some_and(is_in_area) || !files::only_root_controls(place) {
        return protected(
            path,
            "a swap file belongs in / or /var, or on a mount that only root can write",
        );
    }
    p.run("install --mode=600 /dev/null {path}")
        .run("fallocate --length {size_mb}M {path}")
        .run("mkswap {path}")
        .run("swapon {path}");
    p.undo("swapoff {path}").undo("rm --force {path}");
    let entry = p.text("{path} none swap sw,nofail 0 0");
    p.edit(FSTAB, |old| lines::with(old, &entry, naming(0, &path))).map(drop)
}

fn remove_swap(p: &mut Plan) -> Planned {
    let path = p.get("path");
    if p.observe("In use now", "swapon --show=NAME --noheadings")?.lines().any(|line| line == path)
    {
        p.run("swapoff {path}")
            .undo("swapon {path}")
            .warn("What is swapped out must fit in memory. The file itself stays.");
    }
    let is_it = |line: &str| naming(0, &path)(line) && naming(2, "swap")(line);
    p.edit(FSTAB, |old| lines::without(old, is_it)).map(drop)
}
