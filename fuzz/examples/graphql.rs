//! Finding the mutations in a GraphQL document.

#![no_main]

#[path = "../../crates/supervisor/src/credentials/logins/apis/graphql.rs"]
mod graphql;

use serde_json::json;

libfuzzer_sys::fuzz_target!(|query: &str| {
    let read =
        |query: &str| graphql::mutations(&json!({ "query": query, "variables": { "a": "A" } }));
    if read(query).is_none() {
        return;
    }
    // No document that is understood hides a mutation that follows it.
    if let Some(found) = read(&format!("{query}\nmutation {{ last(id: $a) }}")) {
        let last = found.last().unwrap();
        assert_eq!(last.name, "last");
        assert_eq!(last.ids(), ["A"]);
    }
});
