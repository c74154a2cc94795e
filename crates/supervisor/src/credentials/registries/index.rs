//! Reading from a registry's index where its files are.

use std::collections::BTreeSet;

use pinfold_plumbing::url::Url;
use pinfold_policy::WebServer;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Layout {
    /// Python's: a page of links for each project (PEP 503).
    Simple,
    /// Cargo's: `dl` in one `config.json`.
    Sparse,
}

impl Layout {
    /// A page that any such index has.
    pub fn usual_page(self) -> &'static str {
        match self {
            Self::Simple => "pip/",
            Self::Sparse => "config.json",
        }
    }

    /// Whether this, below the index, is a project's page. Other pages of the site may hold anybody's links.
    pub fn is_project_page(self, page: &str) -> bool {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        };
        self == Self::Simple && page.strip_suffix('/').is_some_and(is_name)
    }

    /// Each as `host:port`.
    pub fn servers_in(self, page: &str) -> BTreeSet<String> {
        let server =
            |url: &str| WebServer::of(Url::split(url)).map(|it| it.host.with_port(it.port));
        match self {
            Self::Simple => {
                let tags = page.split("<a ").skip(1).filter_map(|rest| rest.split('>').next());
                let links = tags.filter_map(|tag| tag.split_once("href=\"")?.1.split('"').next());
                links.filter_map(server).collect()
            }
            Self::Sparse => {
                let config: serde_json::Value = serde_json::from_str(page).unwrap_or_default();
                config.get("dl").and_then(|url| server(url.as_str()?)).into_iter().collect()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_links_to_files_count() {
        let page = r#"<a href="https://files.test/a.whl" data-yanked="see https://other.test/">https://text.test/</a>
            <a href="../b.whl">b</a>"#;
        assert_eq!(Layout::Simple.servers_in(page), ["files.test:443".to_owned()].into());
        let config = r#"{"dl": "https://static.test/{crate}", "api": "https://api.test"}"#;
        assert_eq!(Layout::Sparse.servers_in(config), ["static.test:443".to_owned()].into());
        assert!(Layout::Simple.is_project_page("left-pad/"));
        assert!(!Layout::Simple.is_project_page("../") && !Layout::Simple.is_project_page("a/b/"));
    }
}
