//! A job's progress: a bar on a terminal, and a line now and then elsewhere.

use std::time::{Duration, Instant};

use folkmoot::eval::JobProgress;
use folkmoot::text::grouped;
use indicatif::{HumanDuration, ProgressBar, ProgressStyle};
use parking_lot::Mutex;

use crate::output::tell;

const LINE_EVERY: Duration = Duration::from_secs(10);

pub(super) struct Bar {
    /// `None` under `--quiet`.
    bar: Option<ProgressBar>,
    pace: Mutex<Pace>,
}

struct Pace {
    /// When the spend last stood where it began, and how much was done then. What a resume has
    /// already is so left out of the pace.
    start: Option<(Instant, JobProgress)>,
    last_line: Option<Instant>,
}

impl Bar {
    pub(super) fn new(is_quiet: bool) -> Self {
        let style = ProgressStyle::with_template("{bar:24} {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        Self {
            bar: (!is_quiet).then(|| ProgressBar::new(0).with_style(style)),
            pace: Mutex::new(Pace { start: None, last_line: None }),
        }
    }

    pub(super) fn show(&self, progress: JobProgress) {
        let (Some(bar), pace, now) = (&self.bar, &mut *self.pace.lock(), Instant::now()) else {
            return;
        };
        let (since, before) = pace
            .start
            .filter(|(_, before)| before.spend != progress.spend)
            .unwrap_or((now, progress));
        pace.start = Some((since, before));
        let JobProgress { done, failed, total, spend, .. } = progress;
        let each = (done > before.done && done < total)
            .then(|| (now - since).div_f64((done - before.done) as f64));
        let left = each.map(|each| {
            format!("; about {} left", HumanDuration(each.mul_f64((total - done) as f64)))
        });
        let failed = if failed > 0 {
            format!(", of which {} did not complete", grouped(failed))
        } else {
            String::new()
        };
        let line = format!(
            "{} of {} runs{failed}; spent {spend}{}",
            grouped(done),
            grouped(total),
            left.unwrap_or_default()
        );
        if !bar.is_hidden() {
            bar.set_length(total);
            bar.set_position(done);
            bar.set_message(line);
        } else if done > 0
            && (done == total || pace.last_line.is_none_or(|last| now - last >= LINE_EVERY))
        {
            pace.last_line = Some(now);
            tell(&line);
        }
    }

    pub(super) fn suspend(&self, work: impl FnOnce()) {
        match &self.bar {
            Some(bar) => bar.suspend(work),
            None => work(),
        }
    }

    pub(super) fn finish(&self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}

/// Says when each file of the embedded model starts to download.
#[cfg(feature = "local")]
pub(super) fn of_downloads() -> impl Fn(folkmoot::local::Progress) {
    let latest = Mutex::new(String::new());
    move |progress| {
        if let folkmoot::local::Progress::Downloading { file, total, .. } = progress
            && std::mem::replace(&mut *latest.lock(), file.clone()) != file
        {
            let size = total.map(|bytes| format!(" ({})", indicatif::DecimalBytes(bytes)));
            tell(&format!(
                "Downloading {}{}",
                crate::output::one_line(&file, 120),
                size.unwrap_or_default()
            ));
        }
    }
}
