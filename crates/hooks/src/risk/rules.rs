//! The language of the table of programs, and how a call is matched against it.

use super::shell::Reader;
use super::word::Word;
use super::{Risk, listed};

/// What is known of some programs. Lists are separated by spaces.
#[derive(Clone, Copy)]
pub(super) struct Program {
    pub names: &'static str,
    /// Every rule with a matching pattern applies, and a call that matches none is not understood.
    ///
    /// Patterns are separated by commas, and each word of one must hold:
    /// - `-f`, `--force`: this option is given, anywhere;
    /// - `~text`: some operand contains this text;
    /// - `a|b`: the next operand is one of these; `*`: there is a next one; `$`: there is none;
    /// - `PATH`: the next operand looks more like a path than like the name of a branch.
    pub rules: &'static [(Effect, &'static str)],
    /// Options whose value is the next word.
    pub valued: &'static str,
    /// Options whose value is a path that is written to.
    pub outputs: &'static str,
    /// For a program with subcommands, the flags that may come before one. After any other option
    /// it is unclear which word is the subcommand.
    pub leading: Option<&'static str>,
}

#[derive(Clone, Copy)]
pub(super) enum Effect {
    Is(Risk),
    /// It runs code that the line does not show, or that is in another language.
    RunsCode,
    /// It writes to its operands, from this one on.
    WritesFrom(usize),
    /// It writes its other operands to the last one, or into it.
    Copies,
}

impl Program {
    pub(super) const fn new(names: &'static str, rules: &'static [(Effect, &'static str)]) -> Self {
        Self { names, rules, valued: "", outputs: "", leading: None }
    }

    pub(super) const fn valued(self, valued: &'static str) -> Self {
        Self { valued, ..self }
    }

    pub(super) const fn outputs(self, outputs: &'static str) -> Self {
        Self { outputs, ..self }
    }

    pub(super) const fn subcommands(self, leading: &'static str) -> Self {
        Self { leading: Some(leading), ..self }
    }
}

/// Arguments, sorted by kind.
#[derive(Default)]
struct Call<'a> {
    options: Vec<&'a str>,
    operands: Vec<&'a Word>,
    outputs: Vec<Word>,
    is_unclear: bool,
}

impl<'a> Call<'a> {
    fn of(program: &Program, arguments: &'a [Word]) -> Self {
        let mut call = Self::default();
        let mut rest = arguments.iter();
        while let Some(word) = rest.next() {
            let is_leading = program.leading.is_some() && call.operands.is_empty();
            if word.text == "--" {
                call.options.push("--");
                call.operands.extend(rest);
                break;
            }
            if !word.is_option() {
                // `+nightly` chooses a toolchain.
                call.operands.extend((!(is_leading && word.text.starts_with('+'))).then_some(word));
                continue;
            }
            call.options.push(&word.text);
            let name = word.text.split('=').next().unwrap_or_default();
            if is_leading {
                let lists = [program.valued, program.leading.unwrap_or_default(), "-q --quiet"];
                call.is_unclear |= !lists.iter().any(|list| listed(list, name));
            }
            let mut outputs = program.outputs.split_ascii_whitespace();
            match outputs.find_map(|option| after(option, &word.text)) {
                Some("") => call.outputs.extend(rest.next().cloned()),
                Some(path) => call.outputs.push(Word { text: path.to_owned(), ..word.clone() }),
                None if listed(program.valued, &word.text) => drop(rest.next()),
                None => {}
            }
        }
        call
    }

    /// With `at_worst`, an operand that starts with an expansion is taken for any option.
    fn matches(&self, pattern: &str, at_worst: bool) -> bool {
        let is_open = |word: &&Word| word.computed && word.text.starts_with(['$', '`']);
        let mut operands = self.operands.iter();
        pattern.split_ascii_whitespace().all(|wanted| {
            if wanted.starts_with('-') {
                return self.options.iter().any(|given| after(wanted, given).is_some())
                    || (at_worst && self.operands.iter().any(is_open));
            }
            if let Some(text) = wanted.strip_prefix('~') {
                return self.operands.iter().any(|operand| operand.text.contains(text));
            }
            match (wanted, operands.next()) {
                ("$", next) => next.is_none(),
                ("PATH", next) => next.is_some_and(|next| is_like_path(&next.text)),
                ("*", next) => next.is_some(),
                (_, next) => next.is_some_and(|next| wanted.split('|').any(|one| next.text == one)),
            }
        })
    }
}

/// Only the repository knows for sure, so `v1.2` and `fix/login` are taken for branches, and
/// `notes.txt`, `src/`, `src` and `*.rs` for paths.
fn is_like_path(text: &str) -> bool {
    const FILES: &str = "Makefile Dockerfile Gemfile Justfile LICENSE README CHANGELOG";
    const FOLDERS: &str = "src lib app bin crates packages scripts tests";
    let name = text.rsplit('/').next().unwrap_or_default();
    let has_extension = name.rsplit_once('.').is_some_and(|(_, extension)| {
        extension.starts_with(char::is_alphabetic) && extension != "x" && !extension.contains('-')
    });
    has_extension
        || name.is_empty()
        || text.starts_with(['.', '/', ':'])
        || text.contains(['*', '?', '['])
        || listed(FILES, name)
        || listed(FOLDERS, text.split('/').next().unwrap_or_default())
}

/// If `given` is or holds `option`, the value that is joined to it.
fn after<'a>(option: &str, given: &'a str) -> Option<&'a str> {
    let (name, value) = given.split_once('=').unwrap_or((given, ""));
    match option.as_bytes() {
        // A long option may be cut short.
        [b'-', b'-', _, ..] => (name.len() > 3 && option.starts_with(name)).then_some(value),
        [b'-', letter] if *letter != b'-' && !given.starts_with("--") => {
            given.split_once(char::from(*letter)).map(|(_, rest)| rest)
        }
        _ => (name == option).then_some(value),
    }
}

impl Reader {
    pub(super) fn apply(&mut self, program: &Program, arguments: &[Word], words: &[Word]) {
        if matches!(arguments, [only] if listed("--version --help", &only.text)) {
            return;
        }
        let call = Call::of(program, arguments);
        let mut is_known = false;
        for (effect, patterns) in program.rules {
            let matches = |at_worst| patterns.split(',').any(|one| call.matches(one, at_worst));
            if matches(false) {
                is_known = true;
                self.take_effect(*effect, &call.operands, words);
            } else if matches!(effect, Effect::Is(Risk::Destructive)) && matches(true) {
                self.has_unknown_arguments(words);
            }
        }
        if !is_known || call.is_unclear {
            self.has_unknown_arguments(words);
        }
        call.outputs.iter().filter(|path| path.text != "-").for_each(|path| self.writes(path));
    }

    fn take_effect(&mut self, effect: Effect, operands: &[&Word], words: &[Word]) {
        match effect {
            Effect::Is(class) => self.runs(words, class),
            Effect::RunsCode => self.runs_unread_code(words),
            Effect::WritesFrom(first) => {
                operands.iter().skip(first).for_each(|path| self.writes(path));
            }
            Effect::Copies => {
                let [sources @ .., target] = operands else { return };
                self.writes(target);
                if target.text.ends_with(['/', '.']) {
                    let folder = &target.text[..target.text.floor_char_boundary(256)];
                    for name in sources.iter().filter_map(|source| source.text.rsplit('/').next()) {
                        self.writes(&Word::literal(&format!("{folder}/{name}")));
                    }
                }
            }
        }
    }
}
