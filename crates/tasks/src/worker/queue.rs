//! A worker's view of its profile's open tasks.
//!
//! Tickets sort in the order of taking, so a task's row is read only when its turn has come.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use crate::error::Result;
use crate::feeds::Listener;
use crate::folders::{self, TASKS};
use crate::heartbeat::SeenHeartbeat;
use crate::rows::unless_unreadable;
use crate::task::{Order, State};
use crate::{Hub, Lease};

/// How long a worker leaves a task that it released to others, before it takes it again itself.
const AFTER_RELEASE: Duration = Duration::from_secs(1);

pub(super) struct Queue {
    hub: Hub,
    folder: String,
    worker: String,
    shutdown: CancellationToken,
    tickets: Listener,
    tasks: Listener,
    entries: BTreeMap<String, Entry>,
    ticket_of: HashMap<String, String>,
    must_list: bool,
}

#[derive(Default)]
struct Entry {
    /// Whether `availability` is up to date.
    is_read: bool,
    availability: Availability,
}

#[derive(Default)]
enum Availability {
    /// It is not for a worker until its row changes.
    #[default]
    Parked,
    /// This worker may take it from then on.
    Free(Instant),
    Held {
        seen: SeenHeartbeat,
        is_mine: bool,
        /// Whether its holder has shown a sign of life since this worker ran out of work.
        is_alive: bool,
    },
}

impl Queue {
    pub(super) fn new(hub: &Hub, profile: &str, worker: &str, shutdown: CancellationToken) -> Self {
        let folder = folders::queue(profile);
        Self {
            hub: hub.clone(),
            tickets: hub.listen(&folder, None),
            tasks: hub.listen(TASKS, None),
            folder,
            worker: worker.to_owned(),
            shutdown,
            entries: BTreeMap::new(),
            ticket_of: HashMap::new(),
            must_list: true,
        }
    }

    /// Waits for a task and claims it. With `once`, this gives `None` when all that are left wait
    /// for a response or are in the hands of other, living workers.
    pub(super) async fn next(&mut self, once: bool) -> Result<Option<Lease>> {
        let (mut is_idle, mut is_confirmed) = (false, false);
        loop {
            self.catch_up().await?;
            let now = Instant::now();
            if let Some((ticket, _)) = self.entries.iter().find(|(_, entry)| entry.is_due(now)) {
                match self.look_at(ticket.clone()).await? {
                    Some(lease) => return Ok(Some(lease)),
                    None => continue,
                }
            }
            if !std::mem::replace(&mut is_idle, true) {
                self.entries.values_mut().for_each(Entry::doubt_holder);
            }
            if once && self.entries.values().all(Entry::is_left_to_others) {
                if is_confirmed {
                    return Ok(None);
                }
                // Notices may be on their way still, so the last word is a fresh look.
                (self.must_list, is_confirmed) = (true, true);
                continue;
            }
            is_confirmed = false;
            let due = self.entries.values().filter_map(Entry::due_at).min();
            tokio::select! {
                () = self.tickets.ready() => {}
                () = self.tasks.ready() => {}
                () = sleep_until(due.unwrap_or(now)), if due.is_some() => {}
            }
        }
    }

    async fn catch_up(&mut self) -> Result<()> {
        let (tickets, tasks) = (self.tickets.take(), self.tasks.take());
        self.must_list |= tickets.anything || tasks.anything;
        for ticket in tickets.names {
            self.note(ticket);
        }
        for id in tasks.names {
            if let Some(ticket) = self.ticket_of.get(&id) {
                self.note(ticket.clone());
            }
        }
        if self.must_list {
            for ticket in self.hub.rows.names(&self.folder).await? {
                self.note(ticket);
            }
            self.entries.values_mut().for_each(|entry| entry.is_read = false);
            self.must_list = false;
        }
        Ok(())
    }

    fn note(&mut self, ticket: String) {
        if let Some(id) = Order::id_on(&ticket) {
            self.ticket_of.insert(id.to_owned(), ticket.clone());
            self.entries.entry(ticket).or_default().is_read = false;
        }
    }

    /// Claims the task if it is free, and otherwise notes why it is not.
    async fn look_at(&mut self, ticket: String) -> Result<Option<Lease>> {
        let id = Order::id_on(&ticket).unwrap_or_default();
        let state = unless_unreadable(self.hub.state(id).await)?;
        let is_gone = match &state {
            Some(state) if state.status().is_ended() => {
                self.hub.rows.remove(&self.folder, &ticket).await?;
                true
            }
            Some(_) => false,
            None => !self.hub.rows.exists(&self.folder, &ticket).await?,
        };
        if is_gone {
            self.entries.remove(&ticket);
            if self.ticket_of.get(id) == Some(&ticket) {
                self.ticket_of.remove(id);
            }
            return Ok(None);
        }

        let entry = self.entries.entry(ticket.clone()).or_default();
        entry.availability =
            std::mem::take(&mut entry.availability).given(state.as_ref(), &self.worker);
        if entry.due_at().is_none_or(|due| due > Instant::now()) {
            entry.is_read = true;
            return Ok(None);
        }
        let expired = state.and_then(|state| state.holder).map(|holder| holder.beat);
        let order = unless_unreadable(self.hub.order(id).await)?;
        // A ticket may outlive its task, whose id another task may then take.
        let Some(order) = order.filter(|order| order.ticket() == ticket) else {
            *entry = Entry { is_read: true, availability: Availability::Parked };
            return Ok(None);
        };
        let stop = self.shutdown.child_token();
        let lease = Lease::take(&self.hub, order, &self.worker, expired, stop).await?;
        *entry = Entry::default();
        Ok(lease)
    }
}

impl Availability {
    /// The availability that follows from this one and the task's present state.
    fn given(self, state: Option<&State>, worker: &str) -> Self {
        let Some(state) = state.filter(|state| state.needs_worker()) else { return Self::Parked };
        let is_mine = state.worker.as_deref() == Some(worker);
        let was_released_here = is_mine && state.released.is_some();
        match (&state.holder, self) {
            (Some(holder), Self::Held { mut seen, is_alive, .. }) => {
                let is_alive = seen.see(&holder.beat) || is_alive;
                Self::Held { seen, is_mine, is_alive }
            }
            (Some(holder), _) => {
                Self::Held { seen: SeenHeartbeat::new(&holder.beat), is_mine, is_alive: false }
            }
            (None, Self::Free(from)) if was_released_here => Self::Free(from),
            (None, _) if was_released_here => Self::Free(Instant::now() + AFTER_RELEASE),
            (None, _) => Self::Free(Instant::now()),
        }
    }
}

impl Entry {
    fn due_at(&self) -> Option<Instant> {
        match &self.availability {
            Availability::Parked => None,
            Availability::Free(from) => Some(*from),
            Availability::Held { seen, .. } => Some(seen.expires),
        }
    }

    fn is_due(&self, now: Instant) -> bool {
        !self.is_read || self.due_at().is_some_and(|due| due <= now)
    }

    fn doubt_holder(&mut self) {
        if let Availability::Held { is_alive, .. } = &mut self.availability {
            *is_alive = false;
        }
    }

    fn is_left_to_others(&self) -> bool {
        matches!(
            self.availability,
            Availability::Parked | Availability::Held { is_mine: false, is_alive: true, .. }
        )
    }
}
