//! NuGet's settings.

use pinfold_policy::HostPattern;
use roxmltree::Node;

use super::{Carrier, host_of, xml};

const DIRECTORY: &str = ".nuget/NuGet";
/// NuGet has read each of these in some version.
const NAMES: [&str; 3] = ["NuGet.Config", "NuGet.config", "nuget.config"];
const LEFT_OUT: &[&str] = &["apikeys", "clientCertificates"];

pub(super) fn carry(carrier: &mut Carrier) {
    for name in NAMES {
        let place = format!("{DIRECTORY}/{name}");
        carrier.user_file(&carrier.trusted_host.home.join(&place), &place, |carrier, text| {
            let mut carried = String::new();
            element(carrier, xml::parse(text)?.root_element(), &mut carried);
            Ok(carried)
        });
    }
}

fn element(carrier: &mut Carrier, node: Node, carried: &mut String) {
    let tag = xml::name(node);
    if LEFT_OUT.iter().any(|it| it.eq_ignore_ascii_case(tag)) || xml::is_too_deep(node) {
        return;
    }
    let mut attributes = String::new();
    for attribute in node.attributes() {
        let value = match attribute.name() {
            "value" => value(carrier, node, attribute.value()),
            _ => Some(attribute.value().to_owned()),
        };
        let Some(value) = value else { return };
        attributes.extend([" ", attribute.name(), "=\"", &xml::escaped(&value), "\""]);
    }
    carried.extend(["<", tag, &attributes, ">"]);
    for child in node.children().filter(Node::is_element) {
        element(carrier, child, carried);
    }
    carried.extend(["</", tag, ">"]);
}

fn value(carrier: &mut Carrier, node: Node, written: &str) -> Option<String> {
    let key = node.attribute("key").unwrap_or_default().to_ascii_lowercase();
    let parent = node.parent_element()?;
    let is_in = |node: Node, section: &str| xml::name(node).eq_ignore_ascii_case(section);
    let variable = written.strip_prefix('%').and_then(|rest| rest.strip_suffix('%'));
    let value = variable.and_then(|name| carrier.variable(name)).unwrap_or(written).to_owned();
    if is_in(parent, "packageSources") || is_in(parent, "auditSources") {
        return Some(carrier.registries(&value));
    }
    if !parent.parent_element().is_some_and(|above| is_in(above, "packageSourceCredentials")) {
        return carrier.plain(&key, &value).filter(|_| !key.contains("proxy"));
    }
    let hosts = hosts_of(parent);
    match key.as_str() {
        "username" => Some(carrier.user(&hosts, &value)),
        // An encrypted password works only on Windows.
        "cleartextpassword" | "password" => Some(carrier.token(&hosts, &value)),
        _ => carrier.plain(&key, &value),
    }
}

/// The hosts of the sources that a login is named after.
fn hosts_of(login: Node) -> Vec<HostPattern> {
    let name = xml::name(login).replace("_x0020_", " ");
    let is_named =
        |source: &Node| source.attribute("key").is_some_and(|it| it.eq_ignore_ascii_case(&name));
    let sources = login.document().descendants().filter(is_named);
    sources.filter_map(|source| host_of(source.attribute("value")?)).collect()
}
