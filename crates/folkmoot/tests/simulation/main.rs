//! Random teams are stopped at random points, changed, resumed and forked, and must keep the laws.
//!
//! `cargo xtask simulate 10000` runs that many seeds. With `FOLKMOOT_SEED=7` one runs alone, and a
//! failure prints its journal. To add a feature, give `scenario::Action` or `scenario::Stop` a
//! variant, and `laws` what it must keep.

mod attempt;
mod laws;
mod model;
mod scenario;
mod world;

use fastrand::Rng;
use folkmoot::{Event, Status};

use self::attempt::{Attempt, Journal, Start};
use self::scenario::{Scenario, Setup, Stop};
use self::world::World;

const SEEDS_IN_CI: u64 = 150;

/// Stops the run some times, and then resumes it until it has ended.
async fn stop_and_go_on(
    scenario: &Scenario,
    world: &World,
    mut start: Start,
    random: &mut Rng,
) -> (Attempt, Journal) {
    let (journal, mut setup) = (Journal::default(), Setup::draw(scenario, random));
    let stops = random.usize(1..6);
    for number in 0.. {
        let stop = (number < stops).then(|| Stop::draw(scenario, random));
        let attempt =
            attempt::run(scenario, world, &journal, start, (setup, stop), random.u64(..)).await;
        laws::after_each_attempt(scenario, world, &journal, &attempt).await;
        // A run that was killed after a failure may first have to fail again.
        if stop.is_none() && (attempt.status() == Some(Status::Completed) || number > stops + 1) {
            return (attempt, journal);
        }
        start = Start::Resume;
        if random.usize(..3) == 0 {
            setup = Setup::draw(scenario, random);
        }
    }
    unreachable!()
}

async fn simulate(seed: u64) {
    let random = &mut Rng::with_seed(seed);
    let mut scenario = Scenario::draw(random);
    if scenario.thread.is_some() {
        let (world, setup) = (World::new(&scenario), Setup::draw(&scenario, random));
        let first =
            attempt::run(&scenario, &world, &Journal::default(), Start::New, (setup, None), seed)
                .await;
        scenario.thread = first.end.unwrap().thread;
    }
    let scenario = &scenario;
    let (world, journal, setup) =
        (World::new(scenario), Journal::default(), Setup::draw(scenario, random));
    let unbroken = attempt::run(scenario, &world, &journal, Start::New, (setup, None), seed).await;
    assert_eq!(unbroken.status(), Some(Status::Completed), "{unbroken:#?}");
    let expected = laws::Facts::of(&world, &journal, &unbroken);

    let world = World::new(scenario);
    let (last, journal) = stop_and_go_on(scenario, &world, Start::New, random).await;
    laws::equals_unbroken(&laws::Facts::of(&world, &journal, &last), &expected, &journal);

    let is_step =
        |it: &&folkmoot::Record| it.within.is_none() && matches!(it.event, Event::TurnStarted(_));
    let step = random.u32(1..=journal.timeline().iter().filter(is_step).count() as u32 + 1);
    let (before, fork) = (world.for_fork(), Start::Fork(journal.clone(), step));
    let (last, child) = stop_and_go_on(scenario, &world, fork, random).await;
    laws::fork(scenario, (&world, &before), (&journal, step), (&child, &last), &expected);
}

#[test]
fn random_teams_keep_the_laws_however_they_are_stopped_changed_and_forked() {
    let number = |name| std::env::var(name).ok().map(|it| it.parse::<u64>().unwrap());
    let count = number("FOLKMOOT_SEEDS").unwrap_or(SEEDS_IN_CI);
    let fails = |seed: &u64| {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
        let run = std::panic::AssertUnwindSafe(|| runtime.unwrap().block_on(simulate(*seed)));
        std::panic::catch_unwind(run).inspect_err(|_| println!("That was seed {seed}.")).is_err()
    };
    let seeds = number("FOLKMOOT_SEED").map_or(0..count, |seed| seed..seed + 1);
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let share_of =
        |core| seeds.clone().skip(core).step_by(cores).filter(fails).take(3).collect::<Vec<_>>();
    let failed: Vec<u64> = std::thread::scope(|scope| {
        let threads: Vec<_> = (0..cores).map(|core| scope.spawn(move || share_of(core))).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "run one of these with FOLKMOOT_SEED: {failed:?}");
}
