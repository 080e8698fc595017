//! Live progress on stderr. A thread of its own draws it, so a slow terminal never slows a run.

mod board;
mod screen;
mod speech;

use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;

use folkmoot::app::{Config, Preview};
use folkmoot::model::Delta;
use folkmoot::patterns::MemberRole;
use folkmoot::{Observer, Record};
use parking_lot::Mutex;

use tokio::sync::oneshot;

use self::board::Board;
use self::screen::Screen;

enum Update {
    Record(Box<Record>),
    Text {
        agent: String,
        text: String,
    },
    Activity {
        agent: String,
        text: String,
    },
    #[cfg(feature = "local")]
    Local(folkmoot::local::Progress),
    /// Clear the live lines and tell the sender, then print nothing until `Resume`.
    Pause(oneshot::Sender<()>),
    Resume,
    End {
        output: String,
    },
}

pub(crate) struct Progress {
    /// `None` under `--quiet`.
    updates: Option<Sender<Update>>,
    stage: Mutex<Stage>,
    is_conversation: bool,
}

enum Stage {
    /// Updates queue up until the run has been announced.
    Waiting(Receiver<Update>),
    Drawing(JoinHandle<bool>),
    Over,
}

impl Progress {
    pub(crate) fn new(is_quiet: bool) -> Self {
        let (sender, receiver) = mpsc::channel();
        let stage = if is_quiet { Stage::Over } else { Stage::Waiting(receiver) };
        Self {
            updates: (!is_quiet).then_some(sender),
            stage: Mutex::new(stage),
            is_conversation: false,
        }
    }

    /// Writes replies out as they arrive, in place of the live lines.
    pub(crate) fn in_conversation(self) -> Self {
        Self { is_conversation: true, ..self }
    }

    pub(crate) fn watch_downloads(&self, config: Config) -> Config {
        #[cfg(feature = "local")]
        if let Some(updates) = self.updates.clone() {
            return config
                .on_local_progress(move |progress| drop(updates.send(Update::Local(progress))));
        }
        config
    }

    pub(crate) fn start(&self, preview: &Preview) {
        if let Stage::Waiting(updates) = self.enter(Stage::Over) {
            let (budget, is_conversation) = (preview.budget, self.is_conversation);
            let routers = preview.seats.iter().filter(|seat| seat.role == Some(MemberRole::Router));
            let routers = routers.map(|seat| seat.agent.clone()).collect();
            self.enter(Stage::Drawing(std::thread::spawn(move || {
                let screen =
                    if is_conversation { Screen::conversation(routers) } else { Screen::new() };
                Board::new(screen, budget).follow(&updates)
            })));
        }
    }

    /// Keeps the terminal clear for a prompt, until the result is dropped.
    pub(crate) async fn pause(&self) -> Paused<'_> {
        let (paused, (cleared, is_clear)) = (Paused(self), oneshot::channel());
        self.send(|| Update::Pause(cleared));
        let _ = is_clear.await;
        paused
    }

    /// Draws what is left and clears the live lines. Says whether a conversation has shown `output`,
    /// which is otherwise about to be printed.
    pub(crate) fn finish(&self, output: &str) -> bool {
        self.send(|| Update::End { output: output.to_owned() });
        let Stage::Drawing(thread) = self.enter(Stage::Over) else { return false };
        thread.join().unwrap_or(false)
    }

    fn enter(&self, stage: Stage) -> Stage {
        std::mem::replace(&mut self.stage.lock(), stage)
    }

    fn send(&self, update: impl FnOnce() -> Update) {
        if let Some(updates) = &self.updates {
            let _ = updates.send(update());
        }
    }
}

pub(crate) struct Paused<'a>(&'a Progress);

impl Drop for Paused<'_> {
    fn drop(&mut self) {
        self.0.send(|| Update::Resume);
    }
}

impl Observer for Progress {
    fn record(&self, record: &Record) {
        self.send(|| Update::Record(Box::new(record.clone())));
    }

    fn delta(&self, agent: &str, delta: Delta<'_>) {
        match delta {
            Delta::Text(text) => {
                self.send(|| Update::Text { agent: agent.into(), text: text.into() })
            }
            Delta::Activity(text) => {
                self.send(|| Update::Activity { agent: agent.into(), text: text.into() })
            }
            Delta::Restart => self.send(|| Update::Activity {
                agent: agent.into(),
                text: "that was reasoning; the answer follows".into(),
            }),
            _ => {}
        }
    }
}
