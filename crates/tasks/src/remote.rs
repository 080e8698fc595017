//! A worker's profile as a model.

use std::convert::Infallible;
use std::sync::Arc;

use folkmoot_core::model::{ModelInfo, Sink};
use folkmoot_core::remote::{Caller, Errand, Remote, model_of};
use folkmoot_core::{
    Error, Media, Message, Model, ModelError, Provider, Reply, Request, Result, Role, async_trait,
};
use xxhash_rust::xxh3::xxh3_64;

use crate::hub::Follower;
use crate::journal::Cursor;
use crate::limits::{MAX_CHAIN, check_name};
use crate::{Briefing, Hub, NewTask, Task, TaskError, TaskStatus, folders};

/// The [`Provider`] of the models `remote/PROFILE`. A call is a task for that profile's workers,
/// whose records join the caller's trace.
#[derive(Debug, Clone)]
pub struct RemoteProvider {
    hub: Hub,
    scope: Option<String>,
    chain: Vec<String>,
}

struct RemoteModel {
    provider: RemoteProvider,
    profile: String,
    info: ModelInfo,
}

impl Hub {
    /// The provider of this hub's agents.
    pub fn remote(&self) -> RemoteProvider {
        RemoteProvider { hub: self.clone(), scope: None, chain: Vec::new() }
    }
}

impl RemoteProvider {
    /// Names the channel and store that the workers share with the caller.
    #[must_use]
    pub fn scope(self, scope: impl Into<String>) -> Self {
        Self { scope: Some(scope.into()), ..self }
    }

    /// Sets the profiles that are waiting for these calls, outermost first. A worker passes
    /// [`Task::chain`], so that agents cannot hand work round in a circle.
    #[must_use]
    pub fn chain(self, chain: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { chain: chain.into_iter().map(Into::into).collect(), ..self }
    }
}

impl Provider for RemoteProvider {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        check_name("the remote agent's name", name)
            .map_err(|error| ModelError::setup(error.to_string()))?;
        let info = ModelInfo::new(model_of(name)).meters_own_cost(true);
        Ok(Arc::new(RemoteModel { provider: self.clone(), profile: name.to_owned(), info }))
    }
}

#[async_trait]
impl Model for RemoteModel {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    fn remote(&self) -> Option<&dyn Remote> {
        Some(self)
    }

    /// The worker takes its own holds, and refuses what its model does not take.
    fn media_tokens(&self, _: &Media) -> Result<u64, String> {
        Ok(0)
    }

    async fn generate(&self, _: &Request<'_>, _: Sink<'_>) -> Result<Reply, ModelError> {
        let id = &self.info.id;
        Err(ModelError::setup(format!("`{id}` is an agent; make it the only model of an agent")))
    }
}

#[async_trait]
impl Remote for RemoteModel {
    async fn run(&self, errand: &Errand<'_>, caller: &dyn Caller) -> Result<Reply> {
        let hub = &self.provider.hub;
        let journal = format!("{:016x}", xxh3_64(errand.key.as_bytes()));
        let task = self.task(errand)?.journal(&journal);
        hub.require_agent(&self.profile).await?;
        let id = self.live_id(&journal).await?;

        let cancel = hub.shared.cancellations.on_drop({
            let (hub, id) = (hub.clone(), id.clone());
            async move { hub.cancel(&id).await.map(drop) }
        });
        let task = hub.delegate(task.id(id)).await?;
        let ended = attend(hub, &task, caller).await;
        if matches!(ended, Ok(_) | Err(Error::Waiting(_))) {
            cancel.disarm();
        }
        self.reply(&ended?)
    }
}

