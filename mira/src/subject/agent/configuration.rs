//! The settings that make a coding agent use the target's model and the trial's endpoint, and replay its recordings.

use std::path::Path;
use std::{env, fs, io};

use mira_system::process::CommandSpec;
use mira_system::tree;
use regex::Regex;
use serde_json::json;

use super::CodingAgent;
use crate::RunCx;
use crate::subject::template::find_loopback_port;
use crate::workspace::{Workspace, set_fixed_git_identity};

/// Prefixes of the environment variables that hold a user's own agent settings.
const SETTING_PREFIXES: [&str; 4] = ["ANTHROPIC_", "CLAUDE", "CODEX_", "OPENAI_"];
/// Variables that make Claude Code use another model than the target's for subagents and background tasks.
const CLAUDE_MODEL_VARIABLES: [&str; 5] = [
    "ANTHROPIC_MODEL",
    "ANTHROPIC_DEFAULT_OPUS_MODEL",
    "ANTHROPIC_DEFAULT_SONNET_MODEL",
    "ANTHROPIC_DEFAULT_HAIKU_MODEL",
    "CLAUDE_CODE_SUBAGENT_MODEL",
];
/// Text that differs between runs in the output of common tools: the duration of a build or test, and `ls -l` times.
const TOOL_OUTPUT_PATTERNS: [&str; 2] =
    [r"\bin [0-9]+(?:\.[0-9]+)?m?s\b", r"\b[A-Z][a-z]{2} [ 0-9][0-9] [0-9]{2}:[0-9]{2}\b"];

impl CodingAgent {
    /// Returns whether the environment of `spec` points this agent's provider at the endpoint.
    pub fn is_routed(self, spec: &CommandSpec) -> bool {
        spec.env.contains_key(match self {
            Self::ClaudeCode => "ANTHROPIC_BASE_URL",
            Self::Codex => "OPENAI_BASE_URL",
        })
    }

    /// Gives the agent a configuration directory of its own, in which it uses the target's model through the endpoint.
    ///
    /// `has_network` enables the web search that the provider runs, which is network access by another route.
    pub fn configure(
        self,
        spec: &mut CommandSpec,
        workspace: &Workspace,
        cx: &RunCx,
        has_network: bool,
    ) -> io::Result<()> {
        let (endpoint, model) = (cx.endpoint(), &cx.target.model);
        spec.ports.extend(find_loopback_port(&endpoint.url));
        let (host_home, home) = workspace.get_home()?;
        match self {
            Self::ClaudeCode => {
                spec.set_env("CLAUDE_CONFIG_DIR", format!("{home}/.claude"));
                spec.set_env("ANTHROPIC_BASE_URL", endpoint.url.trim_end_matches("/v1"));
                spec.set_env("ANTHROPIC_API_KEY", endpoint.key);
                spec.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
                CLAUDE_MODEL_VARIABLES.into_iter().for_each(|name| spec.set_env(name, model));
                let denied_tools = if has_network { json!([]) } else { json!(["WebFetch", "WebSearch"]) };
                let settings = json!({"permissions": {"defaultMode": "acceptEdits", "deny": denied_tools}});
                write_settings(&host_home.join(".claude"), "settings.json", &settings.to_string())?;
            }
            Self::Codex => {
                spec.set_env("CODEX_HOME", format!("{home}/.codex"));
                spec.set_env("CODEX_API_KEY", endpoint.key);
                write_settings(
                    &host_home.join(".codex"),
                    "config.toml",
                    &format_codex_config(model, &endpoint.url, has_network),
                )?;
            }
        }
        self.add_masks(workspace, &home, cx);
        Ok(())
    }

    /// Excludes the parts of the agent's requests that differ between runs and between machines from matching.
    fn add_masks(self, workspace: &Workspace, home: &str, cx: &RunCx) {
        let (patterns, fields): (&[&str], &[&str]) = match self {
            Self::ClaudeCode => {
                (&[r"OS Version: [^\n]*", r"x-anthropic-billing-header: [^\n]*"], &["/metadata/user_id"])
            }
            Self::Codex => (
                &[r"Chunk ID: [0-9a-f]+", r"Wall time:? [0-9.]+", r"<timezone>[^<]*"],
                &[
                    "/client_metadata",
                    "/prompt_cache_key",
                    "/input/*/id",
                    "/input/*/internal_chat_message_metadata_passthrough",
                ],
            ),
        };
        cx.scope.proxy.update_masks(|masks| {
            for pattern in patterns.iter().chain(&TOOL_OUTPUT_PATTERNS) {
                masks.add_pattern(Regex::new(pattern).expect("the pattern is fixed"));
            }
            fields.iter().for_each(|pointer| masks.ignore_field(pointer));
            if !workspace.is_sandboxed() {
                masks.add_literal(home, "home");
                // Claude Code names a project's directory after its path.
                let project = workspace.get_current_directory().replace(|c: char| !c.is_ascii_alphanumeric(), "-");
                masks.add_literal(&project, "project");
            }
        });
    }

    /// Hides the user's own settings from an agent that Mira starts, and lets it run without approval prompts.
    pub fn isolate(spec: &mut CommandSpec, workspace: &Workspace) -> io::Result<()> {
        set_fixed_git_identity(spec);
        // Without this, Claude Code refuses to skip approval prompts as root, which a container's user usually is.
        spec.set_env("IS_SANDBOX", "1");
        if workspace.is_sandboxed() {
            return Ok(());
        }
        for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
            if SETTING_PREFIXES.iter().any(|prefix| name.starts_with(prefix)) {
                spec.env.entry(name).or_insert(None);
            }
        }
        // The toolchain stays reachable although the home directory is replaced.
        for (name, default) in [("CARGO_HOME", ".cargo"), ("RUSTUP_HOME", ".rustup")] {
            if let (None, Some(home)) = (env::var_os(name), env::home_dir()) {
                spec.set_env(name, home.join(default).to_string_lossy());
            }
        }
        let (host_home, home) = workspace.get_home()?;
        // Codex does not install its helper programs if its home is under the temporary directory.
        tree::ensure_directory(&host_home.join("tmp"))?;
        spec.set_env("TMPDIR", format!("{home}/tmp"));
        spec.set_env("HOME", home);
        Ok(())
    }
}

/// Writes the file `name` in `directory`, without following a symbolic link that the agent left on an earlier turn.
fn write_settings(directory: &Path, name: &str, content: &str) -> io::Result<()> {
    tree::ensure_directory(directory)?;
    tree::grant_public_access(directory)?;
    tree::remove_path(&directory.join(name))?;
    fs::write(directory.join(name), content)
}

/// Returns Codex's `config.toml`. A custom provider makes it use HTTP instead of WebSocket.
fn format_codex_config(model: &str, url: &str, has_network: bool) -> String {
    // A JSON string is also a TOML string.
    let (model, url) = (json!(model), json!(url));
    let web_search = if has_network { "" } else { r#"web_search = "disabled""# };
    format!(
        r#"model = {model}
model_provider = "mira"
sandbox_mode = "workspace-write"
allow_login_shell = false
check_for_update_on_startup = false
{web_search}

[model_providers.mira]
name = "OpenAI"
base_url = {url}
env_key = "CODEX_API_KEY"

[analytics]
enabled = false

[features]
api_key_model_discovery = false
apps = false
enable_request_compression = false
plugins = false
statsig_gates = false
unbounded_connection_retries = false
"#
    )
}
