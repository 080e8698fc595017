//! What a seed draws: a team, how it is set up in each attempt, and how that attempt is stopped.

use fastrand::Rng;
use folkmoot::patterns::{Pattern, Thread};

pub(super) const JUDGE: &str = "judge";
pub(super) const ROUTER: &str = "desk";
pub(super) const HELPER: &str = "helper";
/// It gives the list for the member after it.
pub(super) const LISTER: &str = "lister";
/// It runs when it is handed a conversation.
pub(super) const SPARE: &str = "spare";
/// A team that members call as a sub-agent.
pub(super) const CREW: &str = "crew";
/// The agents of a nested team.
pub(super) const INNER: [&str; 2] = ["x", "y"];

#[derive(Debug, Clone)]
pub(super) struct Scenario {
    /// `None` for code of the user's own, which gives each member a job, two at a time.
    pub(super) pattern: Option<Pattern>,
    pub(super) rounds: u32,
    pub(super) members: Vec<Role>,
    /// Whether the channel and the store outlast the run.
    pub(super) shares: bool,
    pub(super) is_driven: bool,
    pub(super) needs_approval: bool,
    pub(super) has_hooks: bool,
    pub(super) has_small_windows: bool,
    /// The conversation that the request goes on with.
    pub(super) thread: Option<Thread>,
}

