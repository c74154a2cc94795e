//! The arguments of each call, as its handler reads them.
//!
//! Each type has exactly the parameters that table.yaml lists for its calls. One that differs fails every such call.

use pinfold_ledger::Choice;
use serde::Deserialize;
use serde_json::Value;

use crate::store::words;

macro_rules! arguments {
    ($($(#[$meta:meta])* $name:ident { $($field:ident: $type:ty),* })*) => {$(
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        $(#[$meta])*
        pub struct $name { $(pub $field: $type),* }
    )*};
}

/// Words that were given with commas or spaces between them.
#[derive(Deserialize)]
pub struct List(#[serde(deserialize_with = "words")] pub Vec<String>);

arguments! {
    Changes { seen: Option<u64> }
    Name { name: String }
    Whose { user: Option<String> }
    NameAndWhose { name: String, user: Option<String> }

    NewUser { name: String, groups: List, password: String }
    User { user: String }
    UserGroups { user: String, groups: List }
    NewPassword { user: Option<String>, current: String, password: String }
    Group { name: String, capabilities: List }
    TokenRequest { label: String, role: Option<String>, expires: Option<String>, capabilities: List, device: Option<String>, user: Option<String> }
    Token { prefix: String }

    Device { device: String }
    DeviceGroups { device: String, groups: List }

    File { path: String }
    FileLines { path: String, offset: Option<usize>, limit: Option<usize> }
    FileContent { path: String, content: String }
    FileEdit { path: String, old_string: String, new_string: String }
    FileMode { mode: String, path: String, group: Option<String> }
    Directory { path: Option<String> }
    FileSearch { pattern: String, path: Option<String> }

    Ask { id: String }
    Approval { id: String, choice: Option<Choice>, confirmation: Option<String> }
    Runs { run: Option<String>, before: Option<String> }
    #[derive(Default)]
    EventSearch {
        machine: Option<String>, run: Option<String>, kind: Option<String>, action: Option<String>, verdict: Option<String>,
        since: Option<String>, text: Option<String>, limit: Option<u64>, before: Option<String>
    }
    Ledger { ledger: String }
    LedgerPage { ledger: String, after: Option<u64> }
    LedgerPart { part: Value }
    OpenAsks { asks: Value }

    LinkCode { code: String }
    Adapter { adapter: String }
    Actor { adapter: String, actor: String }
    ChatMessage { adapter: String, actor: String, label: Option<String>, direct: Option<bool> }
    SentPrompt { prompt: String, message: Option<String> }
    Press { adapter: String, actor: String, button: String }

    Key { key: String }
    KeyPrefix { prefix: Option<String> }
    KeyValue { key: String, value: String }
    OauthStart { name: String, client_id: String, device_url: String, token_url: String, scope: Option<String> }
    McpServer { name: String, url: String, oauth: Option<String>, token: Option<String> }
    McpCall { name: String, tool: String, arguments: Option<Value> }

    Visibility { repo: String, visibility: String }
    Review { name: String, digest: String }
}
