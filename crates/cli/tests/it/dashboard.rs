//! `folkmoot serve` and `folkmoot trace export`.

#![cfg(feature = "dashboard")]

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Child;

use folkmoot_testkit::{Answer, FakeServer};
use serde_json::{Value, json};

use crate::support::{Ran, Sandbox, wait_until};

struct Serving {
    process: Child,
    host: String,
    token: String,
}

impl Serving {
    fn start(sandbox: &Sandbox, args: &[&str]) -> Self {
        let mut process = sandbox.command(&[&["serve"], args].concat()).spawn().unwrap();
        let mut url = String::new();
        BufReader::new(process.stdout.take().unwrap()).read_line(&mut url).unwrap();
        let (host, token) =
            url.trim().trim_start_matches("http://").split_once("/?token=").unwrap();
        Self { process, host: host.to_owned(), token: token.to_owned() }
    }

    fn send(&self, method: &str, route: &str, body: &Value) -> Value {
        let (Self { host, token, .. }, body) = (self, body.to_string());
        let request = format!(
            "{method} /api/v1/{route} HTTP/1.0\r\nhost: {host}\r\nauthorization: Bearer {token}\r\n\
             content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let (mut socket, mut response) = (TcpStream::connect(host).unwrap(), String::new());
        socket.write_all(request.as_bytes()).unwrap();
        socket.read_to_string(&mut response).unwrap();
        serde_json::from_str(response.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    fn get(&self, route: &str) -> Value {
        self.send("GET", route, &Value::Null)
    }

    fn latest_run(&self) -> String {
        format!("runs/{}", self.get("runs")["items"][0]["id"].as_str().unwrap())
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_run_of_another_process_shows_and_is_cancelled() {
    let models = FakeServer::start(|_| Answer::stall());
    let sandbox = Sandbox::on(&models);
    let serving = Serving::start(&sandbox, &["--port", "0"]);
    assert!(serving.host.starts_with("127.0.0.1:"));
    let asking = sandbox.command(&["ask", "Hello"]).spawn().unwrap();
    wait_until(|| models.requests().len() == 1);

    let route = serving.latest_run();
    let run = serving.get(&route);
    assert_eq!((&run["state"], &run["held"]["calls"]), (&json!("running"), &json!(1)));
    serving.send("POST", &format!("{route}/cancel"), &Value::Null);
    Ran::from(asking.wait_with_output().unwrap()).exits(130);
}

#[test]
fn a_team_from_the_page_runs_on_the_command_line_once_it_is_active() {
    let sandbox = Sandbox::new().var("FOLKMOOT_MODEL", "mock/mock");
    let serving = Serving::start(&sandbox, &["--port", "0", "--dir", "mine"]);
    let settings =
        json!({"name": "solo", "draft": true, "pattern": "sequential", "agents": [{"name": "a"}]});
    let draft = serving.send("POST", "teams", &json!({"settings": settings}));
    sandbox.run(&["run", "mine/solo.toml", "Go"]).exits(2).says("draft");
    let activation = json!({"revision": draft["revision"], "settings": {"draft": null}});
    serving.send("PATCH", "teams/solo", &activation);
    sandbox.run(&["run", "mine/solo.toml", "Go"]).exits(0);
}

#[test]
fn a_factorys_run_shows_its_waves() {
    let sandbox = Sandbox::new().var("FOLKMOOT_MODEL", "mock/mock");
    let plan = "goal = 'Greet'\nagents = [{ name = 'a' }]\n\
                tasks = [{ id = 'hello', agent = 'a', description = 'Say it.' }]";
    sandbox.write("work/plan.toml", plan).run(&["factory", "work/plan.toml"]).exits(0);
    let serving = Serving::start(&sandbox, &["--port", "0"]);
    assert_eq!(serving.get("runs?kind=factory")["items"][0]["request"], "Greet");
    let factory = &serving.get(&serving.latest_run())["factory"];
    assert_eq!(factory["plan"]["waves"][0][0]["id"], "hello");
    assert_eq!(factory["tasks"][0]["status"], "merged");
}

#[test]
fn a_port_that_is_taken_is_refused_only_if_it_was_asked_for() {
    let sandbox = Sandbox::new();
    let (first, second) = (Serving::start(&sandbox, &[]), Serving::start(&sandbox, &[]));
    assert_ne!(first.host, second.host);
    let port = first.host.rsplit(':').next().unwrap();
    sandbox.run(&["serve", "--port", port]).exits(2).says("choose another port");
}

#[test]
fn an_export_is_one_file_and_never_replaces_a_trace() {
    let sandbox = Sandbox::new();
    let run = sandbox.json(&["ask", "--mock", "--trace", "run.jsonl", "Say </script>"], 0);
    let export = |file| sandbox.run(&["trace", "export", "last", "--html", "-o", file]);
    export("run.html").exits(0);
    let page = sandbox.read("run.html");
    assert!(page.contains(r"Say \u003c/script>") && page.contains("default-src 'none'"));
    assert_eq!(export("-").exits(0).stdout, page);
    sandbox.run(&["trace", "export", "last", "--html"]).exits(0);
    assert_eq!(sandbox.read(format!("run-{}.html", run["run_id"].as_str().unwrap())), page);
    export("run.jsonl").exits(2).says("is a trace");
}
