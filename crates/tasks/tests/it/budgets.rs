use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use folkmoot_core::budget::{Ask, Hold};
use folkmoot_core::{Budget, Error, Ledger, Spend, Usage};
use folkmoot_tasks::{Hub, Period, Renewal, SharedBudget};
use futures::future::join_all;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::link::Mode;
use crate::world::*;

on_every_backend!(
    many_processes_stay_under_one_cap_though_replies_are_lost,
    holds_are_granted_in_the_order_of_asking,
    a_dead_process_is_charged_in_full_and_only_once,
    a_cancelled_hold_costs_nothing,
    budgets_are_made_changed_and_removed,
    a_carved_account_holds_in_both,
    a_lock_is_held_by_one_until_it_is_released_or_its_holder_dies,
);

fn tokens(count: u64) -> Spend {
    Spend::call(Usage::new(count, 0), None)
}

async fn share(hub: &Hub, max_tokens: u64) -> SharedBudget {
    hub.share_budget("team", Budget::tokens(max_tokens), Spend::default()).await.unwrap()
}

async fn open(hub: &Hub) -> SharedBudget {
    hub.budget("team").await.unwrap()
}

/// Holds exactly `count` tokens.
async fn hold(ledger: &dyn Ledger, count: u64) -> Result<Hold, Error> {
    ledger.hold(Ask::new(count - 1, 1), &|| {}).await
}

/// Returns once the hold has its place in the queue.
async fn queue_up(budget: SharedBudget, count: u64) -> JoinHandle<Hold> {
    let waits = Arc::new(Notify::new());
    let on_wait = Arc::clone(&waits);
    let holding = tokio::spawn(async move {
        budget.hold(Ask::new(count - 1, 1), &|| on_wait.notify_one()).await.unwrap()
    });
    waits.notified().await;
    holding
}

/// Tokens spent and held, as a new process sees them.
async fn figures(world: &World) -> (u64, u64) {
    let budget = open(&world.hub()).await;
    (budget.spent().total_tokens(), budget.held().total_tokens())
}

async fn many_processes_stay_under_one_cap_though_replies_are_lost(world: &World) {
    share(&world.hub(), 10_000).await;
    let process = async |_| {
        let (hub, link) = world.process();
        link.set(Mode::Lossy);
        let budget = open(&hub).await;
        let agent = async |_| {
            let mut billed = 0;
            loop {
                match hold(&budget, 900).await {
                    Ok(hold) => hold.settle(tokens(250)),
                    Err(Error::Budget(_)) => return billed,
                    Err(error) => panic!("{error}"),
                }
                billed += 250;
            }
        };
        let billed: u64 = join_all((0..5).map(agent)).await.iter().sum();
        budget.settle().await;
        billed
    };
    let billed: u64 = join_all((0..4).map(process)).await.iter().sum();
    assert_eq!((billed, figures(world).await), (9_250, (9_250, 0)));
}

async fn holds_are_granted_in_the_order_of_asking(world: &World) {
    let budget = share(&world.hub(), 1_000).await;
    let first = hold(&budget, 600).await.unwrap();
    let large = queue_up(open(&world.hub()).await, 950).await;
    let small = queue_up(open(&world.hub()).await, 100).await;
    assert!(matches!(hold(&budget, 1_001).await, Err(Error::Budget(_))));

    first.release();
    let large = large.await.unwrap();
    assert_eq!(figures(world).await, (0, 950));
    large.release();
    small.await.unwrap().release();
}

async fn a_dead_process_is_charged_in_full_and_only_once(world: &World) {
    let budget = share(&world.hub(), 1_000).await;
    let (dead, link) = world.process();
    let dead = open(&dead.lease(SHORT)).await;
    let late = hold(&dead, 600).await.unwrap();
    let waiter = queue_up(dead.clone(), 900).await;
    link.set(Mode::Frozen);

    // This fits beside the dead one's hold, but has to outwait its place in the queue.
    hold(&budget, 300).await.unwrap().settle(tokens(10));
    budget.settle().await;
    assert_eq!(figures(world).await, (610, 0));

    waiter.abort();
    late.settle(tokens(50));
    link.set(Mode::Up);
    dead.settle().await;
    assert_eq!(figures(world).await, (610, 0));
}

