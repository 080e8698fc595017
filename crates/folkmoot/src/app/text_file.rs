//! Reading text as people save it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use folkmoot_core::Media;
use folkmoot_core::model::MAX_REQUEST_BYTES;

use super::AppError;

/// Reads a request of up to 32 MiB, in UTF-8 or UTF-16. `name` says where it comes from.
///
/// # Errors
/// When it is larger, or is not text.
pub fn read_request(source: impl Read, name: &str) -> Result<String, AppError> {
    read(source, name, MAX_REQUEST_BYTES)
}

/// Adds the text file at `path` to `request`, under its name.
///
/// # Errors
/// When it cannot be read, is not text, or takes the request over 32 MiB.
pub fn attach(request: &mut String, path: &Path) -> Result<(), AppError> {
    add_text(request, &read_file(path, MAX_REQUEST_BYTES)?, &path.display().to_string())
}

/// Adds the file in `source` to `request`, under `name`. An image or a PDF is only named there, and
/// is given back.
///
/// # Errors
/// When it cannot be read, is of no type that a model takes, or is too large.
pub fn attach_from(
    request: &mut String,
    source: impl Read,
    name: &str,
) -> Result<Option<Media>, AppError> {
    let bytes = read_bytes(source, name, MAX_REQUEST_BYTES)?;
    if folkmoot_media::media_type(&bytes).is_some() {
        let media = folkmoot_media::read(name, &bytes)?;
        *request += &format!("\n\nThe file {media} is attached.");
        return Ok(Some(media));
    }
    let is_binary = bytes.contains(&0);
    let text = text_of(bytes, name).map_err(|error| match is_binary {
        true => AppError::BadInput(format!(
            "{name} is not text, a PNG, JPEG, WebP or GIF image, or a PDF; convert it to one of those"
        )),
        false => error,
    })?;
    if text.is_empty() && name == "stdin" {
        return Err(AppError::BadInput(
            "stdin is empty; check the command that is piped in".into(),
        ));
    }
    add_text(request, &text, name).map(|()| None)
}

fn add_text(request: &mut String, text: &str, name: &str) -> Result<(), AppError> {
    // A fence longer than any in the file, so that the file cannot close it.
    let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    let text = text.strip_suffix('\n').unwrap_or(text);
    *request += &format!("\n\nThe file {name}:\n{fence}\n{text}\n{fence}");
    check_request(request)
}

pub(super) fn check_request(request: &str) -> Result<(), AppError> {
    if request.trim().is_empty() {
        return Err(AppError::BadInput(
            "the request is empty; say what the agents should do".into(),
        ));
    }
    if request.len() > MAX_REQUEST_BYTES {
        return Err(too_large("the request", MAX_REQUEST_BYTES));
    }
    Ok(())
}

pub(super) fn read_file(path: &Path, max_bytes: usize) -> Result<String, AppError> {
    let name = path.display().to_string();
    let file = File::open(path).map_err(|error| unreadable(&name, &error))?;
    read(file, &name, max_bytes)
}

pub(super) fn read(source: impl Read, name: &str, max_bytes: usize) -> Result<String, AppError> {
    text_of(read_bytes(source, name, max_bytes)?, name)
}

fn read_bytes(source: impl Read, name: &str, max_bytes: usize) -> Result<Vec<u8>, AppError> {
    let mut bytes = Vec::new();
    source
        .take(max_bytes as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(name, &error))?;
    if bytes.len() > max_bytes {
        return Err(too_large(name, max_bytes));
    }
    Ok(bytes)
}

fn text_of(bytes: Vec<u8>, name: &str) -> Result<String, AppError> {
    let text = decode(bytes).map_err(|line| {
        AppError::BadInput(format!(
            "{name}:{line}: this is not UTF-8 or UTF-16 text; save it as UTF-8"
        ))
    })?;
    let text = text.trim_start_matches('\u{feff}');
    // Only a file with no line feed at all takes a lone carriage return for one.
    Ok(if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") })
}

/// The text, or the number of the first line that is none.
fn decode(bytes: Vec<u8>) -> Result<String, usize> {
    let line_after = |text: &[u8]| text.iter().filter(|byte| **byte == b'\n').count() + 1;
    let unit: Option<fn([u8; 2]) -> u16> = match bytes[..] {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, ..] => Some(u16::from_be_bytes),
        _ => None,
    };
    let text = match (unit, bytes.as_chunks::<2>()) {
        (Some(unit), (pairs, [])) => {
            let mut text = String::new();
            for decoded in char::decode_utf16(pairs.iter().copied().map(unit)) {
                text.push(decoded.map_err(|_| line_after(text.as_bytes()))?);
            }
            text
        }
        _ => String::from_utf8(bytes)
            .map_err(|error| line_after(&error.as_bytes()[..error.utf8_error().valid_up_to()]))?,
    };
    match text.find('\0') {
        Some(at) => Err(line_after(&text.as_bytes()[..at])),
        None => Ok(text),
    }
}

fn unreadable(name: &str, error: &std::io::Error) -> AppError {
    AppError::BadInput(format!("cannot read {name}: {error}; check the path"))
}

fn too_large(name: &str, max_bytes: usize) -> AppError {
    AppError::BadInput(format!(
        "{name} is over the limit of {} MiB; make it smaller",
        max_bytes >> 20
    ))
}