impl RemoteModel {
    fn task(&self, errand: &Errand<'_>) -> Result<NewTask> {
        let Self { provider: RemoteProvider { scope, chain, .. }, profile, .. } = self;
        let request = &errand.request;
        if !request.tools.is_empty() {
            return Err(Error::Invalid(format!(
                "`{}` has tools, but a remote agent uses those of its profile; \
                 give them to the profile `{profile}` on the worker's machine",
                request.agent
            )));
        }
        if request.body.is_some() {
            return Err(Error::Invalid(format!(
                "`{}` has a `body`, but only its worker knows its provider; \
                 give that to the profile `{profile}` on the worker's machine",
                request.agent
            )));
        }
        self.check_chain()?;
        let turn = request.messages.split_last().filter(|(last, _)| last.role() == Role::User);
        let Some((last, history)) = turn else {
            return Err(Error::Invalid(format!(
                "a request to `{profile}` must end with a user's message"
            )));
        };
        let briefing = Briefing {
            agent: Some(request.agent.to_owned()).filter(|agent| !agent.is_empty()),
            system: request.system.to_owned(),
            history: history.to_vec(),
            max_output_tokens: Some(request.max_output_tokens),
            temperature: request.sampling_temperature(),
            chain: chain.clone(),
            data: errand.data.clone(),
            attachments: last.media().cloned().collect(),
            reasoning: request.reasoning,
        };
        // Not the member's name, which may well be its profile's.
        let sender = chain.last().cloned().unwrap_or_else(|| format!("run {}", errand.run_id));
        let mut task = NewTask::new(sender, profile, last.text()).caps(errand.caps);
        if let Some(budget) = errand.shared_budget {
            task = task.budget(budget);
        }
        if let Some(scope) = scope {
            task = task.scope(scope);
        }
        Ok(task.briefing(briefing))
    }

    fn check_chain(&self) -> Result<()> {
        let Self { provider: RemoteProvider { chain, .. }, profile, .. } = self;
        let problem = if chain.contains(profile) {
            format!("would come back to `{profile}`, which is waiting for it")
        } else if chain.len() >= MAX_CHAIN {
            format!("would pass the limit of {MAX_CHAIN} remote agents")
        } else {
            return Ok(());
        };
        Err(Error::Runaway(format!(
            "the chain of delegation {} → {profile} {problem}; have one of them do the work itself",
            chain.join(" → ")
        )))
    }

    /// The id of the errand's task that is open or completed, or else the next unused one.
    async fn live_id(&self, first: &str) -> Result<String, TaskError> {
        let hub = &self.provider.hub;
        hub.shared.cancellations.settle().await;
        let (mut id, mut tries) = (first.to_owned(), 1_u64);
        while let Some(state) = hub.state(&id).await?
            && matches!(state.status(), TaskStatus::Cancelled | TaskStatus::Failed)
        {
            tries += 1;
            id = format!("{first}.{tries}");
        }
        Ok(id)
    }

    fn reply(&self, task: &Task) -> Result<Reply> {
        match (task.output(), task.error()) {
            (Some(output), _) => Ok(Reply::new(Message::assistant(output))
                .finish(task.finish())
                .usage(task.spend().usage)
                .cost(task.spend().cost())),
            (_, Some(Error::Invalid(problem))) => Err(Error::Model(ModelError::setup(format!(
                "the worker of `{}` is not set up for this task: {problem}",
                self.profile
            )))),
            (_, Some(error)) => Err(error.clone()),
            (None, None) => Err(Error::Cancelled),
        }
    }
}

/// Passes on the task's records and questions until it has ended.
async fn attend(hub: &Hub, task: &Task, caller: &dyn Caller) -> Result<Task> {
    let key = task.order.journal_key();
    let follower = Follower::new(hub, Arc::clone(&task.order));
    let batches = hub.listen(&folders::journal(key), None);
    let mut cursor = Cursor::new(hub, key);
    loop {
        let pass_on_records = async {
            loop {
                cursor.read(|record| caller.record(record)).await?;
                batches.changed().await;
            }
        };
        let (task, question) = tokio::select! {
            next = follower.next() => next?,
            Err::<Infallible, TaskError>(error) = pass_on_records => return Err(error.into()),
        };
        // A worker stores all its records before its result.
        cursor.read(|record| caller.record(record)).await?;
        let Some(question) = question else { return Ok(task) };
        tokio::select! {
            response = caller.ask(&question) => follower.respond(&question, response?).await?,
            question_closed = follower.question_closed(&task) => question_closed?,
        }
    }
}
