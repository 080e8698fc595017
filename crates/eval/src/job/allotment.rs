//! Keeping a job's cap over runs that spend in other processes. Those cannot take holds in the job's
//! ledger, so each run is allotted its whole cap before it starts.

use folkmoot_core::{Budget, Ledger, Spend, Usage};
use parking_lot::Mutex;
use tokio::sync::Notify;

#[derive(Default)]
pub(super) struct Allotments {
    /// The caps of the runs that are going, and their number.
    open: Mutex<(Spend, usize)>,
    returned: Notify,
}

impl Allotments {
    /// The caps for a run that wants `own` and has `spent` some already. They are less only when no
    /// other run is going, which could give some back.
    pub(super) async fn take(&self, ledger: &dyn Ledger, own: Budget, spent: Spend) -> Budget {
        loop {
            let returned = self.returned.notified();
            {
                let (allotted, runs) = &mut *self.open.lock();
                let left =
                    ledger.budget().with_time(None).less((ledger.spent() + *allotted).since(spent));
                let caps = own.tightest(left);
                if caps == own || *runs == 0 {
                    (*allotted, *runs) = (*allotted + as_spend(caps), *runs + 1);
                    return caps;
                }
            }
            returned.await;
        }
    }

    /// Charges `spend` in place of `caps`.
    pub(super) fn give_back(&self, ledger: &dyn Ledger, caps: Budget, spend: Spend) {
        let (allotted, runs) = &mut *self.open.lock();
        ledger.restore(spend);
        (*allotted, *runs) = (allotted.since(as_spend(caps)), *runs - 1);
        self.returned.notify_waiters();
    }
}

fn as_spend(caps: Budget) -> Spend {
    let mut spend = Spend::call(Usage::new(caps.max_tokens().unwrap_or(0), 0), caps.max_cost());
    spend.calls = caps.max_calls().unwrap_or(0);
    spend
}