async fn a_cancelled_hold_costs_nothing(world: &World) {
    let hub = world.hub();
    let budget = share(&hub, 1_000).await;
    for turns in 0..12 {
        let holding = tokio::spawn({
            let budget = budget.clone();
            async move { hold(&budget, 600).await.unwrap().release() }
        });
        for _ in 0..turns {
            tokio::task::yield_now().await;
        }
        holding.abort();
        let _ = holding.await;
        hub.settle().await;
        assert_eq!(figures(world).await, (0, 0));
    }

    let _first = hold(&budget, 600).await.unwrap();
    queue_up(open(&world.hub()).await, 900).await.abort();
    hold(&budget, 400).await.unwrap().release();
}

async fn budgets_are_made_changed_and_removed(world: &World) {
    let hub = world.hub();
    assert_refused(hub.budget("team").await, "`folkmoot budget set` makes one");
    let caps = Budget::tokens(500).with_time(LONG);
    for _ in 0..2 {
        hub.share_budget("team", caps, tokens(400)).await.unwrap();
    }
    let budget = open(&world.hub()).await;
    budget.restore(tokens(50));
    assert_eq!((budget.budget(), budget.spent()), (Budget::tokens(500), tokens(400)));
    assert_eq!((budget.shared_name(), budget.deadline()), (Some("team"), None));
    assert!(matches!(hold(&budget, 200).await, Err(Error::Budget(_))));

    share(&hub, 600).await;
    drop(hold(&budget, 200).await.unwrap());
    assert_eq!(budget.spent().total_tokens(), 600);
    budget.settle().await;
    assert_eq!(hub.budgets().await.unwrap()[0].spent().estimated_tokens, 200);

    assert_refused(hub.remove_budget("teem").await, "did you mean `team`?");
    hub.remove_budget("team").await.unwrap();
    assert_refused(budget.refresh().await, "no shared budget is called `team`");
    assert!(matches!(hold(&budget, 1).await, Err(Error::Invalid(_))));
    assert!(hub.budgets().await.unwrap().is_empty());
}

async fn a_carved_account_holds_in_both(world: &World) {
    let budget = share(&world.hub(), 1_000).await;
    let child = budget.carve(Budget::tokens(100));
    hold(&*child, 80).await.unwrap().settle(tokens(70));
    assert!(matches!(hold(&*child, 80).await, Err(Error::Budget(_))));
    budget.settle().await;
    assert_eq!(figures(world).await, (70, 0));
}

#[tokio::test(start_paused = true)]
async fn a_hold_is_renewed_for_as_long_as_its_process_lives() {
    let world = World::memory();
    let budget = share(&world.hub().lease(Hub::DEFAULT_LEASE), 1_000).await;
    let long = hold(&budget, 600).await.unwrap();
    let waiter = queue_up(open(&world.hub().lease(Hub::DEFAULT_LEASE)).await, 600).await;
    sleep(Duration::from_secs(200)).await;
    assert_eq!(figures(&world).await, (0, 600));

    long.settle(tokens(10));
    let started = Instant::now();
    let _second = waiter.await.unwrap();
    assert_eq!((figures(&world).await, started.elapsed()), ((10, 600), Duration::ZERO));
}

#[tokio::test(start_paused = true)]
async fn nothing_is_granted_while_the_back_end_is_away_and_no_charge_is_lost() {
    let world = World::memory();
    let (hub, link) = world.process();
    let budget = share(&hub, 1_000).await;
    let earlier = hold(&budget, 100).await.unwrap();
    link.set(Mode::Down);
    earlier.settle(tokens(7));
    assert!(matches!(hold(&budget, 100).await, Err(Error::Backend(_))));
    budget.settle().await;

    link.set(Mode::Up);
    sleep(Duration::from_secs(2)).await;
    assert_eq!(figures(&world).await, (7, 0));
}

