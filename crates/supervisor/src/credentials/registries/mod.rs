//! The registries that the user's tools use by default. A tool is asked when one of its kind first dials a host that
//! would be a question, so a start pays nothing. Its answer is kept for all projects.

mod asking;
mod index;
mod tools;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};
use std::{fs, thread};

use pinfold_gate::RegistryPart;
use pinfold_plumbing::url::Url;
use pinfold_plumbing::{debug, lock, replace_file};
use pinfold_policy::{Action, Dirs, Effect, Host, Kind, Request, Subject, Tier, Watch, WebServer};
use serde::{Deserialize, Serialize};

use crate::Warden;
use crate::trusted_host::TrustedHost;
use asking::Installed;
use tools::{INTERPRETERS, TOOLS};

const FORMAT: u32 = 1;
/// A version manager's shim stays the same when the tool behind it changes.
const ANSWER_LIFE: Duration = Duration::from_secs(30 * 24 * 3600);
const LARGEST_PAGE: usize = 16 << 20;
const FETCHING: Duration = Duration::from_secs(10);

pub(super) struct Registries {
    trusted_host: TrustedHost,
    warden: Warden,
    /// Holds a file for each tool.
    directory: PathBuf,
    installed: OnceLock<Vec<Source>>,
}

struct Source {
    installed: Installed,
    answer: Mutex<Answer>,
    /// The project's page that the run read last, with its index.
    last_page: Mutex<Option<(String, String)>>,
    /// Held while the tool or its index is asked.
    tried: Mutex<Tried>,
}

/// What is not tried twice in one run.
#[derive(Default)]
struct Tried {
    tool: bool,
    pages: BTreeSet<String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Answer {
    format: u32,
    fingerprint: String,
    /// URLs.
    indexes: Vec<String>,
    /// Each as `host:port`.
    file_servers: BTreeSet<String>,
}

fn is_at(url: &str, host: &Host, port: u16) -> bool {
    WebServer::of(Url::split(url)).is_some_and(|server| server.host == *host && server.port == port)
}

impl Registries {
    pub fn new(trusted_host: TrustedHost, warden: Warden, data: &Path) -> Self {
        let directory = data.join("registries");
        Self { trusted_host, warden, directory, installed: OnceLock::new() }
    }

    fn sources(&self) -> &[Source] {
        self.installed.get_or_init(|| {
            let found = TOOLS.iter().filter_map(|tool| Installed::find(tool, &self.trusted_host));
            let source = |installed: Installed| Source {
                answer: Mutex::new(self.kept_answer(&installed).unwrap_or_default()),
                installed,
                last_page: Mutex::default(),
                tried: Mutex::default(),
            };
            found.map(source).collect()
        })
    }

    fn file_of(&self, installed: &Installed) -> PathBuf {
        self.directory.join(installed.tool.program).with_extension("json")
    }

    fn kept_answer(&self, installed: &Installed) -> Option<Answer> {
        let file = self.file_of(installed);
        let age = SystemTime::now().duration_since(file.metadata().ok()?.modified().ok()?);
        let answer: Answer = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let is_good = answer.format == FORMAT
            && answer.fingerprint == installed.fingerprint
            && age.unwrap_or_default() < ANSWER_LIFE;
        is_good.then_some(answer)
    }

    fn keep(&self, source: &Source, answer: Answer) {
        let bytes = serde_json::to_vec(&answer).unwrap_or_default();
        if let Err(error) = replace_file(&self.file_of(&source.installed), &bytes, None) {
            debug!("a tool's registries are not kept: {error}");
        }
        *lock(&source.answer) = answer;
    }

    pub fn part_at(&self, host: &Host, port: u16) -> Option<RegistryPart> {
        let server = host.with_port(port);
        let mut part = None;
        for source in self.sources() {
            let answer = lock(&source.answer);
            if answer.indexes.iter().any(|index| is_at(index, host, port)) {
                return Some(RegistryPart::Index);
            }
            if answer.file_servers.contains(&server) {
                part = Some(RegistryPart::Files);
            }
        }
        part
    }

