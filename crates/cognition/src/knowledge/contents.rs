//! What there is to search in one file, and what is missing from that.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use folkmoot_core::text::excerpt;

use super::passages::{self, Span};
use super::text;

const MAX_TEXT_BYTES: u64 = 8 << 20;
const SNIFFED_BYTES: u64 = 8 << 10;
const NAMES_SHOWN: usize = 5;

#[derive(Default)]
pub(super) struct Contents {
    /// The size of its text.
    pub bytes: usize,
    pub spans: Vec<Span>,
    /// The line that names the columns of a table.
    pub header: Option<String>,
    pub gap: Option<Gap>,
}

/// Why a file is not searched, or not as it was meant.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Gap {
    Binary,
    TooLarge,
    Unreadable,
    DamagedPdf,
    PagesWithoutText,
    NotUnicode,
}

impl Gap {
    /// What is wrong with such a file, and how to mend it.
    pub(super) fn problem(self) -> &'static str {
        match self {
            Self::Binary => "is not a text file or a PDF; convert it to one of those",
            Self::TooLarge => {
                "is larger than 8 MiB, or 20 MiB for a PDF; split it into smaller files"
            }
            Self::Unreadable => "cannot be read; check its permissions",
            Self::DamagedPdf => "is a PDF that is damaged or needs a password; save it again",
            Self::PagesWithoutText => "has pages with no text, as scans do; run OCR on it",
            Self::NotUnicode => "is not UTF-8, and is read as Latin-1; save it as UTF-8",
        }
    }

    pub(super) fn sentence(self, names: &[String]) -> String {
        let shown = names.iter().take(NAMES_SHOWN).map(|name| format!("`{}`", excerpt(name, 200)));
        let shown = shown.collect::<Vec<_>>().join(", ");
        let (files, each) = match names.len() {
            1 => (shown, "which"),
            ..=NAMES_SHOWN => (shown, "each of which"),
            count => (format!("{shown} and {} more", count - NAMES_SHOWN), "each of which"),
        };
        let verb = if self < Self::PagesWithoutText { "leaves out" } else { "may miss parts of" };
        format!("the knowledge search {verb} {files}, {each} {}", self.problem())
    }
}

pub(super) fn read(path: &Path) -> Contents {
    let is_table = |it: &str| it.eq_ignore_ascii_case("csv") || it.eq_ignore_ascii_case("tsv");
    match load(path) {
        (Loaded::Text(text), gap) => {
            let first = text.lines().next().map(|line| excerpt(line, 1_500).into_owned());
            let header =
                first.filter(|_| path.extension().and_then(|it| it.to_str()).is_some_and(is_table));
            Contents { bytes: text.len(), spans: passages::cut(&text), header, gap }
        }
        (Loaded::Pages(pages), gap) => {
            let on_page = |(page, text): (usize, &String)| {
                passages::cut(text).into_iter().map(move |span| Span { page: Some(page), ..span })
            };
            let bytes = pages.iter().map(String::len).sum();
            Contents {
                bytes,
                spans: (1..).zip(&pages).flat_map(on_page).collect(),
                header: None,
                gap,
            }
        }
    }
}

pub(super) fn gap(path: &Path) -> Option<Gap> {
    load(path).1
}

enum Loaded {
    Text(String),
    Pages(Vec<String>),
}

fn load(path: &Path) -> (Loaded, Option<Gap>) {
    let nothing = |gap| (Loaded::Pages(Vec::new()), Some(gap));
    let (mut rest, mut bytes) = match open(path).unwrap_or(Err(Gap::Unreadable)) {
        Ok(opened) => opened,
        Err(gap) => return nothing(gap),
    };
    if rest.read_to_end(&mut bytes).is_err() {
        return nothing(Gap::Unreadable);
    }
    if is_pdf(&bytes) {
        let Ok(pages) = folkmoot_media::pdf_text("", &bytes) else {
            return nothing(Gap::DamagedPdf);
        };
        let gap = pages.iter().any(|page| page.trim().is_empty()).then_some(Gap::PagesWithoutText);
        return (Loaded::Pages(pages), gap);
    }
    match text::decode(bytes) {
        Ok(text) => (Loaded::Text(text), None),
        Err(guess) => (Loaded::Text(guess), Some(Gap::NotUnicode)),
    }
}

/// The rest of a file and its first bytes, unless those or its size rule it out.
pub(super) fn open(path: &Path) -> io::Result<Result<(impl Read + use<>, Vec<u8>), Gap>> {
    let (file, mut start) = (File::open(path)?, Vec::new());
    (&file).take(SNIFFED_BYTES).read_to_end(&mut start)?;
    let limit = if is_pdf(&start) { folkmoot_media::MAX_BYTES as u64 } else { MAX_TEXT_BYTES };
    Ok(if !is_pdf(&start) && text::is_binary(&start) {
        Err(Gap::Binary)
    } else if file.metadata()?.len() > limit {
        Err(Gap::TooLarge)
    } else {
        Ok((file.take(limit), start))
    })
}

fn is_pdf(start: &[u8]) -> bool {
    folkmoot_media::media_type(start) == Some("application/pdf")
}
