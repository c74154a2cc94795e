//! What a file's name says about how to read it. It is asked of every file in a workspace.

use crate::dotenv::is_dotenv;

/// How a file is searched for secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// `NAME=value` lines. Each value is a secret that its name or its looks allow to be one.
    Dotenv,
    /// A private key, or else a file of secrets.
    Key,
    /// Vim's binary copy of a file that it has open.
    Swap,
    /// A file whose name says that it is for secrets. A value's name is reason enough.
    Secrets(Syntax),
    /// Any other. A value must look like a secret as well.
    Settings(Syntax),
}

/// How names and values are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Syntax {
    /// JSON, YAML, TOML, INI, XML, HCL, properties and their kin.
    Pairs,
    /// A program, in which a value without quotes is mostly an expression.
    Code,
    Netrc,
    Pgpass,
    /// Rows beneath a line of names, as a cloud's console or a browser exports logins.
    Csv,
}

/// What a file name's last part makes it.
enum Ending {
    Key,
    Pairs,
    Code,
    /// Settings only if the rest of the name says so.
    CodeIfNamed,
    /// Secrets only if the rest of the name says so.
    TextIfNamed,
    /// Data, unless the rest of the name says that it is an export of logins.
    Table,
    /// An editor or a person added it to the name of the original.
    Backup,
    Other,
    Unknown,
}

#[rustfmt::skip]
fn ending(lower_case: &[u8]) -> Ending {
    match lower_case {
        b"pem" | b"key" | b"p8" | b"ppk" | b"p12" | b"pfx" | b"jks" => Ending::Key,
        b"json" | b"jsonc" | b"json5" | b"yaml" | b"yml" | b"toml" | b"ini" | b"cfg" | b"conf" | b"cnf" | b"config"
        | b"properties" | b"tfvars" | b"tfbackend" | b"pkrvars" | b"xml" | b"plist" | b"xcconfig" | b"settings"
        | b"kubeconfig" | b"ovpn" | b"http" => Ending::Pairs,
        b"sh" | b"bash" | b"zsh" | b"fish" | b"csh" | b"ps1" | b"bat" | b"cmd" | b"hcl" => Ending::Code,
        b"py" | b"js" | b"mjs" | b"cjs" | b"ts" | b"php" | b"rb" | b"lua" | b"exs" | b"gradle" | b"kts" | b"nix" | b"h"
        | b"swift" | b"dart" | b"r" | b"el" | b"vim" => Ending::CodeIfNamed,
        b"txt" | b"text" => Ending::TextIfNamed,
        b"csv" => Ending::Table,
        b"bak" | b"backup" | b"old" | b"orig" | b"save" | b"tmp" => Ending::Backup,
        // Sources and documents.
        b"c" | b"cc" | b"cpp" | b"cxx" | b"hh" | b"hpp" | b"m" | b"mm" | b"s" | b"rs" | b"go" | b"java" | b"kt" | b"scala"
        | b"cs" | b"fs" | b"hs" | b"ml" | b"ex" | b"erl" | b"clj" | b"zig" | b"jl" | b"pl" | b"pm" | b"pyi" | b"tsx"
        | b"jsx" | b"mts" | b"cts" | b"vue" | b"svelte" | b"astro" | b"css" | b"scss" | b"less" | b"html" | b"htm"
        | b"erb" | b"sql" | b"proto" | b"graphql" | b"tf" | b"md" | b"mdx" | b"rst" | b"adoc" | b"tex" | b"po" | b"ipynb"
        // What tools write, and data.
        | b"lock" | b"lockb" | b"sum" | b"map" | b"snap" | b"patch" | b"diff" | b"log" | b"out" | b"pid" | b"tfstate"
        | b"tsbuildinfo" | b"d" | b"tsv" | b"jsonl" | b"ndjson" | b"dat" | b"db" | b"sqlite" | b"sqlite3"
        | b"parquet" | b"npy" | b"npz" | b"pkl" | b"pt" | b"pub" | b"crt" | b"cer"
        // Binaries and media.
        | b"o" | b"a" | b"so" | b"ko" | b"obj" | b"dll" | b"exe" | b"bin" | b"class" | b"jar" | b"pyc" | b"rlib" | b"rmeta"
        | b"wasm" | b"zip" | b"gz" | b"tgz" | b"xz" | b"zst" | b"bz2" | b"tar" | b"png" | b"jpg" | b"jpeg" | b"gif"
        | b"webp" | b"avif" | b"ico" | b"svg" | b"pdf" | b"mp3" | b"mp4" | b"wav" | b"ogg" | b"webm" | b"woff" | b"woff2"
        | b"ttf" | b"otf" => Ending::Other,
        _ => Ending::Unknown,
    }
}