    pub fn note_download(&self, host: &Host, port: u16, path: &str) {
        for source in self.sources() {
            let Some(layout) = source.installed.tool.layout else { continue };
            let indexes = lock(&source.answer).indexes.clone();
            for index in indexes.into_iter().filter(|index| is_at(index, host, port)) {
                if let Some(page) = path.strip_prefix(Url::split(&index).path())
                    && layout.is_project_page(page)
                {
                    *lock(&source.last_page) = Some((index, page.into()));
                }
            }
        }
    }

    /// Asks the tools that run as `executable`, and then their indexes, until the host is known.
    pub fn learn(&self, host: &Host, port: u16, executable: &str) {
        let runs_so = |source: &&Source| {
            source.installed.tool.runs_as.iter().any(|name| executable.starts_with(name))
        };
        let sources: Vec<_> = self.sources().iter().filter(runs_so).collect();
        thread::scope(|scope| {
            for source in &sources {
                let _ = thread::Builder::new().spawn_scoped(scope, || self.ask_tool(source));
            }
        });
        let is_interpreter = INTERPRETERS.iter().any(|name| executable.starts_with(name));
        for source in sources {
            let mut tried = lock(&source.tried);
            let is_installing = !is_interpreter || lock(&source.last_page).is_some();
            if is_installing && self.part_at(host, port).is_none() {
                self.ask_index(source, &mut tried);
            }
        }
    }

    fn ask_tool(&self, source: &Source) {
        let mut tried = lock(&source.tried);
        if std::mem::replace(&mut tried.tool, true) || !lock(&source.answer).indexes.is_empty() {
            return;
        }
        if Dirs::create(&self.directory).is_ok()
            && let Some(indexes) = source.installed.ask(&self.trusted_host, &self.directory)
        {
            let fingerprint = source.installed.fingerprint.clone();
            let file_servers = BTreeSet::new();
            self.keep(source, Answer { format: FORMAT, fingerprint, indexes, file_servers });
        }
    }

    /// A tool with a lock file or a cache goes straight to the files, so the gate may never see a page that names them.
    fn ask_index(&self, source: &Source, tried: &mut Tried) {
        let Some(layout) = source.installed.tool.layout else { return };
        let mut answer = lock(&source.answer).clone();
        let last_page = lock(&source.last_page).clone();
        let urls: Vec<_> = match last_page {
            Some((index, page)) => vec![index + &page],
            None if answer.file_servers.is_empty() => {
                answer.indexes.iter().map(|index| [index, layout.usual_page()].concat()).collect()
            }
            None => return,
        };
        let known = answer.file_servers.len();
        for url in urls {
            if tried.pages.insert(url.clone())
                && let Some(page) = self.fetch(&url)
            {
                answer.file_servers.extend(layout.servers_in(&page));
            }
        }
        if answer.file_servers.len() > known {
            self.keep(source, answer);
        }
    }

    /// Reads a page as the run could: under its rules, and on its record.
    fn fetch(&self, url: &str) -> Option<String> {
        let WebServer { host, port, .. } = WebServer::of(Url::split(url))?;
        let mut connection = Effect::connect(host.clone(), port, None);
        connection.subject.watch = Watch::Known { is_users: true };
        let request = Request::new(Action::NetConnect, host.with_port(port));
        if !self.warden.would_allow(&request, &[connection]) {
            return None;
        }
        let subject = Subject {
            host: Some(host),
            port: Some(port),
            method: Some("GET".into()),
            path: Some(Url::split(url).path().into()),
            ..Subject::default()
        };
        let reason = format!("reads {url}, to learn where the registry keeps its files");
        let read =
            Effect::new(Action::NetRequest, Kind::Traffic, Tier::Passive, "net.index", reason);
        let request = Request::new(Action::NetRequest, format!("GET {url}"));
        self.warden.decide(request, &[read.about(subject)]).ok()?;

        let request = hyper::Request::get(url).header("accept", "text/html, */*;q=0.1");
        let environment = |name: &str| self.trusted_host.variable(name);
        let response = pinfold_gate::fetch(
            &environment,
            request.body(Vec::new()).ok()?,
            LARGEST_PAGE,
            FETCHING,
        );
        let response =
            response.inspect_err(|error| debug!("an index is not read: {error}")).ok()?;
        response
            .status()
            .is_success()
            .then(|| String::from_utf8_lossy(response.body()).into_owned())
    }
}
