//! Reading a database's URL, with the TLS settings that libpq has and the client library lacks.

use percent_encoding::percent_decode_str;
use pinfold_plumbing::url::Url;
use pinfold_policy::text::{UnknownWord, visible_path};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::wire::is_local;
use crate::{Code, Result};

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

/// TLS is used with any other machine, and wherever a setting asks for it. It always checks the server's name.
pub fn parse(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    let (url, mode) = take_setting(url, "sslmode");
    let (url, root_file) = take_setting(&url, "sslrootcert");
    // The library's own error could quote the password.
    let mut config: Config = url.parse().map_err(|_| {
        Code::Invalid.because(
            "write the database as postgres://USER:PASSWORD@HOST/NAME, with settings such as \
             ?sslmode=verify-full&sslrootcert=FILE; client certificates are not supported",
        )
    })?;
    let is_asked_for = match mode.as_deref() {
        Some("disable") => false,
        None | Some("allow" | "prefer") => {
            root_file.is_some() || config.get_channel_binding() == ChannelBinding::Require
        }
        Some("require" | "verify-ca" | "verify-full") => true,
        Some(unknown) => return Err(UnknownWord::new("sslmode", unknown, &MODES).into()),
    };
    let has_tls = is_asked_for || !is_on_this_machine(&config);
    config.ssl_mode(if has_tls { SslMode::Require } else { SslMode::Disable });
    let roots = match root_file.as_deref() {
        _ if !has_tls => RootCertStore::empty(),
        None | Some("system") => pinfold_gate::authorities(&|name| std::env::var_os(name)),
        Some(file) => read_roots(file)?,
    };
    let tls = ClientConfig::builder_with_provider(pinfold_gate::provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    Ok((config, MakeRustlsConnect::new(tls)))
}

/// A URL, or a list such as `host=db sslmode=require`, without one of its settings; and that setting's last value.
fn take_setting(text: &str, name: &str) -> (String, Option<String>) {
    let is_url = matches!(Url::split(text).scheme, Some("postgres" | "postgresql"));
    let (head, settings, separator) = if is_url {
        // The library lets a password hold a `?`.
        let host = text.find('@').unwrap_or(0);
        let query = text.match_indices('?').find(|(at, _)| *at > host);
        let (head, query) = text.split_at(query.map_or(text.len(), |(at, _)| at + 1));
        (head, query, "&")
    } else {
        ("", text, " ")
    };
    let mut kept = Vec::new();
    let mut found = None;
    for setting in settings.split(separator) {
        match setting.strip_prefix(name).and_then(|rest| rest.strip_prefix('=')) {
            Some(value) if is_url => {
                found = Some(percent_decode_str(value).decode_utf8_lossy().into())
            }
            Some(value) => found = Some(value.trim_matches('\'').into()),
            None => kept.push(setting),
        }
    }
    (format!("{head}{}", kept.join(separator)), found)
}

fn is_on_this_machine(config: &Config) -> bool {
    let is_here = |host: &Host| match host {
        Host::Tcp(name) => name.parse().is_ok_and(|host| is_local(&host)),
        Host::Unix(_) => true,
    };
    config.get_hosts().iter().all(is_here)
        && config.get_hostaddrs().iter().all(|address| address.is_loopback())
}

fn read_roots(file: &str) -> Result<RootCertStore> {
    let pem = pinfold_policy::read_settings(file.as_ref(), true)?.unwrap_or_default();
    let pem = pem.replace('\u{feff}', "");
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem.as_bytes()).flatten());
    if roots.is_empty() {
        return Err(Code::Invalid.because(format!(
            "sslrootcert: there is no PEM certificate in {}",
            visible_path(file)
        )));
    }
    Ok(roots)
}

#[test]
fn a_setting_is_taken_from_either_form() {
    for (text, rest, value) in [
        ("postgres://u:p?sslmode=x@h/d", "postgres://u:p?sslmode=x@h/d", None),
        ("postgres://u@h/d?a=1&sslmode=b%2Dc&d=2", "postgres://u@h/d?a=1&d=2", Some("b-c")),
        ("postgresql://h?sslmode=a", "postgresql://h?", Some("a")),
        ("host=h sslmode='a' user=u", "host=h user=u", Some("a")),
    ] {
        assert_eq!(take_setting(text, "sslmode"), (rest.into(), value.map(Into::into)));
    }
}
