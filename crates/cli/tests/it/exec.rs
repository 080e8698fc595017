//! `folkmoot exec`: anybody's program under a cap, recorded and replayed.

use folkmoot_testkit::{Answer, FakeRequest, FakeServer, require_env};

use crate::support::{Sandbox, checkout, wait_until};

pub(crate) const KEY: &str = "sk-real-0123456789";

impl Sandbox {
    /// A sandbox in which `server` is OpenAI, Anthropic and Google, and `asker.py` is at hand.
    pub(crate) fn with_vendors(server: &FakeServer) -> Self {
        let keys = ["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"];
        let sandbox = keys.iter().fold(Self::new(), |it, name| it.var(name, KEY));
        sandbox.write("asker.py", include_str!("../python/asker.py"));
        let addresses = ["OPENAI_BASE_URL", "ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"];
        addresses.iter().fold(sandbox, |it, name| it.var(name, server.url()))
    }

    /// The tokens that the latest run was charged.
    pub(crate) fn last_tokens(&self) -> u64 {
        self.json(&["trace", "pool-replay", "last"], 0)["usage"]["total_tokens"].as_u64().unwrap()
    }
}

pub(crate) fn echo(request: &FakeRequest) -> Answer {
    Answer::text(format!("Re {}", request.last_user_text.trim()))
}

#[test]
fn the_vendors_clients_work_streamed_and_not_and_replay_with_the_server_gone() {
    let Some(python) = require_env("FOLKMOOT_TEST_CLIENTS") else { return };
    let (server, script) =
        (FakeServer::start(echo), checkout("crates/cli/tests/python/vendors.py"));
    let sandbox = Sandbox::with_vendors(&server);
    let live = sandbox.run(&["exec", "--max-cost", "5", "--", &python, &script]).exits(0);
    assert_eq!(
        live.stdout
            .lines()
            .filter(|it| it.ends_with(": Re Ship?") || it.ends_with(": Re Sure?"))
            .count(),
        8,
        "{live:?}"
    );
    assert!(server.requests().iter().all(|it| it.api_key() == Some(KEY)));
    assert_eq!(sandbox.last_tokens(), server.bill().total_tokens());
    let live = live.says("8 calls; run ");

    // A client that took the refusal for a rate limit would try again, and the trace would show it.
    let refused = sandbox
        .run(&["exec", "--max-tokens", "10", "--trace", "no.jsonl", "--", &python, &script])
        .exits(3);
    assert_eq!(refused.stdout.matches("was refused").count(), 3, "{refused:?}");
    assert_eq!(sandbox.read("no.jsonl").matches("\"model_requested\"").count(), 3);

    drop(server);
    let bare = Sandbox::new();
    let traces = sandbox.json(&["trace", "list"], 0);
    let replay = |run: usize| {
        bare.run(&[
            "exec",
            "--replay",
            traces[run]["trace"].as_str().unwrap(),
            "--",
            &python,
            &script,
        ])
    };
    assert_eq!(replay(1).exits(0).stdout, live.stdout);
    assert_eq!(replay(0).exits(3).stdout, refused.stdout);
}

#[test]
fn stdout_and_the_exit_code_are_the_programs_and_no_real_key_is() {
    let server = FakeServer::start(echo);
    let sandbox =
        Sandbox::with_vendors(&server).var("COPY", KEY).var("SEARCH_API_KEY", "search-1234");
    let ran = sandbox
        .run(&["exec", "--", "sh", "-c", "env; exit 7"])
        .exits(7)
        .says("does not get SEARCH_API_KEY");
    assert!(
        !ran.stdout.contains(KEY)
            && !ran.stdout.contains("search-1234")
            && !ran.stdout.contains(&server.url())
    );
    let passed = sandbox
        .run(&["exec", "-q", "--pass-env", "SEARCH_API_KEY", "printenv", "SEARCH_API_KEY"])
        .exits(0);
    assert_eq!((&*passed.stdout, &*passed.stderr), ("search-1234\n", ""));
    sandbox.run(&["exec", "--pass-env", "COPY", "env"]).exits(2).says("could pass the cap");
    sandbox.run(&["exec", "--", "no-such-program"]).exits(2).says("not found on PATH");
    sandbox.run(&["exec", "--", "true"]).exits(0).says("no request was charged");
    Sandbox::new()
        .write("asker.py", include_str!("../python/asker.py"))
        .run(&["exec", "python3", "asker.py", "hi"])
        .exits(1)
        .says("set the variable OPENAI_API_KEY");
}

