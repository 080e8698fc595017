//! Walks the tree of a shell line, and collects what it would run and write.

use std::collections::{HashMap, HashSet};

use tree_sitter::Node;

use super::word::{Word, source};
use super::{Assessment, Risk, listed, paths, quoted, syntax};

/// As much as Linux lets `sh -c` be given.
const MAX_BYTES: usize = 128 << 10;
const MAX_DEPTH: usize = 16;
const MAX_FOLDER_BYTES: usize = 1_024;

const STEERING_VARIABLES: &str = "BASH_ENV BASHOPTS BROWSER CDPATH EDITOR ENV GIT_ASKPASS GIT_DIR \
    GIT_EDITOR GIT_EXEC_PATH GIT_EXTERNAL_DIFF GIT_PAGER GIT_PROXY_COMMAND GIT_SEQUENCE_EDITOR \
    GIT_SSH GIT_SSH_COMMAND HOME IFS LESSOPEN MANPAGER NODE_OPTIONS PAGER PATH PERL5OPT \
    PROMPT_COMMAND PS4 RIPGREP_CONFIG_PATH RUBYOPT SHELL SHELLOPTS TAR_OPTIONS VISUAL \
    XDG_CONFIG_HOME ZDOTDIR";
const STEERING_PREFIXES: [&str; 4] = ["LD_", "DYLD_", "GIT_CONFIG", "BASH_FUNC_"];

pub(super) fn assess(line: &str) -> Assessment {
    let mut reader = Reader::default();
    if line.len() > MAX_BYTES {
        reader.doubt("the line is longer than 128 KiB");
    } else {
        reader.line(line);
    }
    let harmless = || Assessment::new(Risk::ReadOnly, "it changes nothing".to_owned());
    let worst = reader.worst.unwrap_or_else(harmless);
    let Some(doubt) = reader.doubt else { return worst };
    Assessment {
        class: worst.class.max(Risk::FileModification),
        reason: if worst.needs_approval() {
            format!("{}, and {doubt}", worst.reason)
        } else {
            doubt
        },
        understood: false,
    }
}

/// What has been learnt of a line so far.
#[derive(Default)]
pub(super) struct Reader {
    worst: Option<Assessment>,
    doubt: Option<String>,
    depth: usize,
    /// Code for `sh -c` or `eval` is parsed again at each level.
    parsed_bytes: usize,
    /// Where `cd` has led, relative to the start.
    folder: String,
    /// The functions that are certain to be defined by now.
    pub functions: HashSet<String>,
    /// The functions whose bodies are being read.
    pub open_functions: HashSet<String>,
}

enum Step<'tree> {
    Visit(Node<'tree>),
    EndFunction { name: String, certain: bool },
}

impl Reader {
    pub(super) fn found(&mut self, finding: Assessment) {
        if finding.class > self.worst.as_ref().map_or(Risk::ReadOnly, |worst| worst.class) {
            self.worst = Some(finding);
        }
    }

    pub(super) fn doubt(&mut self, reason: impl Into<String>) {
        self.doubt.get_or_insert_with(|| reason.into());
    }

    /// The one way to recurse, so that the stack is bounded.
    pub(super) fn nested(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth == MAX_DEPTH {
            return self.doubt(format!("more than {MAX_DEPTH} commands wrap each other"));
        }
        self.depth += 1;
        read(self);
        self.depth -= 1;
    }

    pub(super) fn writes(&mut self, path: &Word) {
        if path.computed {
            self.doubt(format!("it writes to a computed path, {}", quoted(&path.text)));
        }
        self.found(paths::writing(&path.text));
        if !self.folder.is_empty() && !path.text.starts_with(['/', '~']) {
            self.found(paths::writing(&format!("{}{}", self.folder, path.text)));
        }
    }

    pub(super) fn enters(&mut self, folder: &Word) {
        if folder.text.starts_with(['/', '~', '$']) {
            self.folder.clear();
        }
        if self.folder.len() + folder.text.len() > MAX_FOLDER_BYTES {
            return self.doubt("it changes folder too often to follow");
        }
        self.folder.extend([&folder.text, "/"]);
    }

    /// Notes `NAME` or `NAME=value`.
    pub(super) fn sets(&mut self, assignment: &str) {
        let name = assignment.split(['=', '+', '[']).next().unwrap_or_default();
        if listed(STEERING_VARIABLES, name)
            || STEERING_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
            || name.contains(['$', '`'])
        {
            self.doubt(format!("it sets {}, which can change what runs", quoted(name)));
        }
    }

