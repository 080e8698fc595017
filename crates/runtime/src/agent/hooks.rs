//! One hook of one agent, and what follows from its decisions.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use folkmoot_core::event::Consequence;
use folkmoot_core::hook::{Decision, HookSpec, Occasion, Phase, Subject, Verdict};
use folkmoot_core::{Enforcement, Hook};
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;

const FAILURES_BEFORE_A_REST: u32 = 3;
const REST: Duration = Duration::from_secs(5 * 60);

pub(crate) struct BoundHook {
    hook: Arc<dyn Hook>,
    pub(crate) spec: HookSpec,
    /// A leader's hook. It guards its sub-agents' tool calls, so that delegating is no way round it.
    is_inherited: bool,
    health: Mutex<Health>,
}

#[derive(Default)]
struct Health {
    failures_in_a_row: u32,
    rests_until: Option<Instant>,
}

impl BoundHook {
    /// The agent's `own` hooks and its leaders', in the order in which they run.
    pub(crate) fn all_of<'a>(
        own: impl Iterator<Item = &'a Arc<dyn Hook>>,
        inherited: impl Iterator<Item = &'a Arc<dyn Hook>>,
    ) -> Vec<Self> {
        let bind = |(hook, is_inherited): (&Arc<dyn Hook>, bool)| Self {
            hook: Arc::clone(hook),
            spec: hook.spec(),
            is_inherited,
            health: Mutex::default(),
        };
        let all = own.map(|hook| (hook, false)).chain(inherited.map(|hook| (hook, true)));
        let mut hooks: Vec<Self> = all.map(bind).collect();
        hooks.sort_by_key(|hook| hook.spec.priority);
        hooks
    }

    pub(crate) fn applies(&self, occasion: &Occasion<'_>, mode: Enforcement) -> bool {
        (mode != Enforcement::Off || self.spec.always_on)
            && (!self.is_inherited || matches!(occasion.subject, Subject::Tool(_)))
            && self.health.lock().rests_until.is_none_or(|end| Instant::now() >= end)
            && self.hook.applies_to(occasion)
    }

    /// Whether a block or a failure stops things in `mode`.
    pub(crate) fn is_strict(&self, mode: Enforcement) -> bool {
        mode == Enforcement::Enforce || self.spec.binding || self.spec.always_on
    }

    pub(crate) async fn decide(
        &self,
        occasion: &Occasion<'_>,
        mode: Enforcement,
    ) -> (Decision, Consequence) {
        let check = AssertUnwindSafe(async { self.hook.check(occasion).await }).catch_unwind();
        let checked = match tokio::time::timeout(self.spec.timeout, check).await {
            Ok(Ok(checked)) => checked.map_err(|error| error.to_string()),
            Ok(Err(_)) => Err("it crashed".to_owned()),
            Err(_) => Err(format!("it took over {:?}", self.spec.timeout)),
        };
        let rests = self.note_health(checked.is_ok(), mode);
        let decision = checked.unwrap_or_else(|problem| {
            let rest = if rests { "; it now rests for five minutes" } else { "" };
            Decision::new(Verdict::Block, format!("the hook failed: {problem}{rest}"))
                .class("failure")
        });
        let is_before = occasion.phase == Phase::Before;
        let consequence = match decision.verdict {
            Verdict::Pass => Consequence::Passed,
            Verdict::Ask if is_before && matches!(occasion.subject, Subject::Tool(_)) => {
                Consequence::Asked
            }
            Verdict::Halt if is_before => Consequence::Blocked,
            Verdict::Block | Verdict::Ask if is_before && self.is_strict(mode) => {
                Consequence::Blocked
            }
            _ if matches!(mode, Enforcement::Advise | Enforcement::Enforce) => Consequence::Warned,
            _ => Consequence::Logged,
        };
        (decision, consequence)
    }

    /// Says whether the hook starts a rest. One that is relied on never does.
    fn note_health(&self, has_worked: bool, mode: Enforcement) -> bool {
        let mut health = self.health.lock();
        health.failures_in_a_row =
            if has_worked || self.is_strict(mode) { 0 } else { health.failures_in_a_row + 1 };
        let rests = health.failures_in_a_row >= FAILURES_BEFORE_A_REST;
        if rests {
            *health = Health { failures_in_a_row: 0, rests_until: Some(Instant::now() + REST) };
        }
        rests
    }
}
