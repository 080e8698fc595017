//! BM25 over terms that suit prose, code, and scripts without spaces.

use std::hash::Hash;

use bm25::{Embedder, EmbedderBuilder, Embedding, Scorer, Tokenizer};
use folkmoot_core::text::excerpt;
use rust_stemmers::{Algorithm, Stemmer};
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

const MAX_QUERY_CHARS: usize = 1_000;
/// Longer words are encoded data.
const MAX_WORD_BYTES: usize = 200;

/// Texts by key.
pub(crate) struct Ranking<K> {
    embedder: Embedder<u64, Terms>,
    scorer: Scorer<K, u64>,
}

impl<K: Ord + Hash + Clone> Ranking<K> {
    /// `usual_terms` stands in for the mean length of a text. Being fixed, it lets texts come and
    /// go without the others being weighed again.
    pub(crate) fn new(usual_terms: f32) -> Self {
        Self { embedder: EmbedderBuilder::with_avgdl(usual_terms).build(), scorer: Scorer::new() }
    }

    pub(crate) fn insert(&mut self, key: &K, text: &str) {
        self.scorer.upsert(key, self.embed(text));
    }

    pub(crate) fn remove(&mut self, key: &K) {
        self.scorer.remove(key);
    }

    /// The keys of the texts that share a term with `query`: best first, and equal ones in order.
    pub(crate) fn search(&self, query: &str) -> impl Iterator<Item = K> + use<K> {
        let mut found = self.scorer.matches(&self.embed(&excerpt(query, MAX_QUERY_CHARS)));
        found.sort_by(|a, b| b.score.total_cmp(&a.score).then_with(|| a.id.cmp(&b.id)));
        found.into_iter().map(|found| found.id)
    }

    fn embed(&self, text: &str) -> Embedding<u64> {
        // Each use of a term carries the weight of them all, so one is enough.
        let mut terms = self.embedder.embed(text).0;
        terms.sort_unstable_by_key(|term| term.index);
        terms.dedup_by_key(|term| term.index);
        terms.shrink_to_fit();
        Embedding(terms)
    }
}

#[derive(Default)]
struct Terms;

#[derive(PartialEq)]
enum Kind {
    Word,
    Unspaced,
    Gap,
}

impl Tokenizer for Terms {
    fn tokenize(&self, text: &str) -> Vec<String> {
        let stemmer = Stemmer::create(Algorithm::English);
        let term = |word: &[char]| {
            let word = word.iter().filter(|c| **c != '_').collect::<String>().to_lowercase();
            (1..=MAX_WORD_BYTES).contains(&word.len()).then(|| stemmer.stem(&word).into_owned())
        };
        let chars: Vec<char> =
            if text.is_ascii() { text.chars().collect() } else { text.nfkc().collect() };
        let mut terms = Vec::new();
        for run in chars.chunk_by(|a, b| kind(*a) == kind(*b)) {
            match kind(run[0]) {
                Kind::Word => {
                    terms.extend(term(run));
                    let parts = parts(run);
                    if parts.len() > 1 {
                        terms.extend(parts.into_iter().filter_map(term));
                    }
                }
                Kind::Unspaced => {
                    terms.extend(run.chunks(1).chain(run.windows(2)).map(String::from_iter))
                }
                Kind::Gap => {}
            }
        }
        terms
    }
}

fn kind(c: char) -> Kind {
    let is_unspaced = matches!(c, '\u{e00}'..='\u{109f}' | '\u{1780}'..='\u{17ff}'
        | '\u{2e80}'..='\u{9fff}' | '\u{ac00}'..='\u{d7af}' | '\u{20000}'..='\u{3ffff}');
    match c.is_alphanumeric() || c == '_' || (!c.is_ascii() && is_combining_mark(c)) {
        true if is_unspaced => Kind::Unspaced,
        true => Kind::Word,
        false => Kind::Gap,
    }
}

/// `parse_HTTPHeader2` has the parts `parse`, `HTTP`, `Header` and `2`.
fn parts(word: &[char]) -> Vec<&[char]> {
    let mut parts = Vec::new();
    for piece in word.split(|c| *c == '_').filter(|piece| !piece.is_empty()) {
        let mut start = 0;
        for at in 1..piece.len() {
            let (before, here, after) = (piece[at - 1], piece[at], &piece[at + 1..]);
            // The `s` of `URLs` starts no word.
            let starts_word = after.first().is_some_and(|c| c.is_lowercase()) && after != ['s'];
            if before.is_numeric() != here.is_numeric()
                || (here.is_uppercase() && (before.is_lowercase() || starts_word))
            {
                parts.push(&piece[start..at]);
                start = at;
            }
        }
        parts.push(&piece[start..]);
    }
    parts
}
