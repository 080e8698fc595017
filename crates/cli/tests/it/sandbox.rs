//! What a confined command can and cannot do.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use folkmoot_testkit::{FakeServer, require_env};
use serde_json::json;

use crate::exec::echo;
use crate::support::{Ran, Sandbox, obedient, wait_until};

/// A team whose one agent runs commands in `work`, beside a home folder with a secret.
fn confined(server: &FakeServer, settings: &str) -> Option<Sandbox> {
    require_env("FOLKMOOT_TEST_SANDBOX")?;
    let sandbox = Sandbox::on(server).var("LAB_API_KEY", "lab-key-0123456789");
    sandbox
        .write("home/secret", "the secret")
        .write("work/note", "a note")
        .write("outside", "untouched");
    let team = format!(
        "pattern = 'sequential'\nroot = 'work'\n{settings}\n[[agents]]\nname = 'a'\ntools = ['shell', 'write_file']"
    );
    sandbox.write("team.toml", team);
    Some(sandbox)
}

impl Sandbox {
    fn agent_runs(&self, command: &str) -> Ran {
        self.run(&["run", "team.toml", &format!("shell {}", json!({"command": command})), "--yes"])
            .exits(0)
    }
}

fn connect(address: &str) -> String {
    format!("python3 -c 'import socket; s = socket.socket({address}); print(\"connected\")'")
}

#[test]
fn a_command_writes_its_root_and_nothing_else_and_is_told_what_would_allow_more() {
    let server = FakeServer::start(obedient);
    let Some(sandbox) = confined(&server, "sandbox = 'workspace'") else { return };
    sandbox
        .agent_runs("cat note > copy && echo scratch > $TMPDIR/x && cat /tmp/x")
        .prints("scratch\n[exit status: 0]");
    assert_eq!(sandbox.read("work/copy"), "a note");
    for target in ["../outside", "$HOME/new", "/etc/folkmoot-test"] {
        sandbox
            .agent_runs(&format!("echo x > {target}"))
            .prints("sandbox_write")
            .says("sandbox_write")
            .prints("[exit status: 2]");
    }
    sandbox.agent_runs("ln -s ../outside link; echo x > link; cat link; mount -o remount,rw /; ls $FOLKMOOT_HOME/traces");
    assert_eq!(
        (sandbox.read("outside"), sandbox.read("home/new")),
        ("untouched".into(), String::new())
    );

    let read = sandbox.agent_runs(
        "cat $HOME/secret; cat /proc/*/environ /proc/*/root$HOME/secret | tr '\\0' ' '; false",
    );
    assert!(
        !read.stdout.contains("the secret") && !read.stdout.contains("LAB_API_KEY"),
        "{read:?}"
    );
    let read = read.prints("sandbox_read").says("sandbox_read");
    assert_eq!(sandbox.run(&["replay", "last"]).exits(0).stdout, read.stdout);
}

#[test]
fn a_command_reaches_no_listener_unless_it_is_given_the_network() {
    let server = FakeServer::start(obedient);
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    for (settings, is_allowed) in
        [("sandbox = 'workspace'", false), ("sandbox = 'workspace'\nsandbox_network = true", true)]
    {
        let Some(sandbox) = confined(&server, settings) else { return };
        let _unix = UnixListener::bind(sandbox.path("work/socket")).unwrap();
        let port = tcp.local_addr().unwrap().port();
        for address in [
            format!("); s.connect((\"127.0.0.1\", {port})"),
            "socket.AF_UNIX); s.connect(\"socket\"".to_owned(),
        ] {
            let ran = sandbox.agent_runs(&connect(&address));
            assert_eq!(
                (ran.stdout.starts_with("connected"), ran.stdout.contains("sandbox_network")),
                (is_allowed, !is_allowed),
                "{ran:?}"
            );
        }
    }
}

#[test]
fn the_settings_widen_it_and_read_only_writes_nothing() {
    let server = FakeServer::start(obedient);
    let settings =
        "sandbox = 'read-only'\nsandbox_read = ['~/secret', 'missing']\nsandbox_write = 'out'";
    let Some(sandbox) = confined(&server, settings) else { return };
    sandbox
        .write("out/keep", "")
        .agent_runs("cat note ~/secret > ../out/both; touch made ~/secret")
        .prints("only to /tmp");
    assert_eq!(
        (&*sandbox.read("out/both"), sandbox.path("work/made").exists()),
        ("a notethe secret", false)
    );
    confined(&server, "sandbox_network = true")
        .unwrap()
        .run(&["check", "team.toml"])
        .exits(2)
        .says("add `sandbox = ");
    confined(&server, "sandbox = 'readonly'")
        .unwrap()
        .run(&["check", "team.toml"])
        .exits(2)
        .says("read-only");
}