#[derive(Debug, Clone)]
pub(super) struct Role {
    pub(super) name: &'static str,
    /// The tools that it calls in each step of a turn.
    pub(super) steps: Vec<Vec<Action>>,
    /// Whether it is optional, and its model always fails.
    pub(super) is_broken: bool,
    pub(super) hands_over: bool,
    pub(super) is_team: bool,
    pub(super) has_items: bool,
    /// In a vote or a cascade.
    pub(super) samples: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Action {
    /// A tool that must not run twice.
    Pay,
    /// A tool with a long result, which is safe to repeat.
    Read,
    Write(&'static str),
    Broadcast,
    ReadMail,
    Set,
    Pin,
    AskUser,
    Subagent,
    Crew,
}

/// What a resume or a fork may change.
#[derive(Debug, Clone, Copy)]
pub(super) struct Setup {
    pub(super) bytes_per_token: u64,
    pub(super) window: u64,
    /// Whether the model tells its window, or only refuses what is too long.
    pub(super) tells_window: bool,
    pub(super) system_bytes: usize,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Stop {
    KilledAfter {
        records: usize,
    },
    Cancelled {
        seconds: u64,
    },
    Drained {
        seconds: u64,
    },
    OutOfTime {
        seconds: u64,
    },
    OutOfCalls {
        more: u64,
    },
    OutOfTokens {
        more: u64,
    },
    /// It is killed under a cap that has stopped some members.
    KilledUnderCap {
        more: u64,
        records: usize,
    },
    NobodyAnswers,
    Outage(&'static str),
    /// The agent's answer has a failure marker, or a word that a guardrail blocks.
    BadAnswer(&'static str),
}

impl Role {
    fn new(name: &'static str) -> Self {
        let (is_broken, hands_over, is_team, has_items) = Default::default();
        Self { name, steps: Vec::new(), is_broken, hands_over, is_team, has_items, samples: 1 }
    }
}

impl Scenario {
    pub(super) fn draw(random: &mut Rng) -> Self {
        use Pattern::{Cascade, Debate, Parallel, Roundtable, Router, Sequential, Vote};
        let patterns =
            [Sequential, Router, Parallel, Sequential, Debate, Debate, Roundtable, Vote, Cascade]
                .map(Some);
        let pattern =
            random.choice(patterns.into_iter().chain([None]).collect::<Vec<_>>()).flatten();
        let mut names = ["a", "b", "c", "d"][..random.usize(2..5)].to_vec();
        let participants = names.len();
        match pattern {
            Some(Router) => names.push(ROUTER),
            // The last of a sequence has a reserve, as a synthesizer has.
            Some(Sequential) => names.push(JUDGE),
            Some(Parallel | Debate | Roundtable | Vote) if random.usize(..4) > 0 => {
                names.push(JUDGE)
            }
            _ => {}
        }
        let role = |(place, name): (usize, &&'static str)| {
            let action = |random: &mut Rng| match random.usize(..12) {
                0 | 1 => Action::Pay,
                2 | 3 => Action::Read,
                4 => Action::Write(names[random.usize(..names.len())]),
                5 => Action::Broadcast,
                6 | 7 => Action::ReadMail,
                8 => Action::Set,
                9 => Action::Pin,
                10 => Action::AskUser,
                _ => Action::Subagent,
            };
            let count = if *name == ROUTER { 0 } else { random.usize(..4) };
            let steps =
                (0..count).map(|_| (0..random.usize(1..4)).map(|_| action(random)).collect());
            let steps = steps.collect();
            let may_break = (2..participants).contains(&place)
                && pattern.is_some()
                && (pattern != Some(Cascade) || place + 1 < participants);
            Role { steps, is_broken: may_break && random.usize(..4) == 0, ..Role::new(name) }
        };
        let mut scenario = Self {
            pattern,
            members: names.iter().enumerate().map(role).collect(),
            rounds: random.u32(1..4),
            shares: random.bool(),
            is_driven: random.bool(),
            needs_approval: random.bool(),
            has_hooks: random.bool(),
            has_small_windows: random.bool(),
            thread: None,
        };
        if pattern.is_some() && random.usize(..3) > 0 {
            scenario.compose(participants, random);
        }
        scenario
    }

    /// Adds hand-offs, nested teams, items and samples, and a thread.
    fn compose(&mut self, participants: usize, random: &mut Rng) {
        let pattern = self.pattern.unwrap();
        let is_free = pattern != Pattern::Roundtable;
        for (place, role) in self.members[..participants].iter_mut().enumerate() {
            role.is_team = is_free && place > 0 && !role.is_broken && random.usize(..3) == 0;
            role.hands_over = is_free && !role.is_team && random.usize(..3) == 0;
            role.has_items = pattern == Pattern::Sequential && place == 1 && random.bool();
            if matches!(pattern, Pattern::Vote | Pattern::Cascade) {
                role.samples = random.u32(1..4);
            }
            if random.usize(..3) == 0 {
                role.steps.push(vec![Action::Crew]);
            }
        }
        // Who gets such mail, and which copy writes last, is a race even in an unbroken run.
        let teams: Vec<_> = self.members.iter().filter(|it| it.is_team).map(|it| it.name).collect();
        for role in &mut self.members {
            let has_copies = role.has_items || role.samples > 1;
            for action in role.steps.iter_mut().flatten() {
                match action {
                    Action::Broadcast => *action = Action::Write("a"),
                    Action::Write(to) if teams.contains(to) => *action = Action::Write("a"),
                    Action::ReadMail | Action::Set if has_copies => *action = Action::Pay,
                    _ => {}
                }
            }
        }
        if self.members[1].has_items {
            self.members.insert(1, Role::new(LISTER));
        }
        self.thread = random.bool().then(Thread::new);
    }

    /// The tools that `agent` calls in each step.
    pub(super) fn steps_of(&self, agent: &str) -> Vec<Vec<Action>> {
        let helper = || vec![vec![Action::Pay, Action::Set], vec![Action::Write("a"), Action::Pay]];
        if agent == SPARE || INNER.contains(&agent) {
            return vec![vec![Action::Pay, Action::Read], vec![Action::Write("a")]];
        }
        self.members
            .iter()
            .find(|role| role.name == agent)
            .map_or_else(helper, |role| role.steps.clone())
    }
}

impl Setup {
    pub(super) fn draw(scenario: &Scenario, random: &mut Rng) -> Self {
        let bytes_per_token = random.u64(1..5);
        let window = if scenario.has_small_windows && random.usize(..4) > 0 {
            20_000 / bytes_per_token
        } else {
            200_000
        };
        Self {
            bytes_per_token,
            window,
            tells_window: random.bool(),
            system_bytes: random.usize(..3) * 1_500,
        }
    }
}

impl Stop {
    pub(super) fn draw(scenario: &Scenario, random: &mut Rng) -> Self {
        let required: Vec<_> = scenario.members.iter().filter(|role| !role.is_broken).collect();
        let (agent, seconds) = (required[random.usize(..required.len())].name, random.u64(1..50));
        let (records, more) = (random.usize(1..120), random.u64(1..40_000));
        match random.usize(..13) {
            0..3 => Self::KilledAfter { records },
            3 => Self::Cancelled { seconds },
            4 => Self::Drained { seconds },
            5 => Self::OutOfTime { seconds },
            6 => Self::OutOfCalls { more: random.u64(1..12) },
            7 | 8 => Self::OutOfTokens { more },
            9 => Self::KilledUnderCap { more, records },
            10 => Self::NobodyAnswers,
            // A cascade would go on to its next member, and so end otherwise.
            _ if scenario.pattern == Some(Pattern::Cascade) => Self::KilledAfter { records },
            11 => Self::Outage(agent),
            _ if [ROUTER, LISTER].contains(&agent) => Self::Outage(agent),
            _ => Self::BadAnswer(agent),
        }
    }
}
