//! Images. No pixel is decoded, so a file that claims a huge size costs no memory.

use std::io::Cursor;

use folkmoot_core::media::Extent;
use folkmoot_core::text::grouped;
use imagesize::ImageType;

use crate::{MAX_SIDE, damaged};

pub(crate) fn media_type(start: &[u8]) -> Option<&'static str> {
    Some(match imagesize::image_type(start).ok()? {
        ImageType::Png => "image/png",
        ImageType::Jpeg => "image/jpeg",
        ImageType::Webp => "image/webp",
        // A text may well start with the word GIF.
        ImageType::Gif if matches!(start.get(4..6), Some(b"7a" | b"9a")) => "image/gif",
        _ => return None,
    })
}

pub(crate) fn measure(media_type: &str, bytes: &[u8]) -> Result<Extent, String> {
    let size = imagesize::blob_size(bytes).map_err(damaged)?;
    let (width, height) = (size.width as u64, size.height as u64);
    if width.max(height) > MAX_SIDE.into() {
        return Err(format!(
            "is too large: it has {} by {} pixels, and the limit is {} a side; scale it down",
            grouped(width),
            grouped(height),
            grouped(MAX_SIDE.into())
        ));
    }
    if width.min(height) == 0 {
        return Err(damaged("it has no pixels"));
    }
    check_whole(media_type, bytes)?;
    Ok(Extent::Pixels { width: width as u32, height: height as u32 })
}

/// A PNG has checksums. The other formats only show where they end.
fn check_whole(media_type: &str, bytes: &[u8]) -> Result<(), String> {
    let is_whole = match media_type {
        "image/png" => {
            let reader = png::Decoder::new(Cursor::new(bytes)).read_info();
            return reader.and_then(|mut reader| reader.finish()).map_err(damaged);
        }
        "image/jpeg" => has_whole_scan(bytes),
        "image/gif" => bytes.trim_ascii_end().iter().rfind(|byte| **byte != 0) == Some(&b';'),
        _ => bytes.get(4..8).and_then(|it| it.try_into().ok()).is_some_and(|length| {
            u32::from_le_bytes(length) as usize <= bytes.len().saturating_sub(8)
        }),
    };
    if is_whole { Ok(()) } else { Err(damaged("it is cut short")) }
}

/// Whether the end marker follows the first scan. The segments before that may hold a whole
/// thumbnail, and phones append data after the end.
fn has_whole_scan(jpeg: &[u8]) -> bool {
    let mut rest = jpeg.get(2..).unwrap_or_default();
    loop {
        rest = match rest {
            [0xff, 0xda, scan @ ..] => return scan.windows(2).any(|pair| pair == [0xff, 0xd9]),
            [0xff, 0xff, ..] => &rest[1..],
            [0xff, _, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([*high, *low]))..).unwrap_or_default()
            }
            _ => return false,
        };
    }
}
