//! The parser accepts the scripts on this machine that `bash -n` accepts.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pinfold_shell::syntax::{Problem, parse};

const DIRECTORIES: [&str; 7] =
    ["/usr/bin", "/usr/sbin", "/usr/lib", "/usr/libexec", "/usr/share", "/etc", "/var/lib/dpkg"];

fn is_shell_script(path: &Path) -> bool {
    let mut head = [0; 24];
    let read = fs::File::open(path).and_then(|mut file| file.read_exact(&mut head)).is_ok();
    let head = String::from_utf8_lossy(&head);
    let interpreter = head.strip_prefix("#!").and_then(|line| line.lines().next()).unwrap_or("");
    let named = path.extension().is_some_and(|extension| extension == "sh" || extension == "bash");
    let completion = path.components().any(|part| part.as_os_str() == "bash-completion");
    read && (named || completion || interpreter.split([' ', '/']).any(|w| w == "sh" || w == "bash"))
}

fn collect(directory: &Path, depth: usize, scripts: &mut Vec<PathBuf>) {
    for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
        match entry.file_type() {
            Ok(kind) if kind.is_dir() && depth > 0 => collect(&entry.path(), depth - 1, scripts),
            Ok(kind) if kind.is_file() && is_shell_script(&entry.path()) => {
                scripts.push(entry.path());
            }
            _ => {}
        }
    }
}

fn bash_accepts(path: &Path) -> bool {
    let status = Command::new("bash").arg("-n").arg(path).stderr(Stdio::null()).status();
    status.is_ok_and(|status| status.success())
}

#[test]
fn accepts_what_bash_accepts() {
    let mut scripts = Vec::new();
    for directory in DIRECTORIES {
        collect(Path::new(directory), 2, &mut scripts);
    }
    assert!(scripts.len() > 50, "found only {} scripts", scripts.len());
    let mut refused = Vec::new();
    for path in &scripts {
        let Ok(text) = fs::read_to_string(path) else { continue };
        let Err(error) = parse(&text) else { continue };
        let too_big = matches!(error.problem, Problem::TooLong | Problem::TooManyNodes);
        if !too_big && bash_accepts(path) {
            let line = text.bytes().take(error.offset).filter(|&byte| byte == b'\n').count() + 1;
            refused.push(format!("{}:{line}: {error}", path.display()));
        }
    }
    println!("{} scripts", scripts.len());
    assert!(refused.is_empty(), "{}", refused.join("\n"));
}
