//! The ledger's promises, by example and for any sequence of operations.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::budget::{Ask, Cap, Hold, Layered, MemoryLedger};
use folkmoot_core::{Budget, Error, Ledger, Money, Price, Spend, Usage};
use futures::FutureExt;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

type Pending = Pin<Box<dyn Future<Output = Result<Hold, Error>>>>;

fn open(budget: Budget) -> Arc<dyn Ledger> {
    Arc::new(MemoryLedger::new(budget))
}

fn ask(ledger: &Arc<dyn Ledger>, ask: Ask) -> Pending {
    let ledger = Arc::clone(ledger);
    Box::pin(async move { ledger.hold(ask, &|| ()).await })
}

fn poll(pending: &mut Pending) -> Option<Result<Hold, Error>> {
    pending.now_or_never()
}

fn granted(ledger: &Arc<dyn Ledger>, input: u64, output: u64) -> Hold {
    poll(&mut ask(ledger, Ask::new(input, output))).unwrap().unwrap()
}

fn refused(ledger: &Arc<dyn Ledger>, wanted: Ask) -> Cap {
    match poll(&mut ask(ledger, wanted)) {
        Some(Err(Error::Budget(exhausted))) => exhausted.cap,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

fn bill(hold: Hold, usage: Usage, cost: Option<Money>) -> Spend {
    let charge = hold.charge_for(usage, cost);
    hold.settle(charge);
    charge
}

fn price() -> Price {
    Price::new(Money::from_nanos(3_000_000), Money::from_nanos(15_000_000))
}

#[test]
fn of_four_calls_that_may_use_400_of_1000_only_two_start() {
    let ledger = open(Budget::tokens(1_000));
    let mut calls: Vec<Pending> = (0..4).map(|_| ask(&ledger, Ask::new(100, 300))).collect();
    let started: Vec<_> = calls.iter_mut().filter_map(poll).collect();
    assert_eq!(started.len(), 2);
    assert_eq!(ledger.held().total_tokens(), 800);
}

#[test]
fn a_small_call_does_not_overtake_a_large_one() {
    let ledger = open(Budget::tokens(1_000));
    let first = granted(&ledger, 100, 400);
    let mut large = ask(&ledger, Ask::new(100, 600));
    let mut small = ask(&ledger, Ask::new(10, 10));
    assert!(poll(&mut large).is_none() && poll(&mut small).is_none());

    bill(first, Usage::new(50, 50), None);
    assert_eq!(poll(&mut large).unwrap().unwrap().grant().output_tokens, 600);
    assert!(poll(&mut small).unwrap().is_ok());
}

#[test]
fn with_nothing_open_the_limit_is_lowered_and_then_the_call_is_refused() {
    let ledger = open(Budget::tokens(1_000));
    let hold = granted(&ledger, 100, 8_192);
    assert_eq!(hold.grant().output_tokens, 900);
    bill(hold, Usage::new(100, 740), None);
    assert_eq!(refused(&ledger, Ask::new(100, 8_192)), Cap::Tokens);
    assert_eq!(granted(&ledger, 100, 60).grant().output_tokens, 60);
}

#[test]
fn dollars_lower_the_limit_too() {
    let ledger = open(Budget::unlimited().with_cost(Money::from_nanos(3_000)));
    let hold = poll(&mut ask(&ledger, Ask::new(100, 8_192).price(price()))).unwrap().unwrap();
    assert_eq!(hold.grant().output_tokens, 180);
    drop(hold);
    assert_eq!(refused(&ledger, Ask::new(1, 1).price(price())), Cap::Cost);
}

#[test]
fn a_call_with_no_price_holds_all_the_dollars_that_are_left() {
    let ledger = open(Budget::usd(1.0));
    bill(granted(&ledger, 1, 1), Usage::new(1, 1), Money::from_usd(0.25).ok());
    assert_eq!(granted(&ledger, 1, 1).grant().cost, Money::from_usd(0.75).ok());
    assert_eq!(refused(&ledger, Ask::new(1, 1)), Cap::Cost);
}

#[test]
fn dropped_released_and_overrun_holds_are_charged_as_stated() {
    let ledger = open(Budget::unlimited().with_calls(2));
    granted(&ledger, 10, 10).release();
    assert_eq!(ledger.spent(), Spend::default());
    drop(granted(&ledger, 10, 20));
    assert_eq!(ledger.spent().estimated_tokens, 30);
    let charge = bill(granted(&ledger, 10, 10), Usage::new(500, 10), None);
    assert_eq!((charge.total_tokens(), charge.overruns), (510, 1));
    assert_eq!(refused(&ledger, Ask::new(1, 1)), Cap::Calls);
}

#[test]
fn a_full_child_does_not_stall_its_sibling() {
    let root = open(Budget::tokens(10_000));
    let (full, other) = (root.carve(Budget::tokens(500)), root.carve(Budget::unlimited()));
    let _open = granted(&full, 100, 300);
    let mut waiting = ask(&full, Ask::new(100, 300));
    assert!(poll(&mut waiting).is_none());
    bill(granted(&other, 100, 100), Usage::new(7, 0), None);
    assert_eq!((root.spent().total_tokens(), root.held().total_tokens()), (7, 400));
}

#[test]
fn a_waiter_that_gives_up_costs_nothing_even_once_granted() {
    let ledger = open(Budget::tokens(500));
    let first = granted(&ledger, 100, 300);
    let mut second = ask(&ledger, Ask::new(100, 300));
    assert!(poll(&mut second).is_none());
    first.release();
    drop(second);
    assert_eq!((ledger.spent(), ledger.held()), Default::default());
}

#[tokio::test(start_paused = true)]
async fn nothing_is_granted_after_the_deadline() {
    let child =
        open(Budget::unlimited().with_time(Duration::from_secs(5))).carve(Budget::tokens(9));
    tokio::time::sleep(Duration::from_secs(5)).await;
    assert_eq!(refused(&child, Ask::new(1, 1)), Cap::Time);
}

#[derive(Debug, Clone)]
enum Op {
    Ask { account: usize, input: u64, output: u64 },
    Settle { which: usize, percent: u64 },
    Release(usize),
    Forfeit(usize),
    GiveUp(usize),
}

fn op() -> impl Strategy<Value = Op> {
    prop_oneof![
        5 => (0..4usize, 0..600u64, 1..900u64)
            .prop_map(|(account, input, output)| Op::Ask { account, input, output }),
        3 => (0..99usize, 0..=100u64).prop_map(|(which, percent)| Op::Settle { which, percent }),
        1 => (0..99usize).prop_map(Op::Release),
        1 => (0..99usize).prop_map(Op::Forfeit),
        1 => (0..99usize).prop_map(Op::GiveUp),
    ]
}

fn budget() -> impl Strategy<Value = Budget> {
    use proptest::option::of;
    (of(0..12_000u64), of(0..90_000u64), of(0..30u64)).prop_map(|(tokens, nanos, calls)| {
        Budget::unlimited()
            .with_tokens(tokens)
            .with_cost(nanos.map(Money::from_nanos))
            .with_calls(calls)
    })
}

fn take<T>(items: &mut Vec<T>, which: usize) -> Option<T> {
    (!items.is_empty()).then(|| items.remove(which % items.len()))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_cap_is_passed_nothing_is_lost_and_nobody_waits_for_ever(
        budgets in [budget(), budget(), budget(), budget()],
        ops in prop::collection::vec(op(), 0..120),
    ) {
        let root = open(budgets[0]);
        let child = root.carve(budgets[1]);
        let accounts = [child.carve(budgets[2]), root.carve(budgets[3]), child, Arc::clone(&root)];
        let (mut waiting, mut holds) = (Vec::<Pending>::new(), Vec::<Hold>::new());
        let mut billed = Spend::default();

        for op in ops {
            match op {
                Op::Ask { account, input, output } => {
                    waiting.push(ask(&accounts[account], Ask::new(input, output).price(price())));
                }
                Op::Settle { which, percent } => {
                    if let Some(hold) = take(&mut holds, which) {
                        let grant = hold.grant();
                        let used = Usage::new(grant.input_tokens, grant.output_tokens * percent / 100);
                        bill(hold, used, None);
                        billed += Spend::call(used, Some(price().cost(&used)));
                    }
                }
                Op::Release(which) => take(&mut holds, which).into_iter().for_each(Hold::release),
                Op::Forfeit(which) => {
                    billed += take(&mut holds, which).map(|hold| hold.grant().in_full()).unwrap_or_default();
                }
                Op::GiveUp(which) => drop(take(&mut waiting, which)),
            }
            waiting.retain_mut(|pending| match poll(pending) {
                Some(verdict) => {
                    holds.extend(verdict.ok());
                    false
                }
                None => true,
            });

            for account in &accounts {
                let (caps, worst) = (account.budget(), account.spent() + account.held());
                prop_assert!(caps.max_tokens().is_none_or(|cap| worst.total_tokens() <= cap));
                prop_assert!(caps.max_cost().is_none_or(|cap| worst.priced <= cap));
                prop_assert!(caps.max_calls().is_none_or(|cap| worst.calls <= cap));
            }
            prop_assert_eq!(root.spent(), billed);
            prop_assert_eq!(root.held(), holds.iter().map(|hold| hold.grant().in_full()).sum());
            prop_assert!(waiting.is_empty() || !holds.is_empty());
        }
    }
}

#[tokio::test]
async fn an_unpriced_call_that_is_lost_costs_the_outer_budget_no_more_than_its_own_cap() {
    let shared = Arc::new(MemoryLedger::new(Budget::usd(20.0)));
    let task = Layered::new(Arc::new(MemoryLedger::new(Budget::usd(1.0))), shared.clone());
    let hold = task.hold(Ask::new(100, 100), &|| {}).await.unwrap();
    let dollar = Budget::usd(1.0).max_cost();
    assert_eq!(shared.held().cost(), dollar);
    drop(hold);
    assert_eq!(shared.spent().cost(), dollar);
}
