//! Trying a model for real, under a small cap.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use folkmoot_core::model::Delta;
use folkmoot_core::text::excerpt;
use folkmoot_core::{Budget, Error, Message, Money, Observer, Record, Result, Spend, tool};
use folkmoot_runtime::{Agent, Pool, Session};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::app::{AppError, Config, UsageReport};

const MAX_TOKENS: u64 = 60_000;
const MAX_COST: Money = Money::from_nanos(50_000_000);
/// Room for a model that reasons unasked.
const MAX_OUTPUT_TOKENS: u64 = 1_024;
/// What the tool gives, which no model would guess.
const CODE: &str = "7391";

/// A trial of one model that has spent nothing yet. [`Config::trial`] makes one.
#[derive(Debug)]
#[must_use = "nothing happens until it is run"]
pub struct Trial {
    model: String,
    pool: Pool,
    pieces: Arc<Pieces>,
}

/// What a [`Trial`] found.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TrialReport {
    /// The model, as `provider/model`.
    pub model: String,
    /// The run that recorded it.
    pub run_id: String,
    /// Each thing that was tried, in order.
    pub checks: Vec<Check>,
    /// What it cost.
    pub usage: UsageReport,
}

/// One thing that a [`Trial`] tried.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// `text`, `streaming`, `tool`, `typed answer`, `image` or `usage`.
    pub name: &'static str,
    /// How it went.
    pub state: CheckState,
    /// What was seen.
    pub detail: String,
}

/// How a [`Check`] went.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CheckState {
    /// It works.
    Works,
    /// The provider or the model does not offer it.
    Missing,
    /// The exchange worked, but the model's answer was wrong.
    WrongAnswer,
    /// The exchange failed.
    Fails,
    /// It was left out, after a failure or for the cap.
    NotTried,
}

type Seen = (CheckState, String);

#[derive(Debug, Default)]
struct Pieces(AtomicUsize);

impl Observer for Pieces {
    fn record(&self, _: &Record) {}

    fn delta(&self, _: &str, delta: Delta<'_>) {
        self.0.fetch_add(usize::from(matches!(delta, Delta::Text(_))), Ordering::Relaxed);
    }
}

#[derive(Deserialize, JsonSchema)]
struct Door {
    /// The name of the door.
    #[expect(dead_code, reason = "it only gives the tool an argument")]
    door: String,
}

#[derive(Deserialize, JsonSchema)]
struct Capital {
    city: String,
}

impl Config {
    /// Sets up a trial of `model`, or of the default one. Its cap is 60,000 tokens and, if the model
    /// has a price, `max_cost` or else five cents.
    ///
    /// # Errors
    /// When the model is not set up.
    pub fn trial(&self, model: Option<&str>, max_cost: Option<Money>) -> Result<Trial, AppError> {
        let model = model.map_or_else(|| self.default_model(), str::to_owned);
        let runtime = self.runtime().build();
        let has_price = runtime.model(&model)?.info().price.is_some();
        let budget =
            Budget::tokens(MAX_TOKENS).with_cost(max_cost.or(has_price.then_some(MAX_COST)));
        let pieces = Arc::<Pieces>::default();
        let pool = runtime.collaborate().name("doctor").model(&model).budget(budget);
        Ok(Trial { model, pool: pool.observer(pieces.clone()).open()?, pieces })
    }
}

impl Trial {
    /// The model, as `provider/model`.
    pub fn model(&self) -> &str {
        &self.model
    }

    /// The most that it can spend.
    pub fn budget(&self) -> Budget {
        self.pool.account().budget()
    }

