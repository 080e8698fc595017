//! Two agents debate over the pool's channel, and a judge reads its history.
//!
//! `cargo run --release -p folkmoot --features app,local --example channel_debate`
//!
//! The model is chosen as the command chooses it. `FOLKMOOT_MODEL=mock/mock` needs none.

use folkmoot::app::Config;
use folkmoot::{Agent, Budget, ChannelMessage, Env};

fn transcript(messages: &[ChannelMessage]) -> String {
    messages
        .iter()
        .map(|message| format!("{}: {}\n", message.sender(), message.content()))
        .collect()
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let runtime = Config::load(Env::from_process())?.runtime().build();
    let pool = runtime.collaborate().budget(Budget::tokens(30_000)).open()?;
    let debaters = [
        pool.add(Agent::new("for").system("You argue for the motion, in two sentences."))?,
        pool.add(Agent::new("against").system("You argue against the motion, in two sentences."))?,
    ];
    let judge = pool.add(Agent::new("judge").system("You say who argued better, and why."))?;

    let channel = pool.channel();
    channel.broadcast("chair", "The motion: every team should use a monorepo.").await?;
    for debater in debaters.iter().cycle().take(4) {
        let heard = channel.receive(debater.name()).await?;
        let speech = debater.send(transcript(&heard)).await?;
        channel.broadcast(debater.name(), speech.text()).await?;
    }
    let debate = transcript(&channel.history().await?);
    let verdict = judge.send(&debate).await?;
    println!("{debate}\n{verdict}\nSpent {}", pool.close().await?.spend());
    Ok(())
}
