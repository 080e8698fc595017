//! Phrases that ask for a roundtable.

use std::ops::Range;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Error, Result};

use super::{Roundtable, check_rounds, check_speakers};

/// Each is a list of words, between which any white space may stand.
const PHRASES: &[&[&str]] = &[
    &["roundtable", ":"],
    &["roundtable", "："],
    &["@roundtable"],
    &["let's", "discuss"],
    &["let’s", "discuss"],
    &["let‘s", "discuss"],
    &["letʼs", "discuss"],
    &["lets", "discuss"],
    &["debate", "this"],
];

/// A request for a roundtable: `roundtable: T`, `let's discuss T`, `@roundtable T` or
/// `debate this T`, each optionally with `agents: a, b, c` and `rounds: N`.
///
/// ```
/// use folkmoot_patterns::Trigger;
///
/// let trigger = Trigger::find("Let’s discuss tabs or spaces? rounds: 3, agents: a and b");
/// let trigger = trigger.unwrap()?;
/// assert_eq!((trigger.topic(), trigger.rounds()), ("tabs or spaces?", 3));
/// assert_eq!(trigger.agents(), ["a", "b"]);
/// assert!(Trigger::find("What is a roundtable?").is_none());
/// # Ok::<(), folkmoot_core::Error>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Trigger {
    topic: String,
    agents: Vec<String>,
    rounds: u32,
}

impl Trigger {
    /// The trigger in `request`; `None` if it is an ordinary request.
    ///
    /// The phrase must open the request. Since quoted text may hold the same words, it counts at
    /// the start of a later line or clause only if `agents:` follows.
    ///
    /// # Errors
    /// When there is a phrase but no topic, or an option cannot be used.
    pub fn find(request: &str) -> Option<Result<Self>> {
        let request = request.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        // This keeps every byte's position, so what is found in one can be cut from the other.
        let lower = request.to_ascii_lowercase();
        let phrase = find_phrase(&lower)?;
        let (before, after) = (request[..phrase.start].trim_end(), &request[phrase.end..]);
        let options = Options::find(after, &lower[phrase.end..]);
        (before.is_empty() || options.agents.is_some())
            .then(|| Self::read(before, after, options).map_err(Error::Invalid))
    }

    /// What to discuss: the request without the phrase and the options.
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// The speakers, in order; empty if none are named.
    pub fn agents(&self) -> &[String] {
        &self.agents
    }

    /// The rounds, or the default.
    pub fn rounds(&self) -> u32 {
        self.rounds
    }

    fn read(before: &str, after: &str, options: Options<'_>) -> Result<Self, String> {
        let topic = without(after, options.spans);
        if topic.is_empty() {
            return Err("the roundtable has no topic; write `roundtable: TOPIC`".to_owned());
        }
        let rounds = options.rounds.map_or(Ok(Roundtable::DEFAULT_ROUNDS), |typed| {
            typed.parse().map_err(|_| {
                let (typed, most) = (excerpt(typed, 40), Roundtable::MAX_ROUNDS);
                format!("`rounds` is `{typed}`; use a number from 1 to {most}")
            })
        })?;
        check_rounds(rounds)?;
        options.agents.iter().try_for_each(|agents| check_speakers(agents.len()))?;
        let topic = if before.is_empty() { topic } else { format!("{before}\n{topic}") };
        Ok(Self { topic, agents: options.agents.unwrap_or_default(), rounds })
    }
}

/// The first phrase that starts the text, a line or a clause.
fn find_phrase(lower: &str) -> Option<Range<usize>> {
    let breaks = lower.match_indices(['\n', '.', ',', '!', '?', ';']).map(|(at, _)| at + 1);
    [0].into_iter().chain(breaks).find_map(|at| {
        let from = lower[at..].trim_start_matches([' ', '\t']);
        let rest = PHRASES.iter().find_map(|words| after_words(from, words))?;
        Some(lower.len() - from.len()..lower.len() - rest.len())
    })
}

fn after_words<'a>(text: &'a str, words: &[&str]) -> Option<&'a str> {
    let (first, others) = words.split_first()?;
    let step = |rest: &'a str, word: &&str| rest.trim_start().strip_prefix(word);
    let rest = others.iter().try_fold(text.strip_prefix(first)?, step)?;
    let word_goes_on = words.last()?.ends_with(char::is_alphabetic)
        && rest.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_');
    (!word_goes_on).then_some(rest)
}

