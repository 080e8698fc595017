//! Measures how fast a model reads a prompt and writes a reply, in tokens per second.
//!
//! ```text
//! cargo run --release -p folkmoot-local --example speed -- [MODEL]
//! ```

use std::error::Error;
use std::time::Instant;

use folkmoot_core::{Env, Message, Provider, Request};
use folkmoot_local::LocalProvider;

const RUNS: usize = 5;
const REPLY_TOKENS: u64 = 64;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let name = std::env::args().nth(1).unwrap_or_else(|| "default".to_owned());
    let model = LocalProvider::new(&Env::from_process()).model(&name)?;
    let notes =
        "The ferry leaves the harbour at dawn, and the lighthouse keeper waves. ".repeat(16);
    let messages = [Message::user(notes + "Write a long story about this.")];

    let started = Instant::now();
    model.measure(&Request::new(&messages)).await?;
    println!("ready in {:.1?}", started.elapsed());

    for run in 0..RUNS {
        // A new agent has read none of the prompt.
        let agent = run.to_string();
        let request = Request::new(&messages).agent(&agent).max_output_tokens(REPLY_TOKENS);
        let (started, mut first_token) = (Instant::now(), None);
        let mut sink = |_: folkmoot_core::model::Delta<'_>| {
            first_token.get_or_insert_with(Instant::now);
        };
        let usage = model.generate(&request, &mut sink).await?.usage.ok_or("no usage")?;
        let first_token = first_token.ok_or("the reply is empty")?;
        println!(
            "prompt: {} tokens at {:.0}/s; reply: {} tokens at {:.1}/s",
            usage.input_tokens,
            usage.input_tokens as f64 / (first_token - started).as_secs_f64(),
            usage.output_tokens,
            (usage.output_tokens - 1) as f64 / first_token.elapsed().as_secs_f64(),
        );
    }
    Ok(())
}
