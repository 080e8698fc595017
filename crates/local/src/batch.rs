//! Making many replies with one pass over the weights.
//!
//! A step of one reply is bound by the time to fetch the weights from memory, so the steps of other
//! replies cost little beside it. Prompts are read one after another, beside those steps. So a
//! prompt finds all earlier ones read, and copies the longest start that it has in common with any.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, mpsc};

use crate::Fault;
use crate::engine::Engine;
use crate::generation::Generation;
use crate::net::Llama;
use crate::prefixes::Prefixes;

/// The replies that a provider makes at once. More would gain little, and slow each down.
pub(crate) const MOST_REPLIES: usize = 8;

/// The memory that the prompts of one batch may take. A longer prompt runs alone.
const BATCH_BYTES: usize = 2 << 30;

/// The memory that agents' histories may take between their turns.
const PREFIX_BYTES: usize = 1 << 30;

/// An engine, and the thread that makes its replies. The thread ends after this is dropped.
pub(crate) struct Batcher {
    engine: Arc<Engine>,
    arrivals: mpsc::Sender<Generation>,
}

impl Batcher {
    pub(crate) fn start(engine: Engine) -> Result<Self, Fault> {
        let engine = Arc::new(engine);
        let (arrivals, arrived) = mpsc::channel();
        let served = Arc::clone(&engine);
        std::thread::Builder::new()
            .name("folkmoot-batch".into())
            .spawn(move || serve(&served, arrived))?;
        Ok(Self { engine, arrivals })
    }

    pub(crate) fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Has `generation` made. Its caller hears of the end, also if it is dropped on the way.
    pub(crate) fn submit(&self, generation: Generation) {
        drop(self.arrivals.send(generation));
    }
}

fn serve(engine: &Engine, mut arrived: mpsc::Receiver<Generation>) {
    let bytes_per_token = engine.net.history_bytes_per_token();
    let mut prefixes = Prefixes::new(PREFIX_BYTES / bytes_per_token);
    while let Ok(first) = arrived.recv() {
        let mut batch = Batch {
            net: &engine.net,
            prefixes: &mut prefixes,
            max_tokens: BATCH_BYTES / bytes_per_token,
            waiting: [first].into(),
            running: Vec::new(),
        };
        let arrived = &mut arrived;
        let run = move || {
            while !(batch.waiting.is_empty() && batch.running.is_empty()) {
                batch.step();
                batch.waiting.extend(arrived.try_iter());
            }
        };
        // A panic fails the replies of this batch, and no later ones.
        drop(catch_unwind(AssertUnwindSafe(|| engine.threads.install(run))));
    }
}

struct Batch<'a> {
    net: &'a Llama,
    prefixes: &'a mut Prefixes,
    max_tokens: usize,
    waiting: VecDeque<Generation>,
    running: Vec<Generation>,
}

impl Batch<'_> {
    fn step(&mut self) {
        self.waiting.retain(|generation| !generation.is_abandoned());
        self.admit_next();
        for generation in self.running.extract_if(.., |generation| generation.is_over()) {
            let (agent, history) = generation.end();
            self.prefixes.keep(agent, history);
        }
        if let Err(fault) = self.advance() {
            self.running.iter_mut().for_each(|generation| generation.fail(&fault));
        }
    }

    fn admit_next(&mut self) {
        let running = &self.running;
        let tokens = running.iter().map(Generation::prompt_tokens).sum::<usize>();
        let has_room = |next: &mut Generation| {
            running.is_empty() || tokens + next.prompt_tokens() <= self.max_tokens
        };
        if running.iter().all(Generation::has_read_prompt)
            && let Some(mut next) = self.waiting.pop_front_if(has_room)
        {
            next.start(self.prefixes, running);
            self.running.push(next);
        }
    }

    /// Reads what each reply has next, and adds a token to those that have nothing left to read.
    fn advance(&mut self) -> Result<(), Fault> {
        if self.running.is_empty() {
            return Ok(());
        }
        let mut readings: Vec<_> = self.running.iter_mut().map(Generation::next_reading).collect();
        let states = self.net.read(&mut readings)?;
        let (ready, states): (Vec<_>, Vec<_>) = (self.running.iter_mut().zip(states))
            .filter(|(generation, _)| generation.has_read_prompt())
            .unzip();
        for (generation, mut logits) in ready.into_iter().zip(self.net.logits(&states)?) {
            generation.pick(&mut logits);
        }
        Ok(())
    }
}
