//! The suite that every back end passes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use folkmoot_testkit::conformance::Subject;
use folkmoot_testkit::{NatsCluster, NatsServer};

use crate::connect;

mod one_server {
    use super::*;

    async fn fresh() -> Option<Subject> {
        let server = NatsServer::start()?;
        Some(Subject::new(move || {
            let url = server.url();
            async { Arc::new(connect(url).await) as _ }
        }))
    }

    folkmoot_testkit::conformance_suite!(fresh());
}

mod three_servers {
    use super::*;

    /// Each connection goes to the next node, so that most go to a follower.
    async fn fresh() -> Option<Subject> {
        let (cluster, turn) = (NatsCluster::start()?, AtomicUsize::new(0));
        Some(Subject::new(move || {
            let turn = turn.fetch_add(1, Ordering::Relaxed);
            let url = cluster.url().split(',').cycle().nth(turn).unwrap().to_owned();
            async { Arc::new(connect(url).await) as _ }
        }))
    }

    folkmoot_testkit::conformance_suite!(fresh());
}
