//! A word of a command, as the program would get it.

use tree_sitter::Node;

/// A word without its quotes. An expansion stays as it was written.
#[derive(Debug, Clone, Default)]
pub(super) struct Word {
    pub text: String,
    /// Whether some of it is known only when the line runs.
    pub computed: bool,
    /// Whether it is a pattern for file names.
    pub glob: bool,
}

impl Word {
    pub(super) fn literal(text: &str) -> Self {
        Self { text: text.to_owned(), ..Self::default() }
    }

    pub(super) fn computed(text: &str) -> Self {
        Self { computed: true, ..Self::literal(text) }
    }

    pub(super) fn of(node: Node<'_>, line: &str) -> Self {
        let mut word = Self::default();
        if node.kind() == "concatenation" {
            node.children(&mut node.walk()).for_each(|part| word.push(part, line));
            // `{a,b}` and `{a..c}` become several words.
            let source = source(node, line);
            word.computed |=
                source.contains('{') && (source.contains(',') || source.contains(".."));
        } else {
            word.push(node, line);
        }
        word
    }

    /// The text, if the program gets exactly that.
    pub(super) fn exact(&self) -> Option<&str> {
        (!self.computed && !self.glob).then_some(&self.text)
    }

    pub(super) fn is_option(&self) -> bool {
        self.text.len() > 1 && self.text.starts_with('-')
    }

    fn push(&mut self, node: Node<'_>, line: &str) {
        let text = source(node, line);
        let inside = text.get(1..text.len().saturating_sub(1)).unwrap_or_default();
        let only_text =
            || node.named_children(&mut node.walk()).all(|child| child.kind() == "string_content");
        match node.kind() {
            "word" | "number" | "==" | "=~" if only_text() => self.unescape(text, false),
            "raw_string" => self.text.push_str(inside),
            "string" if only_text() => self.unescape(inside, true),
            _ => {
                self.computed = true;
                // Nested substitutions would otherwise each keep a copy of all that is within.
                self.text.extend(text.chars().take(100).filter(|c| *c != '"'));
            }
        }
    }

    fn unescape(&mut self, text: &str, in_quotes: bool) {
        let mut chars = text.chars();
        while let Some(c) = chars.next() {
            if c != '\\' {
                self.glob |= !in_quotes && matches!(c, '*' | '?' | '[');
                self.text.push(c);
                continue;
            }
            match chars.next() {
                Some('\n') => {}
                Some(next) if !in_quotes || matches!(next, '$' | '`' | '"' | '\\') => {
                    self.text.push(next);
                }
                next => self.text.extend(std::iter::once(c).chain(next)),
            }
        }
    }
}

pub(super) fn source<'a>(node: Node<'_>, line: &'a str) -> &'a str {
    line.get(node.byte_range()).unwrap_or_default()
}
