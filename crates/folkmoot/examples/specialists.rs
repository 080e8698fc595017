//! Two specialists with different tools work at once, and a writer joins their answers.
//!
//! `cargo run --release -p folkmoot --features app,local --example specialists`
//!
//! The model is chosen as the command chooses it. `FOLKMOOT_MODEL=mock/mock` needs none.

use folkmoot::app::Config;
use folkmoot::{Agent, Budget, Env, ToolError, tool};

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Item {
    /// The item's name, such as "bell".
    name: String,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Product {
    a: f64,
    b: f64,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let stock =
        tool::from_fn("stock", "Count an item in the warehouse.", |item: Item| async move {
            match item.name.trim_end_matches('s') {
                "bell" => Ok(40),
                other => Err(ToolError::new(format!("We do not stock `{other}`."))),
            }
        });
    let multiply =
        tool::from_fn(
            "multiply",
            "Multiply two numbers.",
            |it: Product| async move { Ok(it.a * it.b) },
        );

    let runtime = Config::load(Env::from_process())?.runtime().build();
    let pool = runtime.collaborate().budget(Budget::tokens(50_000)).open()?;
    let storekeeper = pool.add(Agent::new("storekeeper").tool(stock.safe_to_repeat()))?;
    let accountant = pool.add(Agent::new("accountant").tool(multiply.safe_to_repeat()))?;
    let writer = pool.add(Agent::new("writer").system("You answer customers in two sentences."))?;

    let (in_stock, price) = tokio::try_join!(
        storekeeper.send("How many bells are in stock?"),
        accountant.send("What is 12 times 7.5?")
    )?;
    let reply = writer
        .send(format!("A customer wants 12 bells.\nStock: {in_stock}\nPrice: {price}"))
        .await?;
    println!("{reply}\nSpent {}", pool.close().await?.spend());
    Ok(())
}
