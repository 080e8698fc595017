//! A request, from the command line, files and stdin.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use folkmoot::Media;
use folkmoot::app::{self, AppError};

use crate::output::warning;

#[derive(Debug, clap::Args)]
pub(crate) struct RequestArgs {
    /// What to work on, or - to read it from stdin
    pub(crate) request: String,
    /// Attach text, an image or a PDF; - reads it from stdin (repeatable)
    #[arg(long = "file", value_name = "PATH")]
    pub(crate) files: Vec<PathBuf>,
}

impl RequestArgs {
    /// The request with its text files in it, and its images and PDFs.
    pub(crate) fn read(self) -> Result<(String, Vec<Media>), AppError> {
        let (request, files) = self.split()?;
        attached(request, &files)
    }

    /// The request as it was typed or piped, and the files to attach.
    pub(crate) fn split(self) -> Result<(String, Vec<PathBuf>), AppError> {
        if self.uses_of_stdin() > 1 {
            return Err(AppError::BadInput("stdin can be read once; give `-` only once".into()));
        }
        let request = match self.request.as_str() {
            "-" => app::read_request(io::stdin(), "the request on stdin")?.trim_end().to_owned(),
            _ => self.request,
        };
        Ok((request, self.files))
    }

    /// What looks out for piped input that this request does not read.
    pub(crate) fn unread_input(&self) -> UnreadInput {
        UnreadInput { is_watched: self.uses_of_stdin() == 0 && !io::stdin().is_terminal() }
    }

    fn uses_of_stdin(&self) -> usize {
        usize::from(self.request == "-") + self.files.iter().filter(|path| is_stdin(path)).count()
    }
}

fn is_stdin(path: &Path) -> bool {
    ["-", "/dev/stdin"].iter().any(|name| path == Path::new(name))
}

pub(crate) fn attached(
    mut request: String,
    files: &[PathBuf],
) -> Result<(String, Vec<Media>), AppError> {
    let mut media = Vec::new();
    for path in files {
        let name = path.display().to_string();
        media.extend(match is_stdin(path) {
            true => app::attach_from(&mut request, io::stdin(), "stdin")?,
            false => {
                let file = File::open(path).map_err(|error| {
                    AppError::BadInput(format!("cannot read {name}: {error}; check the path"))
                })?;
                app::attach_from(&mut request, file, &name)?
            }
        });
    }
    Ok((request, media))
}

/// Warns once of input on stdin. It consumes none, since a loop in a shell may be reading it.
#[derive(Default)]
pub(crate) struct UnreadInput {
    is_watched: bool,
}

impl UnreadInput {
    /// Call it before a run and after it, since a slow command may not have written at first.
    pub(crate) fn warn(&mut self) {
        #[cfg(unix)]
        let has_input = || rustix::io::ioctl_fionread(io::stdin()).is_ok_and(|bytes| bytes > 0);
        #[cfg(not(unix))]
        let has_input = || false;
        if self.is_watched && has_input() {
            self.is_watched = false;
            warning("the input on stdin is not read; add `--file -` to attach it");
        }
    }
}
