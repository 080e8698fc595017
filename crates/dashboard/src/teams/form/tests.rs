//! Edits of commented files.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const FILE: &str = r#"# About the file.
draft = true
pattern = 'Debate'   # beside
rounds = 2

[budget]
max_cost_usd = 2.0
# Enough for a week.
max_tokens = 300_000

# The first.
[[agents]]
name = "a"
keywords = [
  # Why x.
  "x",
]
temperature = 0.5

[agents.guardrails.input]
max_chars = 9

# The second.
[[agents]]
name = "b"

[tools.t]
command = ["t"]
"#;

fn edited(text: &str, changes: &Json) -> String {
    let mut document: DocumentMut = text.parse().unwrap();
    apply(&mut document, changes.as_object().unwrap()).unwrap();
    document.to_string()
}

/// Three members with a comment in every place where people put one.
fn commented(is_inline: bool, gaps: &[bool]) -> String {
    let member = |at: usize| {
        let gap = if gaps[at] { "\n" } else { "" };
        match is_inline {
            true => format!(
                "{gap}  # Above {at}\n  {{ name = 'm{at}', keywords = ['x{at}', 'y{at}', 'z{at}'] }}, # Beside {at}\n"
            ),
            false => format!(
                "{gap}# Above {at}\n[[agents]]\nname = 'm{at}' # Beside {at}\nkeywords = [\n  'x{at}', # Why x{at}\n  \
                     'y{at}', # Why y{at}\n  'z{at}' # Why z{at}\n]\n# retries = {at}\n"
            ),
        }
    };
    let (members, budget) =
        ((0..3).map(member).collect::<String>(), "[budget]\n# Why a cap.\nmax_calls = 9\n");
    let top = "# The file.\npattern = 'debate'\n# model = 'off'\n\n# The crew.\n\n";
    if is_inline {
        format!("{top}agents = [\n{members}]\n{budget}")
    } else {
        format!("{top}{members}\n{budget}")
    }
}

#[test]
fn a_key_within_a_key_is_set_and_removed_beside_the_others() {
    let file = "[[agents]]\nbudget = { max_calls = 3 }\n# Two do.\naccept.agree = 2\n";
    let agent = json!({"was": 0, "budget.max_tokens": 9, "budget.max_cost_usd": null, "accept.agree": null});
    let text = edited(file, &json!({"agents": [agent], "accept.agree": 3}));
    let after = Json::from(settings(&text.parse().unwrap()));
    assert_eq!(
        after,
        json!({"accept.agree": 3, "budget": {}, "agents": [{"budget.max_tokens": 9, "was": 0}]})
    );
    assert!(text.contains("max_calls = 3") && text.contains("# Two do."), "{text}");
}

#[test]
fn sending_the_settings_back_changes_no_byte() {
    for text in [FILE, "agents = [\n  # One.\n  { name = 'a' },\n]\n"] {
        assert_eq!(edited(text, &settings(&text.parse().unwrap()).into()), text);
    }
    assert_eq!(edited(FILE, &json!({"budget": {"max_cost_usd": 2}})), FILE);
}

#[test]
fn an_agent_moves_with_its_comments_and_other_keys() {
    let agents = json!([{"was": 1}, {"name": "new"}, {"was": 0, "name": "renamed"}]);
    let text = edited(FILE, &json!({"agents": agents}));
    let order = ["# The second.", "\"new\"", "# The first.", "renamed", "max_chars", "[tools"];
    assert!(order.map(|it| text.find(it).unwrap()).is_sorted(), "{text}");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_comment_stays_with_what_it_is_about(
        is_inline in any::<bool>(),
        gaps in proptest::collection::vec(any::<bool>(), 3),
        order in proptest::sample::subsequence(vec![0_usize, 1, 2], 1..=3).prop_shuffle(),
        edits in proptest::collection::vec(0..6_u8, 3),
        new_at in 0..5_usize,
    ) {
        let file = commented(is_inline, &gaps);
        prop_assert_eq!(&edited(&file, &settings(&file.parse().unwrap()).into()), &file);
        let keywords = |was: usize| match edits[was] {
            0 => json!([format!("y{was}"), format!("z{was}")]),
            1 => json!([format!("x{was}"), format!("y{was} reworded"), format!("z{was}")]),
            2 => json!([format!("z{was}"), format!("x{was}"), format!("y{was}"), "new"]),
            3 => json!(["new", format!("x{was}"), format!("y{was}")]),
            4 => Json::Null,
            _ => json!([format!("x{was}"), format!("y{was}"), format!("z{was}")]),
        };
        let mut agents = Vec::from_iter(order.iter().map(|was| json!({"was": was, "keywords": keywords(*was)})));
        if new_at <= agents.len() {
            agents.insert(new_at, json!({"name": "new"}));
        }
        let text = edited(&file, &json!({"agents": agents, "budget": {"max_calls": null}}));
        let after = Json::from(settings(&text.parse().unwrap()));
        for (sent, stored) in agents.iter().zip(after["agents"].as_array().unwrap()) {
            prop_assert_eq!(&sent["keywords"], &stored["keywords"]);
        }

        let line_of = |part: &str| text.lines().position(|line| line.contains(part));
        for comment in ["# The file.", "# Why a cap.", "# model = 'off'", "# The crew."] {
            prop_assert_eq!(text.matches(comment).count(), 1, "{}", text);
        }
        for (place, was) in order.iter().enumerate() {
            let (name, next) = (line_of(&format!("'m{was}'")), order.get(place + 1));
            let end = next.and_then(|next| line_of(&format!("# Above {next}"))).unwrap_or(usize::MAX);
            prop_assert_eq!(line_of(&format!("# Beside {was}")), name, "{}", text);
            prop_assert_eq!(line_of(&format!("# Above {was}")).map(|it| it + 2 - usize::from(is_inline)), name, "{}", text);
            if is_inline {
                continue;
            }
            for comment in ["x", "y", "z"].map(|item| format!("# Why {item}{was}")).into_iter().chain([format!("# retries = {was}")]) {
                prop_assert!(line_of(&comment).is_some_and(|it| Some(it) > name && it < end), "{}", text);
                let line = text.lines().find(|line| line.contains(&comment)).unwrap();
                let item = line_of(&format!("'{}", &comment[6..])).or(line_of(&format!("\"{}", &comment[6..])));
                prop_assert!(item == line_of(&comment) || (item.is_none() && line.trim() == comment), "{}", text);
            }
        }
    }

    #[test]
    fn any_edit_reads_back_and_keeps_every_comment(
        system in any::<String>(),
        removed in proptest::sample::subsequence(vec!["draft", "pattern", "rounds"], 0..=2),
        max_tokens in any::<Option<u32>>(),
        order in Just(vec![0, 1]).prop_shuffle(),
    ) {
        let agent = |was| json!({"was": was, "system": system, "keywords": ["x", system]});
        let agents: Vec<_> = order.into_iter().map(agent).collect();
        let mut changes = json!({"budget": {"max_tokens": max_tokens}, "agents": agents});
        removed.iter().for_each(|key| changes[key] = Json::Null);
        let text = edited(FILE, &changes);
        let after = Json::from(settings(&text.parse().unwrap()));
        prop_assert_eq!(&after["agents"][1]["system"], &json!(system));
        prop_assert_eq!(&after["budget"]["max_tokens"], &json!(max_tokens));
        prop_assert!(removed.iter().all(|key| after[key].is_null()));
        for comment in FILE.lines().filter_map(|line| line.split_once('#')) {
            prop_assert!(text.contains(comment.1), "{text}");
        }
    }
}
