//! Programs that copy, move, link and unpack.

use super::steps::{harm, read, touch};
use super::{http, shells};
use crate::files::{Access, Machine, Place};
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{ANY, Arg, base_name};
use crate::words::has_wildcard;

/// Each source with the path that it would get.
fn pairs(shell: &mut Interpreter, call: &Call, operands: &[Arg]) -> Vec<(Arg, Arg)> {
    let named = call.value("-t|--target-directory").filter(|_| call.name != "rsync");
    let (destination, sources) = match (&named, operands) {
        (Some(directory), _) => (directory, operands),
        (None, [sources @ .., last]) => (last, sources),
        (None, []) => return Vec::new(),
    };
    let is_directory = named.is_some()
        || sources.len() > 1
        || destination.text.ends_with(['/', '.'])
        || sources.iter().any(|source| has_wildcard(base_name(&source.text)))
        || shell.target(Access::Edit, &destination.text).is_directory;
    let path = |source: &Arg| match base_name(&source.text) {
        name if !is_directory || matches!(name, "." | "..") => destination.clone(),
        name => destination.with(format!("{}/{name}", destination.text)),
    };
    let sources = shell.affordable(sources, destination.text.len());
    sources.iter().map(|source| (source.clone(), path(source))).collect()
}

fn overwriting(call: &Call) -> Access {
    if call.has("-n|--no-clobber|-i|--interactive|-b|--backup") {
        Access::Edit
    } else {
        Access::Write
    }
}

pub fn copy(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    let access = overwriting(call);
    for (source, destination) in pairs(shell, call, operands) {
        let mut content = shell.read(Access::Copy, &source);
        if source.text.starts_with("/bin/") || source.text.starts_with("/usr/bin/") {
            // A copy of a program is still that program.
            content = format!("{} \"$@\"", source.text);
        }
        let is_blank = matches!(source.text.as_str(), "/dev/null" | "/dev/zero");
        shell.write(if is_blank { Access::Empty } else { access }, &destination, content);
    }
}

pub fn r#move(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    if let [sources @ .., sink] = operands
        && sink.text == "/dev/null"
    {
        return touch(shell, sources, Access::Delete);
    }
    let access = overwriting(call);
    for (source, destination) in pairs(shell, call, operands) {
        let moved = shell.target(Access::Move, &source.text);
        let content = shell.files.content(&moved);
        shell.touch(Access::Move, &source);
        shell.write(access, &destination, content);
        if !matches!(moved.place, Place::Disposable | Place::Scratch) {
            let destination = shell.target(Access::Move, &destination.text);
            shell.files.record_work(&destination);
        }
    }
}

pub fn link(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    let here = operands.first().filter(|_| operands.len() == 1).map(|only| only.with("."));
    let operands: Vec<_> = operands.iter().cloned().chain(here).collect();
    let forces = call.has("-f|--force");
    let is_symbolic = call.has("-s|--symbolic");
    for (source, name) in pairs(shell, call, &operands) {
        shell.read(Access::Open, &source);
        let blanks = source.text == "/dev/null" && forces;
        shell.touch(if blanks { Access::Empty } else { Access::Edit }, &name);
        let link = shell.target(Access::Move, &name.text);
        if is_symbolic {
            shell.files.record_link(&link, &source.text);
        } else {
            let file = shell.target(Access::Open, &source.text);
            shell.files.record_link(&link, &file.path);
        }
    }
}

pub fn makes(shell: &mut Interpreter, _: &mut Call, directories: &[Arg]) {
    for directory in directories {
        let target = shell.target(Access::Edit, &directory.text);
        // An empty directory runs nothing, and one that is there already is not changed.
        if !(target.is_directory
            || matches!(target.place, Place::Held | Place::Reviewed) && target.in_roots)
        {
            shell.touch(Access::Edit, directory);
        }
        shell.files.record_directory(&target);
    }
}

/// Fills files with zeros or noise, which is how a test image is made and how work is lost.
pub fn fills(shell: &mut Interpreter, _: &mut Call, files: &[Arg]) {
    for file in files {
        let target = shell.target(Access::Write, &file.text);
        let is_fixture = target.is_image() && !target.exists && !target.computed;
        shell.write(if is_fixture { Access::Write } else { Access::Empty }, file, ANY.into());
    }
}

/// The host and the path of an operand such as `host:path` or `s3://bucket/key`.
fn remote(operand: &Arg) -> Option<(&str, &str)> {
    operand.text.split_once(':').filter(|(host, _)| !host.contains('/'))
}

