//! Reads PNG, JPEG, WebP, GIF and PDF files as [`Media`], and refuses those that no model could use.
//!
//! ```no_run
//! use folkmoot_core::Message;
//!
//! let chart = folkmoot_media::load("chart.png")?;
//! let message = Message::user("What does this show?").with_media([chart]);
//! # Ok::<(), folkmoot_core::Error>(())
//! ```
//!
//! Everything here blocks while it reads and parses.

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod image;
mod pdf;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use folkmoot_core::text::excerpt;
use folkmoot_core::{Error, Media};

/// The most bytes in a file: 20 MiB. In base64 that leaves room for text in a request of 32 MiB.
pub const MAX_BYTES: usize = 20 << 20;
/// The most pixels on either side of an image.
pub const MAX_SIDE: u32 = 20_000;
/// The most pages of a PDF that is sent to a model.
pub const MAX_PAGES: u32 = 1_000;

const PDF: &str = "application/pdf";

/// The type of a file that starts with `start`, if it is one that this crate reads. Twelve bytes
/// are enough.
pub fn media_type(start: &[u8]) -> Option<&'static str> {
    if start.starts_with(b"%PDF-") { Some(PDF) } else { image::media_type(start) }
}

/// Reads the file at `path`, which models are told by that name.
///
/// # Errors
/// When it cannot be read, and as for [`read`].
pub fn load(path: impl AsRef<Path>) -> Result<Media, Error> {
    let (name, mut bytes) = (path.as_ref().display().to_string(), Vec::new());
    let read_all = |file: File| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes);
    File::open(path)
        .and_then(read_all)
        .map_err(|error| Error::Invalid(format!("cannot read {name}: {error}; check the path")))?;
    read(name, &bytes)
}

/// Measures `bytes`. Their content decides their type, and not `name`.
///
/// # Errors
/// When the file is of another type, is damaged or encrypted, or is past [`MAX_BYTES`],
/// [`MAX_SIDE`] or [`MAX_PAGES`]. The error names it.
pub fn read(name: impl Into<String>, bytes: &[u8]) -> Result<Media, Error> {
    let name = name.into();
    let measured = match media_type(bytes) {
        None => Err("is no PNG, JPEG, WebP, GIF or PDF; convert it to one of those".to_owned()),
        Some(_) if bytes.len() > MAX_BYTES => Err(format!(
            "is over the limit of {} MiB for an image or a PDF; make it smaller",
            MAX_BYTES >> 20
        )),
        Some(PDF) => pdf::measure(bytes).map(|extent| (PDF, extent)),
        Some(image) => image::measure(image, bytes).map(|extent| (image, extent)),
    };
    let (media_type, extent) = measured.map_err(|problem| refusal(&name, &problem))?;
    Ok(Media::new(name, media_type, extent, bytes))
}

/// The text of each page of a PDF. That of a scanned page is empty.
///
/// # Errors
/// When the file, which is called `name`, is damaged, needs a password, or unpacks to too much.
pub fn pdf_text(name: &str, bytes: &[u8]) -> Result<Vec<String>, Error> {
    pdf::text(bytes).map_err(|problem| refusal(name, &problem))
}

fn refusal(name: &str, problem: &str) -> Error {
    Error::Invalid(format!("{} {problem}", excerpt(name, 1_000)))
}

fn damaged(cause: impl std::fmt::Display) -> String {
    format!("is damaged ({}); save or download it again", excerpt(&cause.to_string(), 200))
}
