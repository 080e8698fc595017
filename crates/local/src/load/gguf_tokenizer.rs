//! The `tokenizer.json` that a GGUF header stands for.
//!
//! candle has such a conversion, but without SentencePiece or the word splitting of Llama 3 and
//! SmolLM, which is most of this family.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use super::gguf::{Header, count, text};
use super::unsupported;
use crate::Fault;

// Values of `tokenizer.ggml.token_type`.
const NORMAL: usize = 1;
const UNKNOWN: usize = 2;
const CONTROL: usize = 3;
const USER_DEFINED: usize = 4;

// A header only names the pattern that splits text into words; these are from the models' own files.
const LLAMA_3_WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";
const TEKKEN_WORDS: &str = r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+";

pub(super) fn definition(header: Header<'_>) -> Result<Value, Fault> {
    let tokens = header.list("tokenizer.ggml.tokens", text)?;
    let kinds = header.list("tokenizer.ggml.token_type", count)?;
    let mut definition = match header.text("tokenizer.ggml.model").unwrap_or_default() {
        "gpt2" => byte_level(header)?,
        "llama" => sentencepiece(header, &tokens, &kinds)?,
        other => return Err(unsupported(format_args!("its tokenizer is {other:?}"))),
    };
    let vocab: Map<_, _> =
        tokens.iter().zip(0u32..).map(|(&t, id)| (t.into(), id.into())).collect();
    definition["model"]["vocab"] = vocab.into();
    definition["added_tokens"] = (tokens.iter().zip(kinds).enumerate())
        .filter(|(_, (token, kind))| {
            matches!(*kind, UNKNOWN | CONTROL | USER_DEFINED) && !token.is_empty()
        })
        .map(|(id, (token, kind))| {
            json!({
                "id": id, "content": token, "special": kind != USER_DEFINED,
                "normalized": false, "single_word": false, "lstrip": false, "rstrip": false,
            })
        })
        .collect();
    Ok(definition)
}

fn byte_level(header: Header<'_>) -> Result<Value, Fault> {
    let bytes = |splits_words: bool| json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": splits_words});
    let split = |words: &str| json!({"type": "Split", "pattern": {"Regex": words}, "behavior": "Isolated", "invert": false});
    let (steps, prefers_whole_words) = match header.text("tokenizer.ggml.pre").unwrap_or("default")
    {
        "default" | "gpt-2" => (json!([bytes(true)]), false),
        "smollm" => (json!([{"type": "Digits", "individual_digits": true}, bytes(true)]), false),
        "llama-bpe" | "llama3" | "llama-v3" => (json!([split(LLAMA_3_WORDS), bytes(false)]), true),
        "tekken" => (json!([split(TEKKEN_WORDS), bytes(false)]), true),
        other => return Err(unsupported(format_args!("its tokenizer splits words as {other:?}"))),
    };
    let merges = header.list("tokenizer.ggml.merges", |merge| text(merge)?.split_once(' '))?;
    Ok(json!({
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": steps},
        "decoder": bytes(true),
        "model": {"type": "BPE", "merges": merges, "ignore_merges": prefers_whole_words},
    }))
}

/// SentencePiece joins whichever neighbours make the token with the best score. That is BPE with
/// every way of making each token as a merge, in the order of the scores.
fn sentencepiece(header: Header<'_>, tokens: &[&str], kinds: &[usize]) -> Result<Value, Fault> {
    let scores = header.list("tokenizer.ggml.scores", |score| score.to_f32().ok())?;
    let pieces = || {
        let all = tokens.iter().copied().zip(scores.iter().copied()).zip(kinds);
        all.filter_map(|(piece, &kind)| (kind == NORMAL).then_some(piece))
    };
    let known: HashMap<_, _> = pieces().collect();
    let mut merges: Vec<_> = pieces()
        .flat_map(|(token, score)| {
            token.char_indices().map(move |(at, _)| (token.split_at(at), score))
        })
        .filter(|((left, right), _)| known.contains_key(left) && known.contains_key(right))
        .collect();
    merges.sort_by(|a, b| b.1.total_cmp(&a.1));
    let merges: Vec<_> = merges.into_iter().map(|(pair, _)| pair).collect();

    let mut steps = vec![json!({"type": "Replace", "pattern": {"String": " "}, "content": "▁"})];
    if header.flag("tokenizer.ggml.add_space_prefix").unwrap_or(true) {
        steps.push(json!({"type": "Prepend", "prepend": "▁"}));
    }
    Ok(json!({
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "model": {"type": "BPE", "merges": merges, "byte_fallback": true},
    }))
}

#[cfg(test)]
mod tests {
    use candle_core::quantized::gguf_file::Value as Gguf;

    use super::*;
    use crate::chat::{Vocabulary, byte_alphabet};

    fn strings<T: ToString>(items: impl IntoIterator<Item = T>) -> Gguf {
        Gguf::Array(items.into_iter().map(|item| Gguf::String(item.to_string())).collect())
    }

    fn vocabulary(size: usize, fields: Vec<(&str, Gguf)>) -> Vocabulary {
        let fields =
            fields.into_iter().map(|(key, value)| (format!("tokenizer.ggml.{key}"), value));
        Vocabulary::new(definition(Header(&fields.collect())).unwrap(), size, vec![0]).unwrap()
    }

    #[test]
    fn sentencepiece_merges_by_score_and_falls_back_to_bytes() {
        let tokens = ["</s>", "<0x21>", "▁", "a", "b", "c", "ab", "bc", "▁a"];
        let scores = [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, -2.0, -1.0, -3.0];
        let vocabulary = vocabulary(
            tokens.len(),
            vec![
                ("model", Gguf::String("llama".into())),
                ("tokens", strings(tokens)),
                ("scores", Gguf::Array(scores.map(Gguf::F32).into())),
                ("token_type", Gguf::Array([3, 6, 1, 1, 1, 1, 1, 1, 1].map(Gguf::I32).into())),
            ],
        );
        assert_eq!(vocabulary.encode("abc ab!</s>").unwrap(), [8, 7, 2, 6, 1, 0]);
        assert_eq!([8, 1, 0].map(|token| vocabulary.bytes(token)), [&b" a"[..], b"!", b""]);
    }

    #[test]
    fn each_family_splits_digits_its_own_way() {
        for (family, length) in [("gpt-2", 1), ("llama-bpe", 3), ("smollm", 4), ("tekken", 4)] {
            let tokens = byte_alphabet().map(String::from).chain(["11".into(), "1111".into()]);
            let vocabulary = vocabulary(
                258,
                vec![
                    ("model", Gguf::String("gpt2".into())),
                    ("pre", Gguf::String(family.into())),
                    ("tokens", strings(tokens)),
                    ("merges", strings(["1 1", "11 11"])),
                    ("token_type", Gguf::Array(vec![Gguf::I32(1); 258])),
                ],
            );
            assert_eq!(vocabulary.encode("1111").unwrap().len(), length, "{family}");
        }
    }
}
