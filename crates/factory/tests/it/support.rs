//! A scratch repository, a crew with file tools, and replies for the mock.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use folkmoot_channel::MemoryBackend;
use folkmoot_core::{Budget, Env, Error, Event, Result};
use folkmoot_factory::{Crew, CrewMember, Factory, FactoryReport, Plan, PlanTask};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, PoolBuilder, Runtime};
use folkmoot_tasks::Hub;
use folkmoot_tools::FileTools;
use folkmoot_trace::{FileJournal, Trace};
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) struct Coders;

impl Crew for Coders {
    fn agent(&self, name: &str, workdir: &Path) -> Result<Agent> {
        let files = FileTools::new(workdir);
        match name {
            "nobody" => Err(Error::Invalid("no agent is called `nobody`".to_owned())),
            "far" => Ok(Agent::new(name).model("remote/far")),
            _ => Ok(Agent::new(name).max_steps(4).tool(files.read_file()).tool(files.write_file())),
        }
    }

    fn roster(&self) -> Vec<CrewMember> {
        vec![CrewMember::new("coder", "Writes code.")]
    }
}

pub(crate) struct Scratch {
    pub(crate) root: TempDir,
    pub(crate) hub: Hub,
}

impl Scratch {
    /// A folder that is not under git.
    pub(crate) fn plain() -> Self {
        let scratch =
            Self { root: TempDir::new().unwrap(), hub: Hub::new(Arc::new(MemoryBackend::new())) };
        scratch.put("README", "Start\n");
        scratch
    }

    /// A repository with one commit, and no identity.
    pub(crate) fn new() -> Self {
        let scratch = Self::plain();
        scratch.git("init -q -b main");
        scratch.commit();
        scratch
    }

    pub(crate) fn repo(&self) -> PathBuf {
        self.root.path().join("my repo")
    }

    pub(crate) fn state(&self) -> PathBuf {
        self.root.path().join("state")
    }

    pub(crate) fn put(&self, path: &str, content: &str) {
        let path = self.repo().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    pub(crate) fn commit(&self) {
        self.git("add -A");
        self.git("-c user.name=u -c user.email=u@localhost commit -q -m Start");
    }

    pub(crate) fn env(&self) -> Env {
        let root = self.root.path().to_str().unwrap();
        Env::empty()
            .with("PATH", Env::from_process().get("PATH").unwrap())
            .with("HOME", root)
            .with("GIT_CONFIG_NOSYSTEM", "1")
            .with("GIT_CEILING_DIRECTORIES", root)
    }

    pub(crate) fn git(&self, words: &str) -> String {
        let mut git = Command::new("git");
        git.args(words.split(' ')).current_dir(self.repo()).env_clear().envs(self.env().iter());
        let output = git.output().unwrap();
        assert!(
            output.status.success(),
            "git {words}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
    }

    /// A file on the run's branch.
    pub(crate) fn built(&self, report: &FactoryReport, path: &str) -> String {
        self.git(&format!("show {}:{path}", report.branch().unwrap()))
    }

    /// The subjects of the commits that the run's branch adds, oldest first.
    pub(crate) fn log(&self, report: &FactoryReport) -> Vec<String> {
        let log =
            self.git(&format!("log --reverse --format=%s main..{}", report.branch().unwrap()));
        log.lines().map(str::to_owned).collect()
    }

    pub(crate) fn factory(&self, plan: Plan) -> Factory {
        let factory = Factory::new(plan, Coders).dir(self.repo()).state_dir(self.state());
        factory.hub(self.hub.clone()).env(self.env())
    }

    pub(crate) fn trace(&self) -> PathBuf {
        self.root.path().join("trace.jsonl")
    }

    fn runtime(&self, mock: &Mock) -> Runtime {
        let providers = Runtime::builder().provider("mock", mock.clone());
        providers.provider("remote", self.hub.remote()).default_model("mock/mock").build()
    }

    pub(crate) fn recording(&self, mock: &Mock) -> PoolBuilder {
        self.runtime(mock).collaborate().tape(FileJournal::create(self.trace()).unwrap().tape())
    }

    pub(crate) fn resuming(&self, mock: &Mock) -> PoolBuilder {
        let tape = Trace::open(self.trace()).unwrap().resume().unwrap();
        self.runtime(mock).collaborate().tape(tape).budget(Budget::unlimited())
    }

    pub(crate) async fn run(&self, factory: &Factory, mock: &Mock) -> FactoryReport {
        self.run_in(self.recording(mock), factory).await
    }

    /// Runs the factory, and checks that the recording replays to the same report where there is
    /// no repository, model or hub.
    pub(crate) async fn run_in(&self, pool: PoolBuilder, factory: &Factory) -> FactoryReport {
        let pool = pool.open().unwrap();
        let report = factory.run(&pool).await.unwrap();
        pool.finish(report.outcome()).await.unwrap();

        let nowhere = self.root.path().join("nowhere");
        let hub = Hub::new(Arc::new(MemoryBackend::new()));
        let factory = factory.clone().dir(&nowhere).state_dir(&nowhere).hub(hub.clone());
        let tape = Trace::open(self.trace()).unwrap().replay().unwrap();
        let pool = Runtime::builder().build().collaborate().tape(tape).open().unwrap();
        assert_eq!(factory.run(&pool).await.unwrap(), report);
        pool.finish(report.outcome()).await.unwrap();
        assert!(!nowhere.exists() && hub.tasks().await.unwrap().is_empty());
        report
    }

    pub(crate) fn events(&self) -> Vec<Event> {
        let records = Trace::open(self.trace()).unwrap().records().unwrap();
        records.map(|record| record.unwrap().event).collect()
    }

    pub(crate) fn notes(&self, kind: &str) -> Vec<Value> {
        let data = |event| match event {
            Event::Note(note) if note.kind == kind => Some(note.data),
            _ => None,
        };
        self.events().into_iter().filter_map(data).collect()
    }

    /// The statuses that the task `id` went through.
    pub(crate) fn story(&self, id: &str) -> String {
        let notes = self.notes("factory_task");
        let own = notes.iter().filter(|note| note["id"] == id);
        own.map(|note| note["status"].as_str().unwrap()).collect::<Vec<_>>().join(" ")
    }
}

pub(crate) fn task(id: &str) -> PlanTask {
    PlanTask::new(id, "coder", format!("Write {id}."))
}

pub(crate) fn write(path: &str, content: &str) -> MockReply {
    MockReply::call("write_file", json!({"path": path, "content": content}))
}

/// One attempt for each of `contents`.
pub(crate) fn writes(path: &str, contents: &[&str]) -> Vec<MockReply> {
    contents.iter().flat_map(|it| [write(path, it), format!("Wrote {path}.").into()]).collect()
}

pub(crate) fn vote(approve: bool, reason: &str, rework: &[&str]) -> String {
    json!({"approve": approve, "reason": reason, "rework": rework}).to_string()
}

/// All that `agent` was sent, tool results included.
pub(crate) fn heard(mock: &Mock, agent: &str) -> String {
    let requests = mock.requests();
    let last = requests.iter().rfind(|request| request.agent == agent).unwrap();
    let texts = last.messages.iter().flat_map(|message| {
        message.tool_results().map(|it| it.content.clone()).chain([message.text().into_owned()])
    });
    texts.collect::<Vec<_>>().join("\n")
}
