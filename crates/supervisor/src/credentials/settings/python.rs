//! The settings of pip and uv.

use std::cell::RefCell;
use std::path::Path;

use super::{Carrier, DIRECTORY, host_of, toml};

const REGISTRY_KEYS: &[&str] = &[
    "check-url",
    "default-index",
    "extra-index-url",
    "find-links",
    "index",
    "index-url",
    "publish-check-url",
    "publish-url",
    "pypy-install-mirror",
    "python-install-mirror",
    "url",
];
/// Keys that lead to places or proxies outside. So do all that end in `-dir`.
const LEFT_OUT: &[&str] = &[
    "client-cert",
    "config-file",
    "env-file",
    "http-proxy",
    "https-proxy",
    "keyring-provider",
    "log",
    "no-proxy",
    "proxy",
    "src",
];

fn setting(carrier: &mut Carrier, key: &str, value: &str) -> Option<String> {
    match key.trim_start_matches('-').to_ascii_lowercase().replace('_', "-").as_str() {
        "cert" => carrier.authority(value),
        key if REGISTRY_KEYS.contains(&key) => Some(carrier.registries(value)),
        key if LEFT_OUT.contains(&key) || (key.ends_with("-dir") && !key.starts_with("no-")) => {
            carrier.withhold()
        }
        key => carrier.plain(key, value),
    }
}

pub(super) fn carry_pip(carrier: &mut Carrier) {
    for path in ["/etc/xdg/pip/pip.conf", "/etc/pip.conf"] {
        carrier.system_file(path, pip_file);
    }
    // pip reads a named file in place of the user's.
    if carrier.variable("PIP_CONFIG_FILE").is_some() {
        let text = carrier.read(&carrier.path("PIP_CONFIG_FILE", ""), pip_file);
        let place = Path::new(DIRECTORY).join("pip.conf");
        carrier.additions.set("PIP_CONFIG_FILE", &place);
        carrier.place(place, text.unwrap_or_default());
    } else {
        carrier.user_file(
            &carrier.trusted_host.home.join(".pip/pip.conf"),
            ".pip/pip.conf",
            pip_file,
        );
        carrier.user_file(
            &carrier.config_home().join("pip/pip.conf"),
            ".config/pip/pip.conf",
            pip_file,
        );
    }
    carrier.variables("PIP_", setting);
}

/// Python's INI syntax, in which a value goes on in lines that are indented further.
fn pip_file(carrier: &mut Carrier, text: &str) -> Result<String, String> {
    let indent = |line: &str| line.len() - line.trim_start().len();
    let has_content =
        |line: &str| !line.trim().is_empty() && !line.trim_start().starts_with(['#', ';']);
    let text = text.replace("\r\n", "\n");
    let mut lines =
        text.split(['\r', '\n']).zip(1..).filter(|(line, _)| has_content(line)).peekable();
    let mut carried = String::new();
    while let Some((line, number)) = lines.next() {
        if let Some((section, _)) =
            line.trim().strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            carried.extend(["[", section, "]\n"]);
            continue;
        }
        let (key, value) =
            line.split_once(['=', ':']).ok_or(format!("line {number} is not `key = value`"))?;
        let mut value = value.trim().to_owned();
        while let Some((more, _)) = lines.next_if(|(next, _)| indent(next) > indent(line)) {
            value.extend(["\n", more.trim()]);
        }
        if let Some(value) = setting(carrier, key.trim(), &value) {
            carried.extend([key.trim(), " = ", &value.replace('\n', "\n    "), "\n"]);
        }
    }
    Ok(carried)
}

pub(super) fn carry_uv(carrier: &mut Carrier) {
    // The URLs of the indexes that have names, since variables give their logins by those.
    let named = RefCell::new(Vec::new());
    let file = |carrier: &mut Carrier, text: &str| {
        let mut table = toml::parse(text)?;
        let indexes =
            table.get("index").and_then(|it| it.as_array()).filter(|_| carrier.is_trusted());
        named.borrow_mut().extend(indexes.into_iter().flatten().filter_map(|index| {
            Some((index.get("name")?.as_str()?.to_owned(), index.get("url")?.as_str()?.to_owned()))
        }));
        toml::filter(&mut table, &mut |key, value| setting(carrier, key, value));
        Ok(table.to_string())
    };
    carrier.system_file("/etc/uv/uv.toml", file);
    let path = carrier.variable("UV_CONFIG_FILE").map(|path| carrier.trusted_host.expand(path));
    carrier.user_file(
        &path.unwrap_or_else(|| carrier.config_home().join("uv/uv.toml")),
        ".config/uv/uv.toml",
        file,
    );

    let mut named = named.into_inner();
    let listed =
        ["UV_INDEX", "UV_DEFAULT_INDEX"].into_iter().filter_map(|name| carrier.variable(name));
    let listed = listed.flat_map(str::split_whitespace).filter_map(|index| index.split_once('='));
    named.extend(listed.map(|(name, url)| (name.to_owned(), url.to_owned())));
    carrier.variables("UV_", |carrier, key, value| {
        let login = key.strip_prefix("INDEX_").and_then(|key| key.rsplit_once('_'));
        let Some((index, part @ ("USERNAME" | "PASSWORD"))) = login else {
            return setting(carrier, key, value);
        };
        let (_, url) = named
            .iter()
            .rfind(|(name, _)| name.replace(['-', '.'], "_").eq_ignore_ascii_case(index))?;
        let hosts = [host_of(url)?];
        Some(if part == "USERNAME" {
            carrier.user(&hosts, value)
        } else {
            carrier.token(&hosts, value)
        })
    });
}
