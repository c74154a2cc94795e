//! `login`, `logout`, `device join` and `device leave`.

use std::path::PathBuf;

use pinfold_policy::Role;
use pinfold_policy::text::visible_path;
use pinfold_supervisor::say;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use serde_json::json;

use super::calls::call;
use super::input;
use crate::calls::tokens::ShownOnce;
use crate::client::{Login, Saved};
use crate::identity::prefix_of;
use crate::wire::Greeting;
use crate::{Code, Failure, Result};

#[derive(clap::Args)]
pub struct Trust {
    /// An authority to trust for this hub, besides the system's
    #[arg(long, value_name = "PEM_FILE")]
    ca: Option<PathBuf>,
}

#[derive(clap::Args)]
#[command(after_help = "The password or token is typed, or is the first line of standard input.")]
pub struct Options {
    /// Such as https://hub.example.com
    hub: String,
    /// [default: $USER]
    #[arg(long, value_name = "NAME")]
    user: Option<String>,
    /// Make the hub's first account, with the code that it printed
    #[arg(long, value_name = "CODE")]
    setup: Option<String>,
    /// Use a token, not a password
    #[arg(long, conflicts_with_all = ["user", "setup"])]
    token: bool,
    #[command(flatten)]
    trust: Trust,
}

#[derive(clap::Args)]
pub struct Join {
    /// [default: this machine's host name]
    name: Option<String>,
    /// Join with no login here, by the token from `pinfold device add`, typed or on standard input
    #[arg(long, value_name = "URL", conflicts_with = "name")]
    hub: Option<String>,
    #[command(flatten)]
    trust: Trust,
}

impl Trust {
    pub fn read(self) -> Result<Option<String>> {
        let Some(path) = self.ca else { return Ok(None) };
        let pem =
            pinfold_policy::read_settings(&path, true)?.map(|pem| pem.replace('\u{feff}', ""));
        let pem = pem.filter(|pem| CertificateDer::from_pem_slice(pem.as_bytes()).is_ok());
        pem.map(Some).ok_or_else(|| {
            Code::Invalid.because(format!("there is no PEM certificate in {}", visible_path(path)))
        })
    }
}

pub async fn log_in(options: Options) -> Result<()> {
    let mut login = Login::new(&options.hub, String::new(), options.trust.read()?)?;
    let user = options.user.or(std::env::var("USER").ok()).unwrap_or_default().to_lowercase();
    let mut greeting = Greeting { code: options.setup, ..Greeting::default() };
    if options.token {
        login.token = input::secret("Token")?.trim().into();
    } else {
        greeting.password = match greeting.code {
            None => input::secret(&format!("Password for {user}"))?,
            Some(_) => input::new_password(&format!("New password for {user}"))?,
        };
        greeting.user = user;
    }
    let (_, who) = login.connect(greeting, |_, _| {}).await?;
    if who.role == Role::Driver {
        return Err(Code::Invalid
            .because("this is a device's token; give it to `pinfold device join --hub URL`"));
    }
    if let Some(token) = who.token {
        login.token = token;
    }
    Saved::Person.save(&login)?;
    say(format!("logged in to {} as {}", login.hub, who.user));
    Ok(())
}

pub async fn log_out() -> Result<()> {
    let login = Saved::Person.load()?;
    let prefix = prefix_of(&login.token);
    let revoked = call("sys.token.revoke", json!({ "prefix": prefix }), false).await;
    Saved::Person.forget()?;
    say(match revoked {
        Err(why) if why.code != Code::BadCredentials => {
            format!("logged out here, but the token {prefix} is not revoked: {why}")
        }
        _ => "logged out".into(),
    });
    Ok(())
}

pub async fn join(options: Join) -> Result<()> {
    let login = match options.hub {
        Some(hub) => Login::new(
            &hub,
            input::secret("The device's token")?.trim().into(),
            options.trust.read()?,
        )?,
        None => {
            let host = rustix::system::uname().nodename().to_string_lossy().to_lowercase();
            let taken = |why: Failure| match why.code {
                Code::Forbidden => why.code.because(format!(
                    "{why}; if the name is another's, choose one: pinfold device join NAME"
                )),
                _ => why,
            };
            let device = json!({ "device": options.name.unwrap_or(host) });
            let added = call("sys.device.add", device, false).await.map_err(taken)?;
            let mut login = Saved::Person.load()?;
            login.token = serde_json::from_value::<ShownOnce>(added)?.token;
            login.authorities = options.trust.read()?.or(login.authorities);
            login
        }
    };
    let (_, who) = login.connect(Greeting::in_role(Role::Driver), |_, _| {}).await?;
    Saved::Device.save(&login)?;
    say(format!(
        "joined {} as {}. Runs here now send their asks and this machine's whole ledger there\n\
         to take calls too, run `pinfold device serve` in the directory that they may change",
        login.hub,
        who.device.unwrap_or_default(),
    ));
    Ok(())
}

pub fn leave() -> Result<()> {
    Saved::Device
        .forget()
        .map_err(|_| Code::NotFound.because("this machine has not joined a hub"))?;
    say(
        "left the hub; `pinfold device remove NAME` also ends the device's token, and any `device serve` that uses it",
    );
    Ok(())
}