/// A word in a file's name that says that it is for secrets.
const SECRET_WORDS: &[&str] = &[
    "secret",
    "secrets",
    "credential",
    "credentials",
    "creds",
    "passwords",
    "apikey",
    "adminsdk",
    "env",
    "local",
    "mcp",
    "tfvars",
    "kubeconfig",
];
/// These say so only at its end, as `token_counts.json` shows.
const LAST_SECRET_WORDS: &[&str] =
    &["account", "token", "key", "keys", "auth", "password", "passwd"];
/// A word that makes a table an export of logins.
const EXPORT_WORDS: &[&str] = &["accesskeys", "rootkey", "credentials", "passwords", "secrets"];
/// A word that makes a program a settings file.
const SETTINGS_WORDS: &[&str] = &["config", "conf", "settings"];
/// Lock files, and settings that are built into an app for everyone to read.
const HARMLESS_ENDS: &[&str] =
    &["lock.json", "lock.yaml", "shrinkwrap.json", "google-services.json", "service-info.plist"];
const DOCUMENTS: &[&str] =
    &["readme", "license", "copying", "copyright", "notice", "authors", "changelog"];
const KEY_ENDS: &[&str] = &["_rsa", "_dsa", "_ecdsa", "_ed25519", "_key", "-key"];

fn words(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    name.split(|byte| !byte.is_ascii_alphabetic()).filter(|word| !word.is_empty())
}

