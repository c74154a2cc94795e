//! The logins of `az`, one for each tenant. Inside, its token cache holds stand-ins that never expire.

use std::collections::BTreeMap;

use serde_json::{Map, Value as Json, json};

use super::table::AZURE;
use super::{Finder, ini, items_at, only, text_at};

const AUTHORITY: &str = "login.microsoftonline.com";
/// The application id of `az` itself.
const CLIENT: &str = "04b07795-8ddb-461a-bbee-02f9e1bf7b46";
const SCOPES: &str =
    "https://management.core.windows.net//.default https://management.azure.com//.default";
const YEAR_2100: &str = "4102444800";
const SUBSCRIPTION: [&str; 7] =
    ["environmentName", "homeTenantId", "id", "isDefault", "name", "state", "tenantId"];

pub(super) fn find(finder: &mut Finder) {
    let directory = finder.carrier.path("AZURE_CONFIG_DIR", ".azure");
    let parse = |text: &str| serde_json::from_str::<Json>(text).map_err(|it| it.to_string());
    let Some(profile) = finder.read(&directory.join("azureProfile.json"), parse) else { return };
    let mut tokens = BTreeMap::new();
    let mut cache = TokenCache::default();
    let mut subscriptions = Vec::new();
    for subscription in items_at(&profile, "subscriptions") {
        let user = subscription.get("user").and_then(|user| text_at(user, "name"));
        let Some((user, tenant)) = user.zip(text_at(subscription, "tenantId")) else { continue };
        if text_at(subscription, "environmentName") != Some("AzureCloud") {
            continue;
        }
        let token = tokens.entry(tenant).or_insert_with(|| {
            let mut login = finder.login(&AZURE, tenant, Vec::new());
            login.detail = user.into();
            login.discovery = AUTHORITY.parse().ok().map(|host| (host, format!("/{tenant}/")));
            finder.offer_token(login)
        });
        let Some(token) = token else { continue };
        cache.add(user, tenant, token);
        let mut subscription = only(subscription, &SUBSCRIPTION);
        // A service principal's entry would need its secret.
        subscription.insert("user".into(), json!({ "name": user, "type": "user" }));
        subscriptions.push(subscription);
    }
    if subscriptions.is_empty() {
        return;
    }
    let sections = finder.read(&directory.join("config"), ini::parse).unwrap_or_default();
    let core = sections.iter().find(|section| section.name == "core").cloned().unwrap_or_default();
    let mut settings = core.text("core", |key| key == "output");
    settings += "collect_telemetry = false\nsurvey_message = false\ninstance_discovery = false\n";
    if let Some(defaults) = sections.iter().find(|section| section.name == "defaults") {
        settings += &defaults.text("defaults", |key| !pinfold_vault::is_secret_name(key));
    }
    // Without this file, `az` begins by looking for a newer version of itself.
    if let Some(versions) = finder.read(&directory.join("versionCheck.json"), parse) {
        finder.place(".azure/versionCheck.json", versions.to_string());
    }
    let cache = json!({ "Account": cache.accounts, "AccessToken": cache.tokens });
    finder.place(".azure/config", settings);
    finder.place(".azure/azureProfile.json", json!({ "subscriptions": subscriptions }).to_string());
    finder.place(".azure/msal_token_cache.json", cache.to_string());
}

/// In the format of Microsoft's authentication library.
#[derive(Default)]
struct TokenCache {
    accounts: Map<String, Json>,
    tokens: Map<String, Json>,
}

impl TokenCache {
    fn add(&mut self, user: &str, tenant: &str, token: &str) {
        let account = json!({
            "home_account_id": user, "environment": AUTHORITY, "realm": tenant,
            "username": user, "local_account_id": user, "authority_type": "MSSTS",
        });
        let token = json!({
            "home_account_id": user, "environment": AUTHORITY, "realm": tenant,
            "credential_type": "AccessToken", "token_type": "Bearer", "secret": token,
            "client_id": CLIENT, "target": SCOPES,
            "cached_at": "0", "expires_on": YEAR_2100, "extended_expires_on": YEAR_2100,
        });
        self.accounts.insert(format!("{user}-{AUTHORITY}-{tenant}").to_lowercase(), account);
        let key = format!("{user}-{AUTHORITY}-accesstoken-{CLIENT}-{tenant}-{SCOPES}");
        self.tokens.insert(key.to_lowercase(), token);
    }
}
