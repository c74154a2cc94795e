//! The login of `gcloud`'s active configuration.

use super::table::GOOGLE;
use super::{Finder, ini};

const TOKEN_FILE: &str = ".config/gcloud/access-token";
/// The settings that come along, in whichever section.
const CARRIED: [&str; 7] =
    ["account", "cluster", "location", "project", "quota_project", "region", "zone"];

pub(super) fn find(finder: &mut Finder) {
    let directory = finder.carrier.path("CLOUDSDK_CONFIG", ".config/gcloud");
    let chosen = finder.carrier.variable("CLOUDSDK_ACTIVE_CONFIG_NAME").map(str::to_owned);
    let first_line = |text: &str| Ok(text.trim().to_owned());
    let name = chosen.or_else(|| finder.read(&directory.join("active_config"), first_line));
    let Some(name) = name else { return };
    let file = directory.join("configurations").join(format!("config_{name}"));
    let sections = finder.read(&file, ini::parse).unwrap_or_default();
    let core = sections.iter().find(|section| section.name == "core");
    let Some(account) = core.and_then(|core| core.get("account")) else { return };

    let mut login = finder.login(&GOOGLE, &name, Vec::new());
    login.detail = account.into();
    let Some(token) = finder.offer_token(login) else { return };
    let mut settings = String::new();
    for section in sections.iter().filter(|section| section.name != "auth") {
        settings += &section.text(&section.name, |key| CARRIED.contains(&key));
        if section.name == "core" {
            settings += "check_gce_metadata = false\ndisable_usage_reporting = true\n";
        }
    }
    let token_file = finder.carrier.trusted_host.home.join(TOKEN_FILE);
    settings += &format!("[auth]\naccess_token_file = {}\n", token_file.display());
    finder.place(TOKEN_FILE, token);
    // Without it, `gcloud` empties the default configuration.
    finder.place(".config/gcloud/active_config", "default".into());
    // Says that this is no machine of Google's.
    finder.place(".config/gcloud/gce", "False".into());
    finder.place(".config/gcloud/configurations/config_default", settings);
}
