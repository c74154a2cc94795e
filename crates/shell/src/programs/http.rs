//! HTTP clients, and what leaves the machine. Whether a host may be reached is the gate's question.

use pinfold_plumbing::url::Url;

use super::steps::harm;
use super::{forge, sql, verbs};
use crate::files::Access;
use crate::interpreter::Interpreter;
use crate::table::Call;
use crate::tokens;
use crate::value::{Arg, DOWNLOAD, base_name, is_known, is_secret, weight};
use crate::words::{Words, split_name};

const METHODS: Words = Words("GET HEAD OPTIONS POST PUT PATCH DELETE PURGE");
/// Ports on which data stores and orchestrators listen, rather than a project's own server.
const STORE_PORTS: Words =
    Words("9200 5984 8500 8200 2375 2379 6333 8086 8123 15672 8983 9090 7700");
const METHOD_OPTIONS: &str = "-X|--request|--method";
const LOGIN_OPTIONS: &str = "-H|--header|-u|--user|--password|-a|--auth";

/// Sends files, or with `-` the input, to another machine.
pub fn sends(shell: &mut Interpreter, _: &mut Call, files: &[Arg]) {
    for file in files {
        if shell.read(Access::Send, file).contains(is_secret) {
            shell.harm("floor.credential-upload");
        }
    }
}

/// Saves a download, under the last name in its URL if the argument is one.
pub fn downloads(shell: &mut Interpreter, call: &mut Call, files: &[Arg]) {
    let directory = call
        .value("--output-dir|--directory-prefix")
        .or(call.value("-P").filter(|_| call.name == "wget"));
    let files = shell.affordable(files, directory.as_ref().map_or(0, |base| base.text.len()));
    for file in files.iter().filter(|file| file.text != "-") {
        let is_url = file.text.contains("://");
        let name = if is_url {
            base_name(file.text.split('?').next().unwrap_or_default())
        } else {
            &file.text
        };
        let path = directory.as_ref().map_or(name.into(), |base| format!("{}/{name}", base.text));
        shell.write(Access::Write, &file.with(path), DOWNLOAD.into());
    }
}

/// Notes the hosts of those arguments that are URLs, or addresses such as `git@host:path`.
pub fn connects(shell: &mut Interpreter, _: &mut Call, addresses: &[Arg]) {
    for address in addresses {
        match address.text.split_once(':') {
            Some((_, rest)) if rest.starts_with("//") => connect(shell, &address.text),
            Some((host, _)) if host.contains('@') => connect(shell, &format!("ssh://{host}")),
            _ => {}
        }
    }
}

/// Notes the host of a URL.
pub fn connect(shell: &mut Interpreter, url: &str) {
    let Url { host, port, .. } = Url::split(url);
    let usual = match url.split_once("://").map_or("http", |(scheme, _)| scheme) {
        "http" => 80,
        "https" => 443,
        "ssh" => 22,
        "ftp" => 21,
        "git" => 9418,
        _ => return,
    };
    shell.connects(host, port.and_then(|port| port.parse().ok()).unwrap_or(usual));
}

/// Notes the secrets that a request would take to a host that they do not belong to.
fn judge_secrets(shell: &mut Interpreter, call: &Call, url: &Arg, content: &str) {
    let Url { host, rest: path, .. } = Url::split(&url.text);
    // What `gh api` sends is there for others to read.
    let host = if matches!(call.name, "gh" | "glab") { "" } else { host };
    if !tokens::foreign_to(host, &format!("{path}{content}")).is_empty() {
        shell.harm("floor.credential-upload");
    }
    // In a run these hold stand-ins, which the gate replaces only at their own hosts.
    let mut login: String = call.values(LOGIN_OPTIONS).into_iter().map(|it| it.text).collect();
    if login.contains("@-") {
        login += &shell.input();
    }
    let foreign = tokens::foreign_to(host, &(login + &url.text));
    let is_elsewhere = !shell.context.confined && !host.is_empty() && is_known(host);
    if is_elsewhere && foreign.iter().any(|mark| tokens::MARKS.contains(mark)) {
        shell.harm("net.send-secret");
    }
}

