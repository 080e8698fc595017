//! Reading what is typed, with line editing and history.

use std::io::{self, BufRead, Read};
use std::path::PathBuf;
use std::sync::Arc;

use folkmoot::app::{AppError, read_request};
use folkmoot::model::MAX_REQUEST_BYTES;
use parking_lot::Mutex;
use rustyline::error::ReadlineError;
use rustyline::{Config, DefaultEditor};

const HISTORY_LINES: usize = 1_000;

pub(super) struct Prompt {
    /// `None` where the messages are piped in, one on each line.
    editor: Option<Arc<Mutex<DefaultEditor>>>,
    history: PathBuf,
    #[cfg(unix)]
    terminal: Option<rustix::termios::Termios>,
}

impl Prompt {
    pub(super) fn new(history: PathBuf, is_attended: bool) -> Result<Self, AppError> {
        let open = || {
            let config =
                Config::builder().max_history_size(HISTORY_LINES)?.history_ignore_space(true);
            let mut editor = DefaultEditor::with_config(config.auto_add_history(true).build())?;
            // A chat works without its history, as the first one must.
            let _ = history.parent().map(std::fs::create_dir_all);
            let _ = editor.load_history(&history);
            Ok(Arc::new(Mutex::new(editor)))
        };
        Ok(Self {
            editor: is_attended
                .then(open)
                .transpose()
                .map_err(|error: ReadlineError| unreadable(&error))?,
            history,
            #[cfg(unix)]
            terminal: rustix::termios::tcgetattr(io::stdin()).ok(),
        })
    }

    /// The next line; `None` at the end of input. Ctrl-C only clears the line.
    pub(super) async fn read(&self) -> Result<Option<String>, AppError> {
        let (editor, history) = (self.editor.clone(), self.history.clone());
        let read = move || {
            let Some(mut editor) = editor.as_deref().map(Mutex::lock) else { return piped_line() };
            match editor.readline("> ") {
                Ok(line) => {
                    let _ = editor.append_history(&history);
                    Ok(Some(line))
                }
                Err(ReadlineError::Interrupted) => Ok(Some(String::new())),
                Err(ReadlineError::Eof) => Ok(None),
                Err(error) => Err(unreadable(&error)),
            }
        };
        tokio::task::spawn_blocking(read).await.map_err(|error| unreadable(&error))?
    }
}

/// A signal may end the chat while the editor has the terminal in raw mode.
#[cfg(unix)]
impl Drop for Prompt {
    fn drop(&mut self) {
        if let Some(terminal) = self.terminal.as_ref().filter(|_| self.editor.is_some()) {
            let _ = rustix::termios::tcsetattr(
                io::stdin(),
                rustix::termios::OptionalActions::Now,
                terminal,
            );
        }
    }
}

fn piped_line() -> Result<Option<String>, AppError> {
    let mut line = Vec::new();
    let read = io::stdin().lock().take(MAX_REQUEST_BYTES as u64 + 1).read_until(b'\n', &mut line);
    (read.map_err(|error| unreadable(&error))? > 0)
        .then(|| read_request(&line[..], "the message on stdin"))
        .transpose()
}

fn unreadable(error: &dyn std::fmt::Display) -> AppError {
    AppError::System(format!("cannot read the next message: {error}"))
}
