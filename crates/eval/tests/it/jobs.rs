//! Arms of one's own, under a job's cap, stopped and resumed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use folkmoot_core::{Budget, ModelError, ModelErrorKind, Status, Usage};
use folkmoot_eval::{Arm, Batch, Case, Cases, Ending, Eval, EvalReport, Job, Scorer, Verdict};
use folkmoot_providers::mock::{Mock, MockReply};
use folkmoot_runtime::{Agent, Runtime};
use folkmoot_trace::TraceDir;

fn numbers(count: u64) -> Cases {
    Cases::new((1..=count).map(|number| Case::new(number, number.to_string()).with_target(number)))
        .unwrap()
}

/// It repeats the request, and bills 100 tokens.
fn echo(calls: &Arc<AtomicU64>) -> Runtime {
    let calls = Arc::clone(calls);
    Runtime::new(Mock::from_fn(move |request| {
        calls.fetch_add(1, Ordering::SeqCst);
        MockReply::text(request.messages[0].text())
            .usage(Usage::new(10, 90))
            .delay(Duration::from_millis(2))
    }))
}

fn twice(runtime: &Runtime) -> Arm {
    Arm::new("twice", runtime, async |pool, case| {
        let session = pool.add(Agent::new("a").max_output_tokens(90))?;
        session.send(case.input()).await?;
        Ok(session.send("Sure?").await?.to_string())
    })
}

#[test]
fn however_a_job_is_capped_and_dropped_it_keeps_its_cap_and_ends_as_an_unbroken_one() {
    for seed in 0..std::env::var("FOLKMOOT_SEEDS").map_or(12, |count| count.parse().unwrap()) {
        let (mut random, calls, folder) =
            (fastrand::Rng::with_seed(seed), Arc::default(), tempfile::tempdir().unwrap());
        let (runtime, traces) = (echo(&calls), TraceDir::new(folder.path()));
        let eval = Eval::new(numbers(12), Scorer::exact())
            .arm(twice(&runtime))
            .rivals(&runtime, Agent::new("a").max_output_tokens(90));
        let (mut job, mut cap) = (Job::new(&traces), 0);
        let report = loop {
            cap += random.u64(300..2_000);
            let running =
                eval.clone().run(job.budget(Budget::tokens(cap)).concurrency(random.usize(1..9)));
            let limit = calls.load(Ordering::SeqCst) + random.u64(1..30);
            let killed = async {
                while calls.load(Ordering::SeqCst) < limit {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                }
            };
            // Dropping a runtime ends its tasks and waits for its threads, so that no file stays locked.
            let report = tokio::runtime::Runtime::new().unwrap().block_on(async {
                tokio::select! {
                    report = running => Some(report.unwrap()),
                    () = killed => None,
                }
            });
            assert!(calls.load(Ordering::SeqCst) * 100 <= cap, "seed {seed}");
            match report {
                Some(report) if report.status == Status::Completed => break report,
                Some(report) => assert!(
                    report.status == Status::BudgetExhausted && report.spend.total_tokens() <= cap,
                    "{report:#?}"
                ),
                None => {}
            }
            job = Job::resume(&traces.find("last").unwrap());
        };
        assert!(
            report.arms.iter().all(|arm| (arm.cases, arm.score, arm.capped) == (12, Some(1.0), 0)),
            "seed {seed}: {:?}",
            report.results.iter().find(|it| it.score != Some(1.0))
        );
        assert!(
            report.spend.total_tokens() >= calls.load(Ordering::SeqCst) * 100,
            "a bill is not counted"
        );
        assert_eq!(report.spend, report.arms.iter().map(|arm| arm.spend).sum());
        let trace = traces.find("last").unwrap();
        assert_eq!(
            (trace.overview().unwrap().spend, traces.list().unwrap().len()),
            (report.spend, 1)
        );
        assert_eq!(EvalReport::read(&trace).unwrap(), report);
    }
}

#[tokio::test]
async fn outages_and_a_scorers_failures_are_counted_apart_from_wrong_answers() {
    let runtime = Runtime::new(Mock::from_fn(|request| match &*request.messages[0].text() {
        "1" => MockReply::error(ModelError::new(ModelErrorKind::Auth, "no key")),
        "2" => MockReply::call("missing", serde_json::json!({})),
        text => text.into(),
    }));
    let scorer = Scorer::from_fn("own", async |_, answer, _| match answer.as_str() {
        "3" => Err("it broke".to_owned()),
        "4" => Ok(f64::NAN),
        _ => Ok(0.5),
    });
    let (folder, agent) = (tempfile::tempdir().unwrap(), Agent::new("a").max_steps(2));
    let report = Eval::new(numbers(6), scorer)
        .arm(Arm::agent(&runtime, agent))
        .run(Job::new(&TraceDir::new(folder.path())))
        .await
        .unwrap();
    let arm = &report.arms[0];
    assert_eq!(
        (arm.cases, arm.outages, arm.failures, arm.scorer_failures, arm.score),
        (3, 1, 1, 2, Some(1.0 / 3.0))
    );
    assert!(
        report.summary.contains("1 run with an outage")
            && report.summary.contains("2 runs with a failure of the scorer")
    );
}

#[tokio::test]
async fn a_case_that_uses_up_its_own_cap_does_not_stop_a_job_with_the_same_limit() {
    let (calls, folder) = (Arc::default(), tempfile::tempdir().unwrap());
    let (runtime, traces) = (echo(&calls), TraceDir::new(folder.path()));
    let batch = Batch::new(numbers(3), twice(&runtime).budget(Budget::calls(1)));
    let report = batch.clone().run(Job::new(&traces).budget(Budget::calls(10))).await.unwrap();
    assert!(
        report.status == Status::Failed
            && report.results.iter().all(|it| it.ending == Ending::Capped)
    );

    let report =
        batch.run(Job::new(&traces).budget(Budget::calls(1)).concurrency(1)).await.unwrap();
    let endings: Vec<Ending> = report.results.iter().map(|result| result.ending).collect();
    assert_eq!(
        (report.status, endings),
        (Status::BudgetExhausted, vec![Ending::Capped, Ending::Unfinished, Ending::Unfinished])
    );
}

#[tokio::test]
async fn repeats_are_no_further_cases_and_a_resume_must_be_of_the_same_job() {
    let (runtime, folder) = (Runtime::new(Mock::new()), tempfile::tempdir().unwrap());
    let (right, wrong) = (
        Arm::new("right", &runtime, async |_, case| Ok(case.input().to_owned())),
        Arm::new("wrong", &runtime, async |_, _| Ok("0".into())),
    );
    let (traces, eval) = (
        TraceDir::new(folder.path()),
        Eval::new(numbers(5), Scorer::number()).arm(right).arm(wrong).repeat(4),
    );
    let report = eval.clone().run(Job::new(&traces)).await.unwrap();
    let comparison = &report.comparisons[0];
    assert_eq!(
        (comparison.cases, comparison.verdict, comparison.flipped.len()),
        (5, Verdict::Undecided, 5)
    );
    assert!((comparison.p_value - 0.0625).abs() < 1e-9);
    let error = eval.repeat(2).run(Job::resume(&traces.find("last").unwrap())).await.unwrap_err();
    assert!(error.to_string().contains("another job"));
}
