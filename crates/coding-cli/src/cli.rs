//! A program with its settings.

use std::path::{self, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::model::{ModelInfo, Sink};
use folkmoot_core::{Env, Model, ModelError, Price, Provider, Reply, Request, Secret, async_trait};

use crate::{Access, Auth, Program, attempt};

const DEFAULT_MODEL: &str = "default";

/// A coding program as a [`Model`], and as the [`Provider`] of the models that it can use.
///
/// It keeps no conversation itself. Each reply carries a bookmark into the program's own record,
/// from which the next call resumes. Where that record is gone, has moved on, or lacks some turns,
/// the program is given what it has not seen as a transcript.
///
/// The program cannot call folkmoot tools, so a request that offers any is refused. A request's
/// temperature is not passed on, and its schema reaches the program through the prompt alone.
#[derive(Debug, Clone)]
pub struct CodingCli {
    pub(crate) program: Program,
    pub(crate) env: Env,
    pub(crate) explicit: Env,
    pub(crate) model: Option<String>,
    pub(crate) config_dir: Option<PathBuf>,
    pub(crate) auth: Auth,
    pub(crate) access: Access,
    pub(crate) workdir: PathBuf,
    pub(crate) executable: Option<PathBuf>,
    pub(crate) timeout: Duration,
    /// The address and the key of the meter that it goes through.
    pub(crate) meter: Option<(String, Secret)>,
    info: ModelInfo,
    has_own_id: bool,
}

impl CodingCli {
    /// How long a call may take unless [another time](Self::timeout) is set: half an hour.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30 * 60);

    /// `program`, read-only, in the current folder. It signs in with the key in
    /// [its usual variable](Program::key_variable) if `env` has that, and otherwise with its login.
    ///
    /// Of `env`, the program sees its own key and the variables that describe the system, such as
    /// paths, locale and proxies.
    pub fn new(program: Program, env: &Env) -> Self {
        let variable = program.key_variable();
        let mut info = ModelInfo::new(format!("{program}/{DEFAULT_MODEL}"));
        info.default_output_tokens = program.dialect().default_output_tokens;
        Self {
            program,
            env: env.clone(),
            explicit: Env::empty(),
            model: None,
            config_dir: None,
            auth: match env.get(variable) {
                Some(_) => Auth::ApiKey { variable: variable.to_owned() },
                None => Auth::OAuth,
            },
            access: Access::default(),
            workdir: PathBuf::new(),
            executable: None,
            timeout: Self::DEFAULT_TIMEOUT,
            meter: None,
            info: info.meters_own_cost(program.dialect().meters_own_cost),
            has_own_id: false,
        }
    }

    /// Sets the id in its [`ModelInfo`], which is otherwise `PROGRAM/MODEL`.
    #[must_use]
    pub fn id(mut self, id: impl Into<String>) -> Self {
        self.info.id = id.into();
        Self { has_own_id: true, ..self }
    }

    /// Sets the model, by any name that the program knows. `default` leaves it to the program.
    #[must_use]
    pub fn model(mut self, name: impl Into<String>) -> Self {
        let name = name.into();
        if !self.has_own_id {
            self.info.id = format!("{}/{name}", self.program);
        }
        Self { model: (name != DEFAULT_MODEL).then_some(name), ..self }
    }

    /// Sets the folder for the program's settings, login and conversations. It is created when it
    /// is needed. Without one the program uses the user's own.
    #[must_use]
    pub fn config_dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { config_dir: Some(anchored(dir.into())), ..self }
    }

    /// Sets how the program signs in.
    #[must_use]
    pub fn auth(self, auth: Auth) -> Self {
        Self { auth, ..self }
    }

    /// Sets what the program may do.
    #[must_use]
    pub fn access(self, access: Access) -> Self {
        Self { access, ..self }
    }

    /// Sets the folder that the program works in, for a request that names none.
    #[must_use]
    pub fn workdir(self, dir: impl Into<PathBuf>) -> Self {
        Self { workdir: dir.into(), ..self }
    }

    /// Sets the file to run, or another name to look up on `PATH`.
    #[must_use]
    pub fn executable(self, path: impl Into<PathBuf>) -> Self {
        let path = path.into();
        let is_name = path.components().count() <= 1;
        Self { executable: Some(if is_name { path } else { anchored(path) }), ..self }
    }

    /// Sets a variable that the program would not otherwise see.
    #[must_use]
    pub fn var(self, name: impl Into<String>, value: impl Into<String>) -> Self {
        Self { explicit: self.explicit.with(name, value), ..self }
    }

    /// Sets how long a call may take. After that the program and what it started are ended.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sets the price of the tokens that the program reports. `claude` reports its cost too, and
    /// is charged that.
    #[must_use]
    pub fn price(self, price: Price) -> Self {
        Self { info: self.info.price(price), ..self }
    }

    /// What it gives for `name` as a [`Provider`].
    #[doc(hidden)]
    pub fn named(&self, name: &str) -> Result<Self, ModelError> {
        let _ = self.command(None)?;
        if name == DEFAULT_MODEL {
            return Ok(self.clone());
        }
        let family = self.info.id.split('/').next().unwrap_or_default();
        Ok(self.clone().id(format!("{family}/{name}")).model(name))
    }
}

#[async_trait]
impl Model for CodingCli {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        attempt::make(self, request, sink).await
    }
}

impl Provider for CodingCli {
    /// `default` is the program as it is set up; any other name sets its model.
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(self.named(name)?))
    }

    fn secrets(&self) -> Vec<Secret> {
        let plain = self.env.without_keys(&[]);
        let others = self.other_login().into_iter().filter(|(name, _)| plain.get(name).is_none());
        self.key().into_iter().chain(others.map(|(_, value)| Secret::new(value))).collect()
    }
}

/// The program runs in another folder, where a relative path would mean something else.
pub(crate) fn anchored(path: PathBuf) -> PathBuf {
    path::absolute(&path).unwrap_or(path)
}
