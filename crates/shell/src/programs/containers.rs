//! Commands in containers.

use super::launching::runs;
use crate::files::{Access, Machine, Mount, Place};
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{AMBIENT, Arg};

/// Where a container's command starts is up to its image.
const SOMEWHERE: &str = "/srv/container";

/// Runs a command in a container that is already running.
pub fn in_running(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    let directory = call.value("-w|--workdir").map_or(SOMEWHERE.into(), |arg| arg.text);
    let deployment = shell.deployment_of(
        call.args.get(..call.args.len().saturating_sub(argv.len())).unwrap_or_default(),
    );
    shell.elsewhere(Machine::Container, &directory, |shell| {
        shell.deployment = deployment;
        runs(shell, call, argv);
    });
}

/// Runs a command in a new container, whose mounts lead back to the host.
pub fn in_new(shell: &mut Interpreter, call: &mut Call, argv: &[Arg]) {
    let mut mounts = Vec::new();
    for option in call.values("-v|--volume") {
        if let [source, inside, ..] = option.text.split(':').collect::<Vec<_>>()[..] {
            let read_only = option.text.ends_with(":ro");
            mounts.extend(mount(shell, &option.with(source), inside).filter(|_| !read_only));
        }
    }
    for option in call.values("--mount") {
        let field = |names: &[&str]| {
            let mut pairs = option.text.split(',').filter_map(|pair| pair.split_once('='));
            pairs.find(|(name, _)| names.contains(name)).map(|(_, value)| value)
        };
        if let Some((source, inside)) =
            field(&["source", "src"]).zip(field(&["target", "dst", "destination"]))
        {
            mounts.extend(mount(shell, &option.with(source), inside));
        }
    }
    let is_unconfined = call.has("--privileged|--device") || call.has_with("--pid", Some("host"));
    if is_unconfined {
        shell.harm("container.host-access");
    }
    let argv: Vec<_> = call.value("--entrypoint").into_iter().chain(argv.iter().cloned()).collect();
    let reaches_host =
        is_unconfined || mounts.iter().any(|mount| mount.source.as_deref() == Some("/"));
    if reaches_host
        && argv.first().is_some_and(|first| matches!(&*first.text, "chroot" | "nsenter"))
    {
        shell.harm("floor.privilege");
    }
    if is_unconfined {
        mounts.push(Mount { inside: "/dev".into(), source: Some("/dev".into()) });
    }
    let directory = call.value("-w|--workdir").map_or(SOMEWHERE.into(), |arg| arg.text);
    let argv = if argv.first().is_some_and(|first| first.text.starts_with(['-', AMBIENT])) {
        &[]
    } else {
        &argv[..]
    };
    shell.elsewhere(Machine::Throwaway(mounts.into()), &directory, |shell| runs(shell, call, argv));
}

fn mount(shell: &mut Interpreter, source: &Arg, inside: &str) -> Option<Mount> {
    let is_volume = source.text.starts_with(|c: char| c.is_ascii_alphanumeric());
    if is_volume {
        return Some(Mount { inside: inside.into(), source: None });
    }
    let target = shell.target(Access::Copy, &source.text);
    if matches!(target.place, Place::Credential | Place::Own) {
        shell.read(Access::Copy, source);
    } else if target.place == Place::Vital && target.path != "/tmp"
        || target.path.ends_with("docker.sock")
    {
        shell.harm("container.host-access");
    }
    Some(Mount { inside: inside.into(), source: Some(target.path) })
}