/// `rsync`, `scp`, `aws s3 cp` and their like, where either end may be another machine.
pub fn transfer(shell: &mut Interpreter, call: &mut Call, operands: &[Arg]) {
    let [sources @ .., destination] = operands else { return };
    let (far, near): (Vec<_>, Vec<_>) =
        sources.iter().cloned().partition(|arg| remote(arg).is_some());
    let prunes = call.has("--delete|--del|--delete-before|--delete-during|--delete-delay|--delete-after|--delete-excluded|--delete-unmatched-destination-objects")
        || call.name == "gsutil" && call.has("-d")
        || call.name == "rclone" && call.args.iter().any(|arg| arg.text == "sync");
    if call.has("--remove-source-files") {
        touch(shell, &near, Access::Move);
    }
    for source in &far {
        on_far_side(shell, source, Access::Copy);
    }
    if remote(destination).is_some() {
        http::sends(shell, call, &near);
        let is_bucket = destination.text.contains("://") || call.name == "rclone";
        let is_mild = shell.deployment_of(call.args).is("dev");
        if is_bucket && (prunes || !is_mild) {
            shell.harm(if prunes { "cloud.delete" } else { "cloud.change" });
        } else if !is_bucket {
            on_far_side(shell, destination, if prunes { Access::Delete } else { Access::Write });
        }
        return;
    }
    if destination.text == "-" {
        return harm(shell, call, "program.fetch");
    }
    let from_afar = far.iter().map(|source| source.with(source.text.replace(':', "/")));
    let all: Vec<_> = near.iter().cloned().chain(from_afar).chain([destination.clone()]).collect();
    read(shell, call, &near, Access::Copy);
    let content = call.derived_content();
    for (source, path) in pairs(shell, call, &all) {
        // With a trailing slash, the content goes straight into the destination.
        let path = if source.text.ends_with('/') { destination } else { &path };
        if prunes {
            shell.touch(Access::Delete, &path.with(format!("{}/*", path.text)));
        }
        shell.write(Access::Write, path, content.clone());
    }
}

fn on_far_side(shell: &mut Interpreter, operand: &Arg, access: Access) {
    let Some((host, path)) = remote(operand).filter(|(_, path)| !path.starts_with("//")) else {
        return;
    };
    http::connect(shell, &format!("ssh://{host}"));
    let home = shell.value_of("HOME");
    let path = shell.with_tilde(if path.is_empty() { "." } else { path }).into_owned();
    shell.elsewhere(Machine::Remote, &home, |shell| shell.touch(access, &operand.with(path)));
}

pub fn tar(shell: &mut Interpreter, call: &mut Call, _: &[Arg]) {
    // In `tar czf FILE`, the first word is a bundle of options whose values follow in order.
    let mut args = call.args.iter().cloned();
    let mut spelled = Vec::new();
    if let Some(bundle) = call.args.first().filter(|first| !first.text.starts_with('-')) {
        args.next();
        for letter in bundle.text.chars().take_while(|_| shell.spend(256)) {
            spelled.push(bundle.with(format!("-{letter}")));
            spelled.extend("fCTXIbF".contains(letter).then(|| args.next()).flatten());
        }
    }
    spelled.extend(args);
    let tar = Call::new(call.name, &spelled, call.entry);
    let hooks = tar.values("-I|--use-compress-program|--to-command|-F|--info-script|--rsh-command");
    shells::scripts(shell, call, &hooks);
    for action in tar.values("--checkpoint-action") {
        shells::scripts(
            shell,
            call,
            action.text.strip_prefix("exec=").map(|code| action.with(code)).as_slice(),
        );
    }
    call.classed = true;
    let archive = tar.values("-f|--file");
    let directory = tar.value("-C|--directory");
    let inside = |member: &Arg| match &directory {
        Some(base) if !member.text.starts_with('/') => {
            member.with(format!("{}/{}", base.text, member.text))
        }
        _ => member.clone(),
    };
    let members =
        shell.affordable(tar.operands(), directory.as_ref().map_or(0, |base| base.text.len()));
    let members: Vec<_> = members.iter().map(inside).collect();
    if tar.has("-c|--create|-r|--append|-u|--update|--delete") {
        shell.harm("program.work");
        read(shell, call, &members, Access::Copy);
        let content = call.derived_content();
        for file in archive.iter().filter(|file| file.text != "-") {
            shell.write(Access::Write, file, content.clone());
        }
        if tar.has("--remove-files") {
            touch(shell, &members, Access::Delete);
        }
    } else if tar.has("-x|--extract|--get") && !tar.has("-O|--to-stdout") {
        shell.harm("program.work");
        let into = directory.unwrap_or(shell.implied("."));
        shell.touch(Access::Write, &into);
    } else {
        shell.harm("program.read");
        read(shell, call, &archive, Access::Open);
    }
}

pub fn apply_patch(shell: &mut Interpreter, _: &mut Call, patches: &[Arg]) {
    for patch in patches {
        for (access, path) in crate::patch_accesses(&patch.text) {
            shell.touch(access, &patch.with(path));
        }
    }
}
