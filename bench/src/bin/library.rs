//! folkmoot as a library, with its journal in a file and caps on tokens and dollars.
//! Every conversation is an agent of its own in one pool, which keeps its history to the end.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use folkmoot::http::{Api, HttpProvider};
use folkmoot::patterns::{Pattern, Team};
use folkmoot::shared::Draft;
use folkmoot::trace::TraceDir;
use folkmoot::{Agent, Budget, Money, Pool, Price, Runtime, Secret, StreamEvent, tool};
use folkmoot_bench::{
    Job, KEY, MODEL, Meter, QUESTION, SYSTEM, Side, TOOL, TOOL_DESCRIPTION, Terms, Work,
};
use futures::TryStreamExt;

struct Folkmoot {
    pool: Pool,
    /// The one definition of which all agents are copies, as the peers have one.
    clerk: Agent,
    job: Job,
}

fn clerk(job: &Job) -> Agent {
    let agent = Agent::new("clerk").system(SYSTEM);
    if !job.tool {
        return agent;
    }
    let add = tool::from_fn(TOOL, TOOL_DESCRIPTION, |Terms { a, b }| async move { Ok(a + b) });
    agent.tool(add.safe_to_repeat())
}

impl Folkmoot {
    fn open(job: &Job) -> Result<Self> {
        let provider = HttpProvider::builder("bench", Api::OpenAiChat, &job.url)
            .api_key(Secret::new(KEY))
            .price(Price::new(Money::from_usd(1.0)?, Money::from_usd(2.0)?))
            .context_window(1_000_000)
            .stream(job.stream)
            .build()?;
        let runtime = Runtime::builder()
            .provider("bench", provider)
            .default_model(format!("bench/{MODEL}"))
            .recorder(TraceDir::new("traces"))
            .build();
        let budget = Budget::usd(10_000.0).with_tokens(10_000_000_000);
        let pool = runtime.collaborate().budget(budget).open()?;
        Ok(Self { pool, clerk: clerk(job), job: job.clone() })
    }

    fn agent(&self, number: usize) -> Agent {
        self.clerk.clone().renamed(format!("clerk {number}"))
    }

    fn idle(&self, agent: impl Fn(usize) -> Agent) -> Result<Meter> {
        let meter = Meter::start()?;
        for number in 0..self.job.agents {
            self.pool.add(agent(number))?;
        }
        Ok(meter)
    }

    async fn messages(&self) -> Result<Meter> {
        let (from, to) = (self.pool.add(self.agent(0))?, self.pool.add(self.agent(1))?);
        let (meter, channel) = (Meter::start()?, self.pool.channel());
        for _ in 0..self.job.turns {
            channel.send(Draft::broadcast(from.name(), QUESTION)).await?;
            ensure!(channel.receive(to.name()).await?.len() == 1, "a message was lost");
        }
        Ok(meter)
    }

    async fn debate(&self) -> Result<Meter> {
        let meter = Meter::start()?;
        let team = Team::new(Pattern::Debate).rounds(self.job.turns.try_into()?);
        // The server tells agents apart by their system prompts.
        let debater = |number| self.agent(number).system(format!("You are debater {number}."));
        let team = (0..self.job.agents).map(debater).fold(team, Team::member);
        team.run(&self.pool, QUESTION).await?;
        Ok(meter)
    }
}

impl Side for Folkmoot {
    async fn converse(&self, number: usize) -> Result<String> {
        let (session, mut answer) = (self.pool.add(self.agent(number))?, String::new());
        for _ in 0..self.job.turns {
            answer.clear();
            if !self.job.stream {
                answer += session.send(QUESTION).await?.text();
                continue;
            }
            let mut events = session.stream(QUESTION);
            while let Some(event) = events.try_next().await? {
                if let StreamEvent::Text(text) = event {
                    answer += &text;
                }
            }
        }
        Ok(answer)
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let job = Job::from_args()?;
    let side = Arc::new(Folkmoot::open(&job)?);
    let meter = match job.work {
        Work::Converse => folkmoot_bench::converse(&side, &job).await?,
        Work::Idle => side.idle(|number| side.agent(number))?,
        Work::IdleApart => side.idle(|number| clerk(&job).renamed(format!("clerk {number}")))?,
        Work::Messages => side.messages().await?,
        Work::Debate => side.debate().await?,
        Work::Record | Work::Replay | Work::Resume => bail!("that is a job for `recording`"),
    };
    Arc::into_inner(side).context("a task still runs")?.pool.close().await?;
    meter.report()
}
