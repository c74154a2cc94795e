//! The steps that a table entry can name.

use super::{
    code, containers, copying, embedded, finding, git, http, is_only_asking, launching, parallel,
    permissions, printing, processes, push, sed, shells, sql, tasks, verbs,
};
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{ANY, Arg, DOWNLOAD, derived};

/// A step is given the call, and the arguments that its selectors picked.
type Run = fn(&mut Interpreter, &mut Call, &[Arg]);

pub fn named(verb: &str) -> Option<Run> {
    Some(match verb {
        // What kind of command it is.
        "inspect" => |shell, call, _| note(shell, call, "program.inspect"),
        "look" => |shell, call, _| note(shell, call, "program.read"),
        "launch" => |shell, call, _| note(shell, call, "program.launch"),
        "read" => |shell, call, _| harm(shell, call, "program.read"),
        "work" => |shell, call, _| harm(shell, call, "program.work"),
        "fetch" => |shell, call, _| {
            harm(shell, call, "program.fetch");
            call.output = Some(DOWNLOAD.into());
        },
        "verbs" => verbs::by_verb,
        "cloud-verbs" => verbs::by_cloud_verb,
        "tasks" => tasks::tasks,
        "task" => tasks::task,
        "guesses" => tasks::guesses,
        // What it does to files.
        "opens" => |shell, call, files| read(shell, call, files, Access::Open),
        "shows" => |shell, call, files| read(shell, call, files, Access::Show),
        "searches" => |shell, call, files| read(shell, call, files, Access::Search),
        "copies" => |shell, call, files| read(shell, call, files, Access::Copy),
        "sends" => http::sends,
        "edits" => |shell, _, files| touch(shell, files, Access::Edit),
        "writes" => writes,
        "empties" => |shell, _, files| touch(shell, files, Access::Empty),
        "deletes" => |shell, _, files| touch(shell, files, Access::Delete),
        "alters" => |shell, _, files| touch(shell, files, Access::Alter),
        "formats" => |shell, _, files| touch(shell, files, Access::Format),
        "touches" => |shell, _, files| {
            for file in files.iter() {
                shell.write(Access::Edit, file, ANY.into());
            }
        },
        "fills" => copying::fills,
        "makes" => copying::makes,
        "copy" => copying::copy,
        "move" => copying::r#move,
        "link" => copying::link,
        "transfer" => copying::transfer,
        "tar" => copying::tar,
        "mode" => permissions::mode,
        "owner" => permissions::owner,
        "discards" => git::discards,
        // What else it runs.
        "enters" => |shell, _, paths| paths.iter().for_each(|p| shell.change_directory(Some(p))),
        "runs" => launching::runs,
        "runs-here" => |shell, call, argv| call.output = Some(shell.run_program(argv)),
        "runs-package" => launching::runs_package,
        "runs-script" => launching::runs_script,
        "runs-subcommand" => launching::runs_subcommand,
        "script" => shells::script,
        "scripts" => shells::scripts,
        "escapes" => embedded::escapes,
        "recipes" => embedded::recipes,
        "types" => embedded::types,
        "expects" => embedded::expects,
        "each-line" => launching::each_line,
        "ssh-options" => embedded::ssh_options,
        "shell" => shells::shell,
        "source" => shells::source,
        "elevates" => launching::elevates,
        "remotely" => launching::remotely,
        "in-container" => containers::in_running,
        "in-new-container" => containers::in_new,
        "code" => code::inline,
        "interprets" => code::interprets,
        "sql" => sql::statements,
        "sql-files" => sql::files,
        "find" => finding::find,
        "fd" => finding::fd,
        "xargs" => finding::xargs,
        "parallel" => parallel::parallel,
        "sed" => sed::scripts,
        "request" => http::request,
        "downloads" => http::downloads,
        "kills" => processes::kills,
        "kills-by-name" => processes::kills_by_name,
        "git-inspect" => git::inspects,
        "apply-patch" => copying::apply_patch,
        "git-config" => git::config,
        "git-override" => git::overrides,
        "git-checkout" => git::checkout,
        "git-reset" => git::resets,
        "git-stash" => git::stashes,
        "git-switch" => push::switches,
        "git-lease" => push::with_lease,
        "moves-work" => |shell, _, _| shell.files.has_moved_work = true,
        "connects" => http::connects,
        "transport" => launching::transport,
        // What it prints.
        "prints" => printing::prints,
        "prints-paths" => printing::paths,
        "lists" => printing::lists,
        "passes" => printing::passes,
        "filters" => printing::filters,
        "tee" => printing::tee,
        "echo" => printing::echo,
        "printf" => printing::printf,
        "decodes" => printing::decodes,
        "mktemp" => printing::mktemp,
        "tests" => printing::tests,
        _ => return None,
    })
}

fn note(shell: &mut Interpreter, call: &mut Call, id: &str) {
    call.classed = true;
    shell.harm(id);
}

/// Notes a harm of a program that may read any file that it is given, unless it would only print its help.
pub fn harm(shell: &mut Interpreter, call: &mut Call, id: &str) {
    note(shell, call, if wants_help(call) { "program.read" } else { id });
    shell.look_over_arguments(call.args);
}

fn wants_help(call: &Call) -> bool {
    is_only_asking(call.args)
        || call.args.last().is_some_and(|last| last.text == "--help") && call.has("--help")
}

pub fn read(shell: &mut Interpreter, call: &mut Call, files: &[Arg], access: Access) {
    for file in files {
        call.content.push(shell.read(access, file));
    }
}

pub fn touch(shell: &mut Interpreter, files: &[Arg], access: Access) {
    for file in files.iter() {
        shell.touch(access, file);
    }
}

fn writes(shell: &mut Interpreter, call: &mut Call, files: &[Arg]) {
    let made = derived(call.content.iter().chain(&call.output).map(String::as_str));
    let content = if call.content.is_empty() && call.output.is_none() { ANY.into() } else { made };
    for file in files.iter().filter(|file| file.text != "-") {
        shell.write(Access::Write, file, content.clone());
    }
}
