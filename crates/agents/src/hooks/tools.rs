//! Each agent's own tools.

use pinfold_shell::Access;

use crate::Agent;

/// What a tool does, with the name of the argument that says to what.
#[derive(Clone, Copy)]
pub enum Role {
    Shell(&'static str),
    File(Access, &'static str),
    /// Looks through a directory, by default the current one.
    Search(&'static str),
    Patch(&'static str),
    /// Fetches the URLs that are in the text of these arguments, of which a call has at least one.
    Fetch(&'static [&'static str]),
    /// Lists names, or manages the agent's own plans, helpers and questions.
    AgentInternal,
}

type Tools = &'static [(&'static str, Role)];

const CLAUDE: Tools = &[
    ("Bash Monitor", Role::Shell("command")),
    ("Read", Role::File(Access::Show, "file_path")),
    ("Write", Role::File(Access::Write, "file_path")),
    ("Edit MultiEdit", Role::File(Access::Edit, "file_path")),
    ("NotebookEdit", Role::File(Access::Edit, "notebook_path")),
    ("Grep", Role::Search("path")),
    ("WebFetch", Role::Fetch(&["url"])),
    (
        "Glob LS LSP Agent Task ListAgents SendMessage Workflow Skill SlashCommand ToolSearch WebSearch \
         TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell \
         AskUserQuestion EnterPlanMode ExitPlanMode EnterWorktree ExitWorktree ReportFindings \
         ScheduleWakeup CronCreate CronDelete CronList StructuredOutput ListMcpResourcesTool \
         ReadMcpResourceTool",
        Role::AgentInternal,
    ),
];

const CODEX: Tools = &[
    ("Bash", Role::Shell("command")),
    ("apply_patch", Role::Patch("command")),
    ("view_image", Role::File(Access::Show, "path")),
    (
        "update_plan wait sleep curr_time web_search web__run tool_search request_user_input \
         request_user_input_async send_message_to_user_async spawn_agent wait_agent close_agent \
         resume_agent interrupt_agent list_agents list_agent_models followup_task send_message \
         send_input create_goal get_goal update_goal list_mcp_resources list_mcp_resource_templates \
         read_mcp_resource",
        Role::AgentInternal,
    ),
];

const GEMINI: Tools = &[
    ("run_shell_command", Role::Shell("command")),
    ("read_file", Role::File(Access::Show, "file_path")),
    ("write_file", Role::File(Access::Write, "file_path")),
    ("replace", Role::File(Access::Edit, "file_path")),
    ("grep_search search_file_content", Role::Search("dir_path")),
    ("read_many_files", Role::Search("include")),
    ("web_fetch", Role::Fetch(&["prompt", "url"])),
    (
        "glob list_directory google_web_search write_todos update_topic ask_user enter_plan_mode \
         exit_plan_mode invoke_agent activate_skill complete_task save_memory get_internal_docs \
         list_background_processes read_background_output list_mcp_resources read_mcp_resource",
        Role::AgentInternal,
    ),
];

const OPENCODE: Tools = &[
    ("bash", Role::Shell("command")),
    ("read", Role::File(Access::Show, "filePath")),
    ("write", Role::File(Access::Write, "filePath")),
    ("edit multiedit", Role::File(Access::Edit, "filePath")),
    ("apply_patch patch", Role::Patch("patchText")),
    ("grep", Role::Search("path")),
    ("webfetch", Role::Fetch(&["url"])),
    (
        "glob list lsp task skill question todowrite todoread websearch codesearch plan_enter \
         plan_exit invalid",
        Role::AgentInternal,
    ),
];

pub fn role(agent: Agent, tool: &str) -> Option<Role> {
    let (tools, name) = match agent {
        Agent::Claude => (CLAUDE, tool),
        // Codex puts a group's name before some of its tools, as in `goals__get_goal`.
        Agent::Codex if !tool.starts_with("mcp__") && tool != "web__run" => {
            (CODEX, tool.rsplit("__").next()?)
        }
        Agent::Codex => (CODEX, tool),
        Agent::Gemini => (GEMINI, tool),
        Agent::Opencode => (OPENCODE, tool),
    };
    let found = tools.iter().find(|(names, _)| names.split(' ').any(|known| known == name));
    found.map(|(_, role)| *role)
}

/// The argument by which a shell tool is told where to run.
pub fn directory_argument(agent: Agent) -> Option<&'static str> {
    match agent {
        Agent::Claude | Agent::Codex => None,
        Agent::Gemini => Some("dir_path"),
        Agent::Opencode => Some("workdir"),
    }
}
