//! Worker processes on the hub in a folder, while they are killed, frozen and stopped.

use std::collections::HashSet;
use std::process::{Child, Stdio};
use std::time::Duration;

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, wait_until};

/// `pay` must never run twice for one task.
const CLERK: &str = r#"version = 1
model = "lab/m"
max_output_tokens = 64
tools = ["pay"]
commands.pay.command = ["sh", "-c", 'echo "$(cat)" >> "$FOLKMOOT_HOME/payments"; echo paid']
"#;
const SHORT_LEASE: &str = "1";
/// Outlasts the test, so that such a worker loses a task only by giving it up.
const LONG_LEASE: &str = "3600";

/// Pays for the task, and then says that it is done.
fn pay_and_answer(request: &FakeRequest) -> Answer {
    let task = &request.last_user_text;
    match request.after_tool {
        false => Answer::call("pay", json!({"for": task})),
        true => Answer::text(format!("{task} done")),
    }
}

struct Office(Sandbox);

impl Office {
    fn new(server: &FakeServer) -> Self {
        let sandbox = Sandbox::on(server);
        sandbox.write("home/profiles/clerk/profile.toml", CLERK);
        Self(sandbox)
    }

    /// Gives the task's id.
    fn delegate(&self, description: &str, options: &[&str]) -> String {
        let args = ["task", "delegate", "--from", "boss", "--to", "clerk", description];
        let task = self.0.json(&[&args, options].concat(), 0);
        task["id"].as_str().unwrap().to_owned()
    }

    fn worker(&self, lease: &str, options: &[&str]) -> Worker {
        let mut command = self.0.command(&[&["worker", "clerk", "--json"], options].concat());
        // Nobody reads it while the worker runs, and a full pipe would stop the worker.
        command.env("FOLKMOOT_LEASE_SECONDS", lease).stderr(Stdio::null());
        Worker(Some(command.spawn().unwrap()))
    }

    fn show(&self, id: &str) -> Value {
        self.0.json(&["task", "show", id], 0)
    }

    fn tasks(&self) -> Vec<Value> {
        serde_json::from_value(self.0.json(&["task", "list"], 0)).unwrap()
    }

    fn wait(&self, id: &str) -> Value {
        self.0.json(&["task", "wait", id, "--timeout", "120"], 0)
    }

    fn payments(&self) -> Vec<String> {
        let payments = self.0.read("home/payments");
        payments.lines().filter(|line| !line.is_empty()).map(str::to_owned).collect()
    }
}

/// Killed when dropped.
struct Worker(Option<Child>);

impl Worker {
    fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.0.as_ref().unwrap().id());
        assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    /// Waits for it to exit with 0, and gives its summary.
    fn summary(mut self) -> Value {
        Ran::from(self.0.take().unwrap().wait_with_output().unwrap()).exits(0).json()
    }

    fn terminate(self) -> Value {
        self.signal("TERM");
        self.summary()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        if let Some(mut child) = self.0.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }
}

fn statuses(task: &Value) -> Vec<&str> {
    task["history"].as_array().unwrap().iter().map(|it| it["status"].as_str().unwrap()).collect()
}

fn endings(task: &Value) -> usize {
    statuses(task).iter().filter(|it| ["completed", "failed", "cancelled"].contains(it)).count()
}

/// Runs four workers, and kills one at random every few calls until the server has had `calls`.
/// Then it lets them end the rest of the tasks.
fn work_while_killed(office: &Office, server: &FakeServer, calls: u64) {
    let start = || office.worker(SHORT_LEASE, &["--concurrency", "2"]);
    let (mut workers, mut random) = ([(); 4].map(|()| start()), fastrand::Rng::with_seed(6));
    while server.bill().calls < calls {
        let until = calls.min(server.bill().calls + random.u64(1..20));
        wait_until(|| server.bill().calls >= until);
        std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
        workers[random.usize(..4)] = start();
    }
    while let Some(task) = office.tasks().iter().find(|task| endings(task) == 0) {
        let id = task["id"].as_str().unwrap();
        let task = office.0.run(&["task", "wait", id, "--timeout", "120", "--json"]).json();
        assert_ne!(endings(&task), 0, "{task}");
    }
}

