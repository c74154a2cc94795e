//! What each call acts on, and who holds it. All of ownership is worked out here, and judged by the decision.
//!
//! What does not exist is held by nobody, so that its refusal reads like that of another's object.

use pinfold_policy::text::visible;
use pinfold_policy::{Holders, Role};

use super::paths;
use super::table::{Args, Object};
use crate::Result;
use crate::identity::{Identity, USERS_GROUP, prefix_of};
use crate::state::Hub;
use crate::store::tables::{Chain, FileAccess, PACKAGES, Repo, uid_of};
use crate::store::{settings, sql};

/// A name for messages and the record, and the holders.
type Found = (String, Holders);

const READ: i64 = 0o4;
const WRITE: i64 = 0o2;

fn named(noun: &str, name: &str, holders: Holders) -> Result<Found> {
    Ok((format!("the {noun} `{}`", visible(name)), holders))
}

fn owned_by(uid: Option<u32>) -> Holders {
    uid.map(Holders::owner).unwrap_or_default()
}

/// The repository that a call names, directly or as a package.
pub fn repo_path(args: &Args) -> Result<String> {
    match args.optional("repo") {
        Some(path) => Ok(path.strip_suffix(".git").unwrap_or(path).into()),
        None => Ok(format!("{PACKAGES}/{}", args.required("name")?)),
    }
}

impl Object {
    /// Whether it is one that everybody knows to exist, and only root holds.
    pub fn is_for_root(self, args: &Args) -> bool {
        let is_for_service = || args.optional("role").map(str::parse) == Some(Ok(Role::Service));
        matches!(self, Self::Hub) || (matches!(self, Self::NewToken) && is_for_service())
    }

    pub async fn find(self, hub: &Hub, who: &Identity, args: &Args) -> Result<Found> {
        let store = &hub.store;
        match self {
            Self::None => Ok(("the hub".into(), Holders::everyone())),
            Self::Hub => Ok(("the hub's list of users and groups".into(), Holders::default())),
            Self::NewToken | Self::Account => {
                let role = args.optional("role").map(str::parse).transpose()?;
                match (role, args.optional("user")) {
                    (Some(Role::Service), _) => named("role", "service", Holders::default()),
                    (Some(Role::Driver), _) => Box::pin(Self::Device.find(hub, who, args)).await,
                    (_, None) => named("account", &who.principal.name, Holders::everyone()),
                    (_, Some(name)) => named("account", name, owned_by(uid_of(store, name).await?)),
                }
            }
            Self::Token => {
                // Someone may paste a whole token here, and this name is recorded.
                let prefix = prefix_of(args.required("prefix")?);
                let token = sql!(store, "SELECT owner FROM tokens WHERE prefix = $1", prefix)?;
                named("token", prefix, owned_by(token.value()?))
            }
            Self::NewDevice | Self::Device => {
                let name = args.required("device")?;
                let holders = match (hub.device(name).await?, self) {
                    (Some(device), _) => Holders::owner(device.owner),
                    (None, Self::NewDevice) => Holders::everyone(),
                    (None, _) => Holders::default(),
                };
                named("device", name, holders)
            }
            Self::Ask => {
                let id = args.required("id")?;
                let ask = sql!(store, "SELECT owner FROM asks WHERE id = $1", id)?;
                named("request", id, owned_by(ask.value()?))
            }
            Self::Chain => {
                let name = args.required("ledger")?;
                let chain = Chain::find(store, name).await?;
                named("ledger", name, owned_by(chain.map(|chain| chain.owner)))
            }
            Self::Link => {
                let adapter = args.required("adapter")?;
                let actor = args.required("actor")?;
                let owner = "SELECT owner FROM links WHERE adapter = $1 AND actor = $2";
                let link = sql!(store, owner, adapter, actor)?;
                named("link", &format!("{adapter} {actor}"), owned_by(link.value()?))
            }
            Self::SettingToRead => {
                let key = args.required("key")?;
                named("setting", key, readers_of_setting(key))
            }
            Self::SettingToWrite => {
                let key = args.required("key")?;
                named("setting", key, writers_of_setting(key))
            }
            Self::FileToRead | Self::FileToWrite | Self::FileToEdit | Self::File => {
                let path = paths::resolve(who, args.required("path")?)?;
                let file =
                    sql!(store, "SELECT owner, team, mode FROM files WHERE path = $1", &path)?;
                let holders = match (file.first()?, self) {
                    // A view is made by other calls, each authorised in its turn.
                    (None, Self::FileToRead) if paths::is_in_view(&path) => Holders::everyone(),
                    (None, _) => match paths::home_of(&path) {
                        Some(name) => owned_by(uid_of(store, name).await?),
                        None => Holders::default(),
                    },
                    (Some(file), Self::FileToRead) => readers_of_file(file),
                    (Some(file), Self::FileToWrite) => by_mode(file, WRITE),
                    (Some(file), Self::FileToEdit) => by_mode(file, READ | WRITE),
                    (Some(file), _) => Holders::owner(file.owner),
                };
                named("file", &path, holders)
            }
            Self::RepoToRead | Self::Repo | Self::Package => {
                let path = repo_path(args)?;
                let holders = match (Repo::find(store, &path).await?, self) {
                    (Some(repo), Self::RepoToRead) => readers_of_repo(&repo),
                    (repo, _) => owned_by(repo.map(|repo| repo.owner)),
                };
                named("repository", &path, holders)
            }
        }
    }
}

pub async fn routed_to(hub: &Hub, name: &str) -> Result<Found> {
    let name = name.get(..name.floor_char_boundary(80)).unwrap_or_default();
    let device = hub.device(name).await?;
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
    match settings::user_of(key) {
        _ if settings::is_sensitive(key) => Holders::default(),
        Some((uid, _)) => Holders::owner(uid),
        None if key.starts_with("config/") => Holders::everyone(),
        None => Holders::default(),
    }
}

fn writers_of_setting(key: &str) -> Holders {
    let own = settings::user_of(key).filter(|(_, rest)| settings::is_overridable(rest));
    owned_by(own.map(|(uid, _)| uid))
}

pub fn readers_of_file(file: FileAccess) -> Holders {
    by_mode(file, READ)
}

fn by_mode(file: FileAccess, wanted: i64) -> Holders {
    let may = [6, 3, 0].map(|shift| (file.mode >> shift) & wanted == wanted);
    Holders { owner: Some(file.owner), groups: vec![file.team], may }
}

pub fn readers_of_repo(repo: &Repo) -> Holders {
    let may = [true, repo.is_public || repo.is_enabled(), repo.is_public];
    Holders { owner: Some(repo.owner), groups: vec![USERS_GROUP.into()], may }
}
