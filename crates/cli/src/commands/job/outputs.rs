//! The files that a job writes.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use folkmoot::app::{AppError, JobReport};
use folkmoot::eval::CaseResult;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::args::Format;
use crate::output::Out;

/// It is stored with the job, so that a resume writes the same.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Outputs {
    pub(super) results: Option<PathBuf>,
    pub(super) html: Option<PathBuf>,
    pub(super) junit: Option<PathBuf>,
    pub(super) team: Option<PathBuf>,
    pub(super) is_scored: bool,
    pub(super) fail_if_worse: bool,
}

pub(super) fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

impl Outputs {
    pub(super) fn stored(stored: &Value) -> Self {
        Self::deserialize(stored).unwrap_or_default()
    }

    /// Refuses, before any spend, a file that could not be written or would replace one of `inputs`.
    pub(super) fn checked(mut self, inputs: &[&Path]) -> Result<Self, AppError> {
        self.results.take_if(|path| path == Path::new("-") && !self.is_scored);
        let mut taken: Vec<PathBuf> =
            inputs.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let files = [
            (&mut self.results, true),
            (&mut self.html, true),
            (&mut self.junit, true),
            (&mut self.team, false),
        ];
        for (path, may_replace) in
            files.into_iter().filter_map(|(path, may_replace)| Some((path.as_mut()?, may_replace)))
        {
            let (shown, real) = (
                path.display().to_string(),
                path.canonicalize().unwrap_or_else(|_| absolute(path)),
            );
            *path = absolute(path);
            let problem = match path.to_str() {
                _ if taken.contains(&real) => "is read or written by this job already",
                _ if real.is_dir() || (real.exists() && !may_replace) => "exists",
                _ if !real.parent().is_some_and(Path::is_dir) => {
                    "is in a folder that does not exist"
                }
                None => "has a name that is not UTF-8",
                Some(_) => "",
            };
            if !problem.is_empty() {
                return Err(AppError::BadInput(format!("{shown} {problem}; name another file")));
            }
            taken.push(real);
        }
        Ok(self)
    }

    /// Writes all that `report` has for them. With `is_streamed`, a batch's results are out already.
    pub(super) fn write(
        &self,
        report: &JobReport,
        format: Format,
        is_streamed: bool,
    ) -> Result<(), AppError> {
        let results = |results: &[CaseResult]| {
            let writer = ResultWriter::new(self, format);
            results.iter().for_each(|result| writer.write(result));
            writer.finish()
        };
        let save = |path: &Option<PathBuf>, text: &dyn Fn() -> String| {
            path.iter().try_for_each(|path| fs::write(path, text()).map_err(unwritable(path)))
        };
        match (report, &self.team) {
            (JobReport::Batch(report), _) if !is_streamed => results(&report.results),
            (JobReport::Eval(report), _) => results(&report.results)
                .and(save(&self.html, &|| report.to_html()))
                .and(save(&self.junit, &|| report.to_junit())),
            (JobReport::Tune(_, Some(text)), Some(path))
                if fs::read(path).ok().as_deref() != Some(text.as_bytes()) =>
            {
                File::create_new(path)
                    .and_then(|mut file| file.write_all(text.as_bytes()))
                    .map_err(unwritable(path))
            }
            _ => Ok(()),
        }
    }
}

/// Writes results one by one. Its file is replaced when the first comes.
pub(super) struct ResultWriter {
    path: Option<PathBuf>,
    is_scored: bool,
    is_printed: bool,
    file: Mutex<Result<Option<File>, AppError>>,
}

impl ResultWriter {
    pub(super) fn new(outputs: &Outputs, format: Format) -> Self {
        let Outputs { results: path, is_scored, .. } = outputs.clone();
        Self { path, is_scored, is_printed: !is_scored && !format.json, file: Mutex::new(Ok(None)) }
    }

    pub(super) fn write(&self, result: &CaseResult) {
        let mut state = self.file.lock();
        let Ok(file) = &mut *state else { return };
        let written = match &self.path {
            Some(path) => self.append(path, file, result).map_err(unwritable(path)),
            None if self.is_printed => Out::with(|out| out.json(&result.line(false))),
            None => Ok(()),
        };
        if let Err(error) = written {
            *state = Err(error);
        }
    }

    fn append(
        &self,
        path: &Path,
        file: &mut Option<File>,
        result: &CaseResult,
    ) -> std::io::Result<()> {
        let is_csv =
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"));
        let header = if is_csv && file.is_none() {
            CaseResult::csv_header(self.is_scored)
        } else {
            String::new()
        };
        let line = if is_csv {
            result.csv_row(self.is_scored)
        } else {
            format!("{}\n", result.line(self.is_scored))
        };
        let file = match file {
            Some(file) => file,
            None => file.insert(File::create(path)?),
        };
        file.write_all((header + &line).as_bytes())
    }

    /// The first error, if there was one.
    pub(super) fn finish(&self) -> Result<(), AppError> {
        self.file.lock().as_ref().map(drop).map_err(Clone::clone)
    }
}

fn unwritable(path: &Path) -> impl Fn(std::io::Error) -> AppError {
    move |error| AppError::System(format!("cannot write {}: {error}", path.display()))
}
