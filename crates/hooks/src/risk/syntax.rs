//! Parses a line, and knows where the grammar reads one otherwise than a shell would.

use std::cell::Cell;
use std::ops::ControlFlow;

use tree_sitter::{Node, ParseOptions, ParseState, Parser, Tree};

use super::word::source;

/// The work that the parser may do, for a line and for each of its bytes.
const BASE_WORK: usize = 1 << 20;
const WORK_PER_BYTE: usize = 256;
const CHUNK_BYTES: usize = 32;
const WORK_PER_PROGRESS_CALL: usize = 1_000;

/// The tree, unless it takes too much work. Work is counted rather than timed, so that a line has
/// the same class on every machine.
pub(super) fn parse(line: &str) -> Option<Tree> {
    // The grammar's scanner hands characters to C's `isdigit`, which is defined for bytes only.
    // To a shell all that is not ASCII is part of a word, as `%` is.
    let ascii: Vec<u8> =
        line.bytes().map(|byte| if byte.is_ascii() { byte } else { b'%' }).collect();
    let left = Cell::new(BASE_WORK + WORK_PER_BYTE * ascii.len());
    let spend = |work: usize| {
        left.set(left.get().saturating_sub(work));
        left.get() > 0
    };
    let mut read = |offset: usize, _| {
        let rest = ascii.get(offset..).filter(|_| spend(CHUNK_BYTES)).unwrap_or_default();
        &rest[..rest.len().min(CHUNK_BYTES)]
    };
    let mut progress = |_: &ParseState| match spend(WORK_PER_PROGRESS_CALL) {
        true => ControlFlow::Continue(()),
        false => ControlFlow::Break(()),
    };
    let mut parser = Parser::new();
    parser.set_language(&tree_sitter_bash::LANGUAGE.into()).ok()?;
    let options = ParseOptions::new().progress_callback(&mut progress);
    parser.parse_with_options(&mut read, None, Some(options)).filter(|_| left.get() > 0)
}

/// Whether the grammar would split words in `line` where a shell does not.
pub(super) fn has_odd_spacing(line: &str) -> bool {
    let in_word = |byte: u8| !b" \t\n|&;".contains(&byte);
    line.contains(['\0', '\r', '\x0b', '\x0c'])
        || line.as_bytes().windows(4).any(|four| {
            matches!(four, [before, b'\\', b'\n', after] if in_word(*before) && in_word(*after))
        })
}

/// Whether a shell might run something in `node` that the tree does not show.
pub(super) fn is_misread(node: Node<'_>, line: &str) -> bool {
    let text = source(node, line);
    let before = line.get(..node.start_byte()).unwrap_or_default();
    match node.kind() {
        "word" => text.starts_with('\n') || has_substitution(text),
        "regex" | "extglob_pattern" | "string_content" => has_substitution(text),
        // Arithmetic expands a subscript again, even one that was in single quotes.
        "raw_string" => text.contains("[$(") || text.contains("[`"),
        "ansi_c_string" => text.contains("\\'"),
        "expansion" => {
            let mut cursor = node.walk();
            text.ends_with("@P}")
                || node.named_children(&mut cursor).any(|child| {
                    matches!(child.kind(), "raw_string" | "concatenation")
                        && has_substitution(source(child, line))
                })
        }
        "command_substitution" => {
            let inside =
                text.trim_start().strip_prefix('`').and_then(|rest| rest.strip_suffix('`'));
            inside.is_some_and(|inside| inside.contains(['`', '\\']))
        }
        "comment" => {
            let starts_a_word =
                before.is_empty() || before.ends_with([' ', '\t', '\n', ';', '&', '|', '(']);
            !starts_a_word || before.ends_with("\\ ") || before.ends_with("\\\t")
        }
        "command" | "file_redirect" | "declaration_command" | "unset_command" => {
            gaps(node, line).any(|gap| gap.replace("\\\n", "").contains('\n'))
        }
        // Between single brackets `>` redirects, and does not compare.
        "test_command" => !text.starts_with("[[") && text.replace("\\>", "").contains('>'),
        "heredoc_redirect" => is_heredoc_misread(node, line),
        _ => false,
    }
}

fn is_heredoc_misread(node: Node<'_>, line: &str) -> bool {
    let child = |kind| node.children(&mut node.walk()).find(|child| child.kind() == kind);
    let (Some(start), Some(body), Some(end)) =
        (child("heredoc_start"), child("heredoc_body"), child("heredoc_end"))
    else {
        return true;
    };
    let written = source(start, line);
    let delimiter = written.trim_matches(['\'', '"', '\\']);
    let is_plain =
        delimiter.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte));

    // The grammar ends the document at any line that starts with the delimiter.
    let indent: &[char] = if child("<<-").is_some() { &['\t'] } else { &[] };
    let before = line.get(..end.start_byte()).unwrap_or_default().trim_end_matches(indent);
    let after = line.get(end.end_byte()..).unwrap_or_default();
    let is_whole_line = before.ends_with('\n') && (after.is_empty() || after.starts_with('\n'));
    let ends_earlier =
        source(body, line).lines().any(|text| text.trim_start_matches(indent) == delimiter);

    let expands = written == delimiter;
    let hides_a_command = expands && gaps(body, line).any(has_substitution);
    !is_plain || !is_whole_line || ends_earlier || hides_a_command
}

/// The text of `node` that the grammar gave no structure.
fn gaps<'a>(node: Node<'_>, line: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
    let mut edges = vec![node.start_byte()];
    for child in node.children(&mut node.walk()).filter(|child| child.kind() != "heredoc_content") {
        edges.extend([child.start_byte(), child.end_byte()]);
    }
    edges.push(node.end_byte());
    (0..edges.len()).step_by(2).filter_map(move |at| line.get(edges[at]..edges[at + 1]))
}

fn has_substitution(text: &str) -> bool {
    let mut bytes = text.bytes().peekable();
    while let Some(byte) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'`' => return true,
            b'$' if bytes.peek() == Some(&b'(') => return true,
            _ => {}
        }
    }
    false
}