    pub(super) fn line(&mut self, line: &str) {
        self.parsed_bytes += line.len();
        let is_affordable = self.parsed_bytes <= 2 * MAX_BYTES;
        let Some(tree) = is_affordable.then(|| syntax::parse(line)).flatten() else {
            return self.doubt("the line is too intricate to read");
        };
        let root = tree.root_node();
        if root.has_error() {
            self.doubt("the line could not be parsed as shell syntax");
        }
        if syntax::has_odd_spacing(line) {
            self.doubt("the line has a control character, or a word that is split over two lines");
        }
        let top_level: HashSet<_> = root.children(&mut root.walk()).map(|node| node.id()).collect();
        let mut late_words = HashMap::new();
        let mut steps = vec![Step::Visit(root)];
        while let Some(step) = steps.pop() {
            let node = match step {
                Step::Visit(node) => node,
                Step::EndFunction { name, certain } => {
                    self.open_functions.remove(&name);
                    self.functions.extend(certain.then_some(name));
                    continue;
                }
            };
            if let ("function_definition", Some(name)) = (node.kind(), field(node, "name")) {
                let name = source(name, line).to_owned();
                self.open_functions.insert(name.clone());
                steps.push(Step::EndFunction { name, certain: top_level.contains(&node.id()) });
            }
            self.visit(node, line, &mut late_words);
            let first = steps.len();
            steps.extend(node.named_children(&mut node.walk()).map(Step::Visit));
            steps[first..].reverse();
        }
    }

    /// `late_words` holds, by command, the arguments that are written after a redirection. The
    /// grammar gives those to the redirection.
    fn visit(&mut self, node: Node<'_>, line: &str, late_words: &mut HashMap<usize, Vec<Word>>) {
        if self.doubt.is_none() && syntax::is_misread(node, line) {
            self.doubt(format!("{} could not be read reliably", quoted(source(node, line))));
        }
        let words = |nodes: Vec<Node<'_>>| {
            nodes.into_iter().map(|node| Word::of(node, line)).collect::<Vec<_>>()
        };
        match node.kind() {
            "command" => {
                let name = field(node, "name").and_then(|name| name.child(0));
                let mut command = words(name.into_iter().chain(fields(node, "argument")).collect());
                command.extend(late_words.remove(&node.id()).unwrap_or_default());
                self.command(&command);
            }
            "redirected_statement" => {
                let late = words(after_redirections(node));
                if !late.is_empty() {
                    match field(node, "body").and_then(last_command) {
                        Some(command) => late_words.entry(command.id()).or_default().extend(late),
                        None => self.doubt("it has words after a redirection and no command"),
                    }
                }
            }
            "file_redirect" => {
                let mut cursor = node.walk();
                let operator = node.children(&mut cursor).find(|child| !child.is_named());
                if let (Some(operator), Some(target)) = (operator, field(node, "destination")) {
                    self.redirection(operator.kind(), &Word::of(target, line));
                }
            }
            "variable_assignment" | "for_statement" => {
                if let Some(name) = field(node, "name").or(field(node, "variable")) {
                    self.sets(source(name, line));
                }
            }
            "declaration_command" => {
                let mut cursor = node.walk();
                let quoted = node.named_children(&mut cursor).filter(|child| {
                    !matches!(child.kind(), "variable_assignment" | "variable_name")
                });
                words(quoted.collect()).iter().for_each(|word| self.sets(&word.text));
            }
            _ => {}
        }
    }

    fn redirection(&mut self, operator: &str, target: &Word) {
        let is_descriptor = operator.ends_with('&')
            && target.text.bytes().all(|byte| byte.is_ascii_digit() || byte == b'-');
        let is_pipe = target.computed && target.text.starts_with(">(");
        if operator.contains('>') && !is_descriptor && !is_pipe {
            self.writes(target);
        }
    }
}

fn field<'tree>(node: Node<'tree>, name: &str) -> Option<Node<'tree>> {
    node.child_by_field_name(name)
}

fn fields<'tree>(node: Node<'tree>, name: &str) -> Vec<Node<'tree>> {
    node.children_by_field_name(name, &mut node.walk()).collect()
}

fn after_redirections(statement: Node<'_>) -> Vec<Node<'_>> {
    let mut words = Vec::new();
    for redirect in fields(statement, "redirect") {
        words.extend(fields(redirect, "argument"));
        for redirect in [redirect].into_iter().chain(fields(redirect, "redirect")) {
            let mut cursor = redirect.walk();
            let closes = redirect.children(&mut cursor).any(|child| child.kind().ends_with("&-"));
            words.extend(fields(redirect, "destination").into_iter().skip(usize::from(!closes)));
        }
    }
    words
}

fn last_command(mut node: Node<'_>) -> Option<Node<'_>> {
    loop {
        node = match node.kind() {
            "command" => return Some(node),
            "redirected_statement" => field(node, "body")?,
            "list" | "pipeline" | "negated_command" => {
                node.named_children(&mut node.walk()).last()?
            }
            _ => return None,
        };
    }
}
