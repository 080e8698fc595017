//! Prices, context windows and output limits.

use folkmoot_core::model::ModelInfo;
use folkmoot_core::{Money, Price};
use jiff::civil::Date;
use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

/// Its head gives the columns, the sources and the date.
const TABLE: &str = include_str!("../../data/models.tsv");

/// A rise applies so long before its day starts in UTC, for a vendor in any time zone and a run that
/// goes past midnight.
const EARLY: SignedDuration = SignedDuration::from_hours(24);

/// Vendors change their prices several times a year.
const STALE_AFTER: SignedDuration = SignedDuration::from_hours(90 * 24);

/// What is known of a model. What is left unset comes from its provider's settings, or else from
/// the built-in table.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct ModelFacts {
    price: Option<Price>,
    context_window: Option<u64>,
    max_output_tokens: Option<u64>,
    pub(super) takes_images: Option<bool>,
    pub(super) takes_pdfs: Option<bool>,
}

impl ModelFacts {
    /// Sets the price.
    #[must_use]
    pub fn price(self, price: Price) -> Self {
        Self { price: Some(price), ..self }
    }

    /// Sets the most tokens of input plus output in one call.
    #[must_use]
    pub fn context_window(self, tokens: u64) -> Self {
        Self { context_window: Some(tokens), ..self }
    }

    /// Sets the highest output limit that the model accepts.
    #[must_use]
    pub fn max_output_tokens(self, tokens: u64) -> Self {
        Self { max_output_tokens: Some(tokens), ..self }
    }

    /// Sets whether the model takes images. One that is not known is assumed to.
    #[must_use]
    pub fn takes_images(self, takes_images: bool) -> Self {
        Self { takes_images: Some(takes_images), ..self }
    }

    /// Sets whether the model takes PDFs. One that is not known is assumed to.
    #[must_use]
    pub fn takes_pdfs(self, takes_pdfs: bool) -> Self {
        Self { takes_pdfs: Some(takes_pdfs), ..self }
    }

    pub(super) fn has_price(&self) -> bool {
        self.price.is_some()
    }

    /// The models of the table, each as `provider/model`.
    pub(super) fn listed_names() -> impl Iterator<Item = &'static str> {
        let names = TABLE.lines().filter_map(|line| Some(line.split_once('\t')?.0));
        names.filter(|name| !name.starts_with('#') && !name.contains('@'))
    }

    /// The day on which the table was made, if that is long before `now`.
    pub(super) fn stale_date(now: Timestamp) -> Option<String> {
        let made: Date = TABLE.split([' ', ',']).find_map(|word| word.parse().ok())?;
        let age = TimeZone::UTC.to_datetime(now).date().duration_since(made);
        (age > STALE_AFTER).then(|| made.to_string())
    }

    /// The table's row for exactly this name. Similar names often differ in price.
    pub(super) fn listed(provider: &str, model: &str) -> Self {
        Self::in_table(TABLE, provider, model, Timestamp::now())
    }

    fn in_table(table: &str, provider: &str, model: &str, now: Timestamp) -> Self {
        let today = TimeZone::UTC.to_datetime(now.saturating_add(EARLY).unwrap_or(now)).date();
        let has_begun = |date: &str| date.parse::<Date>().is_ok_and(|date| date <= today);
        let row = table.lines().rev().find_map(|line| {
            let rest = line.strip_prefix(provider)?.strip_prefix('/')?.strip_prefix(model)?;
            let (date, row) = rest.split_once('\t')?;
            (date.is_empty() || date.strip_prefix('@').is_some_and(has_begun)).then_some(row)
        });
        row.and_then(parse).unwrap_or_default()
    }

    /// These facts, with the gaps filled from `other`.
    pub(super) fn or(self, other: Self) -> Self {
        Self {
            price: self.price.or(other.price),
            context_window: self.context_window.or(other.context_window),
            max_output_tokens: self.max_output_tokens.or(other.max_output_tokens),
            takes_images: self.takes_images.or(other.takes_images),
            takes_pdfs: self.takes_pdfs.or(other.takes_pdfs),
        }
    }

    /// The name of a setting that is zero and must not be.
    pub(super) fn zero_setting(&self) -> Option<&'static str> {
        [("context_window", self.context_window), ("max_output_tokens", self.max_output_tokens)]
            .into_iter()
            .find_map(|(name, value)| (value == Some(0)).then_some(name))
    }

    pub(super) fn describe(self, id: String) -> ModelInfo {
        ModelInfo::new(id)
            .price(self.price)
            .context_window(self.context_window)
            .max_output_tokens(self.max_output_tokens)
    }
}

