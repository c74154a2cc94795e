//! The contexts of the user's kubeconfig. Inside, each has a stand-in for a token, and trusts the gate. The gate
//! checks the cluster by its own authority, and logs in with the token or the client certificate.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use pinfold_gate::{EXTRA_INSIDE, HostTls};
use pinfold_plumbing::disk;
use pinfold_policy::text::{shell_word, visible_path};
use pinfold_vault::{Url, stand_in};
use serde_json::{Value as Json, json};
use zeroize::Zeroizing;

use super::{Finder, items_at, only, parse_yaml, text_at};
use crate::credentials::command::output_of;
use crate::credentials::logins::answer::{Answer, Fetcher};
use crate::credentials::logins::apis::ApiKind;
use crate::credentials::logins::login::{Login, Secret};
use crate::credentials::settings::host_of;
use crate::trusted_host::TrustedHost;

const LIFETIME: Duration = Duration::from_mins(5);
const LARGEST_FILE: u64 = 4 << 20;
const TOKEN: &str = "/token";
/// The settings of a user that hold no secret.
const IMPERSONATION: [&str; 3] = ["as", "as-groups", "as-uid"];

/// The files that make up a kubeconfig. The first to name an entry defines it.
struct Kubeconfig(Vec<(PathBuf, Json)>);

/// A cluster, a user or a context.
#[derive(Clone, Copy)]
struct Entry<'a> {
    settings: &'a Json,
    /// Where its relative paths start.
    directory: &'a Path,
}

impl Kubeconfig {
    fn entry(&self, kind: &str, name: &str) -> Option<Entry<'_>> {
        self.0.iter().find_map(|(file, document)| {
            let mut entries = items_at(document, &format!("{kind}s"));
            let entry = entries.find(|entry| text_at(entry, "name") == Some(name))?;
            Some(Entry { settings: entry.get(kind)?, directory: file.parent()? })
        })
    }

    /// A context, with its cluster and its user.
    fn context(&self, name: &str) -> Option<[Entry<'_>; 3]> {
        let context = self.entry("context", name)?;
        let named = |kind| self.entry(kind, text_at(context.settings, kind)?);
        Some([context, named("cluster")?, named("user")?])
    }
}

pub(super) fn find(finder: &mut Finder) {
    let files: Vec<_> = match finder.carrier.variable("KUBECONFIG") {
        Some(list) => std::env::split_paths(list).collect(),
        None => vec![finder.carrier.trusted_host.home.join(".kube/config")],
    };
    let read = |file: &PathBuf| Some((file.clone(), finder.read(file, parse_without_keys)?));
    let kubeconfig = Kubeconfig(files.iter().filter_map(read).collect());
    let documents = || kubeconfig.0.iter().map(|(_, document)| document);
    let contexts = documents().flat_map(|document| items_at(document, "contexts"));
    let mut names: Vec<_> = contexts.filter_map(|context| text_at(context, "name")).collect();
    names.sort_unstable();
    names.dedup();

    let mut clusters = Vec::new();
    let mut users = Vec::new();
    let mut contexts = Vec::new();
    for name in names {
        let Some([context, cluster, user]) = kubeconfig.context(name) else { continue };
        let Some(server) = text_at(cluster.settings, "server") else { continue };
        let login = login(finder.carrier.trusted_host, &files, name, server);
        let Some(token) = login.and_then(|login| finder.offer_token(login)) else { continue };
        let cluster = json!({ "server": server, "certificate-authority": EXTRA_INSIDE });
        let mut user = only(user.settings, &IMPERSONATION);
        user.insert("token".into(), token.into());
        let mut context = only(context.settings, &["namespace"]);
        context.extend(["cluster", "user"].map(|kind| (kind.to_owned(), name.into())));
        clusters.push(json!({ "name": name, "cluster": cluster }));
        users.push(json!({ "name": name, "user": user }));
        contexts.push(json!({ "name": name, "context": context }));
    }
    if !contexts.is_empty() {
        let current = documents().find_map(|document| text_at(document, "current-context"));
        let inside = json!({
            "apiVersion": "v1", "kind": "Config", "current-context": current.unwrap_or_default(),
            "clusters": clusters, "users": users, "contexts": contexts,
        });
        finder.place(".kube/config", format!("{inside:#}\n"));
    }
}

