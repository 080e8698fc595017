//! Gemini CLI: `gemini` with its prompt on stdin.

use std::sync::Once;

use folkmoot_core::{Finish, ModelErrorKind, Usage};
use folkmoot_process::Command;
use serde_json::{Value, json};

use super::{Dialect, FileArgument, Launch, Reader, Turn, count, text};
use crate::failure::Failure;
use crate::progress::{Bill, Progress};
use crate::{Access, Auth};

pub(crate) static GEMINI: Dialect = Dialect {
    command: "gemini",
    package: "@google/gemini-cli",
    login_args: &[],
    key_variable: "GEMINI_API_KEY",
    provider: "gemini",
    base_url_variable: Some("GOOGLE_GEMINI_BASE_URL"),
    own_variables: &[
        "GEMINI_MODEL",
        "GOOGLE_CLOUD_LOCATION",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_GEMINI_BASE_URL",
    ],
    other_logins: &[],
    login_note: " if you have a Code Assist licence, which that login is now for, or else use a key \
        (`auth = \"api-key\"`)",
    default_output_tokens: None,
    home_variable: "GEMINI_CLI_HOME",
    home_name: ".gemini",
    home_is_nested: true,
    has_login: |home| home.join("oauth_creds.json").is_file(),
    meters_own_cost: false,
    reports_running_total: false,
    takes_system_prompt: false,
    // It drops the rest of an input over 8 MiB, and `launch` may add a byte.
    max_prompt_bytes: (8 << 20) - 1,
    gone_phrases: &["Error resuming session"],
    launch,
    reader: || Box::<Events>::default(),
};

const READ_TOOLS: &[&str] = &["read_file", "list_directory", "glob", "grep_search"];
const WRITE_TOOLS: &[&str] = &["write_file", "replace"];
const EXIT_NOT_SIGNED_IN: i32 = 41;

fn launch(command: Command, turn: &Turn<'_>) -> Launch {
    // Its `plan` mode is not read-only when headless: the model can approve its own plan.
    let (mode, tools) = match turn.cli.access {
        Access::ReadOnly => ("default", Some(READ_TOOLS.to_vec())),
        Access::Write => ("auto_edit", Some([READ_TOOLS, WRITE_TOOLS].concat())),
        Access::Full => ("yolo", None),
    };
    let auth = match turn.cli.auth {
        Auth::ApiKey { .. } => "gemini-api-key",
        Auth::OAuth => "oauth-personal",
    };
    let command = turn
        .cli
        .metered(command)
        .args(["--output-format=stream-json", "--skip-trust", "--approval-mode", mode])
        .args(turn.cli.model.iter().map(|model| format!("--model={model}")))
        .args(turn.resume.map(|id| format!("--resume={id}")))
        .var("GEMINI_CLI_AUTH_OVERRIDE", auth)
        .var("GEMINI_CLI_NO_RELAUNCH", "true")
        .var("NO_BROWSER", "true");
    if turn.request.reasoning.is_some() {
        static WARNING: Once = Once::new();
        WARNING.call_once(|| tracing::warn!("`gemini` takes no `reasoning`, so that is left out"));
    }
    // A prompt that starts with a slash would be run as one of its commands.
    let guard = if turn.prompt.starts_with('/') { "\n" } else { "" };
    Launch { command, stdin: format!("{guard}{}", turn.prompt), file: tools.map(allow_only) }
}

/// A policy that outranks whatever its settings allow.
fn allow_only(tools: Vec<&str>) -> FileArgument {
    let text = format!(
        "[[rule]]\ntoolName = \"*\"\ndecision = \"deny\"\npriority = 998\n\
         [[rule]]\ntoolName = {}\ndecision = \"allow\"\npriority = 999\n",
        json!(tools)
    );
    FileArgument { flag: "--policy", suffix: ".toml", text }
}

#[derive(Default)]
struct Events {
    /// The latest error, for a result that names none.
    error: String,
}

impl Reader for Events {
    fn read(&mut self, event: &Value, progress: &mut Progress<'_>) {
        match text(&event["type"]) {
            "init" => progress.conversation(&event["session_id"]),
            "message" if event["role"] == "assistant" => progress.text(text(&event["content"])),
            "tool_use" => progress.tool(text(&event["tool_name"]), &event["parameters"]),
            "error" => {
                text(&event["message"]).clone_into(&mut self.error);
                progress.activity(&self.error);
            }
            "result" => {
                let problem = event["error"]["message"].as_str().unwrap_or(&self.error);
                progress.report.bill = bill(&event["stats"]);
                progress.report.ending = Some(match text(&event["status"]) {
                    "success" => Ok(Finish::Complete),
                    _ => Err(Failure::saying(problem)),
                });
            }
            _ => {}
        }
    }

    fn explain(&self, exit_code: i32, failure: &mut Failure) {
        if exit_code == EXIT_NOT_SIGNED_IN {
            failure.kind = Some(ModelErrorKind::Auth);
        }
        // It exits with the HTTP status, of which Unix keeps the low byte.
        failure.status = [400, 401, 403, 404, 429, 500, 502, 503, 504]
            .into_iter()
            .find(|status: &u16| i32::from(status % 256) == exit_code % 256);
    }
}

/// Its `output_tokens` leaves out thinking, which only the total has.
fn bill(stats: &Value) -> Option<Bill> {
    let (input, visible) = (stats["input_tokens"].as_u64()?, count(&stats["output_tokens"]));
    let output = count(&stats["total_tokens"]).saturating_sub(input).max(visible);
    let usage = Usage::new(input, output).cached(count(&stats["cached"]));
    Some(Bill { usage: usage.reasoning(output - visible), cost: None })
}
