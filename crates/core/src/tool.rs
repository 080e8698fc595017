//! What an agent can do besides talk.

mod quoting;
mod written;

use std::fmt;
use std::marker::PhantomData;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

#[doc(hidden)]
pub use self::quoting::requoted;
#[doc(hidden)]
pub use self::written::{calls_in, written_calls};
use crate::outside::Books;
use crate::{Media, Secret};

/// Something that a model can call. [`from_fn`] makes one from a typed async function.
#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// What the model is told, and how the runtime treats the tool. It is asked once for an agent
    /// and its clones, when the first of them joins a pool.
    fn spec(&self) -> ToolSpec;

    /// Runs the tool on a JSON object. An error or a panic becomes a result that the model sees.
    ///
    /// The future is dropped at a time-out or cancellation, and must then stop its work.
    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError>;
}

#[async_trait]
impl<T: Tool + ?Sized> Tool for Arc<T> {
    fn spec(&self) -> ToolSpec {
        (**self).spec()
    }

    async fn call(&self, arguments: Value, context: &ToolContext) -> Result<String, ToolError> {
        (**self).call(arguments, context).await
    }
}

/// Tools that may change while an agent has them, as those of an MCP server do.
#[async_trait]
pub trait Toolset: Send + Sync + 'static {
    /// Its tools, as the same `Arc` for as long as they stay the same. It must not block.
    fn tools(&self) -> Arc<[Arc<dyn Tool>]>;

    /// Brings [`tools`](Self::tools) up to date. It is called before each model call, so it must be
    /// quick when nothing has changed. Safe to cancel.
    async fn refresh(&self);
}

#[async_trait]
impl<T: Toolset + ?Sized> Toolset for Arc<T> {
    fn tools(&self) -> Arc<[Arc<dyn Tool>]> {
        (**self).tools()
    }

    async fn refresh(&self) {
        (**self).refresh().await;
    }
}

/// The description of a [`Tool`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolSpec {
    /// Its name. It is free text: a provider adapts it to what its API accepts.
    pub name: String,
    /// What it does and when to use it.
    pub description: String,
    /// The JSON Schema of its arguments, which are an object.
    pub parameters: Value,
    /// Whether running it twice does no harm. After a crash only such a tool is run again.
    #[serde(default)]
    pub safe_to_repeat: bool,
    /// Whether it changes nothing outside its run. Hooks are told so.
    #[serde(skip)]
    pub read_only: bool,
    /// How long a call may take.
    #[serde(skip, default = "default_timeout")]
    pub timeout: Duration,
    /// Whether folkmoot wrote its description, which a replay then does not compare.
    #[doc(hidden)]
    #[serde(skip)]
    pub is_built_in: bool,
    /// Whether it asks models itself, through [`ToolContext::books`].
    #[doc(hidden)]
    #[serde(skip)]
    pub is_metered: bool,
}

fn default_timeout() -> Duration {
    Duration::from_secs(300)
}

impl ToolSpec {
    /// A tool that is not safe to repeat, with a time-out of five minutes.
    pub fn new(name: impl Into<String>, description: impl Into<String>, parameters: Value) -> Self {
        Self {
            name: name.into(),
            description: description.into(),
            parameters,
            safe_to_repeat: false,
            read_only: false,
            timeout: default_timeout(),
            is_built_in: false,
            is_metered: false,
        }
    }

    /// Sets whether the tool is safe to repeat.
    #[must_use]
    pub fn safe_to_repeat(self, safe_to_repeat: bool) -> Self {
        Self { safe_to_repeat, ..self }
    }

    /// Sets whether the tool changes nothing outside its run.
    #[must_use]
    pub fn read_only(self, read_only: bool) -> Self {
        Self { read_only, ..self }
    }

    /// Sets the time-out.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Marks the tool as folkmoot's own.
    #[doc(hidden)]
    #[must_use]
    pub fn built_in(self) -> Self {
        Self { is_built_in: true, ..self }
    }
}

/// What a tool may know about its call.
#[derive(Debug, Clone, Default)]
pub struct ToolContext {
    agent: Arc<str>,
    secrets: Arc<[Secret]>,
    attached: Arc<Mutex<Vec<Media>>>,
    books: Option<Arc<dyn Books>>,
}

impl ToolContext {
    /// A call by `agent`.
    pub fn new(agent: impl Into<Arc<str>>) -> Self {
        Self { agent: agent.into(), ..Self::default() }
    }

    /// Sets the keys that the tool must not pass on.
    #[must_use]
    pub fn with_secrets(self, secrets: impl Into<Arc<[Secret]>>) -> Self {
        Self { secrets: secrets.into(), ..self }
    }

