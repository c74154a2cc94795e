//! What several groups measure on or against.

use std::process::Command;

use pinfold_testbed::World;

/// bubblewrap starting `/bin/true`, with six namespaces and no policy, network or log.
pub fn bubblewrap(w: &World) -> Command {
    let mut command = w.command("/usr/bin/bwrap");
    command.args("--unshare-all --die-with-parent --new-session --ro-bind / / --tmpfs /tmp --proc /proc --dev /dev".split(' '));
    command.arg("--bind").args([&w.workspace, &w.workspace]).arg("/bin/true");
    command
}

/// `pinfold run FLAGS -- /bin/true`, for a user with no toolchain of their own.
pub fn launch(w: &World, flags: &[&str]) -> Command {
    let mut command = w.command("/mnt/bin/pinfold");
    command.arg("run").args(flags).args(["--", "/bin/true"]).env("PATH", "/usr/bin:/bin");
    command
}

/// Fills the workspace with distinct text files of about `mean_bytes`, 50 to a directory and three levels deep.
pub fn source_tree(w: &World, files: usize, mean_bytes: usize) {
    for number in 0..files {
        let path = format!("part{}/module{}/file{number}.txt", number / 1000, number / 50 % 20);
        let bytes = mean_bytes * (1 + number * 7 % 15) / 8;
        let lines = (0..bytes / 32).map(|line| {
            format!("let v{:08x} = call({line:08});\n", (number * 7919 + line * 104_729) as u32)
        });
        w.write(path, lines.collect::<String>());
    }
}
