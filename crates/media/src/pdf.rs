//! PDFs. A small file can unpack to gigabytes, so every step has a limit.

use std::panic::{UnwindSafe, catch_unwind};

use folkmoot_core::media::Extent;
use folkmoot_core::text::grouped;
use lopdf::{Document, LoadOptions};

use crate::{MAX_PAGES, damaged};

/// The most that one stream or page may unpack to, and that all pages may.
const MAX_STREAM_BYTES: usize = 32 << 20;
const MAX_CONTENT_BYTES: usize = 256 << 20;
/// Parsing takes up to a hundred times a page's bytes, and a larger page is mostly drawing.
const MAX_PARSED_PAGE_BYTES: usize = 1 << 20;
/// Past this the rest of the pages are not parsed either, which bounds the time.
const MAX_PARSED_BYTES: usize = 32 << 20;

const ENCRYPTED: &str = "is encrypted; save a copy without a password";

struct Page {
    text: String,
    /// The bytes of its content, if its text could not be read from that.
    unread_bytes: usize,
}

pub(crate) fn measure(bytes: &[u8]) -> Result<Extent, String> {
    guarded(|| {
        let document = open(bytes)?;
        // The APIs also refuse one that opens without a password.
        if document.was_encrypted() {
            return Err(ENCRYPTED.to_owned());
        }
        let count = document.page_iter().take(MAX_PAGES as usize + 1).count() as u32;
        if count > MAX_PAGES {
            return Err(format!("has over {} pages; split it", grouped(MAX_PAGES.into())));
        }
        let text = pages(&document)?.into_iter().map(|page| page.text.len() + page.unread_bytes);
        Ok(Extent::Pages { pages: count, text_bytes: text.sum::<usize>() as u64 })
    })
}

pub(crate) fn text(bytes: &[u8]) -> Result<Vec<String>, String> {
    guarded(|| Ok(pages(&open(bytes)?)?.into_iter().map(|page| page.text).collect()))
}

/// The parser is not ours, and the file is anybody's.
fn guarded<T>(work: impl FnOnce() -> Result<T, String> + UnwindSafe) -> Result<T, String> {
    catch_unwind(work).unwrap_or_else(|_| Err(damaged("it cannot be parsed")))
}

fn open(bytes: &[u8]) -> Result<Document, String> {
    // The parser would rebuild a file that is cut short from what is left of it.
    if !bytes.windows(5).rev().take(1 << 16).any(|it| it == b"%%EOF") {
        return Err(damaged("it is cut short"));
    }
    let options = LoadOptions::with_max_decompressed_size(MAX_STREAM_BYTES);
    match Document::load_mem_with_options(bytes, options) {
        Ok(document) if document.trailer.has(b"Encrypt") => Err(ENCRYPTED.to_owned()),
        Ok(document) if document.page_iter().next().is_none() => Err(damaged("it has no pages")),
        Ok(document) => Ok(document),
        Err(lopdf::Error::Decryption(_) | lopdf::Error::InvalidPassword) => {
            Err(ENCRYPTED.to_owned())
        }
        Err(error) => Err(damaged(error)),
    }
}

fn pages(document: &Document) -> Result<Vec<Page>, String> {
    let too_much = || {
        format!(
            "is too large: it unpacks to over {} MiB for a page or {} MiB in all; print it to a new PDF",
            MAX_STREAM_BYTES >> 20,
            MAX_CONTENT_BYTES >> 20
        )
    };
    let (mut pages, mut unpacked, mut parsed) = (Vec::new(), 0, 0);
    for (number, id) in document.get_pages() {
        let content = document.get_page_content_with_limit(id, MAX_STREAM_BYTES);
        let bytes = content.map_err(|_| too_much())?.len();
        unpacked += bytes;
        if unpacked > MAX_CONTENT_BYTES {
            return Err(too_much());
        }
        let mut page = Page { text: String::new(), unread_bytes: bytes };
        if bytes <= MAX_PARSED_PAGE_BYTES && parsed <= MAX_PARSED_BYTES {
            let chunks = document.extract_text_chunks_with_limit(&[number], MAX_PARSED_PAGE_BYTES);
            page.unread_bytes = if chunks.iter().all(Result::is_ok) { 0 } else { bytes };
            page.text.extend(chunks.into_iter().flatten());
            parsed += bytes + page.text.len();
        }
        pages.push(page);
    }
    Ok(pages)
}