    /// Sets where a metered tool's own requests to models are held and recorded.
    #[doc(hidden)]
    #[must_use]
    pub fn with_books(self, books: Option<Arc<dyn Books>>) -> Self {
        Self { books, ..self }
    }

    /// See [`with_books`](Self::with_books).
    #[doc(hidden)]
    pub fn books(&self) -> Option<&Arc<dyn Books>> {
        self.books.as_ref()
    }

    /// The agent that calls.
    pub fn agent(&self) -> &str {
        &self.agent
    }

    /// The keys to give to [`Env::without_keys`](crate::Env::without_keys) before starting a
    /// process.
    pub fn secrets(&self) -> &[Secret] {
        &self.secrets
    }

    /// Adds an image or a PDF to the call's result. A model that cannot take it is told so in words.
    pub fn attach(&self, media: Media) {
        if let Ok(mut all) = self.attached.lock() {
            all.push(media);
        }
    }

    /// Takes what has been [attached](Self::attach).
    pub fn take_attached(&self) -> Vec<Media> {
        self.attached.lock().map(|mut all| std::mem::take(&mut *all)).unwrap_or_default()
    }
}

/// A tool's failure, in words that the model can act on. `?` makes one from any error.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError(String);

impl ToolError {
    /// A failure with this message.
    pub fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl<E: std::error::Error> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error.to_string())
    }
}

/// A tool from a typed async function. Its schema is derived from the argument's type, doc
/// comments included. A `String` is passed on as it is, and any other output as JSON.
///
/// ```
/// use folkmoot_core::{Tool, tool};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Sum {
///     /// The numbers to add.
///     terms: Vec<i64>,
/// }
///
/// let add = tool::from_fn("add", "Add numbers.", |sum: Sum| async move {
///     Ok(sum.terms.iter().sum::<i64>())
/// });
/// assert_eq!(add.spec().parameters["required"][0], "terms");
/// ```
pub fn from_fn<A, F, Fut, O>(
    name: impl Into<String>,
    description: impl Into<String>,
    function: F,
) -> FnTool<A, F>
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: Fn(A) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, ToolError>> + Send,
    O: Serialize,
{
    let spec = ToolSpec::new(name, description, Value::Null);
    FnTool { spec, function, arguments: PhantomData }
}

/// The argument type of a tool that takes none.
#[derive(Debug, Clone, Copy, Default, Deserialize, JsonSchema)]
#[schemars(description = "", extend("properties" = {}))]
#[non_exhaustive]
pub struct NoArguments {}

/// The tool that [`from_fn`] makes.
pub struct FnTool<A, F> {
    /// Without the schema, which is large and is asked for once.
    spec: ToolSpec,
    function: F,
    arguments: PhantomData<fn(A)>,
}

impl<A, F> FnTool<A, F> {
    /// Declares that running the tool twice does no harm.
    #[must_use]
    pub fn safe_to_repeat(mut self) -> Self {
        self.spec.safe_to_repeat = true;
        self
    }

    /// Declares that the tool changes nothing, which also makes it safe to repeat.
    #[must_use]
    pub fn read_only(mut self) -> Self {
        self.spec.read_only = true;
        self.safe_to_repeat()
    }

    /// Sets how long a call may take.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.spec.timeout = timeout;
        self
    }

    /// Marks the tool as folkmoot's own.
    #[doc(hidden)]
    #[must_use]
    pub fn built_in(mut self) -> Self {
        self.spec.is_built_in = true;
        self
    }
}

impl<A, F> fmt::Debug for FnTool<A, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("FnTool").field(&self.spec.name).finish()
    }
}

#[async_trait]
impl<A, F, Fut, O> Tool for FnTool<A, F>
where
    A: DeserializeOwned + JsonSchema + Send + 'static,
    F: Fn(A) -> Fut + Send + Sync + 'static,
    Fut: Future<Output = Result<O, ToolError>> + Send,
    O: Serialize,
{
    fn spec(&self) -> ToolSpec {
        ToolSpec { parameters: schema_of::<A>(), ..self.spec.clone() }
    }

    async fn call(&self, arguments: Value, _: &ToolContext) -> Result<String, ToolError> {
        let arguments = parse_arguments(arguments)?;
        Ok(match serde_json::to_value((self.function)(arguments).await?)? {
            Value::String(text) => text,
            other => other.to_string(),
        })
    }
}

/// `arguments` as an `A`, or an error that names the argument at fault.
#[doc(hidden)]
pub fn parse_arguments<A: DeserializeOwned>(arguments: Value) -> Result<A, ToolError> {
    serde_path_to_error::deserialize(arguments)
        .map_err(|error| ToolError(format!("The arguments do not fit the schema: {error}.")))
}

/// The schema of `T` with as few references and labels as it allows: models read that best.
#[doc(hidden)]
pub fn schema_of<T: JsonSchema>() -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    schema.to_value()
}
