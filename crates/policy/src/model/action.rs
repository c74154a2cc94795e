//! The dotted names of what can be requested.

use super::words;

words! {
    /// What kind of thing a request or an effect is.
    Action, "action" {
        /// A Bash command line.
        ShellExec = "shell.exec",
        /// Reading, listing or searching files.
        FsRead = "fs.read",
        /// Making, changing or deleting files.
        FsWrite = "fs.write",
        /// Adding a directory to a run that is going.
        FsGrant = "fs.grant",
        /// A connection to a host and port.
        NetConnect = "net.connect",
        /// One HTTP request.
        NetRequest = "net.request",
        /// Sending a host that has a secret some credential which is not the run's own.
        NetCredential = "net.credential",
        /// Opening a port of the run on the host's loopback.
        NetPublish = "net.publish",
        /// Changing the refs of a remote repository.
        GitPush = "git.push",
        /// A signature on a commit or tag, with a key that stays outside the run.
        GitSign = "git.sign",
        /// Lending one of the user's logins to a run. Its name, such as `aws/default`, is the tool.
        LoginUse = "login.use",
        /// A call of an MCP server's tool.
        McpCall = "mcp.call",
        /// Letting an agent use an MCP server at all.
        McpConnect = "mcp.connect",
        /// Accepting a change in a wrapped MCP server's command or descriptions.
        McpAccept = "mcp.accept",
        /// The review of a package, for which no rule stands in.
        PackageEnable = "package.enable",
        /// Opening a URL from a run in the user's browser.
        DeskOpen = "desk.open",
        /// A call of one of an agent's own tools that is none of the above.
        ToolCall = "tool.call",
        /// A typed root action. Its name, such as `service.restart`, is the tool.
        Admin = "admin",
        /// A call to a hub, or through it to another machine.
        HubCall = "hub.call",
    }
}

impl Action {
    /// The keys by which a rule for this action can narrow its match.
    pub fn conditions(self) -> &'static [&'static str] {
        match self {
            Self::ShellExec => &["command"],
            Self::NetConnect | Self::NetCredential | Self::NetPublish | Self::DeskOpen => &["host"],
            Self::FsRead | Self::FsWrite | Self::FsGrant => &["path"],
            Self::NetRequest => &["host", "method", "path"],
            Self::GitPush => &["host", "path", "ref"],
            Self::GitSign | Self::PackageEnable => &[],
            Self::LoginUse
            | Self::McpCall
            | Self::McpConnect
            | Self::McpAccept
            | Self::ToolCall
            | Self::Admin
            | Self::HubCall => &["tool"],
        }
    }
}
