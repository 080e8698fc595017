//! Runs every side against one loopback server, and prints the tables of `docs/performance.md`.

mod measures;
mod report;
mod server;
mod sides;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use nix::sys::resource::{Resource, getrlimit, setrlimit};

use crate::measures::Measure;
use crate::report::Report;
use crate::sides::{Bench, Side};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Measures folkmoot beside a bare HTTP loop and its peers. It needs Linux, and a quiet machine.
#[derive(Parser)]
#[command(name = "cargo xtask bench", bin_name = "cargo xtask bench")]
struct Options {
    /// The sides to run [default: all]
    #[arg(long, value_delimiter = ',')]
    sides: Vec<Side>,
    /// What to measure [default: all]
    #[arg(long, value_delimiter = ',')]
    measures: Vec<Measure>,
    /// Runs of each Rust side, of which the median is given
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u16).range(1..))]
    repeats: u16,
    /// Runs of each Python side
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..))]
    python_repeats: u16,
    /// A `folkmoot` to measure, in place of a release build of this checkout
    #[arg(long, value_name = "PATH")]
    command: Option<PathBuf>,
    /// Also put the tables into docs/performance.md
    #[arg(long, conflicts_with_all = ["sides", "measures"])]
    write: bool,
}

/// The choices in their usual order, or all if none was made.
fn chosen<T: ValueEnum + PartialEq>(named: &[T]) -> Vec<T> {
    let all = T::value_variants().iter();
    all.filter(|choice| named.is_empty() || named.contains(choice)).cloned().collect()
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    // Each call in flight takes a descriptor here, and one in the side, which inherits the limit.
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most.min(65_536), most)?;
    folkmoot_bench::use_ring();

    let measures = chosen(&options.measures);
    let bench = Bench::prepare(&options, &measures).await?;
    let mut report = Report::new(&options)?;
    for measure in measures {
        eprintln!("measuring {measure:?}");
        measure.take(&bench, &mut report).await?;
    }
    print!("{report}");
    if options.write {
        report.write_into(format!("{ROOT}/docs/performance.md").as_ref())?;
    }
    Ok(())
}
