//! Tool names that every host and model accepts.

use std::collections::HashSet;

const MAX_NAME: usize = 64;

/// A distinct name of 1 to 64 ASCII letters, digits, `_` and `-` for each title. A title that is
/// such a name already keeps it.
pub(super) fn tool_names(titles: &[&str]) -> Vec<String> {
    let mut taken = HashSet::new();
    let kept: Vec<bool> = titles
        .iter()
        .map(|&title| stem(title) == title && taken.insert(title.to_owned()))
        .collect();
    let name = |(&title, is_kept): (&&str, bool)| {
        let stem = stem(title);
        let (mut name, mut number) = (stem.clone(), 1);
        while !is_kept && !taken.insert(name.clone()) {
            number += 1;
            let suffix = format!("_{number}");
            name = format!("{}{suffix}", &stem[..stem.len().min(MAX_NAME - suffix.len())]);
        }
        name
    };
    titles.iter().zip(kept).map(name).collect()
}

fn stem(title: &str) -> String {
    let words = title.split(|c: char| !c.is_ascii_alphanumeric() && !matches!(c, '_' | '-'));
    let mut words: Vec<&str> = words.filter(|word| !word.is_empty()).collect();
    if !words.first().is_some_and(|word| word.starts_with(|c: char| c.is_ascii_alphabetic())) {
        words.insert(0, "team");
    }
    let mut stem = words.join("_");
    stem.truncate(MAX_NAME);
    stem
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn names_stay_close_to_their_titles() {
        let titles = ["Code review!", "Code_review", "审稿", "编辑", "2nd-look", "Code_review"];
        let names =
            ["Code_review_2", "Code_review", "team", "team_2", "team_2nd-look", "Code_review_3"];
        assert_eq!(tool_names(&titles), names);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn names_are_valid_and_distinct(
            titles in prop::collection::vec("(a{63})?[a_2 é]{0,3}", 0..12),
        ) {
            let names = tool_names(&titles.iter().map(String::as_str).collect::<Vec<_>>());
            prop_assert_eq!(names.iter().collect::<HashSet<_>>().len(), titles.len());
            for name in names {
                prop_assert!((1..=MAX_NAME).contains(&name.len()));
                prop_assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_'));
            }
        }
    }
}
