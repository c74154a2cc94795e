//! From a call's name to its handler.

use serde_json::{Value, json};

use super::arguments::Changes;
use super::{
    Args, Call, Caller, accounts, asks, chat, config, copies, devices, events, files, mcp, oauth,
    repos, table, target, tokens,
};
use crate::state::limits::Client;
use crate::{Code, Result};

impl Caller {
    /// Makes a call that no limit counts.
    pub async fn call(&self, name: &str, args: Args) -> Result<Value> {
        let spec = table::find(name)?;
        let is_routed = target(spec, &args).is_some();
        let handler = async |call| {
            if is_routed {
                devices::route(spec, call).await
            } else {
                // Boxed, so that a waiting call does not take the room of the largest handler.
                Box::pin(handle(name, call)).await
            }
        };
        self.perform(spec, args, handler).await
    }

    /// Makes a call, and counts its work against the caller.
    pub async fn call_metered(&self, name: &str, args: Args) -> Result<Value> {
        let outcome = self.hub.limits.metered(&Client::of(&self.who), self.call(name, args)).await;
        self.hub.metrics.count(&outcome);
        outcome
    }

    /// Like [`call_metered`](Self::call_metered), unless the caller has passed their limit.
    pub async fn call_within_limits(&self, name: &str, args: Args) -> Result<Value> {
        self.hub.limits.admit(&Client::of(&self.who), 0)?;
        self.call_metered(name, args).await
    }
}

async fn handle(name: &str, call: Call) -> Result<Value> {
    match name {
        "sys.whoami" => Ok(json!(call.who.describe())),
        "sys.changes" => {
            let Changes { seen } = call.args.read()?;
            Ok(json!({ "seen": call.hub.changes.after(seen).await }))
        }
        "sys.metrics" => {
            let sessions = &call.hub.sessions;
            Ok(call.hub.metrics.text(sessions.count(), sessions.count_devices()).into())
        }
        "account.create" => accounts::create(call).await,
        "account.list" => accounts::list(call).await,
        "account.groups" => accounts::set_groups(call).await,
        "account.password" => accounts::set_password(call).await,
        "account.remove" => accounts::remove(call).await,
        "group.list" => accounts::list_groups(call).await,
        "group.set" => accounts::set_group(call).await,
        "group.remove" => accounts::remove_group(call).await,
        "sys.token.create" => tokens::create(call).await,
        "sys.token.list" => tokens::list(call).await,
        "sys.token.revoke" => tokens::revoke(call).await,
        "sys.device.add" => devices::add(call).await,
        "sys.device.list" => devices::list(call).await,
        "sys.device.share" => devices::share(call).await,
        "sys.device.remove" => devices::remove(call).await,
        "fs.read" => files::read(call).await,
        "fs.write" => files::write(call).await,
        "fs.edit" => files::edit(call).await,
        "fs.delete" => files::delete(call).await,
        "fs.list" => files::list(call).await,
        "fs.find" => files::find(call).await,
        "fs.search" => files::search(call).await,
        "fs.chmod" => files::chmod(call).await,
        "proc.pending" => asks::pending(call).await,
        "proc.approve" => asks::approve(call).await,
        "proc.deny" => asks::deny(call).await,
        "proc.list" => events::runs(call).await,
        "ledger.search" => events::search(call).await,
        "ledger.list" => copies::list(call).await,
        "ledger.verify" => copies::verify(call).await,
        "ledger.export" => copies::export(call).await,
        "device.ledger.tip" => copies::tip(call).await,
        "device.ledger.push" => copies::push(call).await,
        "device.asks.sync" => asks::sync(call).await,
        "device.asks.answers" => asks::answers(call).await,
        "sys.link.consume" => chat::link(call).await,
        "sys.link.list" => chat::links(call).await,
        "sys.link.remove" => chat::unlink(call).await,
        "adapter.inbound" => chat::inbound(call).await,
        "adapter.outbox" => chat::outbox(call).await,
        "adapter.sent" => chat::sent(call).await,
        "adapter.answer" => chat::answer(call).await,
        "sys.config.list" => config::list(call).await,
        "sys.config.get" => config::get(call).await,
        "sys.config.set" => config::set(call).await,
        "sys.config.remove" => config::remove(call).await,
        "sys.oauth.start" => oauth::start(call).await,
        "sys.oauth.finish" => oauth::finish(call).await,
        "sys.oauth.list" => oauth::list(call).await,
        "sys.oauth.forget" => oauth::forget(call).await,
        "sys.mcp.add" => mcp::add(call).await,
        "sys.mcp.list" => mcp::list(call).await,
        "sys.mcp.remove" => mcp::remove(call).await,
        "sys.mcp.tools" => mcp::tools(call).await,
        "sys.mcp.call" => mcp::call(call).await,
        "repo.create" => repos::create(call).await,
        "repo.list" => repos::list(call).await,
        "repo.visibility" => repos::set_visibility(call).await,
        "repo.read" | "repo.push" => repos::refs(call).await,
        "repo.remove" | "pkg.remove" => repos::remove(call).await,
        "pkg.add" => repos::add_package(call).await,
        "pkg.list" => repos::list_packages(call).await,
        "pkg.show" => repos::show_package(call).await,
        "pkg.review" => repos::review_package(call).await,
        "pkg.disable" => repos::disable_package(call).await,
        _ => {
            Err(Code::Invalid
                .because(format!("{name} runs only on a device; give one as its target")))
        }
    }
}
