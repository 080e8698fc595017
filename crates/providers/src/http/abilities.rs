//! What a model takes and refuses, from the table beside the prices.

use folkmoot_core::Media;
use folkmoot_core::media::Extent;
use folkmoot_core::text::grouped;

use super::effort::Efforts;

/// Its head explains the columns.
const TABLE: &str = include_str!("../../data/abilities.tsv");

/// For what a provider puts around a file.
const PER_FILE: u64 = 64;
/// The upper end of what Anthropic says that a page's text takes.
const PAGE_TEXT: u64 = 3_000;
const CLAUDE_MAX_SIDE: u32 = 8_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Abilities {
    pub efforts: Efforts,
    pub reasons_unasked: bool,
    pub temperature: Temperature,
    pub image: ImageCost,
    pub takes_images: bool,
    pub max_pages: u32,
    notes: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Temperature {
    Taken,
    UnlessReasoning,
    Refused,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum ImageCost {
    Each(u64),
    Tiles { base: u64, per_tile: u64 },
    Patches { pixels: u64, most: u64, percent: u64 },
    Crops(u64),
    Unknown,
}

/// A word in the table's last column.
#[derive(Debug, Clone, Copy)]
pub(super) enum Note {
    OpenAi,
    Claude,
    Gemini,
    ChatToolsUnreasoned,
    DeveloperMessage,
    LargeSchemas,
    NestedMedia,
    NoSchema,
    OffBetweenTools,
    Regional,
    ThinkingBudget,
}

impl Note {
    fn word(self) -> &'static str {
        match self {
            Self::OpenAi => "openai",
            Self::Claude => "claude",
            Self::Gemini => "gemini",
            Self::ChatToolsUnreasoned => "chat-tools-unreasoned",
            Self::DeveloperMessage => "developer-message",
            Self::LargeSchemas => "large-schemas",
            Self::NestedMedia => "nested-media",
            Self::NoSchema => "no-schema",
            Self::OffBetweenTools => "off-between-tools",
            Self::Regional => "regional",
            Self::ThinkingBudget => "thinking-budget",
        }
    }
}

impl Abilities {
    /// An unknown model is sent all that it is given, since a refusal is free and is learned from.
    pub(super) const UNKNOWN: Self = Self {
        efforts: Efforts::USUAL,
        reasons_unasked: false,
        temperature: Temperature::Taken,
        image: ImageCost::Unknown,
        takes_images: true,
        max_pages: u32::MAX,
        notes: "",
    };

    /// Those of `model`, which gateways and clouds call `maker/NAME` or `maker.NAME` too.
    pub(super) fn of(model: &str) -> Self {
        let plain = |name: &str| name.to_ascii_lowercase().replace('.', "-");
        let name = model.rsplit('/').next().unwrap_or(model);
        let bare = ["anthropic.", "openai."].iter().find_map(|maker| name.split_once(maker));
        let name = plain(bare.map_or(name, |(_, name)| name));
        let is_its_own = |start: &str| {
            let rest = name.strip_prefix(&plain(start));
            rest.is_some_and(|rest| !rest.starts_with(|it: char| it.is_ascii_alphanumeric()))
        };
        let own = rows().filter(|(start, _)| is_its_own(start));
        own.max_by_key(|(start, _)| start.len())
            .and_then(|(_, row)| parse(row))
            .unwrap_or(Self::UNKNOWN)
    }

    pub(super) fn has(&self, note: Note) -> bool {
        self.notes.split(',').any(|word| word == note.word())
    }

    /// See [`Model::media_tokens`](folkmoot_core::Model::media_tokens).
    pub(super) fn media_tokens(&self, media: &Media) -> Result<u64, String> {
        let tokens = match media.extent() {
            Extent::Pixels { .. } if !self.takes_images => return Err("takes no images".into()),
            Extent::Pixels { .. }
                if self.has(Note::Gemini) && media.media_type() == "image/gif" =>
            {
                return Err("takes no GIFs".into());
            }
            Extent::Pixels { width, height } => {
                if self.has(Note::Claude) && width.max(height) > CLAUDE_MAX_SIDE {
                    return Err("takes no image of over 8,000 pixels a side".into());
                }
                self.image.tokens(width.into(), height.into())
            }
            Extent::Pages { .. } if self.max_pages == 0 => return Err("takes no PDFs".into()),
            Extent::Pages { pages, .. } if pages > self.max_pages => {
                return Err(format!(
                    "takes no PDF of over {} pages",
                    grouped(self.max_pages.into())
                ));
            }
            // A page is billed as its text and a picture of it, which is at most a letter at 200 dpi.
            Extent::Pages { pages, text_bytes } => {
                let pages = u64::from(pages);
                (pages * self.image.tokens(1_700, 2_200))
                    .saturating_add(text_bytes.max(pages * PAGE_TEXT))
            }
            _ => return Err("takes no such file".into()),
        };
        Ok(tokens.saturating_add(PER_FILE))
    }
}

impl ImageCost {
    fn tokens(self, width: u64, height: u64) -> u64 {
        let squares = |side: u64| width.div_ceil(side) * height.div_ceil(side);
        match self {
            Self::Each(tokens) => tokens,
            Self::Tiles { base, per_tile } => base + per_tile * squares(512).min(8),
            Self::Patches { pixels, most, percent } => {
                (squares(pixels).min(most) * percent).div_ceil(100)
            }
            Self::Crops(tokens) => {
                tokens * (1 + squares((width.min(height) * 2 / 3).clamp(256, 768)))
            }
            // From the most that a large vendor bills, to the most that open models make of an image.
            Self::Unknown => squares(28).clamp(4_784, 16_384),
        }
    }

    fn parse(cell: &str) -> Option<Self> {
        let mut parts = cell.split(':');
        let kind = parts.next()?;
        let numbers = parts.map(|number| number.parse().ok()).collect::<Option<Vec<u64>>>()?;
        Some(match (kind, &numbers[..]) {
            ("each", &[tokens]) => Self::Each(tokens),
            ("tiles", &[base, per_tile]) => Self::Tiles { base, per_tile },
            ("patches", &[pixels, most, percent]) => Self::Patches { pixels, most, percent },
            ("crops", &[tokens]) => Self::Crops(tokens),
            ("?" | "-", []) => Self::Unknown,
            _ => return None,
        })
    }
}

fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    TABLE.lines().filter(|line| !line.starts_with('#')).filter_map(|line| line.split_once('\t'))
}