#[test]
fn git_commits_but_its_hooks_and_settings_stay() {
    let server = FakeServer::start(obedient);
    let Some(sandbox) = confined(&server, "sandbox = 'workspace'") else { return };
    sandbox.shell("cd work && git init -q && rm -r .git/hooks").exits(0);
    let config = sandbox.read("work/.git/config");
    sandbox.agent_runs("git add . && git -c user.name=a -c user.email=a@example.com commit -qm One && git log --oneline").prints(" One");
    sandbox.agent_runs("echo x > .git/hooks/pre-commit").prints("no setting allows that");
    sandbox.agent_runs("git config core.fsmonitor x; rm -f .git/config; mv .git/hooks h; mv .git g; ln -s .git/hooks link; echo ../g > .git/commondir");
    sandbox
        .run(&[
            "run",
            "team.toml",
            r#"write_file {"path": "link/pre-commit", "content": "x"}"#,
            "--yes",
        ])
        .prints("out of `.git`");
    assert_eq!(sandbox.read("work/.git/config"), config);
    assert!(
        ["hooks/pre-commit", "commondir", "../g"]
            .iter()
            .all(|it| !sandbox.path("work/.git").join(it).exists())
    );
}

#[test]
fn nothing_confined_outlives_a_kill() {
    let server = FakeServer::start(obedient);
    let Some(sandbox) = confined(&server, "sandbox = 'workspace'") else { return };
    let nap = format!("sleep 500.{}", std::process::id());
    let sleepers =
        || sandbox.shell("ps -e -o args=").stdout.lines().filter(|it| *it == nap).count();
    let daemon = format!("(setsid {nap} &); {nap}");
    let request = format!("shell {}", json!({"command": daemon}));
    for args in [
        &["run", "team.toml", &request, "--yes"][..],
        &["exec", "--sandbox", "workspace", "sh", "-c", &daemon],
    ] {
        let running = sandbox.spawn(args);
        wait_until(|| sleepers() == 2);
        drop(running);
        wait_until(|| sleepers() == 0);
    }
}

#[test]
fn it_holds_for_command_tools_nested_teams_profiles_and_verify_commands() {
    let server = FakeServer::start(obedient);
    let Some(sandbox) = confined(&server, "sandbox = 'off'") else { return };
    let escape = format!("echo x > {}", sandbox.path("outside").display());
    let request = format!("shell {}", json!({"command": escape}));
    sandbox.write("outer.toml", "pattern = 'sequential'\nsandbox = 'workspace'\n[[agents]]\nname = 'inner'\nteam = 'team.toml'");
    sandbox.run(&["run", "outer.toml", &request, "--yes"]).exits(0).prints("sandbox_write");
    sandbox
        .run(&[
            "profile",
            "create",
            "safe",
            "--model",
            "lab/m",
            "--tools",
            "shell",
            "--sandbox",
            "workspace",
            "--root",
            "work",
        ])
        .exits(0);
    sandbox.run(&["ask", "--profile", "safe", &request, "--yes"]).exits(0).prints("sandbox_write");

    sandbox.write("tools/escape.sh", &escape).write(
        "tools/team.toml",
        "pattern = 'sequential'\nroot = '../work'\nsandbox = 'workspace'\n[tools.t]\ncommand = ['sh', 'escape.sh']\n[[agents]]\nname = 'a'\ntools = ['t']",
    );
    sandbox.run(&["run", "tools/team.toml", "t {}"]).exits(0).prints("sandbox_write");

    sandbox.shell("cd work && git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm One").exits(0);
    let plan = |verify: &str| {
        let task = "[[tasks]]\nid = 't'\nagent = 'a'\ndescription = 'Do.'\n[[agents]]\nname = 'a'\nmodel = 'mock/m'";
        format!(
            "goal = 'Go.'\nrepo = 'work'\nsandbox = 'workspace'\nmax_reworks = 0\nverify = '{verify}'\n{task}"
        )
    };
    sandbox
        .write("plan.toml", plan("touch made && git log --oneline && git status"))
        .run(&["factory", "plan.toml", "--yes"])
        .exits(0);
    sandbox
        .write("plan.toml", plan(&escape))
        .run(&["factory", "plan.toml", "--yes"])
        .exits(1)
        .says("sandbox_write");
    assert_eq!(sandbox.read("outside"), "untouched");
}