#[derive(Default)]
struct Options<'a> {
    agents: Option<Vec<String>>,
    rounds: Option<&'a str>,
    spans: Vec<Range<usize>>,
}

impl<'a> Options<'a> {
    /// Takes the last label of each kind, since a topic may hold the same words.
    fn find(text: &'a str, lower: &str) -> Self {
        let [agents, rounds] = ["agents", "rounds"].map(|name| last_label(lower, name));
        let value = |label: &Range<usize>, other: &Option<Range<usize>>| {
            let line_end = text[label.end..].find('\n').map_or(text.len(), |at| label.end + at);
            let next = other.as_ref().map(|other| other.start).filter(|at| *at >= label.end);
            &text[label.end..next.map_or(line_end, |next| next.min(line_end))]
        };
        let mut options = Self::default();
        if let Some(label) = &agents {
            let value = value(label, &rounds);
            let names = names(value);
            // As in "AI agents: are they worth it?"
            let is_prose = matches!(&names[..], [one] if one.split_whitespace().count() > 3)
                || (value.trim_end().ends_with('?') && names.iter().any(|it| it.contains(' ')));
            if !is_prose {
                options.agents = Some(names);
                options.spans.push(label.start..label.end + value.len());
            }
        }
        if let Some(label) = &rounds {
            let value = value(label, &agents);
            let mut words = value.split_whitespace();
            let first = words.next().unwrap_or_default();
            if first.contains(|c: char| c.is_ascii_digit()) || words.next().is_none() {
                options.rounds = Some(first.trim_matches(is_stray));
                options.spans.push(label.start..label.end + first.len());
            }
        }
        options
    }
}

/// From the start of `name:` to the start of its value.
fn last_label(lower: &str, name: &str) -> Option<Range<usize>> {
    lower.rmatch_indices(name).find_map(|(at, _)| {
        let rest = lower[at + name.len()..].trim_start_matches(' ').strip_prefix([':', '：'])?;
        let is_word = !lower[..at].ends_with(|c: char| c.is_ascii_alphanumeric());
        is_word.then(|| at..lower.len() - rest.trim_start().len())
    })
}

fn names(list: &str) -> Vec<String> {
    let is_and = |word: &&str| word.eq_ignore_ascii_case("and") || *word == "&";
    let mut names = Vec::new();
    for part in list.split([',', ';', '，', '、']) {
        let words: Vec<&str> = part.split_whitespace().collect();
        names.extend(
            words.split(is_and).map(|name| name.join(" ").trim_matches(is_stray).to_owned()),
        );
    }
    names.retain(|name| !name.is_empty());
    names
}

fn is_stray(c: char) -> bool {
    c.is_whitespace() || ".,;!?|()[]\"'`“”‘’@*。，–—".contains(c)
}

