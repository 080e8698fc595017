//! One simple command, and the programs that take other commands or code as arguments.

use std::sync::LazyLock;

use regex::Regex;

use super::shell::Reader;
use super::word::Word;
use super::{Assessment, Risk, listed, programs, quoted};

const PROGRAM_FOLDERS: &str = "/bin /sbin /usr/bin /usr/sbin /usr/local/bin /opt/homebrew/bin";
const BUILD_WRAPPERS: &str = "./gradlew ./mvnw ./configure";

/// A program that runs the command which follows its own arguments.
struct Wrapper {
    names: &'static str,
    flags: &'static str,
    /// Options that take a value.
    valued: &'static str,
    operands: usize,
}

const fn wrapper(names: &'static str, flags: &'static str, valued: &'static str) -> Wrapper {
    Wrapper { names, flags, valued, operands: 0 }
}

const WRAPPERS: &[Wrapper] = &[
    wrapper("sudo doas", "-E -H -n -S -k --preserve-env --non-interactive", "-u -g --user --group"),
    wrapper("env", "- -i -0 --ignore-environment", "-u --unset"),
    wrapper("command builtin exec nohup time busybox", "-p", ""),
    wrapper("nice ionice", "", "-n -c --adjustment"),
    wrapper("setsid", "-f -w", ""),
    wrapper("stdbuf", "", "-i -o -e"),
    Wrapper {
        operands: 1,
        ..wrapper("timeout", "-v --foreground --preserve-status", "-k -s --kill-after --signal")
    },
    wrapper(
        "xargs",
        "-0 -r -t -x -r0 -0r --null --no-run-if-empty --verbose",
        "-a -d -E -I -L -n -P -s --delimiter --max-args --max-procs",
    ),
];

impl Wrapper {
    /// Its own arguments and the command, unless an option is unknown.
    fn split<'a>(&self, arguments: &'a [Word]) -> Option<(&'a [Word], &'a [Word])> {
        let mut at = 0;
        while let Some(word) = arguments.get(at).filter(|word| word.text.starts_with('-')) {
            let option = word.text.as_str();
            let with_value = option.split_once('=').map(|(name, _)| name);
            at += 1;
            if option == "--" {
                break;
            } else if listed(self.valued, option) {
                at += 1;
            } else if !listed(self.flags, option)
                && !with_value
                    .into_iter()
                    .chain(option.get(..2))
                    .any(|name| listed(self.valued, name))
            {
                return None;
            }
        }
        Some(arguments.split_at((at + self.operands).min(arguments.len())))
    }
}

impl Reader {
    pub(super) fn command(&mut self, words: &[Word]) {
        let [name, arguments @ ..] = words else { return };
        let Some(path) = name.exact() else {
            return self.doubt(format!("the command's name is computed: {}", quoted(&name.text)));
        };
        if self.open_functions.contains(path) {
            self.doubt(format!("the function {} calls itself", quoted(path)));
        }
        let (folder, name) = path.rsplit_once('/').unwrap_or(("/bin", path));
        let is_known = self.program(name, arguments, words);
        let is_usual = listed(PROGRAM_FOLDERS, folder) || listed(BUILD_WRAPPERS, path);
        if !(self.functions.contains(path) || (is_known && is_usual)) {
            self.doubt(format!("{} is not a known program", quoted(path)));
        }
    }

    /// Reads the call, and says whether the program is known.
    fn program(&mut self, name: &str, arguments: &[Word], words: &[Word]) -> bool {
        let first = arguments.first().map(|word| word.text.as_str());
        match name {
            "command" if matches!(first, Some("-v" | "-V")) => {}
            "sh" | "bash" | "dash" | "ash" | "ksh" | "zsh" => self.shell(arguments, words),
            "eval" => self.code(arguments, words),
            "trap" => self
                .code(arguments.get(..1).filter(|_| first != Some("-")).unwrap_or_default(), words),
            "find" => self.find(arguments, words),
            "sed" | "gsed" => self.sed(arguments, words),
            "cd" | "pushd" => arguments.last().into_iter().for_each(|folder| self.enters(folder)),
            "read" => arguments
                .iter()
                .filter(|word| !word.computed)
                .for_each(|word| self.sets(&word.text)),
            _ => {
                if let Some(wrapper) = WRAPPERS.iter().find(|wrapper| listed(wrapper.names, name)) {
                    self.wrapped(name, wrapper, arguments, words);
                } else if let Some(program) = programs::find(name) {
                    self.apply(program, arguments, words);
                } else {
                    return false;
                }
            }
        }
        true
    }

    pub(super) fn runs(&mut self, words: &[Word], class: Risk) {
        self.found(Assessment::new(class, format!("{} is {class}", shown(words))));
    }

    pub(super) fn runs_unread_code(&mut self, words: &[Word]) {
        self.doubt(format!("{} runs code that cannot be checked", shown(words)));
    }

    pub(super) fn has_unknown_arguments(&mut self, words: &[Word]) {
        self.doubt(format!("the arguments of {} are not understood", shown(words)));
    }

    fn wrapped(&mut self, name: &str, wrapper: &Wrapper, arguments: &[Word], words: &[Word]) {
        if let Some((own, mut command)) = wrapper.split(arguments) {
            while let [assignment, rest @ ..] = command
                && assignment.text.contains('=')
            {
                self.sets(&assignment.text);
                command = rest;
            }
            let command =
                if name == "xargs" { fed_by_xargs(own, command) } else { command.to_vec() };
            self.nested(|reader| reader.command(&command));
        } else {
            self.has_unknown_arguments(words);
        }
        if matches!(name, "sudo" | "doas") {
            let reason = format!("{} acts as another user", shown(words));
            self.found(Assessment::new(Risk::DeployAffecting, reason));
        }
    }