    /// Tries text, streaming, a tool, a typed answer, an image and the usage figures. Cancelling it
    /// is like dropping a pool.
    pub async fn run(self) -> Result<TrialReport, AppError> {
        let text = seen(self.text().await);
        let mut found = vec![text.clone()];
        if matches!(text.0, CheckState::Works | CheckState::WrongAnswer) {
            found.push(match self.pieces.0.load(Ordering::Relaxed) {
                pieces @ 2.. => (CheckState::Works, format!("the text came in {pieces} pieces")),
                _ => (CheckState::Missing, "the text came in one piece".to_owned()),
            });
            found.extend([self.tool().await, self.typed().await, self.image().await].map(seen));
            found.push(usage(self.pool.spent()));
        }
        let rest = std::iter::repeat((CheckState::NotTried, String::new()));
        let names = ["text", "streaming", "tool", "typed answer", "image", "usage"];
        let check = |(name, (state, detail))| Check { name, state, detail };
        let report = TrialReport {
            model: self.model,
            run_id: self.pool.run_id().to_owned(),
            checks: names.into_iter().zip(found.into_iter().chain(rest)).map(check).collect(),
            usage: self.pool.spent().into(),
        };
        self.pool.close().await?;
        Ok(report)
    }

    fn add(&self, agent: Agent) -> Result<Session> {
        self.pool.add(agent.max_output_tokens(MAX_OUTPUT_TOKENS).retries(1).max_steps(3))
    }

    async fn text(&self) -> Result<Seen> {
        let answer = self.add(Agent::new("text"))?.send("Name the seven days of the week.").await?;
        Ok(expect("monday", answer.text()))
    }

    async fn tool(&self) -> Result<Seen> {
        let calls = Arc::<AtomicUsize>::default();
        let counted = calls.clone();
        let code = tool::from_fn("door_code", "Get the code of a door.", move |_: Door| {
            counted.fetch_add(1, Ordering::Relaxed);
            async { Ok(CODE) }
        });
        let session = self.add(Agent::new("tool").tool(code.read_only()))?;
        let answer =
            session.send("Use the tool to get the code of the front door. What is it?").await?;
        Ok(match calls.load(Ordering::Relaxed) {
            0 => {
                (CheckState::WrongAnswer, format!("it called no tool, and {}", said(answer.text())))
            }
            _ => expect(CODE, answer.text()),
        })
    }

    async fn typed(&self) -> Result<Seen> {
        let session = self.add(Agent::new("typed answer"))?;
        let Capital { city } = session.extract("What is the capital of France?").await?;
        Ok(expect("paris", &city))
    }

    async fn image(&self) -> Result<Seen> {
        let image = [folkmoot_media::read("square.png", include_bytes!("green.png"))?];
        let session = self.add(Agent::new("image"))?;
        let question = Message::user("What colour is this image? Answer in one word.");
        let answer = session.send(question.with_media(image.clone())).await;
        // After a refusal the model is known to take none.
        if session.check_attachments(&image).is_err() {
            return Ok((CheckState::Missing, "the model takes no images".to_owned()));
        }
        Ok(expect("green", answer?.text()))
    }
}

fn seen(result: Result<Seen>) -> Seen {
    result.unwrap_or_else(|error| {
        let state = match error {
            Error::Budget(_) => CheckState::NotTried,
            Error::Malformed(_) | Error::Runaway(_) => CheckState::WrongAnswer,
            _ => CheckState::Fails,
        };
        (state, error.to_string())
    })
}

fn expect(word: &str, answer: &str) -> Seen {
    match answer.to_lowercase().contains(word) {
        true => (CheckState::Works, format!("it {}", said(answer))),
        false => {
            (CheckState::WrongAnswer, format!("`{word}` was expected, and it {}", said(answer)))
        }
    }
}

fn said(answer: &str) -> String {
    format!("said \"{}\"", excerpt(answer.trim(), 60))
}

fn usage(spent: Spend) -> Seen {
    if spent.overruns > 0 {
        (CheckState::Fails, "a call was billed past its hold, so a cap may not hold".to_owned())
    } else if spent.is_estimated() {
        (CheckState::Missing, "a call reported none, and was charged an estimate".to_owned())
    } else {
        (CheckState::Works, "each call reported its tokens, within its hold".to_owned())
    }
}