fn parse(row: &'static str) -> Option<Abilities> {
    let cells: Vec<&str> = row.split('\t').collect();
    let [efforts, unasked, temperature, image, pages, notes] = cells[..] else { return None };
    Some(Abilities {
        efforts: Efforts::parse(efforts)?,
        reasons_unasked: unasked == "yes",
        temperature: match temperature {
            "yes" => Temperature::Taken,
            "unless-reasoning" => Temperature::UnlessReasoning,
            "no" => Temperature::Refused,
            _ => return None,
        },
        image: ImageCost::parse(image)?,
        takes_images: image != "-",
        max_pages: if pages == "-" { 0 } else { pages.parse().ok()? },
        notes,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_read_and_every_note_is_explained() {
        for (name, row) in rows() {
            let abilities = parse(row).unwrap_or_else(|| panic!("{name}"));
            assert_eq!(Abilities::of(name), abilities, "{name}");
            for word in abilities.notes.split(',').filter(|word| *word != "-") {
                assert!(TABLE.contains(&format!(" {word}  ")), "{word}");
            }
        }
    }

    #[test]
    fn a_name_is_known_however_a_cloud_spells_it() {
        for (name, row) in [
            ("anthropic/claude-haiku-4.5", "claude-haiku-4"),
            ("us.anthropic.claude-opus-5-5-v1:0", "claude-opus-5.5"),
            ("claude-opus-4-5@20251101", "claude-opus-4.5"),
            ("gpt-5-2025-08-07", "gpt-5"),
            ("gpt-4-1106-preview", "gpt-4"),
            ("models/gemini-3.8-flash", "gemini-3.8"),
            ("gpt-oss:20b", "gpt-oss"),
        ] {
            assert_eq!(Abilities::of(name), Abilities::of(row), "{name}");
        }
        assert_eq!(Abilities::of("o1x"), Abilities::UNKNOWN);
    }
}