fn is_among(word: &[u8], list: &[&str]) -> bool {
    list.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

fn ends_with_any(name: &[u8], ends: &[&str]) -> bool {
    let end_like = |end: &str| name.get(name.len().saturating_sub(end.len())..).unwrap_or_default();
    ends.iter().any(|end| end_like(end).eq_ignore_ascii_case(end.as_bytes()))
}

/// The name up to its last dot, and what follows. A dot at the start does not count.
fn split(name: &[u8]) -> (&[u8], Option<Ending>) {
    let dot = name.iter().rposition(|byte| *byte == b'.').filter(|dot| *dot > 0);
    let Some((stem, [_, last @ ..])) = dot.and_then(|dot| name.split_at_checked(dot)) else {
        return (name, None);
    };
    let mut buffer = [0; 12];
    let Some(lower_case) = buffer.get_mut(..last.len()) else {
        return (stem, Some(Ending::Unknown));
    };
    lower_case.copy_from_slice(last);
    lower_case.make_ascii_lowercase();
    (stem, Some(ending(lower_case)))
}

impl Format {
    /// `None` for a file that is no settings file: source code, a document, data or a binary.
    pub fn of(name: &[u8]) -> Option<Self> {
        let name = match name {
            [b'.', .., b'.', b's', b'w', b'n'..=b'p'] => return Some(Self::Swap),
            [b'#', original @ .., b'#'] | [original @ .., b'~'] => original,
            _ => name,
        };
        let (stem, ending) = split(name);
        let is_for_secrets = || {
            words(name).any(|word| is_among(word, SECRET_WORDS))
                || words(stem).next_back().is_some_and(|last| is_among(last, LAST_SECRET_WORDS))
        };
        let is_for_settings = || words(stem).any(|word| is_among(word, SETTINGS_WORDS));
        match ending {
            Some(Ending::Key) => Some(Self::Key),
            Some(Ending::Pairs) if ends_with_any(name, HARMLESS_ENDS) => None,
            Some(Ending::Pairs) if is_for_secrets() => Some(Self::Secrets(Syntax::Pairs)),
            Some(Ending::Pairs) => Some(Self::Settings(Syntax::Pairs)),
            Some(Ending::CodeIfNamed) if is_for_secrets() || is_for_settings() => {
                Some(Self::Settings(Syntax::Code))
            }
            _ if is_dotenv(name) => Some(Self::Dotenv),
            Some(Ending::Backup) => Self::of(stem),
            Some(Ending::Code) if is_for_secrets() => Some(Self::Secrets(Syntax::Code)),
            Some(Ending::Code) => Some(Self::Settings(Syntax::Code)),
            Some(Ending::TextIfNamed) if is_for_secrets() => Some(Self::Secrets(Syntax::Pairs)),
            Some(Ending::Table) if words(stem).any(|word| is_among(word, EXPORT_WORDS)) => {
                Some(Self::Secrets(Syntax::Csv))
            }
            Some(Ending::TextIfNamed | Ending::CodeIfNamed | Ending::Table | Ending::Other) => None,
            None if is_among(name, DOCUMENTS) => None,
            None if name.starts_with(b"id_") || ends_with_any(name, KEY_ENDS) => Some(Self::Key),
            _ if ends_with_any(name, &["netrc", "authinfo"]) => Some(Self::Secrets(Syntax::Netrc)),
            _ if ends_with_any(name, &["pgpass"]) => Some(Self::Secrets(Syntax::Pgpass)),
            _ if is_for_secrets() => Some(Self::Secrets(Syntax::Pairs)),
            None => Some(Self::Settings(Syntax::Pairs)),
            Some(Ending::Unknown) => Some(Self::Settings(Syntax::Code)),
        }
    }

    /// The format that such a file has among fixtures, where made-up secrets are usual.
    pub fn among_fixtures(self) -> Option<Self> {
        match self {
            Self::Secrets(syntax) => Some(Self::Settings(syntax)),
            Self::Settings(_) => None,
            Self::Dotenv | Self::Key | Self::Swap => Some(self),
        }
    }
}

/// Whether a directory of this name holds test data or translations.
pub fn holds_fixtures(name: &[u8]) -> bool {
    const WORDS: &[&str] =
        &["fixture", "fixtures", "testdata", "snapshots", "mocks", "locales", "i18n"];
    is_among(name, &["i18n", "test-data", "test_data"]) || words(name).any(|it| is_among(it, WORDS))
}

#[test]
fn a_name_tells_how_to_read_a_file() {
    use Format::*;
    for (names, format) in [
        (".env .env.local prod.env #.env# .env~ .env.bak .ENV .npmrc .env.fish", Some(Dotenv)),
        ("id_ed25519 server.KEY deploy_key a.pem.bak", Some(Key)),
        (".env.swp .config.json.swo", Some(Swap)),
        (
            ".mcp.json settings.local.json terraform.tfvars secrets.toml env.local .env.json \
             token.txt credentials db_password",
            Some(Secrets(Syntax::Pairs)),
        ),
        (".netrc _netrc", Some(Secrets(Syntax::Netrc))),
        ("me_accessKeys.csv rootkey.csv", Some(Secrets(Syntax::Csv))),
        ("local_sales.csv", None),
        ("env.fish", Some(Secrets(Syntax::Code))),
        ("a.json Config.YAML token_counts.json config .yarnrc", Some(Settings(Syntax::Pairs))),
        ("local_settings.py wp-config.php run.sh a.unheard-of", Some(Settings(Syntax::Code))),
        ("main.rs app.py notes.txt LICENSE package-lock.json Cargo.lock id_rsa.pub a.c~", None),
    ] {
        for name in names.split_whitespace() {
            assert_eq!(Format::of(name.as_bytes()), format, "{name}");
        }
    }
}
