//! The ledger of one process.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::book::{AccountId, Book, Decision};
use super::{Ask, Budget, BudgetExhausted, Cap, Grant, Hold, Ledger, Spend};
use crate::Error;

/// A [`Ledger`] for the tasks of one process. A clone is the same account.
#[derive(Debug, Clone)]
pub struct MemoryLedger {
    state: Arc<Mutex<State>>,
    account: AccountId,
    budget: Budget,
    deadline: Option<(Instant, BudgetExhausted)>,
    entry: Arc<BookEntry>,
}

/// Keeps an account in the book for as long as it, a child or a hold is in use.
#[derive(Debug)]
struct BookEntry {
    state: Arc<Mutex<State>>,
    account: AccountId,
    _parents: Vec<Arc<BookEntry>>,
}

impl Drop for BookEntry {
    fn drop(&mut self) {
        self.state.lock().book.close(self.account);
    }
}

// The public API promises this, and parking_lot's locks do not imply it.
impl std::panic::UnwindSafe for MemoryLedger {}
impl std::panic::RefUnwindSafe for MemoryLedger {}

#[derive(Debug, Default)]
struct State {
    book: Book,
    queue: VecDeque<Waiter>,
}

type Verdict = Result<Grant, BudgetExhausted>;

#[derive(Debug)]
struct Waiter {
    account: AccountId,
    ask: Ask,
    verdict: oneshot::Sender<Verdict>,
}

impl MemoryLedger {
    /// Opens an account. Its wall time starts now.
    pub fn new(budget: Budget) -> Self {
        Self::open(&Arc::default(), &[], budget, Spend::default())
    }

    fn open(state: &Arc<Mutex<State>>, parents: &[&Self], budget: Budget, spent: Spend) -> Self {
        let ids: Vec<AccountId> = parents.iter().map(|parent| parent.account).collect();
        let account = state.lock().book.open(&ids, budget, spent);
        let _parents = parents.iter().map(|parent| Arc::clone(&parent.entry)).collect();
        let deadlines = parents.iter().map(|parent| parent.deadline).chain([deadline_of(budget)]);
        Self {
            state: Arc::clone(state),
            account,
            budget: parents.iter().fold(budget, |budget, parent| budget.tightest(parent.budget)),
            deadline: deadlines.flatten().min_by_key(|(at, _)| *at),
            entry: Arc::new(BookEntry { state: Arc::clone(state), account, _parents }),
        }
    }

    fn close(&self, grant: &Grant, charge: Spend) {
        let mut state = self.state.lock();
        state.book.unreserve(self.account, grant);
        state.book.charge(self.account, charge);
        state.serve();
    }
}

fn deadline_of(budget: Budget) -> Option<(Instant, BudgetExhausted)> {
    let time = budget.max_time()?;
    let millis = u64::try_from(time.as_millis()).ok()?;
    Some((Instant::now().checked_add(time)?, BudgetExhausted::new(Cap::Time, millis, millis, 0)))
}

impl State {
    /// Answers waiters in order. One that must go on waiting keeps later ones out of the accounts
    /// that it waits for, and only those, so a full child account does not stall its siblings.
    fn serve(&mut self) {
        let mut taken: Vec<AccountId> = Vec::new();
        let mut position = 0;
        while let Some(waiter) = self.queue.get(position) {
            if waiter.verdict.is_closed() {
                self.queue.remove(position);
                continue;
            }
            if self.book.path(waiter.account).any(|account| taken.contains(&account)) {
                position += 1;
                continue;
            }
            let verdict = match self.book.decide(waiter.account, &waiter.ask) {
                Decision::Grant(grant) => Ok(grant),
                Decision::Refuse(refusal) => Err(refusal),
                Decision::Wait(full) if full.iter().any(|id| self.book.is_root(*id)) => return,
                Decision::Wait(full) => {
                    taken.extend(full);
                    position += 1;
                    continue;
                }
            };
            if let Some(waiter) = self.queue.remove(position)
                && waiter.verdict.send(verdict).is_ok()
                && let Ok(grant) = verdict
            {
                self.book.reserve(waiter.account, &grant);
            }
        }
    }
}

/// A place in the queue. Dropped early, it gives up the place, or a grant that it never saw.
struct Ticket<'a> {
    ledger: &'a MemoryLedger,
    verdict: oneshot::Receiver<Verdict>,
    answered: bool,
}

impl Drop for Ticket<'_> {
    fn drop(&mut self) {
        if self.answered {
            return;
        }
        self.verdict.close();
        let mut state = self.ledger.state.lock();
        if let Ok(Ok(grant)) = self.verdict.try_recv() {
            state.book.unreserve(self.ledger.account, &grant);
        }
        state.serve();
    }
}

#[async_trait]
impl Ledger for MemoryLedger {
    async fn hold(&self, ask: Ask, on_wait: &(dyn Fn() + Sync)) -> Result<Hold, Error> {
        let in_time = || match self.deadline {
            Some((deadline, error)) if Instant::now() >= deadline => Err(Error::Budget(error)),
            _ => Ok(()),
        };
        in_time()?;
        let (sender, verdict) = oneshot::channel();
        let mut ticket = Ticket { ledger: self, verdict, answered: false };
        {
            let mut state = self.state.lock();
            state.queue.push_back(Waiter { account: self.account, ask, verdict: sender });
            state.serve();
        }
        if ticket.verdict.is_empty() {
            on_wait();
        }
        let verdict = (&mut ticket.verdict).await;
        ticket.answered = true;
        let grant = verdict.map_err(|_| Error::Cancelled)??;
        let ledger = self.clone();
        let hold = Hold::new(&ask, grant, move |charge| ledger.close(&grant, charge));
        match in_time() {
            Ok(()) => Ok(hold),
            Err(late) => {
                hold.release();
                Err(late)
            }
        }
    }

    fn has_room_for(&self, ask: &Ask) -> bool {
        let state = self.state.lock();
        matches!(state.book.decide(self.account, ask), Decision::Grant(it) if it.lowered_by.is_none())
    }

    fn carve(&self, budget: Budget) -> Arc<dyn Ledger> {
        self.carve_joined(budget, Spend::default(), self)
    }

    fn carve_joined(&self, budget: Budget, spent: Spend, other: &dyn Ledger) -> Arc<dyn Ledger> {
        let other =
            other.in_memory().filter(|it| Arc::ptr_eq(&it.state, &self.state)).unwrap_or(self);
        Arc::new(Self::open(&self.state, &[self, other], budget, spent))
    }

    fn in_memory(&self) -> Option<&MemoryLedger> {
        Some(self)
    }

    fn restore(&self, spend: Spend) {
        let mut state = self.state.lock();
        state.book.charge(self.account, spend);
        state.serve();
    }

    fn budget(&self) -> Budget {
        self.budget
    }

    fn spent(&self) -> Spend {
        self.state.lock().book.spent(self.account)
    }

    fn held(&self) -> Spend {
        self.state.lock().book.held(self.account)
    }

    fn deadline(&self) -> Option<(Instant, BudgetExhausted)> {
        self.deadline
    }
}