#[test]
fn a_task_stays_assigned_until_a_worker_starts() {
    let server = FakeServer::start(pay_and_answer);
    let office = Office::new(&server);
    let id = office.delegate("rent", &[]);
    office.0.run(&["task", "wait", &id, "--timeout", "0.3"]).exits(1).says("still assigned");
    assert_eq!(server.bill().calls, 0);

    assert_eq!(office.worker(LONG_LEASE, &["--once"]).summary()["completed"], 1);
    let task = office.show(&id);
    assert_eq!(task["output"], "rent done");
    assert_eq!(statuses(&task), ["created", "assigned", "working", "completed"]);
}

#[test]
fn with_4_workers_killed_at_random_each_of_200_tasks_ends_exactly_once() {
    let server = FakeServer::start(pay_and_answer);
    let office = Office::new(&server);
    for n in 0..200 {
        office.delegate(&format!("bill {n}"), &[]);
    }
    work_while_killed(&office, &server, 380);

    let tasks = office.tasks();
    assert_eq!(tasks.len(), 200);
    for task in &tasks {
        assert_eq!(task["output"], format!("{} done", task["description"].as_str().unwrap()));
        assert_eq!((&task["status"], endings(task)), (&json!("completed"), 1), "{task}");
    }
    let sum = |pointer| tasks.iter().map(|it| it.pointer(pointer).unwrap().as_u64().unwrap()).sum();
    let (attempts, tokens): (u64, u64) = (sum("/attempts"), sum("/usage/total_tokens"));
    let takeovers = attempts - 200;
    assert!(takeovers > 0);
    // A takeover repeats at most the one call that was in flight, and that is still charged.
    assert!((400..=400 + takeovers).contains(&server.bill().calls), "{:?}", server.bill());
    assert!(server.bill().total_tokens() <= tokens);
    let payments = office.payments();
    assert_eq!(payments.iter().collect::<HashSet<_>>().len(), payments.len());
    assert!(payments.len() as u64 + takeovers >= 200);
    assert!(!office.0.path("home/hub/damaged").exists());
    println!("{takeovers} takeovers, {} calls, {} payments", server.bill().calls, payments.len());
}

#[test]
fn workers_that_are_killed_at_random_keep_the_bill_under_a_shared_cap() {
    const CAP: u64 = 30_000;
    let server = FakeServer::start(pay_and_answer);
    let office = Office::new(&server);
    office.0.json(&["budget", "set", "month", "--max-tokens", &CAP.to_string()], 0);
    for n in 0..40 {
        office.delegate(&format!("{n} {}", "x".repeat(400)), &["--budget", "month"]);
    }
    work_while_killed(&office, &server, 12);

    let tasks = office.tasks();
    assert!(tasks.iter().all(|task| endings(task) == 1));
    let errors: Vec<_> = tasks.iter().filter_map(|task| task["error"].as_str()).collect();
    assert!(!errors.is_empty() && errors.iter().all(|it| it.contains("30,000")), "{errors:?}");
    assert!(server.bill().total_tokens() <= CAP, "{:?}", server.bill());
    println!("{:?}, {} tasks refused", server.bill(), errors.len());
}

#[test]
fn a_worker_retires_at_its_own_cap_and_not_at_an_equal_one_of_a_task() {
    let server = FakeServer::start(pay_and_answer);
    let office = Office::new(&server);
    let (long, cap) = ("x".repeat(6_000), ["--max-tokens", "5000"]);
    let capped = office.delegate(&long, &cap);
    let small = office.delegate("rent", &[]);
    let uncapped = office.delegate(&long, &[]);

    let worker = [&["worker", "clerk", "--once"], &cap[..]].concat();
    office.0.run(&worker).exits(3).says("this worker stops, since the budget of 5,000 tokens");
    let status = |id| office.show(id)["status"].take();
    assert_eq!(
        [&capped, &small, &uncapped].map(|id| status(id)),
        ["failed", "completed", "working"]
    );
}

/// A task whose first worker has paid, and is in the call after that. Only a worker with the model
/// `lab/second` gets an answer there at once; the first gets another when `release` is dropped.
struct Midway {
    server: FakeServer,
    office: Office,
    id: String,
    release: tokio::sync::watch::Sender<()>,
}

