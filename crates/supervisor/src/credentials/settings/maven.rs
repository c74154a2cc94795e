//! Maven's `settings.xml`.

use pinfold_policy::HostPattern;
use roxmltree::Node;

use super::xml::{self, name};
use super::{Carrier, expand_variables, host_of};

const FILE: &str = ".m2/settings.xml";
const LEFT_OUT: &[&str] = &["localRepository", "passphrase", "privateKey", "proxies"];
const REPOSITORIES: &[&str] = &["mirror", "pluginRepository", "repository"];

pub(super) fn carry(carrier: &mut Carrier) {
    carrier.user_file(&carrier.trusted_host.home.join(FILE), FILE, |carrier, text| {
        let document = xml::parse(text)?;
        let mut carried = String::new();
        element(carrier, document.root_element(), &[], &mut carried);
        Ok(carried)
    });
}

fn text(carrier: &Carrier, node: Node) -> String {
    expand_variables(node.text().unwrap_or_default().trim(), |name| {
        carrier.variable(name.strip_prefix("env.")?)
    })
}

fn field(carrier: &Carrier, node: Node, wanted: &str) -> Option<String> {
    node.children().find(|child| name(*child) == wanted).map(|child| text(carrier, child))
}

/// The hosts of the repositories that share a server's id.
fn hosts_of(carrier: &Carrier, server: Node) -> Vec<HostPattern> {
    let id = field(carrier, server, "id");
    let repositories =
        server.document().descendants().filter(|node| REPOSITORIES.contains(&name(*node)));
    let same = repositories.filter(|repository| field(carrier, *repository, "id") == id);
    same.filter_map(|repository| host_of(&field(carrier, repository, "url")?)).collect()
}

/// `hosts` are those of the server that the element is in.
fn element(carrier: &mut Carrier, node: Node, hosts: &[HostPattern], carried: &mut String) {
    let tag = name(node);
    let own = (tag == "server").then(|| hosts_of(carrier, node));
    // A server that only a project's POM gives a URL has no host that the user chose.
    if LEFT_OUT.contains(&tag) || own.as_ref().is_some_and(Vec::is_empty) || xml::is_too_deep(node)
    {
        return;
    }
    let mut content = String::new();
    if node.children().any(|child| child.is_element()) {
        for child in node.children().filter(Node::is_element) {
            element(carrier, child, own.as_deref().unwrap_or(hosts), &mut content);
        }
    } else if let Some(value) = value(carrier, node, hosts) {
        content = xml::escaped(&value);
    } else {
        return;
    }
    carried.extend(["<", tag, ">", &content, "</", tag, ">\n"]);
}

fn value(carrier: &mut Carrier, node: Node, hosts: &[HostPattern]) -> Option<String> {
    let value = text(carrier, node);
    let parent = node.parent_element()?;
    match name(node) {
        "url" if REPOSITORIES.contains(&name(parent)) => Some(carrier.registries(&value)),
        tag if hosts.is_empty() => {
            // An activation's `<property>` has its name beside its value.
            carrier.plain(
                &field(carrier, parent, "name").filter(|_| tag == "value").unwrap_or(tag.into()),
                &value,
            )
        }
        "password" if value.starts_with('{') && value.ends_with('}') => {
            carrier
                .report("has an encrypted password, which cannot be lent; give it as ${env.NAME}");
            None
        }
        "password" => Some(carrier.token(hosts, &value)),
        "username" => Some(carrier.user(hosts, &value)),
        // An HTTP header's.
        "value" => Some(carrier.authorization(hosts, &value)),
        tag => carrier.plain(tag, &value),
    }
}
