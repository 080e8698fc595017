//! Images and PDFs in a conversation. The crate `folkmoot-media` reads them from files.

use std::fmt;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// An image or a PDF. It is immutable, and a clone shares its data.
///
/// It displays as a description, such as `chart.png (an image of 640 by 480 pixels)`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Media {
    #[serde(flatten)]
    facts: Arc<Facts>,
    /// In base64, which is how every API and every stored format takes it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    data: Option<Arc<String>>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Facts {
    name: String,
    media_type: String,
    sha256: String,
    bytes: u64,
    #[serde(flatten)]
    extent: Extent,
}

/// How much there is in a file, which decides what it costs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Extent {
    /// That of an image.
    Pixels {
        /// Its width.
        width: u32,
        /// Its height.
        height: u32,
    },
    /// That of a PDF.
    Pages {
        /// How many pages it has.
        pages: u32,
        /// A bound on the bytes of its text.
        text_bytes: u64,
    },
    /// That of a kind which only a later release knows.
    Other {},
}

impl Media {
    /// A file whose type and extent you vouch for. A hold rests on `extent`, so prefer
    /// `folkmoot::media::read`, which measures it.
    pub fn new(name: impl Into<String>, media_type: &str, extent: Extent, bytes: &[u8]) -> Self {
        let facts = Facts {
            name: name.into(),
            media_type: media_type.to_owned(),
            sha256: Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect(),
            bytes: bytes.len() as u64,
            extent,
        };
        Self { facts: Arc::new(facts), data: Some(Arc::new(BASE64_STANDARD.encode(bytes))) }
    }

    /// What people and models call it. It is free text.
    pub fn name(&self) -> &str {
        &self.facts.name
    }

    /// Its type, such as `image/png`.
    pub fn media_type(&self) -> &str {
        &self.facts.media_type
    }

    /// The SHA-256 of its bytes, in hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.facts.sha256
    }

    /// The size of the file in bytes.
    pub fn size(&self) -> u64 {
        self.facts.bytes
    }

    /// Its pixels or pages.
    pub fn extent(&self) -> Extent {
        self.facts.extent
    }

    /// Whether it is an image.
    pub fn is_image(&self) -> bool {
        matches!(self.extent(), Extent::Pixels { .. })
    }

    /// Its bytes in base64; `None` if it was read from a trace [without them](Self::without_data).
    pub fn base64(&self) -> Option<&str> {
        self.data.as_deref().map(String::as_str)
    }

    /// Its bytes, unless it is without them.
    pub fn bytes(&self) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.base64()?).ok()
    }

    /// The same file as a mere reference, for showing or storing it where its bytes are not wanted.
    #[must_use]
    pub fn without_data(&self) -> Self {
        self.with_base64(None)
    }

    /// The same file with this data.
    #[doc(hidden)]
    #[must_use]
    pub fn with_base64(&self, data: Option<Arc<String>>) -> Self {
        Self { facts: Arc::clone(&self.facts), data }
    }

    /// About how many tokens a model makes of it. This is no bound.
    #[doc(hidden)]
    pub fn typical_tokens(&self) -> u64 {
        match self.extent() {
            Extent::Pixels { width, height } => {
                (u64::from(width) * u64::from(height) / 750).clamp(256, 3_000)
            }
            Extent::Pages { pages, text_bytes } => 1_000 * u64::from(pages) + text_bytes / 4,
            Extent::Other {} => 0,
        }
    }

    /// The line that stands for it where it is left out, for `reason`.
    #[doc(hidden)]
    pub fn left_out(&self, reason: &str) -> String {
        format!("[{self} is not shown: {reason}.]")
    }
}

/// Two are equal whether or not they carry their data.
impl PartialEq for Media {
    fn eq(&self, other: &Self) -> bool {
        self.facts == other.facts
    }
}

impl Eq for Media {}

impl fmt::Display for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = crate::text::excerpt(self.name(), 200);
        match self.extent() {
            Extent::Pixels { width, height } => {
                write!(f, "{name} (an image of {width} by {height} pixels)")
            }
            Extent::Pages { pages: 1, .. } => write!(f, "{name} (a PDF of 1 page)"),
            Extent::Pages { pages, .. } => write!(f, "{name} (a PDF of {pages} pages)"),
            Extent::Other {} => write!(f, "{name} ({})", self.media_type()),
        }
    }
}

impl fmt::Debug for Media {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Media").field(&self.facts).finish()
    }
}
