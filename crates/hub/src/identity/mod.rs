//! Who a caller is: tokens, passwords, and the groups that give capabilities.

pub mod password;
pub mod throttle;

use std::rc::Rc;

use pinfold_plumbing::token::{self, digest};
use pinfold_policy::{Capability, Principal, ROOT_GROUP, Role};
use serde::Deserialize;

use crate::store::{Connection, Store, now, sql, words};
use crate::wire::Description;
use crate::{Failure, Result};

pub const USERS_GROUP: &str = "users";
const DRIVERS_GROUP: &str = "drivers";
const SERVICES_GROUP: &str = "services";

/// A driver's `fs.*` and `shell.*` bound what it may offer; its role keeps it from calling them.
pub const DEFAULT_GROUPS: [(&str, &str); 4] = [
    (ROOT_GROUP, "*"),
    (
        USERS_GROUP,
        "account.list account.password fs.* group.list ledger.* pkg.* proc.* repo.* shell.* sys.changes \
         sys.config.* sys.device.* sys.link.* sys.mcp.* sys.oauth.* sys.token.* sys.whoami",
    ),
    (DRIVERS_GROUP, "device.* fs.* shell.*"),
    (SERVICES_GROUP, "adapter.* sys.metrics"),
];

pub const TOKEN_MARK: &str = "pfh_";
const NOBODY: u32 = u32::MAX;
const PREFIX_BYTES: usize = 16;
/// How stale a token's time of last use may be.
const USE_RESOLUTION: i64 = 10 * 60_000;

#[derive(Debug)]
pub struct Identity {
    pub principal: Principal,
    /// The prefix of the token that it came with.
    pub token: Option<String>,
    pub device: Option<String>,
    pub expires_at: Option<i64>,
}

pub struct NewToken<'a> {
    pub owner: u32,
    pub role: Role,
    pub label: &'a str,
    pub capabilities: Option<&'a [Capability]>,
    pub device: Option<&'a str>,
    /// Made from a password, and so ended when that changes.
    pub is_login: bool,
    pub expires_at: Option<i64>,
}

#[derive(Deserialize)]
struct User {
    uid: u32,
    name: String,
    #[serde(deserialize_with = "words")]
    groups: Vec<String>,
}

#[derive(Deserialize)]
struct Token {
    prefix: String,
    role: String,
    capabilities: Option<String>,
    device: Option<String>,
    expires_at: Option<i64>,
    used_at: Option<i64>,
}

#[derive(Deserialize)]
struct Group {
    name: String,
    #[serde(deserialize_with = "words")]
    capabilities: Vec<String>,
}

pub fn prefix_of(token: &str) -> &str {
    token.get(..PREFIX_BYTES).unwrap_or(token)
}

/// Blocks of four from an alphabet with no look-alikes, for a person to copy.
pub fn new_code(blocks: usize) -> Result<String> {
    let letter = |byte: u8| "ABCDEFGHJKLMNPQRSTUVWXYZ23456789".chars().nth(usize::from(byte % 32));
    let block = |_| Ok(pinfold_plumbing::random::<4>()?.into_iter().filter_map(letter).collect());
    Ok((0..blocks).map(block).collect::<Result<Vec<String>>>()?.join("-"))
}

/// The digest of a code, however it was typed.
pub fn code_digest(code: &str) -> String {
    digest(&code.replace(|c: char| !c.is_alphanumeric(), "").to_ascii_uppercase())
}

pub fn capabilities<T: AsRef<str>>(words: impl IntoIterator<Item = T>) -> Result<Vec<Capability>> {
    Ok(words.into_iter().map(|word| word.as_ref().parse()).collect::<Result<_, _>>()?)
}

pub fn as_words(capabilities: &[Capability]) -> String {
    capabilities.iter().map(Capability::as_str).collect::<Vec<_>>().join(" ")
}

