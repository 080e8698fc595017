//! A foreign agent as a model, whose one call is a whole task.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use a2a::{Part, SendMessageResponse, StreamResponse};
use folkmoot_core::approval::{Question, Response};
use folkmoot_core::model::{Delta, ModelInfo, Sink};
use folkmoot_core::remote::{Caller, Errand, Remote};
use folkmoot_core::{
    Env, Error, Media, Message, Model, ModelError, ModelErrorKind, Reply, Request, Role, Secret,
    async_trait,
};
use folkmoot_tls::address::{Proxy, quoted};
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use serde_json::json;
use tokio::runtime::Handle;
use tokio::sync::OnceCell;
use tokio::task::JoinHandle;

use crate::connection::{self, Connection};
use crate::progress::{Progress, Standing};

/// What the ids of foreign agents start with.
pub const PROVIDER: &str = "a2a";

const ASK_AFTER_EVERY: Duration = Duration::from_millis(250);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);

/// An agent at an address, as the model `a2a/ADDRESS`. Nothing is sent before its first turn.
///
/// Its questions go to the run's approver, a cancelled turn cancels its task, and the turns of one
/// conversation share its context.
#[derive(Debug, Clone)]
#[must_use]
pub struct A2aAgent {
    info: ModelInfo,
    url: Url,
    proxy: Option<Proxy>,
    headers: HeaderMap,
    secrets: Vec<Secret>,
    task_dir: Option<PathBuf>,
    cancellations: Cancellations,
    connection: Arc<OnceCell<Connection>>,
}

/// The requests to cancel a task that are still on their way. A clone is the same list.
#[derive(Debug, Clone, Default)]
pub struct Cancellations(Arc<Mutex<Vec<JoinHandle<()>>>>);

impl Cancellations {
    /// Waits for them, which takes at most three seconds. Do so before the process exits.
    pub async fn settle(&self) {
        let requests = std::mem::take(&mut *self.0.lock());
        for request in requests {
            let _ = request.await;
        }
    }
}

impl A2aAgent {
    /// The agent whose card is at `.well-known/agent-card.json` under `address`, or at `address` itself
    /// if that ends in `.json`. `env` may name a proxy.
    ///
    /// # Errors
    /// When that is no HTTP address, or holds a password.
    pub fn new(address: &str, env: &Env) -> Result<Self, ModelError> {
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "http" | "https")
                && url.username().is_empty()
                && url.password().is_none()
        };
        let url = Url::parse(address).ok().filter(is_plain).ok_or_else(|| {
            ModelError::setup(format!(
                "{} is not an agent's address; write one such as https://agents.example/travel, and put any password in a header",
                quoted(address)
            ))
        })?;
        Ok(Self {
            info: ModelInfo::new(format!("{PROVIDER}/{address}")).meters_own_cost(true),
            proxy: Proxy::choose(None, env, &url).map_err(ModelError::setup)?,
            url,
            headers: HeaderMap::new(),
            secrets: Vec::new(),
            task_dir: None,
            cancellations: Cancellations::default(),
            connection: Arc::default(),
        })
    }

    /// Sends this header with every request, and to no other host.
    ///
    /// # Errors
    /// When its name or its value cannot be a header's.
    pub fn secret_header(mut self, name: &str, value: Secret) -> Result<Self, ModelError> {
        let header =
            HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.expose()).ok());
        let (name, mut header) = header.ok_or_else(|| {
            ModelError::setup("a header is malformed; write a name such as `Authorization`, and a value of one line")
        })?;
        header.set_sensitive(true);
        self.headers.insert(name, header);
        self.secrets.push(value);
        Ok(self)
    }

    /// Notes the ids of open tasks in this folder, so that a resumed run goes on with its task and does
    /// not start another.
    pub fn task_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { task_dir: Some(dir.into()), ..self }
    }

    /// Sets where it keeps its requests to cancel, so that they can be waited for.
    pub fn cancellations(self, cancellations: Cancellations) -> Self {
        Self { cancellations, ..self }
    }

    fn failure(&self, problem: String) -> Error {
        let problem = format!("the agent at {}: {problem}", self.url);
        ModelError::new(ModelErrorKind::Other, Secret::redact_all(problem, &self.secrets)).into()
    }

    /// The agent keeps a conversation that it has had, and is told of any other.
    fn opening(&self, request: &Request<'_>) -> (Option<String>, Vec<Part>) {
        let context_of = |(at, message): (usize, &Message)| {
            Some((message.verbatim_for(&self.info.id)?.as_str()?.to_owned(), at + 1))
        };
        let (context, known) =
            request.messages.iter().enumerate().rev().find_map(context_of).unzip();
        let news = &request.messages[known.unwrap_or(0)..];
        let said = |message: &Message| match message.role() {
            Role::Assistant => format!("You said:\n{}", message.text()),
            _ => message.text().into_owned(),
        };
        let system =
            Some(request.system.to_owned()).filter(|it| context.is_none() && !it.is_empty());
        let text = system.into_iter().chain(news.iter().map(said)).collect::<Vec<_>>().join("\n\n");
        let file = |media: &Media| {
            Some(
                Part::raw(media.bytes()?)
                    .with_filename(media.name())
                    .with_media_type(media.media_type()),
            )
        };
        let files = news.iter().flat_map(Message::media).filter_map(file);
        (context, [Part::text(text)].into_iter().chain(files).collect())
    }
}

