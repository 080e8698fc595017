//! What may depend on what, so that nobody compiles a part that they do not use.

use std::collections::BTreeSet;
use std::process::Command;

/// What a crate may name of ours, beside the contracts in `core` and the plumbing in `process` and
/// `tls`. One that is not listed may name nothing more.
const LAYERS: &[(&str, &[&str])] = &[
    ("runtime", &["channel", "cognition"]),
    ("cognition", &["media"]),
    ("mcp", &["media"]),
    ("tools", &["media"]),
    ("meter", &["coding-cli", "media", "providers", "tools"]),
    ("tasks", &["channel"]),
    ("patterns", &["runtime"]),
    ("eval", &["patterns", "runtime", "trace"]),
    ("factory", &["channel", "patterns", "runtime", "tasks"]),
];

/// These see the rest only as users do, through the facade.
const FRONTS: &[(&str, &[&str])] =
    &[("dashboard", &["folkmoot"]), ("cli", &["dashboard", "folkmoot"])];

/// An HTTP client, TLS, an inference engine, NATS, MCP and span export.
const HEAVY: &[&str] =
    &["reqwest", "hyper", "rustls", "candle-core", "async-nats", "rmcp", "opentelemetry"];

/// The first word of each line of `cargo tree`, for what a user's build would compile.
fn tree(args: &str) -> BTreeSet<String> {
    let tree = Command::new(env!("CARGO"))
        .args("tree --locked --edges normal,build --prefix none".split(' '))
        .args(args.split(' '))
        .output()
        .unwrap();
    assert!(tree.status.success(), "{}", String::from_utf8_lossy(&tree.stderr));
    let lines = String::from_utf8(tree.stdout).unwrap();
    lines.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn dependencies_point_down_the_layers() {
    for package in tree("--workspace --depth 0") {
        let Some(name) = package.strip_prefix("folkmoot-").filter(|name| *name != "testkit") else {
            continue;
        };
        let row = |table: &[(&str, &'static [&'static str])]| {
            table.iter().find(|(listed, _)| *listed == name).map(|(_, below)| below.to_vec())
        };
        let allowed = match name {
            "core" => Vec::new(),
            _ => row(FRONTS).unwrap_or_else(|| {
                [row(LAYERS).unwrap_or_default(), vec!["core", "process", "tls"]].concat()
            }),
        };
        let direct = tree(&format!("--package {package} --all-features --depth 1"));
        for ours in direct.iter().filter(|it| it.starts_with("folkmoot") && **it != package) {
            let short = ours.trim_start_matches("folkmoot-");
            assert!(allowed.contains(&short), "{package} must not depend on {ours}");
        }
    }
}

#[test]
fn the_facade_without_features_compiles_nothing_heavy() {
    let bare = tree("--package folkmoot --no-default-features");
    let full = tree("--package folkmoot --all-features");
    for heavy in HEAVY {
        assert!(full.contains(*heavy), "{heavy} is no longer used; name what took its place");
        assert!(!bare.contains(*heavy), "{heavy} is compiled with no feature on");
    }
    // Through this, tokio reaches sockets and child processes.
    assert!(full.contains("mio") && !bare.contains("mio"));
}

#[test]
fn only_the_dashboard_compiles_a_web_server() {
    assert!(tree("--package folkmoot-dashboard").contains("axum"));
    assert!(!tree("--package folkmoot --all-features").contains("axum"));
}
