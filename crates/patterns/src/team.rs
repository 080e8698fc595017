//! A team: members, a pattern, and guards.

mod ask;
mod calls;
mod cascade;
mod check;
mod debate;
mod handoff;
mod items;
mod judge;
mod parallel;
mod reserve;
mod roundtable;
mod router;
mod run;
mod samples;
mod seating;
mod sequential;
mod synthesis;
mod vote;

use std::fmt;
use std::sync::Arc;

use folkmoot_core::{Media, Message, Result, Status};
use folkmoot_runtime::{Agent, Pool};
use futures::future::BoxFuture;
use parking_lot::Mutex;

pub use self::calls::MostCalls;
pub use self::check::TeamFault;
use self::run::{Request, Surroundings, TeamRun};
use crate::prompts::Wording;
use crate::{Member, MemberRole, Report, Thread, transcript};

/// How a [`Team`] works.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pattern {
    /// Members run in order, each with the request and the output before.
    Sequential,
    /// A router picks one specialist, and only that one runs.
    Router,
    /// All participants run at once; a synthesizer, if any, makes one answer of theirs.
    Parallel,
    /// Participants answer at once, for some rounds, each seeing the others' last answers; a
    /// synthesizer, if any, gives the verdict.
    Debate,
    /// 2 to 10 participants speak in turn, for some rounds; a synthesizer, or else the last of
    /// them, sums up and gives a consensus score. See [`Roundtable`](crate::Roundtable).
    Roundtable,
    /// Participants answer independently, each for its [samples](Member::samples), and the commonest
    /// answer wins. A tie goes to a synthesizer, or else to the earliest.
    Vote,
    /// Participants are tried in order until an answer is [accepted](Member::accept). The last one's
    /// is taken as it is.
    Cascade,
}

impl Pattern {
    /// Every pattern.
    pub const ALL: &[Self] = &[
        Self::Sequential,
        Self::Router,
        Self::Parallel,
        Self::Debate,
        Self::Roundtable,
        Self::Vote,
        Self::Cascade,
    ];
}

impl fmt::Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sequential => "sequential",
            Self::Router => "router",
            Self::Parallel => "parallel",
            Self::Debate => "debate",
            Self::Roundtable => "roundtable",
            Self::Vote => "vote",
            Self::Cascade => "cascade",
        })
    }
}

/// Members, and the pattern in which they work.
#[derive(Debug, Clone)]
#[must_use]
pub struct Team {
    pattern: Pattern,
    members: Vec<Member>,
    subagents: Vec<Agent>,
    rounds: u32,
    pass_full_context: bool,
    context_char_budget: usize,
    default_specialist: Option<String>,
    classifier_prompt: Option<String>,
    max_tokens: Option<u64>,
    max_members: usize,
    wording: Wording,
    answer_key: Option<AnswerKey>,
}

#[derive(Clone)]
struct AnswerKey(Arc<FindKey>);

type FindKey = dyn Fn(&str) -> Option<String> + Send + Sync;

impl fmt::Debug for AnswerKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("AnswerKey")
    }
}

impl Team {
    /// The token cap of a team whose pool has none.
    pub const DEFAULT_MAX_TOKENS: u64 = 300_000;
    /// The most rounds of a debate.
    pub const MAX_ROUNDS: u32 = 5;
    /// The most samples of one member.
    pub const MAX_SAMPLES: u32 = 100;
    /// The most items of a [list](Member::for_each).
    pub const MAX_ITEMS: usize = 100_000;

    /// A team with no members yet.
    pub fn new(pattern: Pattern) -> Self {
        Self {
            pattern,
            members: Vec::new(),
            subagents: Vec::new(),
            rounds: 2,
            pass_full_context: false,
            context_char_budget: 100_000,
            default_specialist: None,
            classifier_prompt: None,
            max_tokens: None,
            max_members: 12,
            wording: Wording::default(),
            answer_key: None,
        }
    }

    /// Adds a member. Their order is that of a sequence, and of joined answers.
    pub fn member(mut self, member: impl Into<Member>) -> Self {
        self.members.push(member.into());
        self
    }

    /// Adds an agent that is no member, and runs only when a member calls it
    /// [by name](Agent::subagent_named) or delegates to it.
    pub fn subagent(mut self, agent: Agent) -> Self {
        self.subagents.push(agent);
        self
    }

    /// Sets the rounds: 1 to 5 of a debate, 1 to 50 of a roundtable. The default is 2.
    pub fn rounds(self, rounds: u32) -> Self {
        Self { rounds, ..self }
    }

    /// Gives each member of a sequence all outputs so far, and not only the last.
    pub fn pass_full_context(self, pass_full_context: bool) -> Self {
        Self { pass_full_context, ..self }
    }

    /// Sets how many characters of those outputs are passed on. The oldest are cut first. The
    /// default is 100,000.
    pub fn context_char_budget(self, context_char_budget: usize) -> Self {
        Self { context_char_budget, ..self }
    }

    /// Names the specialist who runs when the router names none.
    pub fn default_specialist(self, name: impl Into<String>) -> Self {
        Self { default_specialist: Some(name.into()), ..self }
    }

    /// Guides the router with this text, which comes before the list of specialists.
    pub fn classifier_prompt(self, prompt: impl Into<String>) -> Self {
        Self { classifier_prompt: Some(prompt.into()), ..self }
    }

