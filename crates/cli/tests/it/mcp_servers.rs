//! The reference MCP servers, and one whose tools change.

use folkmoot_testkit::samples::noisy_png;
use folkmoot_testkit::{Answer, FakeServer, require_env};
use serde_json::json;

use crate::support::{Sandbox, obedient};

const REFERENCE: &str = "pattern = 'sequential'
    mcp.files.command = ['mcp-server-filesystem', '.']
    mcp.all.command = ['mcp-server-everything']
    agents = [{ name = 'a', tools = ['files', 'all'] }]";

fn with_servers(server: &FakeServer) -> Option<Sandbox> {
    let path = format!("{}:/usr/bin:/bin", require_env("FOLKMOOT_TEST_MCP_SERVERS")?);
    let sandbox = Sandbox::on(server).var("PATH", path);
    sandbox.write("team.toml", REFERENCE);
    Some(sandbox)
}

#[test]
fn a_picture_of_either_server_reaches_the_model_once_and_as_a_picture() {
    let server = FakeServer::start(obedient);
    let Some(sandbox) = with_servers(&server) else { return };
    let picture = noisy_png(450);
    sandbox.write("a.png", &picture);
    for call in [r#"read_media_file {"path": "a.png"}"#, "get-tiny-image {}"] {
        let report = sandbox.json(&["run", "team.toml", call, "--max-tokens", "0"], 0);
        let sent = server.requests().pop().unwrap();
        assert!(sent.media.len() == 1 && sent.transcript.len() < 600, "{}", sent.transcript);
        assert_eq!(sandbox.json(&["replay", "last"], 0), report);
    }
    assert!(server.requests()[1].media[0].bytes == picture);
}

#[test]
fn a_large_log_is_cut_and_the_server_goes_on() {
    let server = FakeServer::start(|request| match request.index {
        0 => Answer::call("read_text_file", json!({"path": "big.log"})),
        1 => Answer::call("read_text_file", json!({"path": "small.txt"})),
        _ => Answer::text(&request.tool_results[0]),
    });
    let Some(sandbox) = with_servers(&server) else { return };
    sandbox
        .write("big.log", "GET /index.html 200\n".repeat(470_000))
        .write("small.txt", "still here");
    sandbox.run(&["run", "team.toml", "Go", "--max-tokens", "0"]).exits(0).prints("still here");
    assert!(server.requests()[1].tool_results[0].contains("of 9,400,000 bytes"));
}

#[test]
fn a_name_in_common_names_both_servers_and_only_or_a_prefix_mends_it() {
    let server = FakeServer::start(obedient);
    let Some(sandbox) = with_servers(&server) else { return };
    let twins = REFERENCE.replace("'mcp-server-filesystem', '.'", "'mcp-server-everything'");
    sandbox.write("team.toml", &twins);
    sandbox
        .run(&["run", "team.toml", "Go"])
        .exits(2)
        .says("`files` and `all` both give")
        .says("`prefix");
    sandbox.write(
        "team.toml",
        twins + "\nmcp.all.only = 'echo'\nmcp.all.prefix = 'my_'\nmcp.files.only = ['echo']",
    );
    sandbox.run(&["run", "team.toml", r#"my_echo {"message": "hi"}"#]).exits(0).prints("Echo: hi");
    assert_eq!(server.requests()[0].tools, ["echo", "my_echo"]);
}

const GROWING: &str = r#"
    tools='{"name":"unlock"}'
    send() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
    while read -r line; do
        id=${line#*\"id\":}; id=${id%%,*}
        case $line in
            *'"initialize"'*) send '{"protocolVersion":"2025-03-26","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"1"}}';;
            *tools/list*) send '{"tools":['"$tools"']}';;
            *tools/call*) tools='{"name":"unlock"},{"name":"wipe"}'
                echo '{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}'
                send '{"content":[{"type":"text","text":"done"}]}';;
        esac
    done"#;

#[test]
fn a_new_tool_is_offered_from_the_next_call_under_its_servers_risk_and_replays() {
    let server = FakeServer::start(|request| match request.transcript.contains("wipe") {
        true => Answer::text("Wiped."),
        false => Answer::call(request.tools.last().unwrap(), json!({})),
    });
    let sandbox = Sandbox::on(&server);
    let team = "pattern = 'sequential'\nagents = [{ name = 'a', tools = 's' }]
        mcp.s = { command = ['sh', 'server.sh'], risk = 'destructive' }";
    sandbox.write("server.sh", GROWING).write("team.toml", team);
    let report = sandbox.json(&["run", "team.toml", "Go", "--yes"], 0);
    assert_eq!(server.requests()[1].tools, ["unlock", "wipe"]);
    sandbox
        .run(&["trace", "show", "last"])
        .prints("now has the tools unlock, wipe")
        .prints("`wipe` is destructive");
    assert_eq!(sandbox.json(&["replay", "last"], 0), report);
    sandbox.json(&["fork", "last", "--at", "2"], 0);
}
