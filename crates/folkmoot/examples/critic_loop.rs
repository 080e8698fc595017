//! A worker revises until a critic approves, with the task pinned in the worker's context.
//!
//! `cargo run --release -p folkmoot --features app,local --example critic_loop`
//!
//! The model is chosen as the command chooses it. `FOLKMOOT_MODEL=mock/mock` needs none.

use folkmoot::app::Config;
use folkmoot::event::Pin;
use folkmoot::{Agent, Budget, Env};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Review {
    approved: bool,
    /// What to change.
    feedback: String,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Config::load(Env::from_process())?.runtime().build();
    let pool = runtime.collaborate().budget(Budget::tokens(30_000)).open()?;
    let worker = pool.add(Agent::new("worker").system("You write slogans."))?;
    let critic = pool.add(Agent::new("critic").system("You review strictly."))?;

    let task = "Write a slogan of at most eight words for a bicycle shop.";
    worker.pin(Pin::new(task)).await?;
    let mut draft = worker.send(task).await?;
    for _ in 0..3 {
        let review: Review =
            critic.extract(format!("The task: {task}\nThe draft: {draft}")).await?;
        if review.approved {
            break;
        }
        draft = worker.send(review.feedback).await?;
    }
    println!("{draft}\nSpent {}", pool.close().await?.spend());
    Ok(())
}