#[async_trait]
impl Model for A2aAgent {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }

    fn media_tokens(&self, _: &Media) -> Result<u64, String> {
        Ok(0)
    }

    async fn generate(&self, _: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        let id = &self.info.id;
        Err(ModelError::setup(format!("`{id}` is an agent; make it the only model of an agent")))
    }
}

#[async_trait]
impl Remote for A2aAgent {
    fn is_foreign(&self) -> bool {
        true
    }

    async fn run(&self, errand: &Errand<'_>, caller: &dyn Caller) -> Result<Reply, Error> {
        let failed = |problem| self.failure(problem);
        if !errand.request.tools.is_empty() {
            return Err(Error::Invalid(format!(
                "`{}` is a foreign agent, which has its own tools; give it none here",
                errand.request.agent
            )));
        }
        let open = || Connection::open(&self.url, &self.headers, self.proxy.as_ref());
        let mut task = OpenTask {
            connection: self.connection.get_or_try_init(open).await.map_err(failed)?,
            cancellations: &self.cancellations,
            note: self.task_dir.as_ref().map(|dir| dir.join(errand.key)),
            caller,
            progress: Progress::default(),
            shown: String::new(),
            is_left_open: false,
        };
        if !task.take_up().await {
            let (context, parts) = self.opening(&errand.request);
            task.progress.context_id = context;
            task.send(parts).await.map_err(failed)?;
        }
        loop {
            match task.progress.standing() {
                Standing::Working => {
                    tokio::time::sleep(ASK_AFTER_EVERY).await;
                    task.ask_after().await.map_err(failed)?;
                }
                Standing::Asks { id, text } => {
                    let question = Question::new(
                        id.clone(),
                        errand.request.agent.to_owned(),
                        text,
                        false,
                        None,
                    );
                    let response = caller.ask(&question).await;
                    task.is_left_open = matches!(response, Err(Error::Waiting(_)));
                    let text = match response? {
                        Response::Text(text) => text,
                        Response::Deny(reason) => format!("The user gives no answer. {reason}"),
                        _ => "Yes.".to_owned(),
                    };
                    task.progress.answered = Some(id);
                    task.send(vec![Part::text(text)]).await.map_err(failed)?;
                }
                Standing::Answered(text) => {
                    task.show(&text);
                    let message = Message::assistant(Secret::redact_all(text, &self.secrets));
                    let context = json!(task.progress.context_id);
                    return Ok(Reply::new(message.with_verbatim(&self.info.id, context)));
                }
                Standing::Failed(problem) => return Err(failed(problem)),
            }
        }
    }
}