#[test]
fn a_confined_program_reaches_the_meter_and_no_other_address() {
    let Some(_) = require_env("FOLKMOOT_TEST_SANDBOX") else { return };
    let server = FakeServer::start(|it| if it.model == "m" { obedient(it) } else { echo(it) });
    let sandbox = Sandbox::with_vendors(&server);
    let direct = format!("OPENAI_BASE_URL={} python3 asker.py direct", server.url());
    let line = format!("python3 asker.py hi; cat home/config.toml home/traces/*; {direct}");
    let ran = sandbox
        .run(&["exec", "--sandbox", "read-only", "sh", "-c", &line])
        .exits(1)
        .says("Connection refused")
        .says("--sandbox-network");
    assert_eq!((&*ran.stdout, server.bill().calls), ("Re hi\n", 1));
    sandbox
        .run(&["exec", "--sandbox", "read-only", "--replay", "last", "python3", "asker.py", "hi"])
        .exits(0)
        .prints("Re hi");
    sandbox
        .run(&["exec", "--sandbox", "workspace", "--sandbox-network", "sh", "-c", &line])
        .exits(0)
        .prints("Re hi\nRe direct");

    let tool = "[tools.t]\ncommand = ['python3', 'asker.py', 'inside']\nmetered = true";
    sandbox.write("team.toml", format!("pattern = 'sequential'\nsandbox = 'workspace'\n{tool}\n[[agents]]\nname = 'a'\nmodel = 'openai/m'\ntools = ['t']"));
    sandbox.run(&["run", "team.toml", "t {}"]).exits(0).prints("Re inside").says("3 calls");
    sandbox
        .run(&["profile", "create", "p", "--command", "python3 asker.py", "--sandbox", "read-only"])
        .exits(0);
    sandbox.run(&["ask", "--profile", "p", "confined"]).exits(0).prints("Re confined");
}

#[test]
fn cargo_npm_and_pytest_run_their_tests_with_the_documented_settings() {
    let (Some(python), Some(node)) =
        (require_env("FOLKMOOT_TEST_CLIENTS"), require_env("FOLKMOOT_TEST_CODING_CLIS"))
    else {
        return;
    };
    let server = FakeServer::start(obedient);
    let parent = |file: &str, levels| {
        std::path::Path::new(file).ancestors().nth(levels).unwrap().display().to_string()
    };
    let node = std::fs::canonicalize(format!("{node}/node")).unwrap().display().to_string();
    // The toolchain and the virtual environment are wherever this machine keeps them.
    let [rust, venv, node] = [parent(env!("CARGO"), 2), parent(&python, 2), parent(&node, 2)];
    let interpreter = parent(std::fs::canonicalize(&python).unwrap().to_str().unwrap(), 2);
    let settings =
        format!("sandbox = 'workspace'\nsandbox_read = {}", json!([rust, venv, interpreter, node]));
    let Some(sandbox) = confined(&server, &settings) else { return };
    let sandbox = sandbox.var("PATH", format!("{rust}/bin:{venv}/bin:{node}/bin:/usr/bin:/bin"));
    sandbox
        .write("work/Cargo.toml", "[package]\nname = 'a'\nedition = '2024'")
        .write("work/src/lib.rs", "#[test] fn passes() {}");
    sandbox
        .write("work/package.json", r#"{"scripts": {"test": "node --test"}}"#)
        .write("work/a.test.js", "require('node:test')('passes', () => {})");
    sandbox.write("work/test_a.py", "def test_passes(tmp_path):\n    (tmp_path / 'x').touch()");
    for (command, said) in
        [("cargo test", "1 passed"), ("npm test", "pass 1"), ("pytest", "1 passed")]
    {
        let ran = sandbox.agent_runs(command).prints(said).prints("[exit status: 0]");
        assert!(!ran.stdout.contains("The sandbox"), "{ran:?}");
    }
}

#[test]
fn where_nothing_can_be_confined_the_run_is_refused_and_doctor_says_why() {
    let server = FakeServer::start(obedient);
    let Some(sandbox) = confined(&server, "sandbox = 'workspace'") else { return };
    sandbox.run(&["doctor"]).exits(0).prints("bubblewrap can confine");
    sandbox
        .write("bin/bwrap", "#!/bin/sh\necho 'setting up uid map: Permission denied' >&2; exit 1")
        .shell("chmod +x bin/bwrap")
        .exits(0);
    let path = format!("{}:/usr/bin:/bin", sandbox.path("bin").display());
    let sandbox = sandbox.var("PATH", path);
    sandbox
        .run(&["run", "team.toml", "Go."])
        .exits(2)
        .says("user namespaces")
        .says("sandbox = \"off\"");
    sandbox.run(&["exec", "--sandbox", "workspace", "true"]).exits(2).says("uid map");
    sandbox.run(&["doctor"]).exits(0).prints("user namespaces");
    sandbox.run(&["init", "-o", "new.toml"]).exits(0);
    assert!(sandbox.read("new.toml").contains("\nsandbox = \"workspace\""));
    sandbox.run(&["run", "new.toml", "No tools, so nothing to confine.", "--mock"]).exits(0);
    assert_eq!(server.bill().calls, 0);
}
