//! Starting a run, and what the sandbox costs once it has started.

use pinfold_testbed::World;

use crate::fixtures::{bubblewrap, launch, source_tree};
use crate::measure::{compare, medians, time, timed, timing};

pub fn launches(w: &World) {
    let beside_bubblewrap = |what, at_most| {
        let [ours, theirs] =
            medians(300, [&mut || time(&mut launch(w, &[])), &mut || time(&mut bubblewrap(w))]);
        compare(what, ours, "bubblewrap", theirs, at_most);
    };
    w.write("file", "text");
    beside_bubblewrap("Start a run, empty HOME", 1.25);
    for cache in [".cargo/registry", ".npm/_cacache", ".cache/pip", "go/pkg/mod"] {
        w.write(format!("~/{cache}/package"), "cached");
    }
    beside_bubblewrap("Start a run, four package caches", 2.0);
}

/// The home of a developer who has eight languages' toolchains, caches and settings.
pub fn realistic_home(w: &World) {
    let programs = [
        ".nvm/versions/node/v22/bin",
        ".local/share/pnpm",
        ".pyenv/shims",
        ".cargo/bin",
        "go/bin",
        ".sdkman/candidates/java/current/bin",
        ".dotnet/tools",
        ".rbenv/shims",
        ".config/composer/vendor/bin",
        ".local/bin",
    ];
    let others = ".rustup .local/lib .npm/_cacache .cache/pip .cache/uv .cargo/registry .cache/go-build go/pkg/mod \
                  .m2/repository .gradle/caches .nuget/packages .bundle/cache .cache/composer .cache/ccache";
    for directory in programs.into_iter().chain(others.split(' ')) {
        w.write(format!("~/{directory}/file"), "#!/bin/sh");
    }
    w.write("~/.gitconfig", "[user]\nname = A Person\nemail = a@example.com\n");
    w.write("~/.npmrc", "save-exact=true\n");
    w.write("~/.cargo/config.toml", "[alias]\nb = 'build'\n");
    w.write("~/.gemrc", "gem: --no-document\n");
    w.write("~/.nuget/NuGet/NuGet.Config", "<configuration/>");
    w.write("file", "text");
    let path = programs.map(|directory| format!("{}/{directory}:", w.home.display())).concat();
    let start = || {
        let mut command = launch(w, &[]);
        command.env("PATH", format!("{path}/usr/bin:/bin")).env("NVM_DIR", w.path("~/.nvm"));
        command.envs((0..30).map(|number| (format!("APP_{number}_MODE"), "development")));
        time(&mut command)
    };
    let [ours, theirs] = medians(300, [&mut || start(), &mut || time(&mut bubblewrap(w))]);
    compare("Start a run, eight toolchains with their caches", ours, "bubblewrap", theirs, 2.0);
}

pub fn work_inside(w: &World) {
    source_tree(w, 20_000, 2_000);
    w.git_init();
    let jobs = [
        ("`git status` inside, 20,000 files", "git status --short"),
        ("`grep -r` inside, 20,000 files", "grep -r absent part* || true"),
        ("1,000 execs inside", "for ((i = 0; i < 1000; i++)); do /bin/true; done"),
    ];
    for (what, job) in jobs {
        // The second of two passes is timed, by the shell itself.
        let script = timing(job, job);
        let [inside, bare] =
            medians(21, [&mut || timed(w.inside(&[], &script)), &mut || timed(w.host(&script))]);
        compare(what, inside, "no sandbox", bare, 1.05);
    }
}