/// Judges a request, given the arguments that make up its body.
pub fn request(shell: &mut Interpreter, call: &mut Call, bodies: &[Arg]) {
    let mut urls: Vec<_> = call.operands().iter().cloned().chain(call.values("--url")).collect();
    let leading = urls.first().filter(|first| METHODS.has(&first.text.to_uppercase())).cloned();
    urls.drain(..usize::from(leading.is_some()));
    let is_httpie = matches!(call.name, "http" | "https" | "xh" | "xhs");
    let fields = if is_httpie { urls.split_off(urls.len().min(1)) } else { Vec::new() };
    let uploads = call.values("-T|--upload-file|--post-file|--body-file|--input");
    let has_body =
        !bodies.is_empty() || !uploads.is_empty() || fields.iter().any(|f| !f.text.contains("=="));
    let method = match call.value(METHOD_OPTIONS).or(leading) {
        Some(method) => method.text.to_uppercase(),
        None if has_body && !call.has("-G|--get") => {
            if uploads.is_empty() { "POST" } else { "PUT" }.into()
        }
        None => "GET".into(),
    };
    let is_api_client = !is_httpie && !matches!(call.name, "curl" | "wget");
    let is_local = |url: &Arg| {
        let host = Url::split(&url.text).host;
        matches!(host, "" | "localhost" | "127.0.0.1" | "0.0.0.0" | "[::1]") && !is_api_client
            || host.ends_with(".localhost")
    };
    let stays_here = urls.iter().all(is_local);

    let piped = (is_httpie && shell.stdin.is_some()).then(|| shell.implied("-"));
    let attached = bodies.iter().chain(&fields).filter_map(|body| {
        let (before, path) = body.text.split_once(['@', '<'])?;
        let is_file =
            before.is_empty() || before.ends_with('=') || is_httpie && !before.contains(['=', ':']);
        is_file.then(|| body.with(form_file(path)))
    });
    let mut files: Vec<_> = attached.chain(uploads).chain(piped).collect();
    for file in files.iter_mut() {
        file.text = shell.with_tilde(&file.text).into_owned();
    }
    if stays_here {
        super::steps::read(shell, call, &files, Access::Open);
    } else {
        let mut content: String = bodies.iter().chain(&fields).map(|it| it.text.as_str()).collect();
        for file in &files {
            content += &shell.read(Access::Send, file);
        }
        for url in shell.affordable(&urls, content.len() + weight(call.args)) {
            judge_secrets(shell, call, url, &content);
            if !is_api_client {
                connect(shell, &url.text);
            }
        }
    }
    for url in &urls {
        if let Some(path) = url.text.strip_prefix("file://") {
            shell.read(Access::Show, &url.with(path));
        }
    }
    let body: String = bodies.iter().map(|body| body.text.as_str()).collect();
    let is_store =
        urls.iter().any(|url| STORE_PORTS.has(Url::split(&url.text).port.unwrap_or_default()))
            || call.has("--unix-socket");
    if is_store && !body.starts_with(['{', '[', '@']) && !body.is_empty() {
        sql::statements(shell, call, bodies);
    }
    let path: String = urls
        .iter()
        .map(|url| if is_api_client { &url.text } else { Url::split(&url.text).rest })
        .collect();
    let is_forge = is_api_client
        || matches!(urls.as_slice(), [url] if matches!(Url::split(&url.text).host, "api.github.com" | "gitlab.com"));
    call.output = Some(DOWNLOAD.into());
    if is_forge && forge::as_subcommand(shell, &method, &path, &body) {
        return harm(shell, call, "program.work");
    }
    let deployment = shell.deployment_of(&urls);
    let id = match method.as_str() {
        "GET" | "HEAD" | "OPTIONS" => "program.fetch",
        _ if stays_here && !is_store || deployment.is("test") && is_store => "program.work",
        "DELETE" | "PURGE" => "http.delete",
        _ if names_destruction(&path, &body) => "http.delete",
        _ if is_query(&path, &body) => "program.fetch",
        "PUT" | "PATCH" if !stays_here && !deployment.is("dev") => "http.change",
        _ if deployment.is("prod") => "http.change",
        _ => "program.work",
    };
    harm(shell, call, id);
}

/// The file of a form field such as `@photo.png;type=image/png`.
fn form_file(field: &str) -> &str {
    field.split(';').next().unwrap_or(field)
}

fn names_destruction(path: &str, body: &str) -> bool {
    let mutation = body.split_once("mutation").and_then(|(_, rest)| rest.split('(').next());
    let is_costly = |word: &String| Words("refunds charges payouts transfers failover").has(word);
    split_name(&format!("{path} {}", mutation.unwrap_or_default()))
        .iter()
        .any(|word| verbs::destroys(word) || is_costly(word))
}

fn is_query(path: &str, body: &str) -> bool {
    path.contains("search")
        || path.contains("_count")
        || path.contains("graphql") && !body.contains("mutation")
}
