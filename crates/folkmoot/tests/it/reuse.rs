//! Caps, effects and keyed sends of the user's own code, across a stop.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use folkmoot::app::{Config, TeamFile};
use folkmoot::approval::Response;
use folkmoot::journal::{Mode, Tally};
use folkmoot::mock::{Mock, MockReply};
use folkmoot::patterns::{Member, MemberRole, Pattern, Team};
use folkmoot::tool::{self, NoArguments};
use folkmoot::trace::MemoryJournal;
use folkmoot::{
    Agent, BackendError, Budget, Env, Error, Outcome, Pool, PoolBuilder, Result, Runtime, Secret,
    Status, Tape,
};
use folkmoot_testkit::{Answer, FakeServer};
use serde_json::json;

/// A pool that starts a run in `journal`, or resumes the one that is there.
fn going_on(mock: &Mock, journal: &MemoryJournal) -> PoolBuilder {
    let (records, pool) = (journal.records(), Runtime::new(mock.clone()).collaborate());
    if records.is_empty() {
        return pool.tape(journal.tape());
    }
    let questions = Tally::of(&records).questions().to_vec();
    let pool =
        pool.tape(Tape::new(Mode::Resume, records).journal(std::sync::Arc::new(journal.clone())));
    questions.iter().fold(pool, |pool, question| pool.respond(question, Response::Approve))
}

fn replaying(journal: &MemoryJournal) -> Pool {
    Runtime::builder().build().collaborate().tape(journal.replay()).open().unwrap()
}

#[tokio::test]
async fn an_effect_that_finished_after_a_refusal_is_not_done_again() {
    let (mock, journal, done) = (Mock::new(), MemoryJournal::new(), AtomicU32::new(0));
    for (calls, status) in [(1, Status::BudgetExhausted), (2, Status::Completed)] {
        let pool = going_on(&mock, &journal).budget(Budget::calls(calls)).open().unwrap();
        let writer = pool.add(Agent::new("writer")).unwrap();
        writer.send("One.").await.unwrap();
        let second = writer.send("Two.").await;
        let publish = async { Ok(done.fetch_add(1, Ordering::SeqCst)) };
        assert_eq!(pool.effect("publish", json!("one"), publish).await, Ok(0));
        let outcome =
            second.map_or_else(|it| Outcome::stopped(&it), |it| Outcome::completed(it.text()));
        assert_eq!(pool.finish(outcome).await.unwrap().status(), status);
    }
    assert_eq!((done.into_inner(), mock.requests().len()), (1, 2));
}

#[tokio::test]
async fn a_key_in_the_error_of_an_effect_is_not_recorded() {
    let (journal, runtime) =
        (MemoryJournal::new(), Runtime::builder().secret(Secret::new("sk-planted-123")).build());
    let pool = runtime.collaborate().tape(journal.tape()).open().unwrap();
    let upload =
        async { Result::<()>::Err(BackendError::Failed("401 for sk-planted-123".into()).into()) };
    let error = pool.effect("upload", json!(null), upload).await.unwrap_err();
    pool.finish(Outcome::stopped(&error)).await.unwrap();
    let recorded = serde_json::to_string(&journal.records()).unwrap();
    assert!(
        recorded.contains("401 for [redacted]") && !recorded.contains("sk-planted"),
        "{recorded}"
    );
}

#[tokio::test]
async fn a_member_keeps_its_own_account_beside_a_synthesizers_reserve() {
    let mock = Mock::new();
    let pool = Runtime::new(mock.clone()).collaborate().open().unwrap();
    let account = pool.account().carve(Budget::calls(1));
    let team = Team::new(Pattern::Debate)
        .rounds(3)
        .member(Member::new(Agent::new("a").account(account.clone()), MemberRole::Participant))
        .member(Member::new(Agent::new("judge"), MemberRole::Synthesizer));
    let report = team.run(&pool, "Ship?").await.unwrap();
    assert_eq!((report.status(), account.spent().calls), (Status::BudgetExhausted, 1));
}

