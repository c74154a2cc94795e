//! How each tool gives out its login. In a command, `{}` stands for the account: a host, a profile or a tenant.

use std::time::Duration;

use crate::credentials::logins::apis::ApiKind;

pub(super) struct Recipe {
    /// The first part of the login's name.
    pub tool: &'static str,
    pub service: &'static str,
    /// It runs outside.
    pub command: &'static str,
    /// Where the command's JSON has each secret, and a text that begins as the secret does. The first must be there.
    /// An empty pointer is the whole output, as plain text.
    pub fields: &'static [(&'static str, &'static str)],
    /// Where that JSON says when they expire.
    pub expiry: Option<&'static str>,
    /// The longest that they are used before the command runs again.
    pub lifetime: Duration,
    /// What the user runs when the command fails.
    pub remedy: &'static str,
    /// Where the secrets go, besides any host that the user's settings name.
    pub hosts: &'static [&'static str],
    pub api: ApiKind,
}

pub(super) const GITHUB: Recipe = Recipe {
    tool: "gh",
    service: "GitHub",
    command: "gh auth token --hostname {}",
    fields: &[("", "gho_")],
    expiry: None,
    lifetime: Duration::from_mins(5),
    remedy: "gh auth login --hostname {}",
    hosts: &[],
    api: ApiKind::GitHub,
};

pub(super) const GITLAB: Recipe = Recipe {
    tool: "glab",
    service: "GitLab",
    command: "glab config get token --host {}",
    fields: &[("", "glpat-")],
    expiry: None,
    lifetime: Duration::from_mins(5),
    remedy: "glab auth login --hostname {}",
    hosts: &[],
    api: ApiKind::GitLab,
};

/// A token from the browser lasts two hours, and glab renews it only on its way to the API.
pub(super) const GITLAB_OAUTH: Recipe = Recipe {
    command: "glab api user --hostname {} >/dev/null && glab config get token --host {}",
    ..GITLAB
};

pub(super) const AWS_SECRET_KEY: &str = "/SecretAccessKey";

pub(super) const AWS: Recipe = Recipe {
    tool: "aws",
    service: "AWS",
    command: "aws configure export-credentials --format process --profile {}",
    fields: &[("/AccessKeyId", "AKIA"), (AWS_SECRET_KEY, ""), ("/SessionToken", "")],
    expiry: Some("/Expiration"),
    lifetime: Duration::from_mins(15),
    remedy: "aws sts get-caller-identity --profile {}",
    hosts: &["*.amazonaws.com", "*.amazonaws.com.cn", "*.api.aws"],
    api: ApiKind::Aws,
};

pub(super) const AWS_SSO: Recipe = Recipe { remedy: "aws sso login --profile {}", ..AWS };

pub(super) const GOOGLE: Recipe = Recipe {
    tool: "gcloud",
    service: "Google Cloud",
    command: "gcloud config config-helper --quiet --format json --configuration {}",
    fields: &[("/credential/access_token", "ya29.")],
    expiry: Some("/credential/token_expiry"),
    lifetime: Duration::from_mins(15),
    remedy: "gcloud auth login --configuration {}",
    hosts: &["*.googleapis.com"],
    api: ApiKind::Google,
};

/// `az` gives out a token that lasts five minutes or more.
pub(super) const AZURE: Recipe = Recipe {
    tool: "az",
    service: "Azure",
    command: "az account get-access-token --output json --tenant {}",
    fields: &[("/accessToken", "")],
    expiry: None,
    lifetime: Duration::from_mins(4),
    remedy: "az login --tenant {}",
    hosts: &["management.azure.com"],
    api: ApiKind::Azure,
};

/// Variables that send a well-known key to another host, each after the start of the key's name.
pub(super) const HOST_VARIABLES: [(&str, &str); 6] = [
    ("ANTHROPIC_", "ANTHROPIC_BASE_URL"),
    ("AWS_", "AWS_ENDPOINT_URL"),
    ("GH_ENTERPRISE_TOKEN", "GH_HOST"),
    ("GITHUB_ENTERPRISE_TOKEN", "GH_HOST"),
    ("GITLAB_TOKEN", "GITLAB_HOST"),
    ("OPENAI_", "OPENAI_BASE_URL"),
];

/// The API that a well-known key is for, by the start of its name.
pub(super) const APIS_OF_KEYS: [(&str, ApiKind); 4] = [
    ("AWS_", ApiKind::Aws),
    ("GH_", ApiKind::GitHub),
    ("GITHUB_", ApiKind::GitHub),
    ("GITLAB_", ApiKind::GitLab),
];

/// Variables that choose among a tool's accounts and places. They pass in as they are.
pub(super) const CHOICES: [&str; 13] = [
    "AWS_DEFAULT_OUTPUT",
    "AWS_DEFAULT_PROFILE",
    "AWS_ENDPOINT_URL",
    "AWS_PAGER",
    "AWS_PROFILE",
    "CLOUDSDK_COMPUTE_REGION",
    "CLOUDSDK_COMPUTE_ZONE",
    "CLOUDSDK_CORE_PROJECT",
    "GH_HOST",
    "GH_PAGER",
    "GH_REPO",
    "GITLAB_HOST",
    "GOOGLE_CLOUD_PROJECT",
];
