//! Measures how fast a model reads a prompt and writes replies, in tokens per second.
//!
//! ```text
//! cargo run --release -p folkmoot-local --example speed -- [MODEL]
//! ```

use std::error::Error;
use std::ops::Add;
use std::time::Instant;

use folkmoot_core::{Env, Message, Model, Provider, Request, Usage};
use folkmoot_local::LocalProvider;
use futures::future::try_join_all;

const RUNS: usize = 3;
const REPLY_TOKENS: u64 = 64;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let name = std::env::args().nth(1).unwrap_or_else(|| "default".to_owned());
    let model = LocalProvider::new(&Env::from_process()).model(&name)?;
    let notes =
        "The ferry leaves the harbour at dawn, and the lighthouse keeper waves. ".repeat(16);

    let started = Instant::now();
    model.measure(&Request::new(&[Message::user("Hello")])).await?;
    println!("ready in {:.1?}", started.elapsed());

    for run in 0..RUNS {
        // It starts differently each time, since a start that was read before is not read again.
        let prompt = [Message::user(format!("{run}. {notes}Write a long story about this."))];
        let (usage, seconds) = answer(&*model, &prompt, 1, 1).await?;
        let read = usage.input_tokens - usage.cached_input_tokens;
        print!("prompt: {:.0}/s", read as f64 / seconds);
        for agents in [1, 4] {
            let (usage, seconds) = answer(&*model, &prompt, agents, REPLY_TOKENS).await?;
            print!("; {agents} writing: {:.1}/s", usage.output_tokens as f64 / seconds);
        }
        println!();
    }
    Ok(())
}

/// What `agents` use to answer at once, and the seconds that they take.
async fn answer(
    model: &dyn Model,
    prompt: &[Message],
    agents: usize,
    reply_tokens: u64,
) -> Result<(Usage, f64), Box<dyn Error>> {
    let one = async |agent: usize| {
        let agent = agent.to_string();
        let request = Request::new(prompt).agent(&agent).max_output_tokens(reply_tokens);
        model.generate(&request, &mut |_| {}).await
    };
    let started = Instant::now();
    let replies = try_join_all((0..agents).map(one)).await?;
    let usage = replies.iter().filter_map(|reply| reply.usage).fold(Usage::default(), Usage::add);
    Ok((usage, started.elapsed().as_secs_f64()))
}