#[test]
fn a_refused_program_exits_with_3_and_resumes_and_forks_without_paying_twice() {
    let server = FakeServer::start(echo);
    let sandbox = Sandbox::with_vendors(&server);
    let program = ["--", "python3", "asker.py", "one", "two", "three", KEY];
    sandbox
        .run(&[&["exec", "--max-tokens", "2100"][..], &program].concat())
        .exits(3)
        .prints("Re one\nRe two\n")
        .says("429");
    assert!(server.bill().total_tokens() <= 2_100 && server.bill().calls == 2);
    assert!(!sandbox.run(&["trace", "show", "last", "--json"]).stdout.contains(KEY));

    let program = &program[..6];
    sandbox.run(&[&["exec", "--max-tokens", "2100"][..], program].concat()).exits(3);
    sandbox.run(&["resume", "last"]).exits(3);
    let whole = sandbox
        .run(&["resume", "last", "--max-tokens", "9000"])
        .exits(0)
        .prints("Re three")
        .says("3 calls");
    assert_eq!(server.bill().calls, 5);
    sandbox.run(&["resume", "last"]).exits(2).says("exec --replay");
    sandbox.run(&["replay", "last"]).exits(2).says("-- python3 asker.py one two three");
    sandbox.run(&["trace", "show", "last"]).exits(0).prints("python3: turn 3 ").prints("Re three");

    let replay = |program: &[&str]| sandbox.run(&[&["exec", "--replay", "last"], program].concat());
    assert_eq!(replay(program).exits(0).stdout, whole.stdout);
    replay(&["python3", "asker.py", "one", "too"]).exits(1).says("-two\n+too");
    replay(&["python3", "asker.py", "one"]).exits(0).says("did not ask for 2 of");

    sandbox.run(&["fork", "last", "--at", "2"]).exits(0).prints("Re one").says("2 calls");
    assert_eq!((replay(program).exits(0).stdout, server.bill().calls), (whole.stdout, 7));
}

#[test]
fn after_a_kill_the_request_under_way_is_charged_in_full_and_only_it_is_sent_again() {
    let server = FakeServer::start(|it| if it.index == 1 { Answer::stall() } else { echo(it) });
    let sandbox = Sandbox::with_vendors(&server);
    let running = sandbox.spawn(&["exec", "python3", "asker.py", "one", "two"]);
    wait_until(|| server.bill().calls == 2);
    drop(running);
    sandbox.run(&["resume", "last"]).exits(0).prints("Re one\nRe two").says("estimated");
    assert!(server.bill().calls == 3 && sandbox.last_tokens() >= server.bill().total_tokens());
}

#[test]
fn programs_share_a_named_budget() {
    let server = FakeServer::start(echo);
    let sandbox = Sandbox::with_vendors(&server);
    sandbox.run(&["exec", "--budget", "night", "true"]).exits(2).says("no shared budget");
    sandbox.run(&["budget", "set", "night", "--max-tokens", "2500"]).exits(0);
    let line = "for n in 1 2 3; do folkmoot exec --budget night python3 asker.py a b & done; wait";
    sandbox.shell(line).says("budget_exhausted");
    assert!((2_000..=2_500).contains(&server.bill().total_tokens()), "{:?}", server.bill());
}

/// It waits for Ctrl-C, since Python runs no handler for a signal that comes just before a read.
const PATIENT: &str = "import signal, sys, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
signal.signal(signal.SIGTERM, lambda *_: sys.exit(9))
print('ready', sys.stdin.isatty(), file=sys.stderr, flush=True)
if not sys.stdin.isatty():
    time.sleep(100)
    sys.exit()
signal.sigwait([signal.SIGINT])
print('caught', flush=True)
print('got', input())";

#[test]
fn an_interactive_program_keeps_its_terminal_and_its_signals() {
    let sandbox = Sandbox::new();
    let modes = if cfg!(target_os = "linux") && require_env("FOLKMOOT_TEST_SANDBOX").is_some() {
        &["off", "workspace"][..]
    } else {
        &["off"]
    };
    for mode in modes {
        let args = ["exec", "--sandbox", mode, "--", "python3", "-c", PATIENT];
        let mut terminal = sandbox.on_terminal(&args);
        terminal.after("ready True").press("\x03").after("caught").press("on\n").after("got on");
        assert_eq!(terminal.after("completed").exit_code(), Some(0));

        let running = sandbox.spawn(&args);
        wait_until(|| running.stderr().contains("ready"));
        running.signal("TERM");
        wait_until(|| running.stderr().contains("failed"));
        drop(running);

        let running = sandbox.spawn(&args);
        wait_until(|| running.stderr().contains("ready"));
        sandbox.run(&["cancel", "last"]).exits(0);
        wait_until(|| running.stderr().contains("cancelled: "));

        let mut terminal = sandbox.on_terminal(&[
            "exec",
            "--sandbox",
            mode,
            "--",
            "sh",
            "-c",
            "echo ready; exec sleep 100",
        ]);
        assert_eq!(terminal.after("ready").press("\x03").after("cancelled").exit_code(), Some(130));
    }
}
