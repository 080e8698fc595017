//! Telling people that a `.env` file is not read. Only the names in it are looked at.

use std::fs::File;

use folkmoot::app::{AppError, read_request};
use folkmoot::http::named_providers;

/// `error`, with a hint if it asks for a variable that the `.env` file has.
pub(crate) fn explained(error: AppError) -> AppError {
    let AppError::BadInput(message) = &error else { return error };
    let words = || message.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    match hint(|name| words().any(|word| word == name)) {
        Some(hint) => AppError::BadInput(format!("{message}\n{hint}")),
        None => error,
    }
}

/// A hint if the `.env` file has the key of a provider.
pub(crate) fn key_hint() -> Option<String> {
    hint(|name| named_providers().iter().any(|provider| provider.key_variables().contains(&name)))
}

fn hint(is_wanted: impl Fn(&str) -> bool) -> Option<String> {
    // A password manager may serve it as a pipe, which would wait for its user.
    let path = Some(std::path::Path::new(".env")).filter(|path| path.is_file())?;
    let text = read_request(File::open(path).ok()?, ".env").ok()?;
    let mut names = text
        .lines()
        .filter_map(|line| line.split_once('='))
        .map(|(name, _)| name.trim().trim_start_matches("export ").trim());
    let is_unset = |name: &str| name.contains('_') && std::env::var_os(name).is_none();
    let name = names.find(|name| is_wanted(name) && is_unset(name))?;
    Some(format!(
        "{name} is in `.env`, which folkmoot does not read. Load it first: set -a; . ./.env; set +a"
    ))
}
