//! A planner makes a typed plan, and an executor carries it out step by step.
//!
//! `cargo run --release -p folkmoot --features app,local --example planner_executor`
//!
//! The model is chosen as the command chooses it. `FOLKMOOT_MODEL=mock/mock` needs none.

use folkmoot::app::Config;
use folkmoot::{Agent, Budget, Env};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Plan {
    /// What to do, in order.
    #[schemars(length(min = 1, max = 4))]
    steps: Vec<String>,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Config::load(Env::from_process())?.runtime().build();
    let pool = runtime.collaborate().budget(Budget::tokens(30_000)).open()?;
    let planner = pool.add(Agent::new("planner").system("You make short plans."))?;
    let executor = pool.add(Agent::new("executor").system("You carry out one step, briefly."))?;

    let goal = "Write a notice that the office is closed on Friday.";
    let plan: Plan = planner.extract(goal).await?;
    for step in plan.steps {
        let done = executor.send(format!("The goal: {goal}\nThe step: {step}")).await?;
        println!("## {step}\n{done}\n");
    }
    println!("Spent {}", pool.close().await?.spend());
    Ok(())
}
