//! Well-known kinds of key: how they begin, what they are called, and whose they are.

pub struct Kind {
    pub prefix: &'static str,
    /// The usual length, which a stand-in copies.
    pub length: usize,
    pub upper_case: bool,
    hosts: &'static [&'static str],
}

const fn kind(prefix: &'static str, length: usize, hosts: &'static [&'static str]) -> Kind {
    Kind { prefix, length, upper_case: false, hosts }
}

const ANTHROPIC: &[&str] = &["api.anthropic.com"];
const AWS: &[&str] = &["*.amazonaws.com"];
const DIGITALOCEAN: &[&str] = &["api.digitalocean.com"];
const GEMINI: &[&str] = &["generativelanguage.googleapis.com"];
const GITHUB: &[&str] = &["api.github.com", "github.com", "uploads.github.com"];
const GITLAB: &[&str] = &["gitlab.com"];
const OPENAI: &[&str] = &["api.openai.com"];
const SLACK: &[&str] = &["slack.com"];
const STRIPE: &[&str] = &["api.stripe.com", "files.stripe.com"];

/// The first prefix that fits wins. A prefix that several services share proposes no host.
const KINDS: &[Kind] = &[
    kind("sk-ant-api03-", 108, ANTHROPIC),
    kind("sk-ant-oat01-", 108, ANTHROPIC),
    kind("sk-ant-admin01-", 110, ANTHROPIC),
    kind("sk-ant-", 108, ANTHROPIC),
    kind("sk-or-v1-", 73, &["openrouter.ai"]),
    kind("sk-proj-", 164, OPENAI),
    kind("sk-svcacct-", 167, OPENAI),
    kind("sk-admin-", 133, OPENAI),
    kind("sk-", 51, &[]),
    kind("sk_live_", 107, &[]),
    kind("sk_test_", 107, &[]),
    kind("rk_live_", 107, STRIPE),
    kind("rk_test_", 107, STRIPE),
    kind("whsec_", 38, &[]),
    kind("pfh_", 68, &[]),
    kind("github_pat_", 93, GITHUB),
    kind("ghp_", 40, GITHUB),
    kind("gho_", 40, GITHUB),
    kind("ghu_", 40, GITHUB),
    kind("ghs_", 40, GITHUB),
    kind("ghr_", 80, GITHUB),
    kind("glpat-", 26, GITLAB),
    kind("xoxb-", 56, SLACK),
    kind("xoxp-", 76, SLACK),
    kind("xapp-", 97, SLACK),
    Kind { upper_case: true, ..kind("AKIA", 20, AWS) },
    Kind { upper_case: true, ..kind("ASIA", 20, AWS) },
    kind("AIza", 39, &[]),
    kind("GOCSPX-", 35, &[]),
    kind("ya29.", 100, &[]),
    kind("gsk_", 56, &["api.groq.com"]),
    kind("xai-", 84, &["api.x.ai"]),
    kind("pplx-", 53, &["api.perplexity.ai"]),
    kind("r8_", 40, &["api.replicate.com"]),
    kind("tvly-", 37, &["api.tavily.com"]),
    kind("SG.", 69, &["api.sendgrid.com"]),
    kind("dop_v1_", 71, DIGITALOCEAN),
    kind("lin_api_", 48, &["api.linear.app"]),
    kind("ntn_", 50, &["api.notion.com"]),
    kind("nfp_", 40, &["api.netlify.com"]),
    kind("sbp_", 44, &["api.supabase.com"]),
    kind("sntrys_", 100, &[]),
    kind("shpat_", 38, &[]),
    kind("hvs.", 95, &[]),
    kind("hf_", 37, &[]),
    kind("npm_", 40, &[]),
    kind("pypi-", 179, &[]),
];

/// Variables whose name says which service they are for.
const VARIABLES: &[(&str, &[&str])] = &[
    ("ANTHROPIC_API_KEY", ANTHROPIC),
    ("AWS_ACCESS_KEY_ID", AWS),
    ("AWS_SECRET_ACCESS_KEY", AWS),
    ("AWS_SESSION_TOKEN", AWS),
    ("CLAUDE_CODE_OAUTH_TOKEN", ANTHROPIC),
    ("CLOUDFLARE_API_TOKEN", &["api.cloudflare.com"]),
    ("COHERE_API_KEY", &["api.cohere.com"]),
    ("DEEPSEEK_API_KEY", &["api.deepseek.com"]),
    ("DIGITALOCEAN_TOKEN", DIGITALOCEAN),
    ("GEMINI_API_KEY", GEMINI),
    ("GH_TOKEN", GITHUB),
    ("GITHUB_TOKEN", GITHUB),
    ("GITLAB_TOKEN", GITLAB),
    ("GOOGLE_API_KEY", GEMINI),
    ("MISTRAL_API_KEY", &["api.mistral.ai"]),
    ("OPENAI_API_KEY", OPENAI),
    ("RESEND_API_KEY", &["api.resend.com"]),
    ("STRIPE_API_KEY", STRIPE),
    ("STRIPE_SECRET_KEY", STRIPE),
    ("TOGETHER_API_KEY", &["api.together.xyz"]),
    ("VERCEL_TOKEN", &["api.vercel.com"]),
];

pub fn kind_of(text: &str) -> Option<&'static Kind> {
    KINDS.iter().find(|kind| text.starts_with(kind.prefix))
}

pub fn is_prefix(text: &str) -> bool {
    KINDS.iter().any(|kind| kind.prefix == text)
}

/// The hosts to propose for a secret. Its prefix outweighs its name, since `OPENAI_API_KEY` often
/// holds another service's key.
pub fn known_hosts(name: &str, value: &str) -> &'static [&'static str] {
    let by_value = kind_of(value).map(|kind| kind.hosts).filter(|hosts| !hosts.is_empty());
    let by_name = || VARIABLES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
    by_value.or_else(|| by_name().map(|(_, hosts)| *hosts)).unwrap_or_default()
}
