//! The files that a run can write and Pinfold then reads: git's index, config, objects and refs, and `.env` files.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/undo/src/clock.rs"]
mod clock;
#[allow(dead_code, unused_imports)]
#[path = "../../crates/undo/src/git/mod.rs"]
mod git;

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use git::config::{Config, Edits};
use git::state::{self, Edit, Files};
use miniz_oxide::deflate::compress_to_vec_zlib;
use pinfold_fuzz::{choose, in_time, stretched};
use pinfold_plumbing::disk;
use pinfold_vault::dotenv;
use pinfold_vault::files::{self, Format, Syntax};
use sha1::{Digest, Sha1};

/// In an input, this stands between two files.
const NEXT: &[u8] = b"<next>";
const CONTENT: &[u8] = b"one\n";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut input = input;
    let way = choose(&mut input, 8);
    let (first, second) = match memchr::memmem::find(input, NEXT) {
        Some(at) => (&input[..at], &input[at + NEXT.len()..]),
        None => (input, &[][..]),
    };
    in_time(|| match way {
        0 => index(input),
        1 => config(&stretched(first), second),
        2 => packed(first, second),
        3 => loose(first, second),
        5 => split_index(first, second),
        6 => refs(first, second),
        7 => reftable(first, second),
        _ => env(&String::from_utf8_lossy(&stretched(first)), &String::from_utf8_lossy(second)),
    });
});

fn index(bytes: &[u8]) {
    let Some(index) = git::Index::parse(bytes) else { return };
    if index.paths().map(Path::as_os_str).is_sorted() {
        assert!(index.paths().all(|path| index.get(path).is_some()));
    }
}

/// Files by the starts of their names, in any directory.
struct View<'a>(&'a [(&'a str, &'a [u8])]);

impl Files for View<'_> {
    fn read(&self, path: &Path) -> Option<Vec<u8>> {
        let name = path.file_name()?.to_str()?;
        self.0.iter().find(|(start, _)| name.starts_with(start)).map(|(_, bytes)| bytes.to_vec())
    }

    fn names(&self, _: &Path) -> Vec<OsString> {
        Vec::new()
    }
}

/// The way back is the way there, reversed.
fn compare(old: &View<'_>, new: &View<'_>) {
    let git = Path::new("/absent/.git");
    let there = state::edits_between(git, old, new);
    let back = state::edits_between(git, new, old);
    assert_eq!(state::net(&there), there);
    assert_eq!(state::net(&[there, back].concat()), [] as [Edit; 0]);
}

fn split_index(index: &[u8], shared: &[u8]) {
    compare(&View(&[("index", shared)]), &View(&[("index", index), ("sharedindex.", shared)]));
}

fn refs(packed: &[u8], log: &[u8]) {
    compare(&View(&[("HEAD", packed)]), &View(&[("packed-refs", packed), ("stash", log)]));
    let mut repository = Repository::new();
    repository.put("packed-refs", &stretched(packed));
    repository.put("logs/refs/stash", log);
    let git = repository.0.canonicalize().unwrap().join(".git");
    state::edits_if_replaced(&git, "refs/stash".as_ref(), log.get(41..81));
}

fn reftable(older: &[u8], newer: &[u8]) {
    let tables = |list: &'static [u8]| [("tables.list", list), ("older", older), ("newer", newer)];
    compare(&View(&tables(b"older\n")), &View(&tables(b"older\nnewer\n")));
}

/// Carrying a run's edits back gives exactly its settings, and no other.
fn config(text: &[u8], new: &[u8]) {
    let (Ok(old), Ok(new)) = (Config::parse(text), Config::parse(new)) else { return };
    let edits = old.edits_to(&new);
    let edited = Config::parse(&old.edited(&edits)).unwrap();
    assert_eq!(edited.edits_to(&new), Edits::new());
    assert_eq!(old.edited(&Edits::new()), text);
    let around = git::Surroundings {
        git: Path::new("/absent/work/.git"),
        is_guarded: &|path| path.starts_with("/absent/work"),
        is_private: &|path| path.starts_with("/absent/state"),
    };
    for (key, values) in edits.iter().filter(|(key, values)| git::is_harmless(key, values, &around))
    {
        let is_url = ["url", "pushurl"].contains(&&*key.name) && key.section == "remote";
        assert!(!is_url || !values.iter().flatten().any(|url| url.starts_with(b"ext::")));
    }
}