#[tokio::test]
async fn a_sub_agents_own_cap_holds_over_all_resumes() {
    let mock = Mock::from_fn(|request| match (request.system, request.messages.len()) {
        ("helper", _) => MockReply::call("pay", json!({})),
        (_, 1) => MockReply::call("helper", json!({"task": "Pay."})),
        _ => MockReply::text("Done."),
    });
    let journal = MemoryJournal::new();
    for _ in 0..6 {
        let pool = going_on(&mock, &journal).open().unwrap();
        let pay = tool::from_fn("pay", "Pay.", |_: NoArguments| async { Ok("Paid.") });
        let helper = Agent::new("helper").system("helper").tool(pay).ask_before("pay");
        let _ = pool
            .add(Agent::new("a").subagent(helper.budget(Budget::calls(3))))
            .unwrap()
            .send("Go")
            .await;
        pool.close().await.unwrap();
    }
    assert_eq!(mock.requests().iter().filter(|request| request.system == "helper").count(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_keyed_send_may_be_reworded_and_other_arguments_diverge_at_once() {
    let review = async |pool: Pool, words: &str, draft: &str| {
        let critic = pool.add(Agent::new("critic"))?;
        let answer =
            pool.drive(critic.keyed("review", draft).send(format!("{words} {draft}"))).await?;
        pool.close().await.map(|_| answer.text().to_owned())
    };
    let (journal, start) = (MemoryJournal::new(), tokio::time::Instant::now());
    let answer = review(going_on(&Mock::new(), &journal).open().unwrap(), "Review", "one").await;
    assert_eq!(review(replaying(&journal), "Please judge", "one").await, answer);

    let error = review(replaying(&journal), "Review", "two").await.unwrap_err();
    assert!(
        matches!(error, Error::Diverged(_))
            && error.to_string().contains("-Review one\n+Review two"),
        "{error}"
    );
    // The clock is paused, so it shows any timer that ran.
    assert_eq!(start.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn code_that_is_slow_to_ask_again_pays_for_nothing_twice() {
    let (mock, journal) = (Mock::new(), MemoryJournal::new());
    for (calls, pause) in [(1, 0), (9, 60)] {
        let pool = going_on(&mock, &journal).open().unwrap();
        let capped = pool.add(Agent::new("capped").budget(Budget::calls(calls))).unwrap();
        capped.send("One.").await.unwrap();
        let second = capped.send("Two.").await;
        tokio::time::sleep(Duration::from_secs(pause)).await;
        pool.add(Agent::new("late")).unwrap().send("Three.").await.unwrap();
        let outcome =
            second.map_or_else(|it| Outcome::stopped(&it), |it| Outcome::completed(it.text()));
        pool.finish(outcome).await.unwrap();
    }
    assert_eq!(mock.requests().len(), 3);
}

#[tokio::test]
async fn the_runs_of_one_process_share_a_providers_rate_limit() {
    let (server, home) =
        (FakeServer::start(|_| Answer::text("Done.")), tempfile::tempdir().unwrap());
    let config =
        Config::load(Env::from_iter([("FOLKMOOT_HOME", home.path().to_str().unwrap())])).unwrap();
    let lab =
        format!("providers.lab = {{ base_url = '{}', requests_per_minute = 1 }}", server.url());
    for (budget, status) in
        [("", Status::Completed), ("budget.max_seconds = 0.5", Status::BudgetExhausted)]
    {
        let team = format!(
            "pattern = 'sequential'\nagents = [{{ name = 'a', model = 'lab/m' }}]\n{lab}\n{budget}"
        );
        let run = config.launcher().start(TeamFile::parse(&team, home.path()).unwrap(), "Go").await;
        assert_eq!((run.unwrap().complete().await.status, server.bill().calls), (status, 1));
    }
}
