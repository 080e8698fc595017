use std::time::Duration;

use folkmoot_core::{Money, Price, Usage};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const PRICE: Price = Price::new(Money::from_nanos(1_000_000_000), Money::from_nanos(3_000_000_000));

#[derive(Debug, Clone)]
enum Move {
    Ask(u64, u64),
    /// Settles the oldest hold at this many percent of it.
    Settle(u64),
    Withdraw,
    Round,
    /// A round that is applied, though its process never learns of it.
    UnheardRound,
    /// Others take the process for dead, and it carries on.
    Expire,
    Die,
}

#[derive(Default)]
struct Process {
    id: String,
    claims: Claims,
    open: BTreeMap<u64, Grant>,
}

struct World {
    account: Account,
    processes: [Process; 3],
    /// What the provider has billed for settled holds, and may have for those of the dead.
    billed: Spend,
    anyone_expired: bool,
}

impl World {
    fn play(&mut self, number: u64, who: usize, next: &Move) {
        let process = &mut self.processes[who];
        match *next {
            Move::Ask(input, output) => {
                process.claims.insert(number, Claim::Asking(Ask::new(input, output).price(PRICE)));
            }
            Move::Settle(percent) => {
                let Some((number, grant)) = process.open.pop_first() else { return };
                let share = |tokens: u64| tokens * percent / 100;
                let usage = Usage::new(share(grant.input_tokens), share(grant.output_tokens));
                let charge = Spend::call(usage, Some(PRICE.cost(&usage)));
                process.claims.insert(number, Claim::Closed(charge));
                self.billed += charge;
            }
            Move::Withdraw => process.claims.retain(|_, claim| !matches!(claim, Claim::Asking(_))),
            Move::Round | Move::UnheardRound => {
                let beat = Heartbeat::new(Duration::from_secs(15));
                let verdicts = self.account.reconcile(&process.id, &beat, &process.claims);
                if matches!(next, Move::Round) {
                    process.hear(verdicts);
                }
            }
            Move::Expire | Move::Die => {
                self.account.expire(&process.id);
                self.anyone_expired = true;
                if matches!(next, Move::Die) {
                    self.billed += process.open.values().map(Grant::in_full).sum();
                    *process = Process { id: format!("after {number}"), ..Process::default() };
                }
            }
        }
    }
}

impl Process {
    fn hear(&mut self, verdicts: Vec<(u64, Verdict)>) {
        self.claims.retain(|_, claim| !matches!(claim, Claim::Closed(_)));
        for (number, verdict) in verdicts {
            match verdict {
                Some(Ok(grant)) => {
                    self.claims.insert(number, Claim::Open);
                    self.open.insert(number, grant);
                }
                Some(Err(_)) => drop(self.claims.remove(&number)),
                None => {}
            }
        }
    }
}

fn moves() -> impl Strategy<Value = Move> {
    prop_oneof![
        20 => (0..300_u64, 1..400_u64).prop_map(|(input, output)| Move::Ask(input, output)),
        15 => (0..=100_u64).prop_map(Move::Settle),
        2 => Just(Move::Withdraw),
        30 => Just(Move::Round),
        10 => Just(Move::UnheardRound),
        1 => Just(Move::Expire),
        1 => Just(Move::Die),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 400,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn no_cap_is_passed_no_charge_is_lost_or_doubled_and_nobody_waits_for_ever(
        (tokens, nanos, calls) in (200..4_000_u64, 500_000..9_000_000_u64, 1..30_u64),
        script in prop::collection::vec((0..3_usize, moves()), 0..100),
    ) {
        let caps = Budget::tokens(tokens).with_cost(Money::from_nanos(nanos)).with_calls(calls);
        let mut world = World {
            account: Account { caps, ..Account::default() },
            processes: ["a", "b", "c"].map(|id| Process { id: id.to_owned(), ..Process::default() }),
            billed: Spend::default(),
            anyone_expired: false,
        };
        let asks = script.iter().filter(|(_, next)| matches!(next, Move::Ask(..))).count();
        let winding_up = (0..3 * (asks + 2))
            .flat_map(|turn| [(turn % 3, Move::Settle(50)), (turn % 3, Move::Round)]);
        for (number, (who, next)) in (0..).zip(script.into_iter().chain(winding_up)) {
            world.play(number, who, &next);

            let counted = world.account.spent + world.account.held();
            prop_assert!(counted.total_tokens() <= tokens);
            prop_assert!(counted.priced.nanos() <= nanos && counted.calls <= calls);
            let open = world.processes.iter().flat_map(|process| process.open.values());
            let worst_bill = world.billed + open.map(Grant::in_full).sum();
            prop_assert!(worst_bill.total_tokens() <= counted.total_tokens());
            prop_assert!(worst_bill.priced <= counted.priced && worst_bill.calls <= counted.calls);
        }
        prop_assert!(world.processes.iter().all(|process| process.claims.is_empty()));
        prop_assert!(world.account.members.is_empty() && world.account.queue.is_empty());
        if !world.anyone_expired {
            prop_assert_eq!(world.account.spent, world.billed);
        }
    }
}
