//! Claude Code: `claude --print`.

use std::path::Path;

use folkmoot_core::model::MAX_REQUEST_BYTES;
use folkmoot_core::{Finish, ModelErrorKind, Money, Reasoning, Usage};
use folkmoot_process::Command;
use serde_json::{Value, json};

use super::{Dialect, FileArgument, Launch, Reader, Turn, count, list, mentions, text};
use crate::Access;
use crate::failure::Failure;
use crate::progress::{Bill, Progress};

pub(crate) static CLAUDE: Dialect = Dialect {
    command: "claude",
    package: "@anthropic-ai/claude-code",
    login_args: &["auth", "login"],
    key_variable: "ANTHROPIC_API_KEY",
    provider: "anthropic",
    base_url_variable: Some("ANTHROPIC_BASE_URL"),
    own_variables: &[
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        "ANTHROPIC_DEFAULT_HAIKU_MODEL",
        "ANTHROPIC_DEFAULT_OPUS_MODEL",
        "ANTHROPIC_DEFAULT_SONNET_MODEL",
        "ANTHROPIC_MODEL",
        "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
        "CLAUDE_CODE_MAX_RETRIES",
        "CLAUDE_CODE_MAX_TURNS",
        "DISABLE_ERROR_REPORTING",
        "DISABLE_TELEMETRY",
    ],
    other_logins: &[
        ("ANTHROPIC_AUTH_TOKEN", &[]),
        ("CLAUDE_CODE_OAUTH_TOKEN", &[]),
        ("CLAUDE_CODE_USE_BEDROCK", &["AWS_", "ANTHROPIC_BEDROCK_", "CLAUDE_CODE_SKIP_BEDROCK_"]),
        ("CLAUDE_CODE_USE_FOUNDRY", &["ANTHROPIC_FOUNDRY_", "CLAUDE_CODE_SKIP_FOUNDRY_"]),
        (
            "CLAUDE_CODE_USE_VERTEX",
            &[
                "ANTHROPIC_VERTEX_",
                "CLAUDE_CODE_SKIP_VERTEX_",
                "CLOUD_ML_",
                "GOOGLE_APPLICATION_",
                "GOOGLE_CLOUD_",
                "VERTEX_REGION_",
            ],
        ),
    ],
    login_note: "",
    // What it gives a model itself. Thinking and one large file do not fit in less.
    default_output_tokens: Some(32_000),
    home_variable: "CLAUDE_CONFIG_DIR",
    home_name: ".claude",
    home_is_nested: false,
    has_login,
    meters_own_cost: true,
    reports_running_total: true,
    takes_system_prompt: true,
    max_prompt_bytes: MAX_REQUEST_BYTES,
    gone_phrases: &["No conversation found"],
    launch,
    reader: || Box::<Events>::default(),
};

fn has_login(home: &Path) -> bool {
    // On macOS the login is in the keychain, and only the account is on file.
    let accounts = [home.join(".claude.json"), home.with_extension("json")];
    home.join(".credentials.json").is_file()
        || cfg!(target_os = "macos") && accounts.iter().any(|file| mentions(file, "oauthAccount"))
}

fn launch(command: Command, turn: &Turn<'_>) -> Launch {
    // Settings files can define hooks and servers that run commands, so these levels read none.
    let confined = ["--restricted", "--strict-mcp-config", "--disable-slash-commands"];
    let command = match turn.cli.access {
        Access::ReadOnly => {
            command.args(confined).args(["--permission-mode=dontAsk", "--tools=Read,Glob,Grep"])
        }
        Access::Write => command
            .args(confined)
            .args(["--permission-mode=acceptEdits", "--tools=Read,Glob,Grep,Edit,Write"]),
        Access::Full => command.arg("--permission-mode=bypassPermissions"),
    };
    let request = turn.request;
    let effort = request.reasoning.map(|it| if it == Reasoning::Off { Reasoning::Low } else { it });
    // It refuses a budget of zero, which is what a model priced as free is held at.
    let budget = request.max_cost.filter(|cost| *cost > Money::ZERO);
    let command = turn
        .cli
        .metered(command)
        .args(["--print", "--verbose", "--include-partial-messages"])
        .args(["--input-format=stream-json", "--output-format=stream-json"])
        .args(["--permission-prompts=none", "--system-prompt-snapshot=off"])
        .args(turn.cli.model.iter().map(|model| format!("--model={model}")))
        .args(effort.map(|level| format!("--effort={level}")))
        .vars((request.reasoning == Some(Reasoning::Off)).then_some(("MAX_THINKING_TOKENS", "0")))
        .args(turn.resume.map(|id| format!("--resume={id}")))
        .args(budget.map(|cost| format!("--max-budget-usd={}", cost.usd())))
        .var("CLAUDE_CODE_MAX_OUTPUT_TOKENS", request.max_output_tokens.to_string())
        .var("DISABLE_AUTOUPDATER", "1");
    // `client_composed` keeps a leading `/` from being a command, and `@name` from being a file.
    let message = json!({"role": "user", "content": turn.prompt});
    let input = json!({"type": "user", "client_composed": true, "message": message});
    let file = (!request.system.is_empty()).then(|| FileArgument {
        flag: "--append-system-prompt-file",
        suffix: ".md",
        text: request.system.to_owned(),
    });
    Launch { command, stdin: format!("{input}\n"), file }
}