/// A task of the foreign agent. Dropped before its end, it is cancelled.
struct OpenTask<'a> {
    connection: &'a Connection,
    cancellations: &'a Cancellations,
    /// The file with its id.
    note: Option<PathBuf>,
    caller: &'a dyn Caller,
    progress: Progress,
    shown: String,
    /// Whether it waits for a response that a resume will bring.
    is_left_open: bool,
}

impl OpenTask<'_> {
    /// Goes on with the task of an earlier try, if the agent still knows it.
    async fn take_up(&mut self) -> bool {
        let Some(note) = &self.note else { return false };
        self.progress.task_id = tokio::fs::read_to_string(note).await.ok();
        let is_known = self.ask_after().await.is_ok()
            && !matches!(self.progress.standing(), Standing::Failed(_));
        if !is_known {
            self.progress = Progress::default();
        }
        is_known
    }

    async fn send(&mut self, parts: Vec<Part>) -> connection::Result<()> {
        let mut message = a2a::Message::new(a2a::Role::User, parts);
        message.task_id.clone_from(&self.progress.task_id);
        message.context_id.clone_from(&self.progress.context_id);
        let connection = self.connection;
        if connection.can_stream {
            let mut events = connection.stream(json!({"message": message})).await?;
            while let Some(event) = events.next().await? {
                self.take(event).await;
                if self.progress.standing() != Standing::Working {
                    break;
                }
            }
            return Ok(());
        }
        // At once, so that there is an id to cancel.
        let params = json!({"message": message, "configuration": {"returnImmediately": true}});
        let event = match connection.call("SendMessage", params).await? {
            SendMessageResponse::Task(task) => StreamResponse::Task(task),
            SendMessageResponse::Message(message) => StreamResponse::Message(message),
        };
        self.take(event).await;
        Ok(())
    }

    async fn ask_after(&mut self) -> connection::Result<()> {
        let id = self
            .progress
            .task_id
            .as_ref()
            .ok_or("it ended its reply without a task or an answer")?;
        let task = self.connection.call("GetTask", json!({"id": id, "historyLength": 0})).await?;
        self.take(StreamResponse::Task(task)).await;
        Ok(())
    }

    async fn take(&mut self, event: StreamResponse) {
        let is_new = self.progress.task_id.is_none();
        self.progress.apply(event);
        self.show(&self.progress.text());
        if let (true, Some(note), Some(id)) = (is_new, &self.note, &self.progress.task_id) {
            // Without the note, a resume only starts the task anew.
            let _ = tokio::fs::create_dir_all(note.parent().unwrap_or(note)).await;
            let _ = tokio::fs::write(note, id).await;
        }
    }

    fn show(&mut self, text: &str) {
        if !text.starts_with(&self.shown) {
            self.caller.stream(Delta::Restart);
            self.shown.clear();
        }
        if let Some(new) = text.get(self.shown.len()..).filter(|new| !new.is_empty()) {
            self.caller.stream(Delta::Text(new));
            self.shown.push_str(new);
        }
    }
}

impl Drop for OpenTask<'_> {
    fn drop(&mut self) {
        let Some(id) = self.progress.task_id.take().filter(|_| !self.is_left_open) else { return };
        self.note.iter().for_each(|note| drop(std::fs::remove_file(note)));
        if let (false, Ok(runtime)) =
            (matches!(self.progress.standing(), Standing::Answered(_)), Handle::try_current())
        {
            let connection = self.connection.clone();
            let mut requests = self.cancellations.0.lock();
            requests.retain(|request| !request.is_finished());
            requests.push(runtime.spawn(async move {
                let cancel = connection.call::<serde_json::Value>("CancelTask", json!({"id": id}));
                let _ = tokio::time::timeout(CANCEL_TIMEOUT, cancel).await;
            }));
        }
    }
}
