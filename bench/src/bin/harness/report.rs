//! The figures, as Markdown.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{fmt, fs};

use anyhow::{Context, Result};
use folkmoot::text::grouped;

use crate::Options;
use crate::sides::Side;

const BEGIN: &str = "<!-- `cargo xtask bench --write` rewrites from here -->\n";
const END: &str = "<!-- to here -->";

pub struct Report {
    setting: String,
    pub columns: Vec<Column>,
    targets: Vec<String>,
}

/// The samples of one measure, for each side.
pub struct Column {
    heading: String,
    samples: BTreeMap<Side, Vec<f64>>,
}

impl Column {
    pub fn new(heading: &str) -> Self {
        Self { heading: heading.to_owned(), samples: BTreeMap::new() }
    }

    pub fn add(&mut self, side: Side, sample: f64) {
        self.samples.entry(side).or_default().push(sample);
    }

    pub fn median(&self, side: Side) -> Option<f64> {
        Some(median(self.samples.get(&side)?.iter().copied()))
    }

    fn cell(&self, side: Side) -> String {
        let Some(samples) = self.samples.get(&side) else { return String::new() };
        let middle = figure(median(samples.iter().copied()));
        let [least, most] = [f64::min, f64::max]
            .map(|pick| figure(samples.iter().copied().reduce(pick).unwrap_or(f64::NAN)));
        if least == most { middle } else { format!("{middle} ({least}–{most})") }
    }
}

impl Report {
    pub fn new(options: &Options) -> Result<Self> {
        let cpus = fs::read_to_string("/proc/cpuinfo")?;
        let name = cpus.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        let load = fs::read_to_string("/proc/loadavg")?;
        let setting = format!(
            "Measured on {} cores of {} under Linux, with a load average of {} at the start. \
             Figures are medians, with the range in brackets. Repeats: {} for Rust, {} for Python.",
            std::thread::available_parallelism()?,
            name.map_or(std::env::consts::ARCH, |(_, name)| name.trim()),
            load.split(' ').next().unwrap_or_default(),
            options.repeats,
            options.python_repeats,
        );
        Ok(Self { setting, columns: Vec::new(), targets: Vec::new() })
    }

    pub fn target(&mut self, measure: &str, target: &str, measured: String, is_met: bool) {
        let verdict = if is_met { "yes" } else { "**no**" };
        self.targets.push(format!("| {measure} | {target} | {measured} | {verdict} |"));
    }

    /// Replaces what stands between the marks in `page`.
    pub fn write_into(&self, page: &Path) -> Result<()> {
        let text = fs::read_to_string(page)?;
        let lacks = |mark: &str| format!("{} lacks the line {}", page.display(), mark.trim());
        let (before, rest) = text.split_once(BEGIN).with_context(|| lacks(BEGIN))?;
        let (_, after) = rest.split_once(END).with_context(|| lacks(END))?;
        Ok(fs::write(page, format!("{before}{BEGIN}\n{self}\n{END}{after}"))?)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.setting)?;
        let sides: BTreeSet<_> = self.columns.iter().flat_map(|it| it.samples.keys()).collect();
        if !sides.is_empty() {
            let headings: Vec<_> = self.columns.iter().map(|it| it.heading.as_str()).collect();
            writeln!(f, "\n| side | {} |", headings.join(" | "))?;
            writeln!(f, "|---|{}", "--:|".repeat(headings.len()))?;
        }
        for &side in sides {
            let cells: Vec<_> = self.columns.iter().map(|column| column.cell(side)).collect();
            writeln!(f, "| {} | {} |", side.label(), cells.join(" | "))?;
        }
        if !self.targets.is_empty() {
            writeln!(f, "\n| measure | target | folkmoot | met |\n|---|---|---|---|")?;
        }
        self.targets.iter().try_for_each(|row| writeln!(f, "{row}"))
    }
}

pub fn median(samples: impl Iterator<Item = f64>) -> f64 {
    let mut sorted: Vec<f64> = samples.collect();
    sorted.sort_by(f64::total_cmp);
    match sorted.len() {
        0 => f64::NAN,
        count => sorted[(count - 1) / 2].midpoint(sorted[count / 2]),
    }
}

/// With a decimal below 100, and grouped above.
pub fn figure(value: f64) -> String {
    if value < 99.95 { format!("{value:.1}") } else { grouped(value.round() as u64) }
}
