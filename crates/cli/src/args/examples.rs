//! The examples that end each command's help.

/// By subcommand. The tests check that each line parses.
const EXAMPLES: &[(&str, &[&str])] = &[
    (
        "run",
        &[
            "run team.toml \"Ship on Friday?\" --max-cost 0.50 --max-tokens 0",
            "run review.toml - --file notes.md --json",
            "run review.toml \"Review this\" --file change.diff --var repo=shop --fail-if /verdict=block",
            "run desk.toml \"Where is my order?\" --thread customer-42",
        ],
    ),
    (
        "ask",
        &[
            "ask \"What is a moot?\" --model ollama/qwen3",
            "ask \"roundtable: Tabs or spaces? agents: a, b rounds: 3\"",
        ],
    ),
    (
        "roundtable",
        &["roundtable \"Monorepo or polyrepo?\" --agents coder,ollama/qwen3 --rounds 3"],
    ),
    ("spend", &["spend --since 2026-12-01", "spend --by label:customer --json"]),
    ("serve", &["serve", "serve --dir teams --api-token-env TEAMS_TOKEN --budget daily"]),
    (
        "exec",
        &[
            "exec --max-cost 5 -- claude",
            "exec --max-tokens 200000 --sandbox workspace -- python3 agent.py",
            "exec --replay last -- python3 agent.py",
        ],
    ),
    (
        "batch",
        &[
            "batch team.toml tickets.csv --request \"Sort this: {{text}}\" --out sorted.csv --max-cost 5",
        ],
    ),
    (
        "eval",
        &[
            "eval cases.jsonl team.toml --score number --rivals --html report.html",
            "eval cases.jsonl team.toml --score exact --against main.jsonl --fail-if-worse",
            "eval --rescore last --score contains",
        ],
    ),
    (
        "tune",
        &[
            "tune cases.jsonl team.toml --score number --models openai/gpt-5.4-mini --out cheaper.toml",
        ],
    ),
    ("chat", &["chat", "chat desk.toml --thread customer-42 --max-cost 1"]),
    ("thread", &["thread list", "thread show customer-42"]),
    ("prompts", &["prompts debate"]),
    ("factory", &["init factory", "factory plan.toml --max-cost 5 --max-tokens 0"]),
    ("init", &["init router", "init roundtable --output panel.toml"]),
    ("check", &["check team.toml", "check plan.toml --json"]),
    ("replay", &["replay last", "replay 3f9c --team team.toml"]),
    ("resume", &["resume last --max-cost 2", "resume 3f9c --approve"]),
    ("cancel", &["cancel last", "cancel 3f9c --drain"]),
    ("fork", &["fork last --at 5 --model ollama/qwen3"]),
    ("trace", &["trace pool-replay last", "trace replay last --agent critic --turn 2"]),
    (
        "task",
        &[
            "task delegate --from me --to coder \"Fix the typo\" --priority high",
            "task wait 7c1e --timeout 600",
        ],
    ),
    ("worker", &["worker coder", "worker coder --once --max-cost 1"]),
    ("budget", &["budget set sprint --max-cost 20", "worker coder --budget sprint"]),
    ("agents", &["agents list", "agents check coder"]),
    ("mcp", &["mcp review.toml triage.toml --max-cost 0.25 --max-tokens 0"]),
    (
        "profile",
        &[
            "profile create coder --tool claude --access write",
            "profile create reader --model ollama/qwen3 --tools read_file,search_files",
        ],
    ),
    ("completions", &["completions bash > ~/.local/share/bash-completion/completions/folkmoot"]),
    ("schema", &["schema team > team.schema.json"]),
];

pub(super) fn of(command: &str) -> String {
    let lines = EXAMPLES.iter().filter(|(name, _)| *name == command).flat_map(|(_, lines)| *lines);
    lines.fold("Examples:".to_owned(), |text, line| format!("{text}\n  folkmoot {line}"))
}
