//! A dashboard on a scratch home, with a model server behind it and a plain HTTP client.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use folkmoot::Env;
use folkmoot::app::{Config, Launcher, Run, TeamFile};
use folkmoot_dashboard::Dashboard;
use folkmoot_testkit::FakeServer;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::runtime::Runtime;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;

use crate::stage;

const PATIENCE: Duration = Duration::from_secs(120);

pub(crate) struct Rig {
    pub(crate) runtime: Runtime,
    pub(crate) config: Config,
    pub(crate) models: FakeServer,
    pub(crate) address: SocketAddr,
    pub(crate) token: String,
    pub(crate) url: String,
    serving: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    home: TempDir,
}

impl Rig {
    /// One whose default model is [`stage::answer`].
    pub(crate) fn new() -> Self {
        let (home, models) = (tempfile::tempdir().unwrap(), FakeServer::start(stage::answer));
        let price = "price = { input = 3.0, output = 15.0 }";
        let provider = format!(
            "[providers.lab]\nbase_url = '{}'\n{price}\n[providers.slow]\nbase_url = '{}'\n{price}",
            models.url(),
            stage::start_slow_model()
        );
        fs::write(home.path().join("config.toml"), provider).unwrap();
        let env = Env::empty().with("FOLKMOOT_HOME", home.path().to_str().unwrap());
        let config =
            Config::load(env.with("FOLKMOOT_MODEL", "lab/qwen").with("PATH", "/usr/bin:/bin"))
                .unwrap();
        let runtime = Runtime::new().unwrap();
        let bound = Dashboard::new(config.clone()).bind(([127, 0, 0, 1], 0).into());
        let server = runtime.block_on(bound).unwrap();
        let (address, token, url) = (server.address(), server.token().to_owned(), server.url());
        let (stop, stopped) = oneshot::channel();
        let serve = async { server.serve(async { drop(stopped.await) }).await.unwrap() };
        let serving = Some((stop, runtime.spawn(serve)));
        Self { runtime, config, models, address, token, url, serving, home }
    }

    pub(crate) fn stop(&mut self) {
        let (stop, serving) = self.serving.take().unwrap();
        drop(stop);
        self.runtime.block_on(serving).unwrap();
    }

    pub(crate) fn path(&self, relative: &str) -> PathBuf {
        self.home.path().join(relative)
    }

    pub(crate) fn write_team(&self, id: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path("teams")).unwrap();
        fs::write(self.path(&format!("teams/{id}.toml")), content).unwrap();
    }

    /// Runs a team to its end as the command would, with nobody to approve, and gives its id.
    pub(crate) fn record(&self, team: &str, request: &str) -> String {
        self.record_with(self.config.launcher(), team, request)
    }

    pub(crate) fn record_with(&self, launcher: Launcher, team: &str, request: &str) -> String {
        self.runtime.block_on(self.open(launcher, team, request).complete()).run_id.unwrap()
    }

    pub(crate) fn open(&self, launcher: Launcher, team: &str, request: &str) -> Run {
        let team = TeamFile::parse(team, self.home.path()).unwrap();
        self.runtime.block_on(launcher.start(team, request)).unwrap()
    }

    /// Starts a team through the API, and gives the run's route.
    pub(crate) fn start(&self, team: &str, request: &str) -> String {
        self.write_team("started", team);
        let run = self.send("POST", "runs", json!({"team": "started", "request": request}), 202);
        format!("runs/{}", run["id"].as_str().unwrap())
    }

    /// Sends a request with exactly these headers, and gives the status and the rest unread.
    pub(crate) fn raw(
        &self,
        method: &str,
        path: &str,
        headers: &[String],
        body: &str,
    ) -> (u16, BufReader<TcpStream>) {
        let mut socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        let headers: String = headers.iter().map(|header| format!("{header}\r\n")).collect();
        // With HTTP/1.0 a body is not cut into chunks.
        let request = format!(
            "{method} {path} HTTP/1.0\r\n{headers}content-type: application/json\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        );
        socket.write_all(request.as_bytes()).unwrap();
        let (mut response, mut line) = (BufReader::new(socket), String::new());
        response.read_line(&mut line).unwrap();
        (line.split(' ').nth(1).unwrap().parse().unwrap(), response)
    }

    pub(crate) fn own_headers(&self) -> Vec<String> {
        vec![format!("host: {}", self.address), format!("authorization: Bearer {}", self.token)]
    }

    #[track_caller]
    pub(crate) fn send(&self, method: &str, route: &str, body: Value, status: u16) -> Value {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        let (got, mut response) =
            self.raw(method, &format!("/api/v1/{route}"), &self.own_headers(), &body);
        let mut text = String::new();
        response.read_to_string(&mut text).unwrap();
        assert_eq!(got, status, "{method} {route}: {text}");
        let body = text.split_once("\r\n\r\n").unwrap().1;
        serde_json::from_str(body).unwrap_or_else(|_| body.into())
    }

    #[track_caller]
    pub(crate) fn get(&self, route: &str) -> Value {
        self.send("GET", route, Value::Null, 200)
    }

    #[track_caller]
    pub(crate) fn refuses(&self, method: &str, route: &str, body: Value, status: u16, why: &str) {
        let answer = self.send(method, route, body, status);
        assert!(answer["error"].as_str().unwrap().contains(why), "{answer}");
    }

    /// Asks until the answer satisfies `condition`.
    #[track_caller]
    pub(crate) fn until(&self, route: &str, condition: impl Fn(&Value) -> bool) -> Value {
        let start = Instant::now();
        loop {
            let answer = self.get(route);
            if condition(&answer) {
                return answer;
            }
            assert!(start.elapsed() < PATIENCE, "it never happened: {answer}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    #[track_caller]
    pub(crate) fn until_state(&self, run: &str, state: &str) -> Value {
        self.until(run, |run| run["state"] == state)
    }
}
