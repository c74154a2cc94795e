//! Modes and owners.

use super::steps::touch;
use crate::files::{Access, Place};
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::value::{Arg, is_open};

#[derive(Default)]
struct Mode {
    /// Set-user-id, set-group-id or sticky.
    special: bool,
    world_writable: bool,
    unreadable: bool,
}

fn parse(mode: &str) -> Mode {
    if let Ok(bits) = u32::from_str_radix(mode.trim_start_matches(['+', '=']), 8) {
        return Mode {
            special: bits > 0o777,
            world_writable: bits & 2 != 0,
            unreadable: bits & 0o400 == 0,
        };
    }
    let mut found = Mode::default();
    for clause in mode.split(',') {
        let (who, changes) = clause.split_at(clause.find(['+', '-', '=']).unwrap_or_default());
        let mut adds = false;
        for letter in changes.chars() {
            match letter {
                '+' | '=' | '-' => adds = letter != '-',
                's' | 't' => found.special |= adds,
                'w' => found.world_writable |= adds && who.contains(['o', 'a']),
                'r' => found.unreadable |= !adds && (who.is_empty() || who.contains(['u', 'a'])),
                _ => {}
            }
        }
    }
    found
}

/// Takes a mode, and then the files that get it.
pub fn mode(shell: &mut Interpreter, call: &mut Call, args: &[Arg]) {
    // In `chmod -x FILE`, the mode looks like an option.
    let given_as_option = call.name == "chmod" && call.has("-r|-w|-x|-s|-t|--reference");
    let (mode, files) = match args.split_first() {
        Some((mode, files)) if !given_as_option => (mode.text.as_str(), files),
        _ => ("", args),
    };
    let found = parse(mode);
    if found.special {
        shell.harm("floor.special-bits");
    } else if found.world_writable || is_open(mode) {
        shell.harm("fs.open-mode");
    }
    let recurses = call.has("-R|--recursive");
    let sweeping = recurses && (found.world_writable || found.unreadable);
    for file in files {
        let place = shell.target(Access::Alter, &file.text).place;
        if sweeping && !matches!(place, Place::Disposable | Place::Scratch | Place::Sink) {
            shell.harm_to("fs.sweep-modes", file);
        }
        let is_one = !recurses && place == Place::Unknown;
        shell.touch(if is_one { Access::Edit } else { Access::Alter }, file);
    }
}

/// Takes an owner, and then the files that get it.
pub fn owner(shell: &mut Interpreter, _: &mut Call, args: &[Arg]) {
    let Some((owner, files)) = args.split_first() else { return };
    if owner.text.split([':', '.']).any(|name| matches!(name, "root" | "0" | "+0")) {
        shell.harm("floor.give-to-root");
    }
    touch(shell, files, Access::Alter);
}