/// `text` without `spans`, and without the marks and words that only joined them to it.
fn without(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let (mut pieces, mut from) = (Vec::new(), 0);
    for span in spans {
        let piece = text.get(from..span.start).unwrap_or_default();
        let is_joint = |c: char| c.is_whitespace() || ",;|([-–—".contains(c);
        let piece = piece.trim_end_matches(is_joint);
        let (rest, last) = piece.rsplit_once(char::is_whitespace).unwrap_or(("", piece));
        let joins = ["and", "with"].iter().any(|word| last.eq_ignore_ascii_case(word));
        pieces.push(if joins { rest.trim_end_matches(is_joint) } else { piece });
        from = from.max(span.end);
    }
    pieces.push(&text[from..]);
    let pieces = pieces.into_iter().map(|it| it.trim().trim_start_matches([':', ',', '：']).trim());
    pieces.filter(|piece| !piece.chars().all(is_stray)).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn found(request: &str) -> String {
        match Trigger::find(request) {
            Some(Ok(it)) => format!("{} | {} | {}", it.topic, it.agents.join("+"), it.rounds),
            Some(Err(error)) => error.to_string(),
            None => "none".to_owned(),
        }
    }

    #[test]
    fn requests_as_people_type_them() {
        for (request, expected) in [
            ("roundtable: Mono or poly? agents: a, b, c rounds: 3", "Mono or poly? | a+b+c | 3"),
            ("\u{feff} Debate  this: Tabs", "Tabs |  | 2"),
            ("@Roundtable, Tabs (agents: @a & @b; rounds: 1).", "Tabs | a+b | 1"),
            ("let's discuss Tabs with agents: a, b, and c and rounds: 4", "Tabs | a+b+c | 4"),
            ("roundtable:\r\nAgents : a, b\r\nTabs\r\nor not\r\n", "Tabs\r\nor not | a+b | 2"),
            ("roundtable: rounds: 3 Tabs", "Tabs |  | 3"),
            (
                "roundtable: X agents: ollama/q:7b, Fact Checker.",
                "X | ollama/q:7b+Fact Checker | 2",
            ),
            ("roundtable：标签 agents：审稿、编辑", "标签 | 审稿+编辑 | 2"),
            (
                "roundtable: AI agents: hype or not? agents: a, b",
                "AI agents: hype or not? | a+b | 2",
            ),
            ("roundtable: AI agents: hype or not?", "AI agents: hype or not? |  | 2"),
            ("roundtable: Seed rounds: worth it?", "Seed rounds: worth it? |  | 2"),
            ("We are six.\nLet's discuss Tabs agents: a, b", "We are six.\nTabs | a+b | 2"),
        ] {
            assert_eq!(found(request), expected, "{request}");
        }
    }

    #[test]
    fn ordinary_requests_are_no_trigger() {
        for request in [
            "",
            "What is a roundtable: a table?",
            "Roundtables: a history",
            "@roundtables are fun",
            "Debate thistles",
            "Reply to this mail:\nHi Bo,\nlet's discuss it on Monday.",
            "Should we debate this agents: a, b",
        ] {
            assert_eq!(found(request), "none", "{request}");
        }
    }

    #[test]
    fn a_trigger_that_cannot_be_used_says_why() {
        for (request, expected) in [
            ("roundtable: agents: a, b", "no topic"),
            ("roundtable: X agents: a", "2 to 10 speakers"),
            ("roundtable: X agents:", "2 to 10 speakers"),
            ("roundtable: X rounds: 0", "use 1 to 50"),
            ("roundtable: X rounds: -1", "`-1`"),
            ("roundtable: X rounds: 2.5", "`2.5`"),
            ("roundtable: X rounds: many", "`many`"),
            ("roundtable: X rounds: 99999999999999", "from 1 to 50"),
        ] {
            assert!(found(request).contains(expected), "{request}: {}", found(request));
        }
    }

    proptest! {
        #![proptest_config(crate::roundtable::seeded())]

        #[test]
        fn any_phrase_in_any_case_with_the_options_in_either_order(
            phrase in "(?i-u:roundtable:|@roundtable|debate this)|(?i-u:let)['’](?i-u:s discuss)",
            topic in "[A-Zé审][a-zé ]{0,20}[x?]",
            agents in prop::collection::vec("[b-z审][a-z0-9/-]{0,8}", 2..=10),
            rounds in 1..=50_u32,
            labels in ("(?i-u:agents): ?", "(?i-u:rounds): ?"),
            comma in select(&[",", ", ", " and ", ", and ", "; "][..]),
            gaps in prop::array::uniform2(select(&[" ", "\n", "\r\n", ", ", " and ", "; "][..])),
            end in "[.! \n]{0,2}",
            rounds_first: bool,
        ) {
            let mut options = [labels.0 + &agents.join(comma), format!("{}{rounds}", labels.1)];
            options.rotate_left(usize::from(rounds_first));
            let request =
                format!("{phrase} {topic}{}{}{}{}{end}", gaps[0], options[0], gaps[1], options[1]);
            prop_assert_eq!(Trigger::find(&request), Some(Ok(Trigger { topic, agents, rounds })));
        }

        #[test]
        fn whatever_is_accepted_can_be_held(
            request in "(roundtable:|let’s discuss|agents:|rounds:|and|[ ,\n0-9]|\\PC){0,16}",
        ) {
            if let Some(Ok(trigger)) = Trigger::find(&request) {
                prop_assert!(!trigger.topic.trim().is_empty() && trigger.agents.len() != 1);
                prop_assert_eq!(check_rounds(trigger.rounds), Ok(()));
            }
        }
    }
}
