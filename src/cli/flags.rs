//! The flags that make up a layer of policy, for every command that takes them.

use std::num::NonZeroU64;
use std::path::PathBuf;
use std::time::Duration;

use pinfold_policy::text::{parse_duration, parse_size};
use pinfold_policy::{Autonomy, HostPattern, Network, PolicyFile, Safety, SandboxSection};

// The last layer of the user's policy. A doc comment here would replace the summary in each command's help.
#[derive(clap::Args)]
pub struct PolicyFlags {
    #[command(flatten)]
    judging: JudgingFlags,
    /// Let the run read a file or directory
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,
    /// Let the run use the NVIDIA, AMD and Intel GPUs
    #[arg(long)]
    gpu: bool,
    /// Pass a variable in, or set one
    #[arg(long, value_name = "NAME[=VALUE]")]
    env: Vec<String>,
    /// Lend a secret from the vault: $NAME holds a stand-in, which works at the secret's hosts
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    secret: Vec<String>,
    /// How long a question waits for an answer [default: 2m]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    ask_timeout: Option<Duration>,
    /// End the run after this long, as in 30s or 2h
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    timeout: Option<Duration>,
    /// Memory for the whole run, as in 256M or 4G [default: three quarters of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    memory: Option<u64>,
    /// Processes and threads for the whole run [default: 8192]
    #[arg(long, value_name = "N")]
    pids: Option<NonZeroU64>,
    /// A layer that can only tighten, as `pinfold device serve` passes a hub's on
    #[arg(long, hide = true, value_name = "NAME=YAML", value_parser = parse_layer)]
    tighten: Vec<(String, PolicyFile)>,
}

fn parse_layer(text: &str) -> Result<(String, PolicyFile), pinfold_policy::FileError> {
    let (name, yaml) = text.split_once('=').unwrap_or(("policy", text));
    Ok((format!("the hub's {name}"), pinfold_policy::parse_yaml(name.as_ref(), yaml)?))
}

// The flags that bear on a verdict, and so on `check` and `hook` too.
#[derive(clap::Args, Default)]
pub struct JudgingFlags {
    /// Let the run reach a host, on ports 80 and 443 if none is given; `*.example.com` covers subdomains
    #[arg(long, value_name = "HOST[:PORT]", value_delimiter = ',')]
    allow_host: Vec<HostPattern>,
    /// Let the run write a file or directory
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,
    /// Overlay a policy on your default one
    #[arg(long, value_name = "NAME|FILE")]
    policy: Option<String>,
    /// What shell and file tools may attempt: auto, low, medium or high
    #[arg(long, value_name = "LEVEL")]
    safety: Option<Safety>,
    /// Which tool calls run unasked: strict, hybrid or loose
    #[arg(long, value_name = "MODE")]
    autonomy: Option<Autonomy>,
}

impl JudgingFlags {
    pub fn into_layers(self) -> (Option<String>, PolicyFile) {
        let sandbox = SandboxSection {
            allow_network: (!self.allow_host.is_empty()).then_some(Network::Hosts(self.allow_host)),
            allow_fs_write: self.write,
            ..SandboxSection::default()
        };
        let Self { safety, autonomy, .. } = self;
        (self.policy, PolicyFile { safety, autonomy, sandbox, ..PolicyFile::default() })
    }
}

impl PolicyFlags {
    /// The policy that was named, and the layer that goes on top of it.
    pub fn into_layers(self) -> (Option<String>, PolicyFile) {
        let (named, mut layer) = self.judging.into_layers();
        layer.tighter = self.tighten;
        let sandbox = SandboxSection {
            allow_fs_read: self.read,
            gpu: self.gpu.then_some(true),
            env: self.env,
            max_runtime: self.timeout,
            max_memory_mb: self.memory.and_then(|bytes| NonZeroU64::new(bytes.div_ceil(1 << 20))),
            max_processes: self.pids,
            ..layer.sandbox
        };
        (
            named,
            PolicyFile { ask_timeout: self.ask_timeout, secrets: self.secret, sandbox, ..layer },
        )
    }
}
