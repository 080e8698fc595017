//! One suite for every back end, and tests of timing in memory, where time can be paused.

/// Runs each of these `async fn(World)` in memory, on files and on NATS.
macro_rules! on_every_backend {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use crate::world::World;

            #[tokio::test(start_paused = true)]
            async fn memory() {
                World::memory().run(super::$test).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn files() {
                World::files().run(super::$test).await;
            }

            #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
            async fn nats() {
                let Some(world) = World::nats().await else { return };
                world.run(super::$test).await;
            }
        }
    )*};
}

mod agents;
mod budgets;
mod delegators;
mod leases;
mod link;
mod remote;
mod tasks;
mod workers;
mod world;