impl NewToken<'_> {
    /// Stores its hash, and returns the token.
    pub async fn mint(self, db: &Connection<'_>) -> Result<String> {
        let token = format!("{TOKEN_MARK}{}", token::new::<32>()?);
        sql!(
            db,
            "INSERT INTO tokens VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, NULL, NULL)",
            prefix_of(&token),
            digest(&token),
            self.owner,
            self.role.as_str(),
            self.label,
            self.capabilities.map(as_words),
            self.device,
            self.is_login,
            now(),
            self.expires_at,
        )?;
        Ok(token)
    }
}

impl Identity {
    /// The holder of the token with this digest. With `as_agent`, a person's token gives only their agent's rights.
    pub async fn by_token(store: &Store, digest: &str, as_agent: bool) -> Result<Rc<Self>> {
        let found = sql!(
            store,
            "SELECT * FROM tokens JOIN users ON uid = owner WHERE hash = $1 AND revoked_at IS NULL \
             AND (expires_at IS NULL OR expires_at > $2) AND password IS NOT NULL",
            digest,
            now(),
        )?;
        let row = found.0.first().ok_or_else(Failure::bad_credentials)?;
        let token: Token = row.read()?;
        if token.used_at.is_none_or(|used_at| used_at + USE_RESOLUTION < now()) {
            sql!(store, "UPDATE tokens SET used_at = $2 WHERE hash = $1", digest, now())?;
        }
        let role = match token.role.parse()? {
            Role::User if as_agent => Role::Agent,
            role => role,
        };
        let mut principal = principal(store, row.read()?, role).await?;
        if let Some(kept) = token.capabilities {
            principal.narrowed = Some(capabilities(kept.split_whitespace())?);
        }
        let Token { prefix, device, expires_at, .. } = token;
        Ok(Rc::new(Self { principal, token: Some(prefix), device, expires_at }))
    }

    /// A person who has been recognised in another way: by a password, or a linked chat account.
    pub async fn by_uid(store: &Store, uid: u32) -> Result<Rc<Self>> {
        let found =
            sql!(store, "SELECT * FROM users WHERE uid = $1 AND password IS NOT NULL", uid)?;
        let user = found.first()?.ok_or_else(Failure::bad_credentials)?;
        Ok(Self::without_token(principal(store, user, Role::User).await?))
    }

    /// Someone who may read public repositories.
    pub fn anonymous() -> Result<Rc<Self>> {
        Ok(Self::without_token(Principal {
            role: Role::User,
            uid: NOBODY,
            name: "(anonymous)".into(),
            groups: Vec::new(),
            capabilities: capabilities(["repo.read"])?,
            narrowed: None,
        }))
    }

    pub fn is_anonymous(&self) -> bool {
        self.principal.uid == NOBODY
    }

    fn without_token(principal: Principal) -> Rc<Self> {
        Rc::new(Self { principal, token: None, device: None, expires_at: None })
    }

    pub fn describe(&self) -> Description {
        let Principal { role, uid, name, groups, narrowed, .. } = &self.principal;
        Description {
            user: name.clone(),
            uid: *uid,
            role: *role,
            groups: groups.join(" "),
            narrowed_to: narrowed.as_deref().map(as_words),
            device: self.device.clone(),
            prefix: self.token.clone(),
            token: None,
        }
    }
}

async fn principal(store: &Store, user: User, role: Role) -> Result<Principal> {
    let mut groups = match role {
        Role::User | Role::Agent => user.groups,
        Role::Driver => vec![DRIVERS_GROUP.into()],
        Role::Service => vec![SERVICES_GROUP.into()],
    };
    groups.retain(|group| role == Role::User || group != ROOT_GROUP);
    let all: Vec<Group> = sql!(store, "SELECT * FROM teams")?.all()?;
    let own = all.iter().filter(|group| groups.contains(&group.name));
    let capabilities = capabilities(own.flat_map(|group| &group.capabilities))?;
    Ok(Principal { role, uid: user.uid, name: user.name, groups, capabilities, narrowed: None })
}
