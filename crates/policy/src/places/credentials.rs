//! Files that hold credentials. No tool may read or change them, and no grant reveals them.

use std::path::Path;

/// Files and directories, relative to a home directory.
pub const HOME_CREDENTIALS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".vault",
    ".vault-token",
    ".netrc",
    ".pgpass",
    ".my.cnf",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".password-store",
    ".pki",
    ".mozilla",
    ".thunderbird",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".gem/credentials",
    ".local/share/gem/credentials",
    ".composer/auth.json",
    ".config/composer/auth.json",
    ".dotnet/corefx/cryptography/x509stores",
    ".m2/settings.xml",
    ".m2/settings-security.xml",
    ".gradle/gradle.properties",
    ".terraform.d/credentials.tfrc.json",
    ".pulumi/credentials.json",
    ".cache/huggingface/token",
    ".config/gcloud",
    ".config/gh/hosts.yml",
    ".config/glab-cli",
    ".config/git/credentials",
    ".config/doctl",
    ".config/op",
    ".config/rclone",
    ".config/sops",
    ".config/containers/auth.json",
    ".config/google-chrome",
    ".config/chromium",
    ".config/anthropic",
    ".local/share/keyrings",
    ".local/share/kwalletd",
    ".local/share/uv/credentials",
    ".local/share/opencode/auth.json",
    ".local/share/opencode/mcp-auth.json",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".codex/.credentials.json",
    ".gemini/oauth_creds.json",
    ".gemini/gemini-credentials.json",
    ".gemini/mcp-oauth-tokens.json",
];

/// Credential files and directories outside any home.
pub const SYSTEM_CREDENTIALS: &[&str] = &[
    "/etc/shadow",
    "/etc/shadow-",
    "/etc/gshadow",
    "/etc/gshadow-",
    "/etc/sudoers",
    "/etc/sudoers.d",
    "/etc/ssl/private",
    "/etc/pki/tls/private",
    "/etc/krb5.keytab",
    "/etc/apt/auth.conf",
    "/etc/apt/auth.conf.d",
    "/etc/rancher/k3s/k3s.yaml",
];

/// Whether a resolved path is, or lies in, one of the known credential files.
pub fn is_credential(path: &Path, home: &Path) -> bool {
    let within = |path: &Path, table: &[&str]| table.iter().any(|entry| path.starts_with(entry));
    within(path, SYSTEM_CREDENTIALS)
        || path.strip_prefix(home).is_ok_and(|rest| within(rest, HOME_CREDENTIALS))
}
