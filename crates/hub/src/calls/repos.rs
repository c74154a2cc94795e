//! The register of git repositories, and packages, which are repositories that others read only once reviewed.

use pinfold_ledger::Timestamp;
use pinfold_plumbing::token;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{Name, Review, Visibility};
use super::objects::{readers_of_repo, repo_path};
use super::table::check_name;
use super::{Call, done};
use crate::state::repository::Repository;
use crate::store::tables::{PACKAGES, Repo};
use crate::store::{now, sql};
use crate::{Code, Result};

const MANIFEST: &str = "package.yaml";

#[derive(Deserialize)]
struct Owner {
    name: String,
}

async fn named(call: &Call) -> Result<Repo> {
    Repo::find(&call.hub.store, &repo_path(&call.args)?).await?.ok_or_else(|| call.missing())
}

/// This hub's copy of the repository that a call names.
pub async fn open(call: &Call) -> Result<Repository> {
    let may_read = |repo: &Repo| call.holds(&readers_of_repo(repo));
    Repository::open(call.hub, &repo_path(&call.args)?, may_read)
        .await?
        .ok_or_else(|| call.missing())
}

async fn insert(call: &Call, under: &str) -> Result<Value> {
    let Name { name } = call.args.read()?;
    check_name(&name)?;
    let path = format!("{under}/{}", name.strip_suffix(".git").unwrap_or(&name));
    let added = sql!(
        call.hub.store,
        "INSERT INTO repos VALUES ($1, $2, $3, 0, 'refs/heads/main', '', '', NULL, NULL, $4) ON CONFLICT DO NOTHING RETURNING id",
        &path,
        token::new::<16>()?,
        call.uid(),
        now(),
    )?;
    if added.is_empty() {
        return Err(Code::Conflict.because(format!("{path} exists already")));
    }
    done(format!("made {path}; its address is the hub's, followed by /git/{path}.git"))
}

pub async fn create(call: Call) -> Result<Value> {
    insert(&call, &call.who.principal.name).await
}

pub async fn add_package(call: Call) -> Result<Value> {
    insert(&call, PACKAGES).await
}

/// The repositories that the caller may read: the packages, or the others.
async fn readable(call: &Call, packages: bool) -> Result<Value> {
    let all = "SELECT repos.*, name FROM repos JOIN users ON uid = owner ORDER BY path";
    let mut listed = Vec::new();
    for row in sql!(call.hub.store, all)?.0 {
        let repo: Repo = row.read()?;
        if repo.package_name().is_some() != packages || !call.holds(&readers_of_repo(&repo)) {
            continue;
        }
        let updated = Timestamp::from_second(repo.updated_at / 1000).ok();
        listed.push(match repo.package_name() {
            Some(name) => json!({
                "name": name, "user": row.read::<Owner>()?.name, "enabled": repo.is_enabled(), "updated_at": updated,
                "reviewer": repo.reviewer.as_ref().filter(|_| repo.is_enabled()),
            }),
            None => json!({ "path": repo.path, "public": repo.is_public, "updated_at": updated }),
        });
    }
    Ok(listed.into())
}

pub async fn list(call: Call) -> Result<Value> {
    readable(&call, false).await
}

pub async fn list_packages(call: Call) -> Result<Value> {
    readable(&call, true).await
}

pub async fn refs(call: Call) -> Result<Value> {
    Ok(named(&call).await?.refs.into())
}

pub async fn set_visibility(call: Call) -> Result<Value> {
    let Visibility { repo: path, visibility } = call.args.read()?;
    let repo = named(&call).await?;
    if repo.package_name().is_some() || !["public", "private"].contains(&visibility.as_str()) {
        return Err(Code::Invalid
            .because("a repository is public or private, and a package is shared by its review"));
    }
    let change = "UPDATE repos SET is_public = $2 WHERE id = $1";
    sql!(call.hub.store, change, repo.id, visibility == "public")?;
    done(format!("{path} is {visibility}"))
}

pub async fn remove(call: Call) -> Result<Value> {
    let repo = named(&call).await?;
    let db = call.hub.store.begin().await?;
    sql!(db, "DELETE FROM repos WHERE id = $1", &repo.id)?;
    sql!(db, "DELETE FROM packs WHERE repo = $1", &repo.id)?;
    db.commit().await?;
    done(format!("deleted {}", repo.path))
}

pub async fn show_package(call: Call) -> Result<Value> {
    let Name { name } = call.args.read()?;
    let repository = open(&call).await?;
    let absent = || {
        Code::Conflict.because(format!("nothing with a {MANIFEST} has been pushed to this package"))
    };
    let manifest = repository
        .output(&["cat-file", "blob", &format!("HEAD:{MANIFEST}")])
        .await
        .map_err(|_| absent())?;
    let files = repository.output(&["ls-tree", "-r", "--long", "HEAD"]).await?;
    let refs = &repository.repo.refs;
    let digest = repository.repo.digest();
    let text = format!(
        "{manifest}\nFiles:\n{files}\nRefs:\n{refs}\nTo enable it: pinfold hub package review {name} {digest}\n"
    );
    Ok(json!({ "digest": digest, "content": [{ "type": "text", "text": text }] }))
}

pub async fn review_package(call: Call) -> Result<Value> {
    let Review { name, digest } = call.args.read()?;
    let repo = named(&call).await?;
    if digest != repo.digest() {
        return Err(Code::Conflict.because(
            "the package is not as it was shown; look again with `pinfold hub package show`",
        ));
    }
    set_reviewed(&call, &repo, Some(digest)).await?;
    done(format!("{name} is enabled"))
}

pub async fn disable_package(call: Call) -> Result<Value> {
    let Name { name } = call.args.read()?;
    set_reviewed(&call, &named(&call).await?, None).await?;
    done(format!("{name} is disabled"))
}

async fn set_reviewed(call: &Call, repo: &Repo, digest: Option<String>) -> Result<()> {
    let review = "UPDATE repos SET reviewed = $2, reviewer = $3 WHERE id = $1";
    sql!(call.hub.store, review, &repo.id, digest, &call.who.principal.name)?;
    Ok(())
}