/// Certificates and keys are nearly all of a kubeconfig, and are not needed until a context is used.
fn parse_without_keys(text: &str) -> Result<Json, String> {
    let mut shortened = String::new();
    for line in text.lines() {
        let is_long_data = line.split_once("-data: ").filter(|(_, data)| {
            data.len() > 100 && !data.starts_with(['"', '\'']) && !data.contains([' ', ',', '}'])
        });
        match is_long_data {
            Some((start, _)) => shortened.extend([start, "-data: x\n"]),
            None => shortened.extend([line, "\n"]),
        }
    }
    parse_yaml(&shortened)
}

fn login(
    trusted_host: &TrustedHost,
    files: &[PathBuf],
    context: &str,
    server: &str,
) -> Option<Login> {
    Url::parse(server).filter(|url| url.scheme == "https" && url.credential.is_none())?;
    let hosts = vec![host_of(server)?];
    let reader = Reader {
        trusted_host: trusted_host.clone(),
        files: files.into(),
        context: context.into(),
        server: server.into(),
    };
    let remedy = format!("kubectl auth whoami --context {}", shell_word(context));
    let source = Fetcher::new(LIFETIME, remedy, move || reader.answer()).field(TOKEN);
    let name = format!("kubectl/{context}");
    let secret =
        Secret { name: name.clone(), field: "token", stand_in: stand_in(&name, ""), source };
    Some(Login {
        name,
        title: format!("your Kubernetes login `{context}`"),
        detail: "a context".into(),
        watched: hosts.clone(),
        hosts,
        api: Some(ApiKind::Kubernetes),
        secrets: Mutex::new(vec![secret]),
        ..Login::default()
    })
}

/// Reads one context's secrets as they are now, since logging in again rewrites them.
struct Reader {
    trusted_host: TrustedHost,
    files: Vec<PathBuf>,
    context: String,
    server: String,
}

type Pem = Zeroizing<Vec<u8>>;

impl Reader {
    fn answer(&self) -> Result<Answer, String> {
        let mut documents = Vec::new();
        for file in self.files.iter().filter(|file| self.trusted_host.trusted(file).is_some()) {
            let bytes = self.read(file)?;
            documents.push((file.clone(), parse_yaml(&String::from_utf8_lossy(&bytes))?));
        }
        let kubeconfig = Kubeconfig(documents);
        let [_, cluster, user] = kubeconfig.context(&self.context).ok_or("its context is gone")?;
        if text_at(cluster.settings, "server") != Some(&self.server) {
            return Err("its cluster has moved, so the run must be started again".into());
        }
        if cluster.settings.get("insecure-skip-tls-verify") == Some(&Json::Bool(true)) {
            return Err("a login goes only over verified TLS, so give its cluster a \
                certificate-authority in place of insecure-skip-tls-verify"
                .into());
        }
        let authority = self.pem(cluster, "certificate-authority")?;
        let mut certificate = self.pem(user, "client-certificate")?;
        let mut key = self.pem(user, "client-key")?;

        let mut answer = Answer::default();
        if let Some(token) = self.stored_token(user)? {
            answer.take(&json!({ "token": *token }), TOKEN)?;
        } else if let Some(plugin) = user.settings.get("exec").filter(|it| it.is_object()) {
            let plugin = Entry { settings: plugin, ..user };
            let status = self.run_plugin(plugin, cluster, authority.as_ref())?;
            answer.take(&status, TOKEN)?;
            answer.take_expiry(&status, "/expirationTimestamp");
            let pem = |key| text_at(&status, key).map(|text| Pem::new(text.into()));
            certificate = pem("clientCertificateData").or(certificate);
            key = pem("clientKeyData").or(key);
        }

        let url = Url::parse(&self.server);
        let name = text_at(cluster.settings, "tls-server-name").or(url.as_ref().map(Url::host));
        let name =
            name.and_then(|name| name.parse().ok()).ok_or("its tls-server-name is no name")?;
        let environment = |name: &str| self.trusted_host.variable(name);
        let mut tls =
            HostTls::new(name, authority.as_ref().map(|pem| pem.as_slice()), &environment);
        if let Some((certificate, key)) = certificate.zip(key) {
            tls = tls.and_then(|tls| tls.with_identity(&certificate, &key));
        } else if answer.values.is_empty() {
            return Err("its user has no token, exec plugin or client certificate".into());
        }
        answer.tls = Some(Arc::new(tls.map_err(|error| error.to_string())?));
        Ok(answer)
    }