#[tokio::test(start_paused = true)]
async fn the_holds_of_one_process_are_written_together() {
    let (hub, link) = World::memory().process();
    let budgets = [share(&hub, 1_000_000).await, open(&hub).await];
    let before = link.puts();
    for hold in join_all((0..100).map(|number| hold(&budgets[number % 2], 100))).await {
        hold.unwrap().settle(tokens(1));
    }
    hub.settle().await;
    assert_eq!((link.puts() - before, budgets[0].spent().calls), (2, 100));
}

#[tokio::test(start_paused = true)]
async fn a_dead_hold_is_charged_by_a_worker_that_opens_the_budget_for_each_task() {
    let world = World::memory();
    let (dead, link) = world.process();
    let _hold = hold(&share(&dead.lease(Hub::DEFAULT_LEASE), 1_000).await, 600).await.unwrap();
    link.set(Mode::Frozen);

    let hub = world.hub();
    assert_eq!(open(&hub).await.held().total_tokens(), 600);
    sleep(Hub::DEFAULT_LEASE).await;
    open(&hub).await;
    assert_eq!(figures(&world).await, (600, 0));
}

#[tokio::test(start_paused = true)]
async fn caps_start_again_at_midnight_and_a_hold_counts_in_the_period_that_granted_it() {
    /// 2027-01-31 at 23:59:59.999.
    const EVE: u64 = 1_801_439_999_999;
    static NOW: AtomicU64 = AtomicU64::new(0);
    for (period, next_day) in [(Period::Day, 0), (Period::Month, 1_000)] {
        NOW.store(EVE, Ordering::SeqCst);
        let world = World::memory();
        let hub = || world.hub().clock(|| NOW.load(Ordering::SeqCst));
        let renewal = Renewal::default().per(period).each("user");
        hub().share_renewing_budget("team", Budget::tokens(1_000), renewal).await.unwrap();
        let of = async |user: &str| {
            let labels = [("user".to_owned(), user.to_owned())].into();
            open(&hub()).await.for_labels(&labels).await.unwrap()
        };
        assert_refused(open(&hub()).await.for_labels(&[].into()).await, "that label");
        let (ana, elsewhere) = (of("ana").await, of("ana").await);
        let late = hold(&ana, 900).await.unwrap();
        let waiter = queue_up(elsewhere.clone(), 600).await;
        hold(&of("bo").await, 1_000).await.unwrap().release();

        NOW.store(EVE + 1, Ordering::SeqCst);
        late.settle(tokens(300));
        waiter.await.unwrap().settle(tokens(600));
        assert!(matches!(hold(&ana, 401).await, Err(Error::Budget(_))));
        hold(&ana, 400).await.unwrap().settle(tokens(400));
        ana.settle().await;
        assert_eq!(ana.allowances().await.unwrap()[0].spent.total_tokens(), 1_000);

        NOW.store(EVE + 1 + 86_400_000, Ordering::SeqCst);
        assert_eq!(of("ana").await.spent().total_tokens(), next_day);
        NOW.store(EVE + 3 * 86_400_000, Ordering::SeqCst);
        hub().prune(LONG).await.unwrap();
        assert_eq!(world.rows("allowances/team").await.len(), 1);
        hub().remove_budget("team").await.unwrap();
        assert!(hold(&ana, 1).await.is_err() && world.rows("allowances/team").await.is_empty());
    }
}

async fn a_lock_is_held_by_one_until_it_is_released_or_its_holder_dies(world: &World) {
    let inside = AtomicU64::new(0);
    let take_turn = async |hub: Hub| {
        let lock = hub.lock("door").await.unwrap();
        assert_eq!(inside.fetch_add(1, Ordering::SeqCst), 0);
        sleep(Duration::from_millis(5)).await;
        inside.fetch_sub(1, Ordering::SeqCst);
        lock.release().await;
    };
    join_all((0..8).map(|_| take_turn(world.hub()))).await;
    assert!(world.rows("locks").await.is_empty());

    let (dead, link) = world.process();
    let lost = dead.lease(SHORT).lock("door").await.unwrap();
    link.set(Mode::Frozen);
    let _taken = world.hub().lock("door").await.unwrap();
    link.set(Mode::Up);
    lost.release().await;
    assert_eq!(world.rows("locks").await, ["door"]);
}
