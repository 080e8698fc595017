//! A model's Markdown as a tree of harmless elements. No HTML is made, here or in the page.

use pulldown_cmark::{Event, Options, Parser, Tag};
use serde::de::IgnoredAny;
use serde::{Serialize, Serializer};

/// Deeper elements give their content to the one at this depth.
const MAX_DEPTH: usize = 24;

/// A longer text is shown as it was written.
const MAX_BYTES: usize = 100_000;

/// Text that is serialised as its tree, which is empty for a very long one.
#[derive(Debug, Clone)]
pub(crate) struct Markdown(pub(crate) String);

impl Serialize for Markdown {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        parse(if self.0.len() > MAX_BYTES { "" } else { &self.0 }).serialize(serializer)
    }
}

#[derive(Debug, Serialize)]
#[serde(untagged)]
enum Node {
    Text(String),
    Element(Element),
}

#[derive(Debug, Default, Serialize)]
struct Element {
    tag: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    href: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    start: Option<u64>,
    children: Vec<Node>,
    /// What is written after its content, in place of a meaning that is not given to it.
    #[serde(skip)]
    closing: String,
}

impl Element {
    fn new(tag: &'static str) -> Self {
        Self { tag, ..Self::default() }
    }

    fn of(tag: &Tag<'_>) -> Self {
        match tag {
            Tag::Paragraph | Tag::HtmlBlock => Self::new("p"),
            // The page's own headings have the first levels.
            Tag::Heading { level, .. } => Self::new(if *level as u8 <= 2 { "h4" } else { "h5" }),
            Tag::BlockQuote(_) => Self::new("blockquote"),
            Tag::CodeBlock(_) => Self::new("pre"),
            Tag::List(None) => Self::new("ul"),
            Tag::List(start) => Self { start: *start, ..Self::new("ol") },
            Tag::Item => Self::new("li"),
            Tag::Table(_) => Self::new("table"),
            Tag::TableHead | Tag::TableRow => Self::new("tr"),
            Tag::TableCell => Self::new("td"),
            Tag::Emphasis => Self::new("em"),
            Tag::Strong => Self::new("strong"),
            Tag::Strikethrough => Self::new("del"),
            Tag::Link { dest_url, .. } => Self::link(dest_url),
            Tag::Image { dest_url, .. } => Self::link(dest_url).with_text("Image: "),
            _ => Self::new("span"),
        }
    }

    fn link(target: &str) -> Self {
        let is_scheme = |scheme: &str| {
            target.get(..scheme.len()).is_some_and(|start| start.eq_ignore_ascii_case(scheme))
        };
        if ["https://", "http://", "mailto:"].into_iter().any(is_scheme) {
            Self { href: Some(target.to_owned()), ..Self::new("a") }
        } else {
            Self { closing: format!(" ({target})"), ..Self::new("span") }
        }
    }

    /// `source` starts with the stars that it was written with.
    fn literal(source: &str, stars: usize) -> Self {
        let mark = source.get(..stars).unwrap_or_default();
        Self { closing: mark.to_owned(), ..Self::new("span") }.with_text(mark)
    }

    fn with_text(mut self, text: &str) -> Self {
        self.push_text(text);
        self
    }

    fn push_text(&mut self, text: &str) {
        match self.children.last_mut() {
            Some(Node::Text(last)) => last.push_str(text),
            _ => self.children.push(Node::Text(text.to_owned())),
        }
    }
}

fn parse(text: &str) -> Vec<Node> {
    // A typed answer is not prose, and its `*` and `_` mean nothing.
    if text.starts_with('{') && serde_json::from_str::<IgnoredAny>(text).is_ok() {
        return vec![Node::Element(Element::new("pre").with_text(text))];
    }
    let options = Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH;
    let (mut current, mut parents, mut flattened) = (Element::default(), Vec::new(), 0_usize);
    let parser = Parser::new_ext(text, options);
    let mut definitions =
        Vec::from_iter(parser.reference_definitions().iter().map(|(_, it)| it.span.clone()));
    definitions.sort_by_key(|span| span.start);
    for (event, span) in parser.into_offset_iter() {
        // As in `2*3*4`, where the stars are no emphasis.
        let is_within_word = || {
            text[..span.start].ends_with(char::is_alphanumeric)
                && text[span.end..].starts_with(char::is_alphanumeric)
        };
        match event {
            Event::Start(_) if parents.len() == MAX_DEPTH => flattened += 1,
            Event::Start(tag) => {
                let element = match tag {
                    Tag::Emphasis if is_within_word() => Element::literal(&text[span], 1),
                    Tag::Strong if is_within_word() => Element::literal(&text[span], 2),
                    _ => Element::of(&tag),
                };
                parents.push(std::mem::replace(&mut current, element));
            }
            Event::End(_) if flattened > 0 => flattened -= 1,
            Event::End(_) => {
                let mut ended = std::mem::replace(&mut current, parents.pop().unwrap_or_default());
                if !ended.closing.is_empty() {
                    ended.push_text(&ended.closing.clone());
                }
                current.children.push(Node::Element(ended));
            }
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => {
                current.push_text(&text)
            }
            Event::Code(code) => {
                current.children.push(Node::Element(Element::new("code").with_text(&code)))
            }
            Event::SoftBreak | Event::HardBreak => current.push_text("\n"),
            Event::Rule => current.children.push(Node::Element(Element::new("hr"))),
            _ => {}
        }
    }
    let sources = Vec::from_iter(definitions.into_iter().map(|span| text[span].trim()));
    current.children.extend(
        (!sources.is_empty())
            .then(|| Node::Element(Element::new("p").with_text(&sources.join("\n")))),
    );
    current.children
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    #[test]
    fn markup_stays_text_and_an_image_is_a_link() {
        let text = "a <b>b</b> [c](javascript:x) ![d](https://example.com/d.png)";
        let image =
            json!({"tag": "a", "href": "https://example.com/d.png", "children": ["Image: d"]});
        let children =
            json!(["a <b>b</b> ", {"tag": "span", "children": ["c (javascript:x)"]}, " ", image]);
        assert_eq!(json!(Markdown(text.into())), json!([{"tag": "p", "children": children}]));
    }

    #[test]
    fn json_is_shown_as_it_is() {
        let text = r#"{"glob": "*a*"}"#;
        assert_eq!(json!(Markdown(text.into())), json!([{"tag": "pre", "children": [text]}]));
    }

    #[test]
    fn deep_nesting_keeps_its_text() {
        let tree = serde_json::to_string(&Markdown(">".repeat(50_000) + " deep")).unwrap();
        assert_eq!(tree.matches("blockquote").count(), MAX_DEPTH);
        assert!(tree.contains("deep"));
    }

    fn links(nodes: &[Node]) -> Vec<String> {
        let within = |node: &Node| match node {
            Node::Element(it) => it.href.iter().cloned().chain(links(&it.children)).collect(),
            Node::Text(_) => Vec::new(),
        };
        nodes.iter().flat_map(within).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_link_leads_to_the_web(
            text in r"(\[a\]\(|!\[é\]\(|\)|<|>|\n| |\*|javascript:x|data:,|//x|https://x|&#106;){0,30}",
        ) {
            prop_assert!(links(&parse(&text)).iter().all(|link| link.starts_with("https://")));
        }
    }
}
