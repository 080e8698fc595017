//! Codex CLI: `codex exec`.

use std::path::Path;

use folkmoot_core::{Finish, Reasoning, Usage};
use folkmoot_process::Command;
use serde_json::Value;

use super::{Dialect, Launch, Reader, Turn, count, list, mentions, text};
use crate::Access;
use crate::failure::Failure;
use crate::progress::{Bill, Progress};

pub(crate) static CODEX: Dialect = Dialect {
    command: "codex",
    package: "@openai/codex",
    login_args: &["login"],
    key_variable: "CODEX_API_KEY",
    provider: "openai",
    base_url_variable: None,
    own_variables: &["CODEX_CA_CERTIFICATE"],
    other_logins: &[],
    login_note: "",
    default_output_tokens: None,
    home_variable: "CODEX_HOME",
    home_name: ".codex",
    home_is_nested: false,
    has_login,
    meters_own_cost: false,
    reports_running_total: true,
    takes_system_prompt: false,
    max_prompt_bytes: 1 << 20,
    gone_phrases: &["no rollout found"],
    launch,
    reader: || Box::new(Events),
};

const SETTINGS: &[&str] = &[
    "approval_policy=never",
    // Keeps its key out of the commands that it runs, and out of the files that it writes.
    "shell_environment_policy.ignore_default_excludes=false",
    "features.shell_snapshot=false",
    // Without a network it would otherwise wait until our time-out.
    "features.unbounded_connection_retries=false",
];

/// What acts outside its sandbox.
const CONFINED_SETTINGS: &[&str] =
    &["features.apps=false", "features.hooks=false", "features.plugins=false"];

fn has_login(home: &Path) -> bool {
    // With that setting the login may be in the system's keyring, where we do not look.
    home.join("auth.json").is_file()
        || mentions(&home.join("config.toml"), "cli_auth_credentials_store")
}

fn launch(command: Command, turn: &Turn<'_>) -> Launch {
    let (sandbox, confinement) = match turn.cli.access {
        Access::ReadOnly => ("read-only", CONFINED_SETTINGS),
        Access::Write => ("workspace-write", CONFINED_SETTINGS),
        Access::Full => ("danger-full-access", &[][..]),
    };
    // Not every model takes `none`.
    let effort = turn.request.reasoning.map(|wanted| match wanted {
        Reasoning::Off => "low",
        Reasoning::Max => "xhigh",
        other => other.name(),
    });
    let command = command.args(["exec", "--json", "--skip-git-repo-check", "--sandbox", sandbox]);
    let command = turn
        .cli
        .metered(command)
        // A rule that allows a command lets it run outside the sandbox.
        .args((turn.cli.access != Access::Full).then_some("--ignore-rules"))
        .args(SETTINGS.iter().chain(confinement).flat_map(|setting| ["--config", setting]))
        .args(effort.map(|level| format!("--config=model_reasoning_effort={level}")))
        .args(turn.cli.model.iter().map(|model| format!("--model={model}")))
        .args(turn.resume.into_iter().flat_map(|id| ["resume", id]))
        .arg("-");
    Launch { command, stdin: turn.prompt.to_owned(), file: None }
}

struct Events;

impl Reader for Events {
    fn read(&mut self, event: &Value, progress: &mut Progress<'_>) {
        let item = &event["item"];
        match (text(&event["type"]), text(&item["type"])) {
            ("thread.started", _) => progress.conversation(&event["thread_id"]),
            ("item.completed", "agent_message") => {
                progress.end_message();
                progress.text(text(&item["text"]));
            }
            ("item.completed", "reasoning") => progress.reasoning(text(&item["text"])),
            // Both are warnings. Only `turn.failed` ends the turn.
            ("item.completed", "error") => progress.activity(text(&item["message"])),
            ("error", _) => progress.activity(text(&event["message"])),
            ("item.started", "command_execution") => progress.tool("run", item),
            ("item.started", "mcp_tool_call" | "collab_tool_call") => progress.tool("call", item),
            ("item.completed", "web_search") => {
                progress.report.searches += 1;
                progress.tool("search", item);
            }
            ("item.completed", "file_change") => {
                list(&item["changes"]).iter().for_each(|change| progress.tool("edit", change));
            }
            ("turn.completed", _) => {
                progress.report.bill = bill(&event["usage"]);
                progress.report.ending = Some(Ok(Finish::Complete));
            }
            ("turn.failed", _) => {
                progress.report.ending = Some(Err(failure(text(&event["error"]["message"]))));
            }
            _ => {}
        }
    }
}

fn bill(usage: &Value) -> Option<Bill> {
    let usage = Usage::new(usage["input_tokens"].as_u64()?, usage["output_tokens"].as_u64()?)
        .cached(count(&usage["cached_input_tokens"]))
        .cache_written(count(&usage["cache_write_input_tokens"]))
        .reasoning(count(&usage["reasoning_output_tokens"]));
    Some(Bill { usage, cost: None })
}

/// The status is in the words, except for a 400, whose body is passed on as it came.
fn failure(message: &str) -> Failure {
    let body: Value = serde_json::from_str(message).unwrap_or_default();
    if let Some(message) = body["error"]["message"].as_str() {
        return Failure { status: Some(400), ..Failure::saying(message) };
    }
    let status = ["unexpected status ", "last status: "]
        .iter()
        .find_map(|lead| message.split_once(lead)?.1.get(..3)?.parse().ok());
    Failure { status, ..Failure::saying(message) }
}