/// `index` starts at its count of objects, since nothing before that is read.
fn packed(index: &[u8], pack: &[u8]) {
    let mut repository = Repository::new();
    repository.put("objects/pack/a.idx", &[&[0; 1028], index].concat());
    repository.put("objects/pack/a.pack", pack);
    repository.search(index.get(4..).unwrap_or_default().chunks_exact(20).take(8).map(Vec::from));
}

/// Gives each object its true id, which chance could not. In a tree or commit, `@` is the id of the one before.
fn loose(tree: &[u8], commit: &[u8]) {
    let mut repository = Repository::new();
    let fill = |text: &[u8], id: &[u8]| Vec::from_iter(text.split(|byte| *byte == b'@')).join(id);
    let blob = repository.put_object("blob", CONTENT);
    let inner = repository.put_object("tree", &fill(tree, &blob));
    let outer = repository.put_object("tree", &fill(tree, &inner));
    let first = repository.put_object("commit", &fill(commit, hex::encode(outer).as_bytes()));
    let second = repository.put_object("commit", &fill(commit, hex::encode(first).as_bytes()));
    let tag = repository.put_object("tag", &fill(commit, hex::encode(&second).as_bytes()));
    repository.search([second, tag].into_iter());
}

/// Its files are there until it is dropped.
struct Repository(PathBuf, Vec<PathBuf>);

impl Repository {
    fn new() -> Self {
        let scratch = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("target/fuzzed/files");
        Self(scratch.join(format!("repository-{}", std::process::id())), Vec::new())
    }

    fn put(&mut self, name: &str, bytes: &[u8]) {
        let path = self.0.join(".git").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, bytes).unwrap();
        self.1.push(path);
    }

    fn put_object(&mut self, kind: &str, content: &[u8]) -> Vec<u8> {
        let object = [format!("{kind} {}\0", content.len()).as_bytes(), content].concat();
        let id = Sha1::digest(&object);
        let name = format!("objects/{}/{}", hex::encode(&id[..1]), hex::encode(&id[1..]));
        self.put(&name, &compress_to_vec_zlib(&object, 0));
        id.to_vec()
    }

    fn search(&mut self, tips: impl Iterator<Item = Vec<u8>>) {
        let tips: Vec<_> = tips.collect();
        self.put("HEAD", tips.first().map(hex::encode).unwrap_or_default().as_bytes());
        let mut past = git::Past::new(tips);
        let top = self.0.canonicalize().unwrap();
        let path = top.join("d/a");
        let sought = |bytes| git::FileVersion { root: &top, path: &path, mode: "100644", bytes };
        past.has(&sought(CONTENT), i64::MAX, true);
        past.lacks(&top, &path);
        assert!(!past.has(&sought(b"in no commit"), i64::MAX, true));
    }
}

impl Drop for Repository {
    fn drop(&mut self) {
        for path in &self.1 {
            drop(fs::remove_file(path));
        }
    }
}

/// No surroundings uncover a secret, and no edit by the run loses or uncovers one.
fn env(before: &str, after: &str) {
    let token = format!("ghp_{}", "a1".repeat(18));
    let password = "a value that only its name gives away".replace(' ', "-");
    let real = format!("APP_SECRET={password}\n{before}\nX={token}\n{after}");
    for entry in dotenv::parse(&real).unwrap_or_default() {
        assert_eq!(&real[entry.span.clone()], entry.raw);
        assert!(entry.value().len() <= entry.raw.len());
    }
    // The fuzzer learns what is compared, and may write a secret's text of its own accord.
    if [&token, &password].iter().any(|secret| real.matches(*secret).count() > 1) {
        return;
    }
    let hides = |text: &str| !text.contains(&token) && !text.contains(&password);
    assert!(!pinfold_vault::redact(&real).contains(&token));
    for format in [Format::Dotenv, Format::Secrets(Syntax::Pairs), Format::Secrets(Syntax::Code)] {
        let masked = files::mask(&real, format, |_| false);
        assert!(hides(&masked.text));
        assert_eq!(files::unmask(&real, &masked, &masked.text).as_deref(), Some(&real));

        let (start, end) = masked.text.split_at(masked.text.floor_char_boundary(before.len()));
        if let Some(edited) = files::unmask(&real, &masked, &[start, after, end].concat()) {
            assert!(edited.contains(&token) && edited.contains(&password));
            assert!(hides(&files::mask(&edited, format, |_| false).text));
        }
    }
}
