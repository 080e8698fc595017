use std::time::Duration;

use folkmoot_core::{Env, Tool, ToolContext};
use folkmoot_mcp::McpClient;
use serde_json::Value;

pub(crate) const KEY: &str = "sk-planted-123456";

pub(crate) fn path_only() -> Env {
    Env::empty().with("PATH", "/usr/bin:/bin")
}

/// The call holds on to its tool and not to the client.
pub(crate) fn call(
    client: &McpClient,
    name: &str,
    arguments: Value,
) -> impl Future<Output = Result<String, String>> + use<> {
    let tool = client.tools().into_iter().find(|tool| tool.spec().name == name).unwrap();
    async move {
        tool.call(arguments, &ToolContext::new("clerk")).await.map_err(|error| error.to_string())
    }
}

pub(crate) async fn eventually(what: &str, is_so: impl Fn() -> bool) {
    for _ in 0..6_000 {
        if is_so() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it never came about that {what}");
}

pub(crate) fn is_running(pid: &str) -> bool {
    if cfg!(target_os = "linux") {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat"));
        return stat.is_ok_and(|stat| !stat.contains(") Z "));
    }
    let state = std::process::Command::new("ps").args(["-o", "stat=", "-p", pid]).output().unwrap();
    state.stdout.trim_ascii().first().is_some_and(|state| *state != b'Z')
}
