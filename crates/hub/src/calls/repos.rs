//! The register of git repositories, and packages, which are repositories that others read only once reviewed.

use pinfold_ledger::Bytes;
use serde_json::{Value, json};

use super::objects::readers_of_repo;
use super::{Args, Call, done};
use crate::identity::digest;
use crate::server::git::Repository;
use crate::store::{Row, Store, now, sql};
use crate::{Code, Result};

/// Where packages are, in place of a user's name.
pub const PACKAGES: &str = "packages";
const MANIFEST: &str = "package.yaml";

/// The repository that a call names, directly or as a package.
pub fn path_in(args: &Args) -> String {
    let named = args.maybe("repo").map(|path| path.strip_suffix(".git").unwrap_or(path).to_owned());
    named.unwrap_or_else(|| format!("{PACKAGES}/{}", args.text("name")))
}

pub async fn find(store: &Store, path: &str) -> Result<Option<Row>> {
    Ok(sql!(store, "SELECT * FROM repos WHERE path = $1", path)?.pop())
}

async fn named(call: &Call) -> Result<Row> {
    find(&call.hub.store, &path_in(&call.args)).await?.ok_or_else(|| call.missing())
}

pub fn may_read(call: &Call, repo: &Row) -> bool {
    call.holds(&readers_of_repo(repo))
}

/// Of every ref, and so of all that a clone can get.
fn contents(repo: &Row) -> String {
    digest(&format!("{}\n{}", repo.text("head"), repo.text("refs")))
}

pub fn is_enabled(repo: &Row) -> bool {
    repo.maybe_text("reviewed").is_some_and(|reviewed| reviewed == contents(repo))
}

async fn insert(call: &Call, under: &str) -> Result<Value> {
    let name = call.args.new_name("name")?;
    let path = format!("{under}/{}", name.strip_suffix(".git").unwrap_or(name));
    let added = sql!(
        call.hub.store,
        "INSERT INTO repos VALUES ($1, $2, $3, 0, 'refs/heads/main', '', '', NULL, NULL, $4) ON CONFLICT DO NOTHING RETURNING id",
        &path,
        Bytes::<16>::random()?.to_string(),
        call.uid(),
        now(),
    )?;
    added.first().ok_or_else(|| Code::Conflict.because(format!("{path} exists already")))?;
    done(format!("made {path}; its address is the hub's, followed by /git/{path}.git"))
}

pub async fn create(call: Call) -> Result<Value> {
    insert(&call, &call.who.principal.name).await
}

pub async fn add_package(call: Call) -> Result<Value> {
    insert(&call, PACKAGES).await
}

/// The repositories that the caller may read: the packages, or the others.
async fn readable(call: &Call, packages: bool) -> Result<Vec<Value>> {
    let all = sql!(
        call.hub.store,
        "SELECT repos.*, name FROM repos JOIN users ON uid = owner ORDER BY path"
    )?;
    let wanted = all
        .into_iter()
        .filter(|repo| package_name(repo).is_some() == packages && may_read(call, repo));
    let listed = wanted.map(|repo| {
        let updated = pinfold_ledger::Timestamp::from_second(repo.int("updated_at") / 1000).ok();
        match package_name(&repo) {
            Some(name) => json!({
                "name": name, "user": repo.text("name"), "enabled": is_enabled(&repo), "updated_at": updated,
                "reviewer": repo.maybe_text("reviewer").filter(|_| is_enabled(&repo)),
            }),
            None => json!({ "path": repo.text("path"), "public": repo.int("is_public") == 1, "updated_at": updated }),
        }
    });
    Ok(listed.collect())
}

fn package_name(repo: &Row) -> Option<&str> {
    repo.text("path").strip_prefix(PACKAGES)?.strip_prefix('/')
}

pub async fn list(call: Call) -> Result<Value> {
    Ok(readable(&call, false).await?.into())
}

pub async fn list_packages(call: Call) -> Result<Value> {
    Ok(readable(&call, true).await?.into())
}

pub async fn refs(call: Call) -> Result<Value> {
    Ok(named(&call).await?.text("refs").into())
}

pub async fn set_visibility(call: Call) -> Result<Value> {
    let repo = named(&call).await?;
    let visibility = call.args.text("visibility");
    if package_name(&repo).is_some() || !["public", "private"].contains(&visibility) {
        return Err(Code::Invalid
            .because("a repository is public or private, and a package is shared by its review"));
    }
    sql!(
        call.hub.store,
        "UPDATE repos SET is_public = $2 WHERE id = $1",
        repo.text("id"),
        visibility == "public"
    )?;
    done(format!("{} is {visibility}", repo.text("path")))
}

pub async fn remove(call: Call) -> Result<Value> {
    let repo = named(&call).await?;
    let db = call.hub.store.begin().await?;
    sql!(db, "DELETE FROM repos WHERE id = $1", repo.text("id"))?;
    sql!(db, "DELETE FROM packs WHERE repo = $1", repo.text("id"))?;
    db.commit().await?;
    done(format!("deleted {}", repo.text("path")))
}

pub async fn show_package(call: Call) -> Result<Value> {
    let repository = Repository::open(&call, &path_in(&call.args)).await?;
    let absent = || {
        Code::Conflict.because(format!("nothing with a {MANIFEST} has been pushed to this package"))
    };
    let manifest = repository
        .output(&["cat-file", "blob", &format!("HEAD:{MANIFEST}")])
        .await
        .map_err(|_| absent())?;
    let files = repository.output(&["ls-tree", "-r", "--long", "HEAD"]).await?;
    let repo = &repository.row;
    let name = call.args.text("name");
    let text = format!(
        "{manifest}\nFiles:\n{files}\nRefs:\n{}\nTo enable it: pinfold hub package review {name} {}\n",
        repo.text("refs"),
        contents(repo)
    );
    Ok(json!({ "digest": contents(repo), "content": [{ "type": "text", "text": text }] }))
}

/// With the digest of what was shown, enables a package. Without one, disables it.
pub async fn review_package(call: Call) -> Result<Value> {
    let repo = named(&call).await?;
    let reviewed = call.args.maybe("digest");
    if reviewed.is_some_and(|reviewed| reviewed != contents(&repo)) {
        return Err(Code::Conflict.because(
            "the package is not as it was shown; look again with `pinfold hub package show`",
        ));
    }
    let review = "UPDATE repos SET reviewed = $2, reviewer = $3 WHERE id = $1";
    sql!(call.hub.store, review, repo.text("id"), reviewed, &call.who.principal.name)?;
    done(format!(
        "{} is {}",
        call.args.text("name"),
        if reviewed.is_some() { "enabled" } else { "disabled" }
    ))
}