    fn stored_token(&self, user: Entry) -> Result<Option<Zeroizing<String>>, String> {
        if let Some(file) = text_at(user.settings, "tokenFile") {
            let bytes = self.read(&user.directory.join(file))?;
            return Ok(Some(String::from_utf8_lossy(&bytes).into_owned().into()));
        }
        let provided =
            user.settings.pointer("/auth-provider/config/id-token").and_then(Json::as_str);
        Ok(text_at(user.settings, "token").or(provided).map(|token| token.to_owned().into()))
    }

    /// Returns the `status` of the plugin's `ExecCredential`.
    fn run_plugin(
        &self,
        plugin: Entry,
        cluster: Entry,
        authority: Option<&Pem>,
    ) -> Result<Json, String> {
        let program =
            text_at(plugin.settings, "command").ok_or("its exec plugin has no command")?;
        let mut spec = json!({ "interactive": false });
        if plugin.settings.get("provideClusterInfo") == Some(&Json::Bool(true)) {
            let mut cluster = only(cluster.settings, &["server", "tls-server-name"]);
            let authority = authority.map(|pem| BASE64_STANDARD.encode(pem.as_slice()));
            cluster.insert("certificate-authority-data".into(), authority.into());
            spec = json!({ "interactive": false, "cluster": cluster });
        }
        let version = plugin.settings.get("apiVersion");
        let info = json!({ "apiVersion": version, "kind": "ExecCredential", "spec": spec });

        let mut words = vec!["env".to_owned(), format!("KUBERNETES_EXEC_INFO={info}")];
        for variable in items_at(plugin.settings, "env") {
            if let Some(name) = text_at(variable, "name") {
                words.push(format!("{name}={}", text_at(variable, "value").unwrap_or_default()));
            }
        }
        words.push(match program.contains('/') {
            true => plugin.directory.join(program).to_string_lossy().into_owned(),
            false => program.into(),
        });
        for argument in items_at(plugin.settings, "args") {
            words.push(argument.as_str().map_or_else(|| argument.to_string(), Into::into));
        }
        let words: Vec<_> = words.iter().map(|word| shell_word(word)).collect();
        let output = output_of(&self.trusted_host, &words.join(" "))
            .map_err(|error| format!("its exec plugin `{program}` {error}"))?;
        let credential = serde_json::from_slice::<Json>(&output).ok();
        let status = credential.and_then(|mut it| it.get_mut("status").map(Json::take));
        status.ok_or_else(|| format!("its exec plugin `{program}` printed no ExecCredential"))
    }

    /// What an entry has under `KEY-data`, or in the file that `KEY` names.
    fn pem(&self, entry: Entry, key: &str) -> Result<Option<Pem>, String> {
        if let Some(data) = text_at(entry.settings, &format!("{key}-data")) {
            let data = Zeroizing::new(data.replace(char::is_whitespace, ""));
            let pem = BASE64_STANDARD
                .decode(&*data)
                .map_err(|_| format!("its {key}-data is not Base64"))?;
            return Ok(Some(pem.into()));
        }
        text_at(entry.settings, key).map(|file| self.read(&entry.directory.join(file))).transpose()
    }

    fn read(&self, file: &Path) -> Result<Pem, String> {
        let shown = visible_path(file);
        let real = self.trusted_host.trusted(file);
        let real =
            real.ok_or_else(|| format!("{shown} is missing, or is where a run can write"))?;
        disk::read(&real, LARGEST_FILE)
            .map(Pem::new)
            .map_err(|it| format!("cannot read {shown}: {it}"))
    }
}
