//! A server with two API tokens, and a plain client for it.

use std::io::{Read, Write};
use std::net::TcpStream;

use folkmoot_testkit::{Answer, FakeRequest, FakeServer};
use serde_json::{Value, json};

use crate::support::{Running, Sandbox};

pub(crate) const TOKEN: &str = "token-of-the-shop-0123456789";
pub(crate) const OTHER_TOKEN: &str = "token-of-the-bank-0123456789";

const DESK: &str = "description = 'Helps.'\npattern = 'sequential'\n[vars]\ntone = 'plain'\n[budget]\nmax_tokens = 90000\n\
    [[agents]]\nname = 'clerk'\nsystem = 'Be {{tone}}.'\ntools = ['ask_user', 'shell']\nask_before = ['shell']";
const PANEL: &str = "pattern = 'parallel'\nagents = [{ name = 'a', max_output_tokens = 64 }, { name = 'b', max_output_tokens = 64 }, \
    { name = 'chair', role = 'synthesizer', system = 'Chair.', max_output_tokens = 64 }]";

/// A model that asks, runs a command or never finishes when it is told to, and else repeats the end of
/// its prompt with the number of Zurichs that it has been told of.
pub(crate) fn clerk(request: &FakeRequest) -> Answer {
    let text = request.last_user_text.trim();
    match request.tool_results.last().filter(|_| request.after_tool) {
        Some(result) => Answer::text(format!("Noted: {result}")),
        None if text.contains("Never finish") && request.system == "Chair." => {
            Answer::text("Once upon a time").then_stall()
        }
        None if request.system == "Chair." => Answer::text("The panel agrees on all of it."),
        None if text.ends_with("Ask me.") => {
            Answer::call("ask_user", json!({"question": "Which colour?"}))
        }
        None if text.ends_with("Run it.") => {
            Answer::call("shell", json!({"command": "printenv > ran"}))
        }
        None => Answer::text(format!(
            "Re {} ({} Zurich, {} files)",
            text.lines().last().unwrap_or_default(),
            request.transcript.matches("Zurich.").count().min(1),
            request.media.len()
        )),
    }
}

impl Sandbox {
    /// A sandbox with the teams `desk` and `panel`, a draft, a broken file and the two tokens.
    pub(crate) fn with_teams(provider: &FakeServer) -> Self {
        let sandbox = Self::on(provider).var("SHOP", TOKEN).var("BANK", OTHER_TOKEN);
        sandbox
            .write("teams/desk.toml", DESK)
            .write("teams/panel.toml", PANEL)
            .write("teams/broken.toml", "pattern = 7");
        sandbox.write("teams/unready.toml", format!("draft = true\n{PANEL}"));
        sandbox
    }

    pub(crate) fn serve(&self, flags: &[&str]) -> Served {
        let usual =
            "serve --port 0 --dir teams --api-token-env SHOP --api-token-env BANK".split(' ');
        let (process, url) = self.spawn_and_read_line(
            &mut self.command(&Vec::from_iter(usual.chain(flags.iter().copied()))),
        );
        let (address, operator) = url.trim_start_matches("http://").split_once("/?token=").unwrap();
        Served { process, address: address.to_owned(), operator: operator.to_owned() }
    }
}

pub(crate) struct Served {
    pub(crate) process: Running,
    pub(crate) address: String,
    /// The dashboard's token.
    pub(crate) operator: String,
}

#[derive(Debug)]
pub(crate) struct Reply {
    pub(crate) head: String,
    pub(crate) body: String,
}

impl Served {
    pub(crate) fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Sends a request, such as `GET /health`, and leaves its reply unread.
    pub(crate) fn open(&self, route: &str, headers: &[(&str, &str)], body: &Value) -> TcpStream {
        let (body, host) = (
            if body.is_null() { String::new() } else { body.to_string() },
            [("Host", &*self.address)],
        );
        let host = host.iter().filter(|_| headers.iter().all(|(name, _)| *name != "Host"));
        let headers: String = headers
            .iter()
            .chain(host)
            .map(|(name, value)| format!("{name}: {value}\r\n"))
            .collect();
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!(
            "{route} HTTP/1.0\r\n{headers}Content-Type: application/json\r\nContent-Length: {}",
            body.len()
        );
        stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).unwrap();
        stream
    }

    pub(crate) fn send_with(&self, route: &str, headers: &[(&str, &str)], body: &Value) -> Reply {
        Reply::read(self.open(route, headers, body))
    }

    pub(crate) fn send(&self, token: &str, route: &str, body: &Value) -> Reply {
        self.send_with(
            route,
            &[("Authorization", &format!("Bearer {token}")), ("A2A-Version", "1.0")],
            body,
        )
    }

    #[track_caller]
    pub(crate) fn get(&self, token: &str, path: &str) -> Value {
        self.send(token, &format!("GET /api/v1{path}"), &Value::Null).is(200)
    }

    /// Starts a run with our own route, and gives its id.
    #[track_caller]
    pub(crate) fn start(&self, token: &str, body: Value) -> String {
        self.send(token, "POST /api/v1/runs", &body).is(202)["id"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    pub(crate) fn result(&self, token: &str, id: &str) -> Value {
        self.get(token, &format!("/runs/{id}/result?wait=120"))
    }
}

impl Reply {
    pub(crate) fn read(mut stream: TcpStream) -> Self {
        let mut text = String::new();
        stream.read_to_string(&mut text).unwrap();
        let (head, body) = text.split_once("\r\n\r\n").unwrap();
        Self { head: head.to_lowercase(), body: body.to_owned() }
    }

    pub(crate) fn status(&self) -> u16 {
        self.head[9..12].parse().unwrap()
    }

    /// Checks the status, and gives the body.
    #[track_caller]
    pub(crate) fn is(&self, status: u16) -> Value {
        assert_eq!(self.status(), status, "{self:#?}");
        serde_json::from_str(&self.body).unwrap_or_default()
    }

    /// The data of its server-sent events that are JSON.
    pub(crate) fn events(&self) -> Vec<Value> {
        self.body
            .lines()
            .filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
            .collect()
    }
}

pub(crate) fn chat(team: &str, text: &str) -> Value {
    json!({"model": team, "messages": [{"role": "user", "content": text}]})
}

/// `object` with the fields of `more`.
pub(crate) fn with(mut object: Value, more: Value) -> Value {
    object.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    object
}

/// Something that a fake model's answers wait for.
#[derive(Clone, Default)]
pub(crate) struct Gate(tokio::sync::watch::Sender<bool>);

impl Gate {
    pub(crate) fn hold(&self, answer: Answer) -> Answer {
        let mut is_open = self.0.subscribe();
        answer.after(async move { is_open.wait_for(|is_open| *is_open).await.is_ok() })
    }

    pub(crate) fn open(&self) {
        self.0.send_replace(true);
    }
}
