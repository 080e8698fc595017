//! HTML as readable text, with Markdown's marks for headings, lists, code and links.
//!
//! It works on tokens and builds no tree, so no depth of nesting costs time or stack.

use html5gum::{DefaultEmitter, StartTag, Token, Tokenizer};
use url::Url;

use super::page::MAX_PAGE_BYTES;

/// Elements whose content is not for reading.
const UNSEEN: &[&str] = &["script", "style", "noscript", "template", "svg", "iframe", "select"];
const PARAGRAPHS: &[&str] =
    &["title", "p", "ul", "ol", "dl", "table", "blockquote", "hr", "figure", "form"];
const LINES: &[&str] = &[
    "br",
    "div",
    "li",
    "tr",
    "dt",
    "dd",
    "section",
    "article",
    "header",
    "footer",
    "nav",
    "main",
    "aside",
    "caption",
    "figcaption",
    "details",
    "summary",
    "address",
];
const MAX_LINK_BYTES: usize = 2_000;

pub(super) fn to_text(html: &str, base: &Url) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut writer = Writer::new(base.clone());
    // The element that is being passed over, and how many of its name are open.
    let mut unseen: Option<(String, usize)> = None;
    for Ok(token) in Tokenizer::new_with_emitter(html, emitter) {
        match (token, &mut unseen) {
            (Token::StartTag(tag), Some((name, open))) if *tag.name == name.as_bytes() => {
                *open += usize::from(!tag.self_closing);
            }
            (Token::EndTag(tag), Some((name, open))) if *tag.name == name.as_bytes() => {
                *open -= 1;
                unseen.take_if(|(_, open)| *open == 0);
            }
            (Token::StartTag(tag), None) => match &*String::from_utf8_lossy(&tag.name) {
                "svg" if tag.self_closing => {}
                name if UNSEEN.contains(&name) => unseen = Some((name.to_owned(), 1)),
                name => writer.open(name, &tag),
            },
            (Token::EndTag(tag), None) => writer.close(&String::from_utf8_lossy(&tag.name)),
            (Token::String(text), None) => writer.text(&String::from_utf8_lossy(&text)),
            _ => {}
        }
    }
    writer.output.trim_end().to_owned()
}

/// What is owed before the next word. The largest wins, so empty elements leave no trace.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gap {
    None,
    Space,
    Cell,
    Line,
    Paragraph,
}

struct Writer {
    base: Url,
    output: String,
    gap: Gap,
    /// The mark of the heading or item that the next word starts.
    mark: &'static str,
    /// The target of the open link, and whether it has any text yet.
    link: Option<(Url, bool)>,
    in_code: bool,
}

impl Writer {
    fn new(base: Url) -> Self {
        Self { base, output: String::new(), gap: Gap::None, mark: "", link: None, in_code: false }
    }