impl Midway {
    fn start(lease: &str) -> (Self, Worker) {
        let release = tokio::sync::watch::Sender::new(());
        let released = release.subscribe();
        let server = FakeServer::start(move |request| {
            if !request.after_tool || request.model == "second" {
                return pay_and_answer(request);
            }
            let mut released = released.clone();
            Answer::text("too late").after(async move { released.changed().await })
        });
        let office = Office::new(&server);
        let (id, first) = (office.delegate("rent", &[]), office.worker(lease, &[]));
        wait_until(|| server.requests().iter().any(|request| request.after_tool));
        (Self { server, office, id, release }, first)
    }

    /// Has a second worker finish the task, which must take it one call and no payment.
    fn take_over(&self) -> Value {
        let payments = self.office.payments();
        let profile = CLERK.replace("lab/m", "lab/second");
        self.office.0.write("home/profiles/clerk/profile.toml", profile);
        assert_eq!(self.office.worker(LONG_LEASE, &["--once"]).summary()["completed"], 1);

        let requests = self.server.requests();
        let calls = requests.iter().filter(|request| request.model == "second");
        assert_eq!(calls.map(|request| request.after_tool).collect::<Vec<_>>(), [true]);
        assert_eq!(self.office.payments(), payments);
        let task = self.office.wait(&self.id);
        assert_eq!((&task["output"], endings(&task)), (&json!("rent done"), 1));
        task
    }
}

#[test]
fn a_worker_that_takes_over_resumes_from_the_dead_ones_journal() {
    let (midway, first) = Midway::start(SHORT_LEASE);
    drop(first);
    // As on another machine, where only the hub's copy can be reached.
    std::fs::remove_dir_all(midway.office.0.path("home/traces")).unwrap();
    let task = midway.take_over();

    let billed = midway.server.bill();
    assert!(billed.total_tokens() <= task["usage"]["total_tokens"].as_u64().unwrap());
    let replayed = midway.office.0.json(&["replay", task["run_id"].as_str().unwrap()], 0);
    assert_eq!(replayed["output"], "rent done");
    assert_eq!(midway.server.bill(), billed);
}

#[test]
fn a_worker_frozen_past_its_lease_cannot_overwrite_the_result_and_works_on() {
    let (midway, first) = Midway::start(SHORT_LEASE);
    first.signal("STOP");
    let task = midway.take_over();
    let Midway { office, id, release, server: _server } = midway;
    drop(release);
    first.signal("CONT");

    // It does one task at a time, so it has dealt with the first when it has done the next.
    office.wait(&office.delegate("gas", &[]));
    let summary = first.terminate();
    assert!(summary["completed"] == 1 && summary["lost"] != 0, "{summary}");
    assert_eq!(office.show(&id), task);
    let replayed = office.0.json(&["replay", task["run_id"].as_str().unwrap()], 0);
    assert_eq!(replayed["output"], "rent done");
}

#[test]
fn a_worker_that_is_terminated_puts_its_task_back_and_signs_off() {
    let (midway, first) = Midway::start(LONG_LEASE);
    let workers = || midway.office.0.json(&["agents", "list"], 0)[0]["workers"].clone();
    assert_eq!(workers()[0]["is_online"], true);
    assert_eq!(first.terminate()["released"], 1);
    assert_eq!(workers(), json!([]));
    assert_eq!(endings(&midway.office.show(&midway.id)), 0);
    midway.take_over();
    assert_eq!(midway.office.payments(), [r#"{"for":"rent"}"#]);
}

#[test]
fn cancelling_a_task_stops_its_call_and_the_worker_takes_the_next() {
    let (Midway { office, id, release, server }, worker) = Midway::start(LONG_LEASE);
    office.0.json(&["task", "cancel", &id], 0);
    let next = office.delegate("gas", &[]);
    wait_until(|| server.bill().calls == 4);
    drop(release);
    office.wait(&next);
    assert_eq!(worker.terminate()["completed"], 1);
    assert_eq!(statuses(&office.show(&id)), ["created", "assigned", "working", "cancelled"]);
}