#[derive(Default)]
struct Events {
    /// Whether the latest message hit the output limit. The next one then continues it.
    is_cut: bool,
    /// Whether the answer is made of several messages, of which the result holds the last only.
    is_continued: bool,
    /// The code of the latest API error.
    error: String,
}

impl Reader for Events {
    fn read(&mut self, event: &Value, progress: &mut Progress<'_>) {
        let is_subagent = event["parent_tool_use_id"].is_string();
        match text(&event["type"]) {
            "stream_event" if !is_subagent => self.streamed(&event["event"], progress),
            "assistant" => {
                text(&event["error"]).clone_into(&mut self.error);
                let blocks = list(&event["message"]["content"]).iter();
                for call in blocks.filter(|block| block["type"] == "tool_use") {
                    progress.tool(text(&call["name"]), &call["input"]);
                }
            }
            "system" if event["subtype"] == "api_retry" => {
                progress.activity(&format!("retrying after {}", text(&event["error"])));
            }
            "result" => {
                progress.conversation(&event["session_id"]);
                progress.report.bill = bill(event);
                progress.report.ending = Some(self.ending(event, progress));
            }
            _ => {}
        }
    }
}

impl Events {
    fn streamed(&mut self, event: &Value, progress: &mut Progress<'_>) {
        let delta = &event["delta"];
        match (text(&event["type"]), text(&delta["type"])) {
            ("message_start", _) => {
                // A background task can wake the program after a result.
                progress.report.ending = None;
                progress.report.has_output = true;
                self.is_continued = std::mem::take(&mut self.is_cut);
                if !self.is_continued {
                    progress.end_message();
                }
            }
            ("message_delta", _) => self.is_cut = delta["stop_reason"] == "max_tokens",
            (_, "text_delta") => progress.text(text(&delta["text"])),
            (_, "thinking_delta") => progress.reasoning(text(&delta["thinking"])),
            _ => {}
        }
    }

    fn ending(&self, result: &Value, progress: &mut Progress<'_>) -> Result<Finish, Failure> {
        let said = text(&result["result"]);
        // An API error comes with the subtype `success`.
        if result["subtype"] == "success" && result["is_error"] != true {
            // A reply that was fetched without streaming has not been seen yet.
            if !self.is_continued && progress.report.answer != said {
                progress.end_message();
                progress.text(said);
            }
            return Ok(Finish::Complete);
        }
        if result["stop_reason"] == "refusal" {
            said.clone_into(&mut progress.report.answer);
            return Ok(Finish::Refused);
        }
        if self.error == "max_output_tokens" {
            return Ok(Finish::Truncated);
        }
        if result["subtype"] == "error_max_budget_usd" {
            return match text(&result["stop_reason"]) {
                "end_turn" => Ok(Finish::Complete),
                "max_tokens" => Ok(Finish::Truncated),
                _ => Err(Failure::saying(
                    "it spent the dollars held for this call before it had an answer; raise the \
                     dollar cap, or narrow the task",
                )),
            };
        }
        let errors: Vec<&str> = list(&result["errors"]).iter().map(text).collect();
        Err(Failure {
            message: if said.is_empty() { errors.join("; ") } else { said.to_owned() },
            status: result["api_error_status"].as_u64().and_then(|code| code.try_into().ok()),
            kind: match self.error.as_str() {
                "authentication_failed" => Some(ModelErrorKind::Auth),
                "billing_error" => Some(ModelErrorKind::QuotaExhausted),
                _ => None,
            },
        })
    }
}

/// From `modelUsage`, since `usage` leaves out sub-agents.
fn bill(result: &Value) -> Option<Bill> {
    let usage = result["modelUsage"].as_object()?.values().fold(Usage::default(), |sum, model| {
        let cached = count(&model["cacheReadInputTokens"]);
        let written = count(&model["cacheCreationInputTokens"]);
        let input = count(&model["inputTokens"]).saturating_add(cached).saturating_add(written);
        let usage = Usage::new(input, count(&model["outputTokens"]));
        sum + usage.cached(cached).cache_written(written).reasoning(count(&model["thinkingTokens"]))
    });
    let cost = result["total_cost_usd"].as_f64().and_then(|usd| Money::from_usd(usd).ok());
    Some(Bill { usage, cost })
}