    fn open(&mut self, name: &str, tag: &StartTag<()>) {
        let attribute = |name: &str| {
            tag.attributes.get(name.as_bytes()).map(|value| String::from_utf8_lossy(value))
        };
        // A relative link repeats the base, so a page of them could otherwise grow without bound.
        let has_room =
            self.output.len() < MAX_PAGE_BYTES && self.base.as_str().len() < MAX_LINK_BYTES;
        let target = attribute("href").filter(|href| has_room && !href.starts_with('#'));
        let target = target.and_then(|href| self.base.join(&href).ok()).filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.as_str().len() < MAX_LINK_BYTES
        });
        match name {
            "br" if self.in_code => self.output.push('\n'),
            _ if self.in_code => {}
            "base" => self.base = target.unwrap_or_else(|| self.base.clone()),
            "a" => {
                self.close("a");
                self.link = target.map(|url| (url, false));
            }
            "img" => self.text(&format!(" {} ", attribute("alt").unwrap_or_default())),
            "pre" => {
                self.close("a");
                (self.gap, self.mark) = (Gap::Paragraph, "");
                self.word("```\n");
                self.in_code = true;
            }
            "td" | "th" => self.gap = self.gap.max(Gap::Cell),
            _ => {
                self.gap = self.gap.max(gap_around(name));
                self.mark = mark_of(name).unwrap_or(self.mark);
            }
        }
    }

    fn close(&mut self, name: &str) {
        match name {
            "pre" if self.in_code => {
                self.output.truncate(self.output.trim_end().len());
                self.output += "\n```";
                (self.gap, self.in_code) = (Gap::Paragraph, false);
            }
            "a" => {
                if let Some((url, true)) = self.link.take() {
                    self.output += &format!("]({url})");
                }
            }
            _ => {
                self.gap = self.gap.max(gap_around(name));
                if mark_of(name).is_some() {
                    self.mark = "";
                }
            }
        }
    }

    fn text(&mut self, text: &str) {
        if self.in_code {
            let is_first = self.output.ends_with("```\n");
            self.output += if is_first { text.trim_start_matches('\n') } else { text };
            return;
        }
        for (index, word) in text.split(char::is_whitespace).enumerate() {
            if index > 0 {
                self.gap = self.gap.max(Gap::Space);
            }
            if !word.is_empty() {
                self.word(word);
            }
        }
    }

    fn word(&mut self, word: &str) {
        self.output += match std::mem::replace(&mut self.gap, Gap::None) {
            _ if self.output.is_empty() => "",
            Gap::None => "",
            Gap::Space => " ",
            Gap::Cell => " | ",
            Gap::Line => "\n",
            Gap::Paragraph => "\n\n",
        };
        self.output += std::mem::take(&mut self.mark);
        if let Some((_, has_text @ false)) = &mut self.link {
            *has_text = true;
            self.output.push('[');
        }
        self.output += word;
    }
}

fn mark_of(name: &str) -> Option<&'static str> {
    match name.as_bytes() {
        b"li" => Some("- "),
        [b'h', level @ b'1'..=b'6'] => Some(&"###### "[usize::from(b'6' - level)..]),
        _ => None,
    }
}

fn gap_around(name: &str) -> Gap {
    if LINES.contains(&name) {
        Gap::Line
    } else if PARAGRAPHS.contains(&name) || mark_of(name).is_some() {
        Gap::Paragraph
    } else {
        Gap::None
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn text(html: &str) -> String {
        to_text(html, &Url::parse("https://example.com/docs/").unwrap())
    }

    #[test]
    fn a_page_keeps_its_shape_and_loses_its_machinery() {
        let html = "<!doctype html><title>Moot</title><style>p{}</style>\
            <script>if (a<b) write('<p>no</p>')</script><h2>Fish &amp; <i>chips</i></h2>\
            <p>See\n  <a href='../a?b=1&amp;c'>the list</a>, <a href='#top'>up</a>.<!-- no -->\
            <svg><svg></svg><text>no</text></svg><svg/><a href=/x></a>\
            <ul><li>one<li></li><li><img alt=two></ul><pre>\nfn x() {\n  <b>1</b>\n}\n</pre>\
            <table><tr><th>a<th>b<tr><td>1<td>2</table>";
        let expected = "Moot\n\n## Fish & chips\n\n\
            See [the list](https://example.com/a?b=1&c), up.\n\n- one\n- two\n\n\
            ```\nfn x() {\n  1\n}\n```\n\na | b\n1 | 2";
        assert_eq!(text(html), expected);
    }

    #[test]
    fn deep_nesting_is_harmless() {
        assert_eq!(text(&format!("{}deep", "<div><ul>".repeat(30_000))), "deep");
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_word_is_lost_in_tag_soup(
            html in "(</?(p|pre|a|a href=x|li|h3|td|br|b)>|é| |\n){0,20}",
        ) {
            prop_assert_eq!(text(&html).matches('é').count(), html.matches('é').count());
        }
    }
}
