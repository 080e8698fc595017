//! 200 agents at once, against a server that bills all that it may.

use std::sync::Arc;
use std::time::Duration;

use folkmoot::http::{Api, HttpProvider};
use folkmoot::model::{Measure, ModelInfo, Sink};
use folkmoot::tool::{self, NoArguments};
use folkmoot::{
    Agent, Budget, Error, Model, ModelError, Money, Pool, Price, Reply, Request, Runtime, Spend,
    async_trait,
};
use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

use crate::runtime_on;

const AGENTS: u64 = 200;

/// A server that calls tools, refuses a fifth of all requests, and cuts some off if asked to.
fn server(cuts: bool) -> FakeServer {
    FakeServer::start(move |request| {
        let answer = match fastrand::Rng::with_seed(request.index as u64).u8(..10) {
            0 => Answer::status(429).header("retry-after", "0"),
            1 => Answer::status(500),
            2 if cuts && request.index % 3 == 0 => Answer::text("half").then_cut(),
            3..=5 if !request.after_tool => Answer::call("look", json!({})),
            _ => Answer::text("Ответ 答案 🙂"),
        };
        answer.delay(Duration::from_millis(5))
    })
}

/// Has every agent talk until the budget refuses it. With `cancels`, some sends are dropped.
async fn exhaust(pool: &Pool, cancels: bool) -> Spend {
    let talk = |number: u64| {
        let look = tool::from_fn("look", "Look.", |_: NoArguments| async {
            Ok("найдено ".repeat(20))
        });
        let session = pool
            .add(
                Agent::new(format!("agent {number}"))
                    .system("Talk.")
                    .tool(look)
                    .max_output_tokens(200),
            )
            .unwrap();
        tokio::spawn(async move {
            let mut random = fastrand::Rng::with_seed(number);
            loop {
                let patience =
                    if cancels && random.u8(..10) == 0 { random.u64(..300) } else { 600_000 };
                match tokio::time::timeout(
                    Duration::from_millis(patience),
                    session.send("Говори 说 🙂"),
                )
                .await
                {
                    Ok(Err(Error::Budget(_))) => return,
                    Ok(Err(error)) => assert!(matches!(error, Error::Model(_)), "{error}"),
                    Ok(Ok(_)) | Err(_) => {}
                }
            }
        })
    };
    futures::future::try_join_all((0..AGENTS).map(talk)).await.unwrap();
    assert_eq!(pool.account().held(), Spend::default());
    pool.spent()
}

#[tokio::test(flavor = "multi_thread")]
async fn with_tools_and_retries_our_total_is_the_servers_and_within_the_cap() {
    for cap in [5_000, 400_000] {
        let server = server(false);
        let pool = runtime_on(&server).collaborate().budget(Budget::tokens(cap)).open().unwrap();
        let (spent, bill) = (exhaust(&pool, false).await, server.bill());
        eprintln!("cap {cap}: billed {} in {} calls", bill.total_tokens(), bill.calls);
        assert_eq!(
            (spent.total_tokens(), spent.calls, spent.overruns),
            (bill.total_tokens(), bill.calls, 0)
        );
        assert!((cap * 8 / 10..=cap).contains(&bill.total_tokens()), "{bill:?}");
        assert!(server.peak_in_flight() > 1 && server.rejections().is_empty());
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_cancellations_and_cuts_we_count_at_least_the_bill_and_stay_within_the_cap() {
    let (server, cap) = (server(true), 400_000);
    let pool = runtime_on(&server).collaborate().budget(Budget::tokens(cap)).open().unwrap();
    let spent = exhaust(&pool, true).await;
    server.idle().await;
    let billed = server.bill().total_tokens();
    eprintln!("cap {cap}: billed {billed}, counted {spent}");
    // Calls that never reported are the only difference: each counts as its whole hold.
    let reported = spent.total_tokens() - spent.estimated_tokens;
    assert!(
        spent.is_estimated() && (reported..=spent.total_tokens()).contains(&billed),
        "{spent} for {billed}"
    );
    assert!(cap * 8 / 10 <= billed && spent.total_tokens() <= cap, "{spent} for {billed}");
    assert!(server.rejections().is_empty(), "{:?}", server.rejections());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dollar_cap_holds_in_the_same_way() {
    let server = server(false);
    let price = Price::new(Money::from_usd(3.0).unwrap(), Money::from_usd(15.0).unwrap());
    let provider =
        HttpProvider::builder("lab", Api::OpenAiChat, server.url()).price(price).build().unwrap();
    let pool = Runtime::builder()
        .provider("lab", provider)
        .build()
        .collaborate()
        .model("lab/m")
        .budget(Budget::usd(1.0));
    let (spent, bill) = (exhaust(&pool.open().unwrap(), false).await, server.bill());
    let nanos = bill.input_tokens * 3_000 + bill.output_tokens * 15_000;
    assert_eq!(spent.cost(), Some(Money::from_nanos(nanos)));
    assert!((800_000_000..=1_000_000_000).contains(&nanos));
}

/// The server's model, with its tokenizer known.
struct Counted(Arc<dyn Model>);

#[async_trait]
impl Model for Counted {
    fn info(&self) -> &ModelInfo {
        self.0.info()
    }

    async fn measure(&self, request: &Request<'_>) -> Result<Option<Measure>, ModelError> {
        Ok(Some(Measure::new(
            request.messages.iter().map(|message| message.byte_len() as u64).sum(),
        )))
    }

    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        self.0.generate(request, sink).await
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn with_an_exact_count_even_cancelled_calls_add_up_to_the_servers_total() {
    let server = FakeServer::start(|request| {
        if request.index % 2 == 0 { Answer::stall() } else { Answer::text("ok") }
    });
    let pool = Runtime::new(Counted(runtime_on(&server).model("lab/m").unwrap()))
        .collaborate()
        .open()
        .unwrap();
    for number in 0..AGENTS {
        tokio::spawn(pool.add(Agent::new(number.to_string())).unwrap().send("Говори"));
    }
    server.received(AGENTS as usize).await;
    let spent = pool.close().await.unwrap().spend();
    assert!(
        spent.is_estimated() && spent.total_tokens() == server.bill().total_tokens(),
        "{spent}"
    );
}
