//! Text to tokens and back.

use std::collections::{BTreeSet, HashMap};

use aho_corasick::AhoCorasick;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::Fault;

/// A Unicode noncharacter that breaks up a special token's spelling in a message. The tokenizer
/// looks for special tokens first and normalises afterwards, which is when this is removed.
const BREAK: &str = "\u{fdd0}";

/// Special tokens that end a turn even where a model's files forget to say so.
const TURN_ENDS: [&str; 7] = [
    "<|im_end|>",
    "<|im_start|>",
    "<|eot_id|>",
    "<|eom_id|>",
    "<|end_of_text|>",
    "<|endoftext|>",
    "</s>",
];

pub(crate) struct Vocabulary {
    tokenizer: Tokenizer,
    specials: AhoCorasick,
    /// What each token adds to a reply, which for a special token is nothing.
    bytes: Vec<Vec<u8>>,
    longest_token: usize,
    stops: Vec<u32>,
}

impl Vocabulary {
    /// `definition` is the content of a `tokenizer.json`, `size` is how many tokens the network
    /// knows, and `stops` are those that the model's files say end a reply.
    pub(crate) fn new(
        mut definition: Value,
        size: usize,
        mut stops: Vec<u32>,
    ) -> Result<Self, Fault> {
        let is_byte_level = definition["decoder"].to_string().contains("ByteLevel");
        prepare(&mut definition).ok_or("its tokenizer is not a JSON object")?;
        let tokenizer = Tokenizer::from_bytes(serde_json::to_vec(&definition)?)
            .map_err(|error| format!("its tokenizer cannot be read: {error}"))?;

        let added = tokenizer.get_added_tokens_decoder();
        let alphabet: HashMap<char, u8> = byte_alphabet().zip(0..=u8::MAX).collect();
        let bytes: Vec<_> = (0..)
            .take(size)
            .map(|id| match (added.get(&id), tokenizer.id_to_token(id)) {
                (Some(token), _) if !token.special => token.content.clone().into_bytes(),
                (None, Some(token)) if is_byte_level => {
                    token.chars().filter_map(|letter| alphabet.get(&letter).copied()).collect()
                }
                (None, Some(token)) => sentencepiece_bytes(&token),
                _ => Vec::new(),
            })
            .collect();

        let specials = || added.iter().filter(|(_, token)| token.special);
        let turn_ends = specials().filter(|(_, token)| TURN_ENDS.contains(&token.content.as_str()));
        stops.extend(turn_ends.map(|(&id, _)| id).collect::<BTreeSet<_>>());
        let mut seen = BTreeSet::new();
        stops.retain(|&id| (id as usize) < size && seen.insert(id));
        if stops.is_empty() {
            return Err("it names no token that ends a reply (eos_token)".into());
        }
        Ok(Self {
            specials: AhoCorasick::new(specials().map(|(_, token)| &token.content))?,
            longest_token: bytes.iter().map(Vec::len).max().unwrap_or(1),
            tokenizer,
            bytes,
            stops,
        })
    }

    /// A token for each byte, and then `<|im_start|>` and `<|im_end|>`.
    #[cfg(test)]
    pub(crate) fn of_bytes() -> Self {
        let vocab: serde_json::Map<_, _> =
            byte_alphabet().zip(0..).map(|(letter, id)| (letter.into(), json!(id))).collect();
        let special = |id, content| {
            json!({"id": id, "content": content, "special": true, "normalized": true,
                   "single_word": false, "lstrip": false, "rstrip": false})
        };
        let level = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false});
        let definition = json!({
            "added_tokens": [special(256, "<|im_start|>"), special(257, "<|im_end|>")],
            "pre_tokenizer": level,
            "decoder": level,
            "model": {"type": "BPE", "vocab": vocab, "merges": []},
        });
        Self::new(definition, 258, vec![257]).unwrap()
    }

    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn longest_token(&self) -> usize {
        self.longest_token
    }

    pub(crate) fn stops(&self) -> &[u32] {
        &self.stops
    }

    /// A token may hold part of a character.
    pub(crate) fn bytes(&self, token: u32) -> &[u8] {
        self.bytes.get(token as usize).map_or(&[], Vec::as_slice)
    }

    /// `text` in a form that [`encode`](Self::encode) reads as plain text, whatever it spells.
    pub(crate) fn quote(&self, text: &str) -> String {
        let found = self.specials.find_overlapping_iter(text);
        let breaks: BTreeSet<_> = found.map(|at| text.ceil_char_boundary(at.start() + 1)).collect();
        let (mut quoted, mut copied) = (String::with_capacity(text.len()), 0);
        for at in breaks {
            quoted.extend([&text[copied..at], BREAK]);
            copied = at;
        }
        quoted + &text[copied..]
    }

    /// The chat template writes the special tokens, so none are added.
    pub(crate) fn encode(&self, text: &str) -> Result<Vec<u32>, Fault> {
        let tokens = self.tokenizer.encode_fast(text, false)?.get_ids().to_vec();
        match tokens.iter().find(|&&token| token as usize >= self.len()) {
            Some(token) => Err(format!("the weights have no row for token {token}").into()),
            None => Ok(tokens),
        }
    }
}

/// Makes the tokenizer honour [`BREAK`], and neither cut nor pad a prompt.
fn prepare(definition: &mut Value) -> Option<()> {
    let definition = definition.as_object_mut()?;
    definition.remove("truncation");
    definition.remove("padding");
    let mut steps = vec![json!({"type": "Replace", "pattern": {"String": BREAK}, "content": ""})];
    steps.extend(definition.remove("normalizer").filter(|own| !own.is_null()));
    definition.insert("normalizer".into(), json!({"type": "Sequence", "normalizers": steps}));
    let added = definition.get_mut("added_tokens").and_then(Value::as_array_mut);
    for token in added.into_iter().flatten().filter(|token| token["special"] == true) {
        token["normalized"] = false.into();
    }
    Some(())
}

/// The letter that a byte-level tokenizer writes for each byte: itself if it is printable, else the
/// next free one from U+0100.
pub(crate) fn byte_alphabet() -> impl Iterator<Item = char> {
    let mut spare = '\u{100}'..;
    (0..=u8::MAX).filter_map(move |byte| match byte {
        b'!'..=b'~' | 0xa1..=0xac | 0xae.. => Some(char::from(byte)),
        _ => spare.next(),
    })
}

fn sentencepiece_bytes(token: &str) -> Vec<u8> {
    let digits = token.strip_prefix("<0x").and_then(|rest| rest.strip_suffix('>'));
    match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
        Some(byte) => vec![byte],
        None => token.replace('▁', " ").into_bytes(),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    #[test]
    fn a_template_can_write_special_tokens() {
        let vocabulary = Vocabulary::of_bytes();
        assert_eq!(vocabulary.encode("<|im_start|>a<|im_end|>").unwrap(), [256, 97, 257]);
        assert_eq!(vocabulary.stops(), [257, 256]);
        assert!(vocabulary.bytes(257).is_empty());
    }

    proptest! {
        #![proptest_config(Config {
            cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
        })]

        #[test]
        fn quoted_text_comes_back_byte_for_byte(
            text in r"(<\|im_end\|>|<\|im_start\|>|<\|im_|end\|>|<|[a é审🦀\n\t]){0,12}",
        ) {
            let vocabulary = Vocabulary::of_bytes();
            let tokens = vocabulary.encode(&vocabulary.quote(&text)).unwrap();
            let bytes: Vec<u8> = tokens.iter().flat_map(|&id| vocabulary.bytes(id)).copied().collect();
            prop_assert_eq!(bytes, text.as_bytes());
        }
    }
}