    /// Replaces the built-in [prompt](crate::Prompt) called `name`.
    pub fn prompt(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.wording.texts.insert(name.into(), text.into());
        self
    }

    /// Gives `{{name}}` a value in its [prompts](Self::prompt).
    pub fn var(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.wording.vars.insert(name.into(), value.into());
        self
    }

    /// Sets what of an answer's text a vote or a cascade compares. Where it gives nothing, answers
    /// are compared as typed data, or else as text. Letter case and outer space never count in text.
    pub fn answer_key(self, key: impl Fn(&str) -> Option<String> + Send + Sync + 'static) -> Self {
        Self { answer_key: Some(AnswerKey(Arc::new(key))), ..self }
    }

    /// Caps the team's tokens, within its pool's budget; 0 adds no cap. The default is 300,000 if
    /// the pool has no token cap.
    pub fn max_tokens(self, max_tokens: u64) -> Self {
        Self { max_tokens: Some(max_tokens), ..self }
    }

    /// Sets how many members the team may have. The default is 12.
    pub fn max_members(self, max_members: usize) -> Self {
        Self { max_members, ..self }
    }

    /// Its pattern.
    pub fn pattern(&self) -> Pattern {
        self.pattern
    }

    /// Its members.
    pub fn members(&self) -> &[Member] {
        &self.members
    }

    /// Adds the members to `pool` and runs them on `request`. A member's failure, the budget's end
    /// and a cancellation are in the report, with the partial result.
    ///
    /// Safe to cancel, though [`Pool::cancel`] also gives the partial result.
    ///
    /// # Errors
    /// When the team is not valid, or a member cannot be added. Nothing has been spent then.
    pub async fn run(&self, pool: &Pool, request: &str) -> Result<Report> {
        self.start(pool, &Message::user(request), None, false).await
    }

    /// The same for a request with images or PDFs. Each member is given them with its first turn.
    ///
    /// # Errors
    /// Also when a member's model does not take one of them.
    pub async fn run_with(&self, pool: &Pool, request: impl Into<Message>) -> Result<Report> {
        self.start(pool, &request.into(), None, false).await
    }

    /// The same for the next message of `thread`, which changes only if the run completes. To replay,
    /// resume or fork the run, give it the thread as it was before.
    pub async fn run_in(
        &self,
        pool: &Pool,
        thread: &mut Thread,
        request: impl Into<Message>,
    ) -> Result<Report> {
        thread.check_version()?;
        let changed = Mutex::new(thread.clone());
        let report = self.start(pool, &request.into(), Some(&changed), false).await?;
        if report.status == Status::Completed {
            *thread = changed.into_inner();
        }
        Ok(report)
    }

    fn start<'a>(
        &'a self,
        pool: &'a Pool,
        message: &'a Message,
        thread: Option<&'a Mutex<Thread>>,
        is_subagent: bool,
    ) -> BoxFuture<'a, Result<Report>> {
        Box::pin(async move {
            self.validate()?;
            let (mut text, steps) = (message.text(), Mutex::default());
            let key = (*text).into();
            // A lone agent hears no other speaker, and so gets the request to the letter.
            if !matches!(&self.members[..], [only] if only.agent().is_some()) {
                text = transcript::inert(&text).into();
            }
            let request =
                Request { text, key, attachments: &message.media().cloned().collect::<Vec<_>>() };
            let around = Surroundings {
                steps: &steps,
                thread,
                prefix: String::new(),
                accounts: Vec::new(),
                is_subagent,
            };
            let report = self.play(pool, request, around).await?;
            Ok(Report { steps: steps.into_inner(), ..report })
        })
    }

    fn play<'a>(
        &'a self,
        pool: &'a Pool,
        request: Request<'a>,
        around: Surroundings<'a>,
    ) -> BoxFuture<'a, Result<Report>> {
        Box::pin(async move {
            let run = TeamRun::new(self, pool, request, around)?;
            let output = match self.pattern {
                Pattern::Sequential => sequential::run(&run).await,
                Pattern::Router => router::run(&run).await,
                Pattern::Parallel => parallel::run(&run).await,
                Pattern::Debate => debate::run(&run).await,
                Pattern::Roundtable => roundtable::run(&run).await,
                Pattern::Vote => vote::run(&run).await,
                Pattern::Cascade => cascade::run(&run).await,
            };
            Ok(run.finish(output).await)
        })
    }

    /// Checks all that [`run`](Self::run) checks before it spends, by adding the members to `pool`.
    pub fn check(&self, pool: &Pool) -> Result<()> {
        self.check_with(pool, &[])
    }

    /// The same for a request with these images or PDFs.
    pub fn check_with(&self, pool: &Pool, attachments: &[Media]) -> Result<()> {
        self.validate()?;
        let request = Request { text: "".into(), key: ().into(), attachments };
        let around = Surroundings {
            steps: &Mutex::default(),
            thread: None,
            prefix: String::new(),
            accounts: Vec::new(),
            is_subagent: false,
        };
        TeamRun::new(self, pool, request, around).map(drop)
    }

    /// The members that the pattern asks of its own accord.
    fn line_up(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.role != MemberRole::Standby)
    }

    fn with_role(&self, role: MemberRole) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.role == role)
    }
}
