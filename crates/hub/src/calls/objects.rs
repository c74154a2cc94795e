//! What each call acts on, and who holds it. All of ownership is worked out here, and judged by the decision.
//!
//! What does not exist is held by nobody, so that its refusal reads like that of another's object.

use pinfold_policy::text::visible;
use pinfold_policy::{Holders, Role};
use serde::Deserialize;

use super::{Args, Caller, accounts, config, copies, devices, files, repos, views};
use crate::Result;
use crate::identity::USERS_GROUP;
use crate::server::Hub;
use crate::store::{Row, sql};

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Object {
    /// Nothing but the caller's own, or a list from which the rest is left out.
    None,
    /// The hub's own settings, which are root's.
    Hub,
    Account,
    NewToken,
    Token,
    NewDevice,
    Device,
    Ask,
    Chain,
    Link,
    SettingToRead,
    SettingToWrite,
    FileToRead,
    FileToWrite,
    FileToEdit,
    File,
    RepoToRead,
    Repo,
    Package,
}

/// A name for messages and the record, and the holders.
type Found = (String, Holders);

const READ: i64 = 0o4;
const WRITE: i64 = 0o2;

fn named(noun: &str, name: &str, holders: Holders) -> Result<Found> {
    Ok((format!("the {noun} `{}`", visible(name)), holders))
}

fn owner_of(row: Option<&Row>) -> Holders {
    row.map(|row| Holders::owner(row.uid("owner"))).unwrap_or_default()
}

impl Object {
    /// Whether it is one that everybody knows to exist, and only root holds.
    pub fn is_for_root(self, args: &Args) -> bool {
        let is_for_service = || args.maybe("role").map(str::parse) == Some(Ok(Role::Service));
        matches!(self, Self::Hub) || (matches!(self, Self::NewToken) && is_for_service())
    }

    pub async fn find(self, caller: &Caller, args: &Args) -> Result<Found> {
        let store = &caller.hub.store;
        let me = &caller.who.principal;
        match self {
            Self::None => Ok(("the hub".into(), Holders::everyone())),
            Self::Hub => Ok(("the hub's list of users and groups".into(), Holders::default())),
            Self::NewToken | Self::Account => {
                let role = args.maybe("role").map(str::parse).transpose()?;
                match (role, args.maybe("user")) {
                    (Some(Role::Service), _) => named("role", "service", Holders::default()),
                    (Some(Role::Driver), _) => Box::pin(Self::Device.find(caller, args)).await,
                    (_, None) => named("account", &me.name, Holders::everyone()),
                    (_, Some(name)) => {
                        let uid = accounts::uid_of(store, name).await?;
                        named("account", name, uid.map(Holders::owner).unwrap_or_default())
                    }
                }
            }
            Self::Token => {
                // Someone may paste a whole token here, and this name is recorded.
                let prefix = crate::identity::prefix_of(args.text("prefix"));
                let token = sql!(store, "SELECT owner FROM tokens WHERE prefix = $1", prefix)?;
                named("token", prefix, owner_of(token.first()))
            }
            Self::NewDevice | Self::Device => {
                let name = args.text("device");
                let holders = match (devices::find(caller.hub, name).await?, self) {
                    (Some(device), _) => Holders::owner(device.owner),
                    (None, Self::NewDevice) => Holders::everyone(),
                    (None, _) => Holders::default(),
                };
                named("device", name, holders)
            }
            Self::Ask => {
                let ask = sql!(store, "SELECT owner FROM asks WHERE id = $1", args.text("id"))?;
                named("request", args.text("id"), owner_of(ask.first()))
            }
            Self::Chain => {
                let chain = copies::find(store, args.text("ledger")).await?;
                named("ledger", args.text("ledger"), owner_of(chain.as_ref()))
            }
            Self::Link => {
                let adapter = args.text("adapter");
                let actor = args.text("actor");
                let link = sql!(
                    store,
                    "SELECT owner FROM links WHERE adapter = $1 AND actor = $2",
                    adapter,
                    actor
                )?;
                named("link", &format!("{adapter} {actor}"), owner_of(link.first()))
            }
            Self::SettingToRead => {
                named("setting", args.text("key"), readers_of_setting(args.text("key")))
            }
            Self::SettingToWrite => {
                named("setting", args.text("key"), writers_of_setting(args.text("key")))
            }
            Self::FileToRead | Self::FileToWrite | Self::FileToEdit | Self::File => {
                let path = files::resolve(&caller.who, args.text("path"))?;
                let file =
                    sql!(store, "SELECT owner, team, mode FROM files WHERE path = $1", &path)?;
                let holders = match (file.first(), self) {
                    // A view is made by other calls, each authorised in its turn.
                    (None, Self::FileToRead) if views::holds(&path) => Holders::everyone(),
                    (None, _) => match files::home_of(&path) {
                        Some(name) => accounts::uid_of(store, name)
                            .await?
                            .map(Holders::owner)
                            .unwrap_or_default(),
                        None => Holders::default(),
                    },
                    (Some(file), Self::FileToRead) => readers_of_file(file),
                    (Some(file), Self::FileToWrite) => by_mode(file, WRITE),
                    (Some(file), Self::FileToEdit) => by_mode(file, READ | WRITE),
                    (file, _) => owner_of(file),
                };
                named("file", &path, holders)
            }
            Self::RepoToRead | Self::Repo | Self::Package => {
                let path = repos::path_in(args);
                let holders = match (repos::find(store, &path).await?, self) {
                    (Some(repo), Self::RepoToRead) => readers_of_repo(&repo),
                    (repo, _) => owner_of(repo.as_ref()),
                };
                named("repository", &path, holders)
            }
        }
    }
}

pub async fn routed_to(hub: &Hub, name: &str) -> Result<Found> {
    let name = name.get(..name.floor_char_boundary(80)).unwrap_or_default();
    let device = devices::find(hub, name).await?;
    named(
        "device",
        name,
        device.map(|it| users_of_device(it.owner, it.groups.clone())).unwrap_or_default(),
    )
}

pub fn users_of_device(owner: u32, groups: Vec<String>) -> Holders {
    Holders { owner: Some(owner), groups, may: [true, true, false] }
}

pub fn readers_of_setting(key: &str) -> Holders {
    match config::user_of(key) {
        _ if config::is_sensitive(key) => Holders::default(),
        Some((uid, _)) => Holders::owner(uid),
        None if key.starts_with("config/") => Holders::everyone(),
        None => Holders::default(),
    }
}

fn writers_of_setting(key: &str) -> Holders {
    let own = config::user_of(key).filter(|(_, rest)| config::is_overridable(rest));
    own.map(|(uid, _)| Holders::owner(uid)).unwrap_or_default()
}

pub fn readers_of_file(file: &Row) -> Holders {
    by_mode(file, READ)
}

fn by_mode(file: &Row, wanted: i64) -> Holders {
    let may = [6, 3, 0].map(|shift| (file.int("mode") >> shift) & wanted == wanted);
    Holders { owner: Some(file.uid("owner")), groups: file.words("team"), may }
}

pub fn readers_of_repo(repo: &Row) -> Holders {
    let is_public = repo.int("is_public") == 1;
    let may = [true, is_public || repos::is_enabled(repo), is_public];
    Holders { owner: Some(repo.uid("owner")), groups: vec![USERS_GROUP.into()], may }
}