    fn shell(&mut self, mut arguments: &[Word], words: &[Word]) {
        let mut is_inline = false;
        while let [option, rest @ ..] = arguments
            && option.is_option()
        {
            let letters = &option.text[1..];
            arguments = rest;
            if letters.chars().all(|letter| "celouvx".contains(letter)) {
                is_inline |= letters.contains('c');
                arguments = rest.get(letters.matches('o').count()..).unwrap_or_default();
            } else if !listed("-- --login --noprofile --norc --posix", &option.text) {
                return self.has_unknown_arguments(words);
            }
        }
        match arguments.get(..1) {
            Some(code) if is_inline => self.code(code, words),
            _ => self.runs_unread_code(words),
        }
    }

    fn code(&mut self, code: &[Word], words: &[Word]) {
        match code.iter().map(Word::exact).collect::<Option<Vec<_>>>() {
            Some(code) => self.nested(|reader| {
                // Another shell does not have this one's functions, nor this one that one's.
                let functions = std::mem::take(&mut reader.functions);
                reader.line(&code.join(" "));
                reader.functions = functions;
            }),
            None => self.runs_unread_code(words),
        }
    }

    fn find(&mut self, arguments: &[Word], words: &[Word]) {
        let mut rest = arguments.iter();
        // The first word is a path and one after a test is its value. Any other could be an action.
        let mut expects_value = true;
        while let Some(word) = rest.next() {
            match word.text.as_str() {
                "-delete" => self.runs(words, Risk::Destructive),
                "-exec" | "-execdir" | "-ok" | "-okdir" => {
                    let mut command: Vec<Word> = Vec::new();
                    for word in rest.by_ref() {
                        let after_file = command.last().is_some_and(|last| last.text == "{}");
                        if word.text == ";" || (word.text == "+" && after_file) {
                            break;
                        }
                        command.push(filled_in(word, "{}"));
                    }
                    self.nested(|reader| reader.command(&command));
                }
                "-fls" | "-fprint" | "-fprint0" | "-fprintf" => {
                    rest.next().into_iter().for_each(|file| self.writes(file));
                }
                _ if word.computed && (!expects_value || word.is_option()) => {
                    self.has_unknown_arguments(words);
                }
                _ => {}
            }
            expects_value = word.is_option();
        }
    }

    fn sed(&mut self, arguments: &[Word], words: &[Word]) {
        let (mut scripts, mut files, mut in_place) = (Vec::new(), Vec::new(), false);
        let mut rest = arguments.iter().filter(|word| !word.text.is_empty());
        while let Some(word) = rest.next() {
            let letters = word.text.get(1..).unwrap_or_default();
            match letters.trim_start_matches(['n', 'E', 'r', 's', 'u', 'z']) {
                _ if !word.is_option() => files.push(word),
                "" | "-" | "-quiet" | "-regexp-extended" => {}
                "e" | "-expression" => scripts.extend(rest.next()),
                end if end.starts_with('i') || end.starts_with("-in-place") => in_place = true,
                _ => return self.has_unknown_arguments(words),
            }
        }
        if scripts.is_empty() && !files.is_empty() {
            scripts.push(files.remove(0));
        }
        if !scripts.iter().all(|script| !script.computed && only_edits_text(&script.text)) {
            self.runs_unread_code(words);
        }
        if in_place {
            files.into_iter().for_each(|file| self.writes(file));
        }
    }
}

fn fed_by_xargs(options: &[Word], command: &[Word]) -> Vec<Word> {
    let placeholder = options.iter().enumerate().find_map(|(at, option)| {
        let joined = option.text.strip_prefix("-I")?;
        if joined.is_empty() { Some(options.get(at + 1)?.text.as_str()) } else { Some(joined) }
    });
    match placeholder {
        _ if command.is_empty() => Vec::new(),
        Some(placeholder) => command.iter().map(|word| filled_in(word, placeholder)).collect(),
        None => command.iter().cloned().chain([Word::computed("…")]).collect(),
    }
}

fn filled_in(word: &Word, placeholder: &str) -> Word {
    Word { computed: word.computed || word.text.contains(placeholder), ..word.clone() }
}

/// Whether a `sed` script only prints, deletes and substitutes. Others can write files and run
/// commands.
fn only_edits_text(script: &str) -> bool {
    static PLAIN: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let up_to = |end: char| format!(r"(?:[^\\\n{end}]|\\.)*[{end}]");
        let address = format!(r"(?:[+~]?[0-9]+|\$|/{}I?)", up_to('/'));
        let substitutions = ['/', '|', '#', ',', '@', ':']
            .map(|end| format!("s[{end}]{0}{0}[gpiI0-9]*", up_to(end)))
            .join("|");
        let command = format!(r"(?:{address}(?:,{address})?)? *!? *(?:[pdq=]|{substitutions})");
        Regex::new(&format!(r"^ *{command}(?: *[;\n] *{command})*[; \n]*$")).ok()
    });
    PLAIN.as_ref().is_some_and(|plain| plain.is_match(script))
}

fn shown(words: &[Word]) -> String {
    let start: Vec<_> = words.iter().take(80).map(|word| word.text.as_str()).collect();
    quoted(&start.join(" "))
}