fn parse(row: &str) -> Option<ModelFacts> {
    let cells: Vec<&str> = row.split('\t').collect();
    let [window, max_output, rates @ ..] = cells.as_slice() else { return None };
    let price = match rates.split_at_checked(4)? {
        (base, []) => parse_rates(base)?,
        (base, [above, long @ ..]) => {
            parse_rates(base)?.above(above.parse().ok()?, parse_rates(long)?)
        }
    };
    Some(ModelFacts {
        price: Some(price),
        context_window: window.parse().ok(),
        max_output_tokens: max_output.parse().ok(),
        ..ModelFacts::default()
    })
}

fn parse_rates(cells: &[&str]) -> Option<Price> {
    let [input, cached, write, output] = cells else { return None };
    let input: Money = input.parse().ok()?;
    let or_input = |cell: &str| if cell == "-" { Some(input) } else { cell.parse().ok() };
    let price = Price::new(input, output.parse().ok()?);
    Some(price.cached_input(or_input(cached)?).cache_write(or_input(write)?))
}

#[cfg(test)]
mod tests {
    use folkmoot_core::Usage;

    use super::*;

    #[test]
    fn the_table_is_stale_after_ninety_days() {
        let made = ModelFacts::stale_date("2100-01-01T00:00Z".parse().unwrap()).unwrap();
        let made: Timestamp = format!("{made}T12:00Z").parse().unwrap();
        let is_stale = |days: i64| {
            ModelFacts::stale_date(made + SignedDuration::from_hours(24 * days)).is_some()
        };
        assert_eq!([0, 90, 91].map(is_stale), [false, false, true]);
    }

    #[test]
    fn every_row_has_a_price_and_no_zero_limit() {
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            let facts = parse(line.split_once('\t').unwrap().1).expect(line);
            assert_eq!(facts.zero_setting(), None, "{line}");
        }
    }

    #[test]
    fn a_row_gives_cache_and_long_context_rates() {
        let facts = parse("2000\t-\t1\t0.1\t-\t5\t1000\t2\t0.2\t2.5\t10").unwrap();
        let cost = |usage: Usage| facts.price.unwrap().cost(&usage).nanos();
        assert_eq!(cost(Usage::new(1_000, 10).cached(500).cache_written(100)), 600_000);
        assert_eq!(cost(Usage::new(2_000, 10).cache_written(1_000)), 4_600_000);
        assert_eq!((facts.context_window, facts.max_output_tokens), (Some(2_000), None));
    }

    #[test]
    fn a_rise_applies_from_the_day_before_its_date() {
        let table = "p/m\t-\t-\t1\t-\t-\t1\np/m@2027-01-01\t-\t-\t2\t-\t-\t2\np/m@2027-06-01\t-\t-\t3\t-\t-\t3";
        let nanos_per_token = |now: &str| {
            let facts = ModelFacts::in_table(table, "p", "m", now.parse().unwrap());
            facts.price.unwrap().cost(&Usage::new(1, 0)).nanos()
        };
        let times =
            ["2026-12-30T23:59Z", "2026-12-31T00:00Z", "2027-05-30T12:00Z", "2030-01-01T00:00Z"];
        assert_eq!(times.map(nanos_per_token), [1_000, 2_000, 2_000, 3_000]);
    }

    #[test]
    fn no_price_is_guessed_from_a_similar_name() {
        assert!(ModelFacts::listed("openai", "gpt-5.4-mini-2026-03-17").price.is_some());
        for model in ["gpt-5.4-min", "gpt-5.4-mini-2099-01-01", "gpt-5.4-mini-pro", ""] {
            assert_eq!(ModelFacts::listed("openai", model), ModelFacts::default(), "{model}");
        }
    }
}
