//! Drawing progress: a live line for each agent on a terminal, and plain lines elsewhere.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::Duration;

use console::{Color, StyledObject, Term, measure_text_width, style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::speech::Speech;
use crate::output::{harmless, one_line, tell};

const COLORS: [Color; 5] = [Color::Cyan, Color::Magenta, Color::Green, Color::Yellow, Color::Blue];
/// In a log, streamed text is printed when this much of a line has come.
const LINE_BYTES: usize = 100;

pub(super) struct Screen {
    live: Option<Live>,
    /// In a conversation, with the agents whose replies are not for reading.
    speech: Option<(Speech, Vec<String>)>,
    lanes: HashMap<String, Lane>,
    /// The latest text while nothing else is going on. If it is the answer, stdout shows it.
    withheld: Option<(String, String)>,
    #[cfg(feature = "local")]
    download: Option<(String, ProgressBar)>,
}

struct Live {
    lines: MultiProgress,
    footer: ProgressBar,
}

struct Lane {
    label: String,
    /// What has been streamed and not yet printed.
    text: String,
    line: Option<ProgressBar>,
}

fn dim(text: &str) -> StyledObject<&str> {
    style(text).for_stderr().dim()
}

fn styled(line: ProgressBar, template: &str) -> ProgressBar {
    line.with_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()),
    )
}

impl Screen {
    pub(super) fn new() -> Self {
        let lines = Some(MultiProgress::new()).filter(|lines| !lines.is_hidden());
        let live = lines.map(|lines| Live {
            footer: lines.add(styled(ProgressBar::new_spinner(), "{wide_msg:.dim}")),
            lines,
        });
        Self {
            live,
            speech: None,
            lanes: HashMap::new(),
            withheld: None,
            #[cfg(feature = "local")]
            download: None,
        }
    }

    pub(super) fn conversation(routers: Vec<String>) -> Self {
        Self { live: None, speech: Some((Speech::default(), routers)), ..Self::new() }
    }

    fn lane(&mut self, agent: &str) -> &mut Lane {
        let color = COLORS[self.lanes.len() % COLORS.len()];
        self.lanes.entry(agent.to_owned()).or_insert_with(|| {
            let label = style(one_line(agent, 60)).for_stderr().fg(color).bold().to_string();
            Lane { label, text: String::new(), line: None }
        })
    }

    fn print(&mut self, line: &str) {
        self.suspend(|| tell(line));
    }

    /// Runs `work` with the live lines out of the way.
    pub(super) fn suspend(&mut self, work: impl FnOnce()) {
        self.show_withheld();
        self.speech.iter_mut().for_each(|(speech, _)| speech.break_line());
        match &self.live {
            Some(live) => live.lines.suspend(work),
            None => work(),
        }
    }

    fn show_withheld(&mut self) {
        if let Some((label, text)) = self.withheld.take() {
            self.print(&format!("{label}\n{}\n", harmless(&text)));
        }
    }

    /// Prints a remark that is already harmless.
    pub(super) fn say(&mut self, agent: &str, remark: &str) {
        let line = match agent {
            "" => dim(&format!("· {remark}")).to_string(),
            _ => format!("{} {}", self.lane(agent).label, dim(&format!("· {remark}"))),
        };
        self.print(&line);
    }

    /// A remark that only a log needs.
    fn log(&mut self, agent: &str, remark: &str) {
        if self.speech.is_none() {
            self.say(agent, remark);
        }
    }

    pub(super) fn footer(&self, text: String) {
        self.live.iter().for_each(|live| live.footer.set_message(text.clone()));
    }

    pub(super) fn begin_turn(&mut self, agent: &str) {
        self.show_withheld();
        let Some(live) = &self.live else { return self.log(agent, "started") };
        let line = live.lines.insert_before(
            &live.footer,
            styled(ProgressBar::new_spinner(), "{spinner} {prefix} {wide_msg}"),
        );
        let lane = self.lane(agent);
        line.set_prefix(lane.label.clone());
        line.enable_steady_tick(Duration::from_millis(120));
        lane.line = Some(line);
    }

    pub(super) fn stream(&mut self, agent: &str, text: &str) {
        let label = self.speech.is_some().then(|| self.lane(agent).label.clone());
        match self.speech.as_mut().zip(label) {
            Some(((_, routers), _)) if routers.iter().any(|router| router == agent) => return,
            Some(((speech, _), label)) => return speech.add(&label, text),
            None => {}
        }
        let lane = self.lane(agent);
        lane.text.push_str(text);
        if let Some(line) = &lane.line {
            let room = usize::from(Term::stderr().size().1)
                .saturating_sub(measure_text_width(&lane.label) + 4);
            let start = lane.text.char_indices().rev().take(room).last().map_or(0, |(at, _)| at);
            return line.set_message(one_line(&lane.text[start..], room));
        }
        let long_line = (lane.text.len() >= LINE_BYTES).then(|| lane.text.rfind(' ')).flatten();
        if let Some(end) = lane.text.rfind('\n').max(long_line) {
            let lines: String = lane.text.drain(..=end).collect();
            self.print_lines(agent, &lines);
        }
    }

    fn print_lines(&mut self, agent: &str, text: &str) {
        let label = self.lane(agent).label.clone();
        for line in harmless(text).lines().filter(|line| !line.trim().is_empty()) {
            self.print(&format!("{label} | {}", line.trim_end()));
        }
    }

    pub(super) fn end_text(&mut self, agent: &str) {
        let lane = self.lane(agent);
        let (label, text) = (lane.label.clone(), std::mem::take(&mut lane.text));
        let Some(line) = &lane.line else {
            self.speech.iter_mut().for_each(|(speech, _)| speech.end(&label));
            return self.print_lines(agent, &text);
        };
        line.set_message("");
        if !text.trim().is_empty() {
            self.show_withheld();
            self.withheld = Some((label, text.trim().to_owned()));
            if self.lanes.values().filter(|lane| lane.line.is_some()).count() > 1 {
                self.show_withheld();
            }
        }
    }

    pub(super) fn end_turn(&mut self, agent: &str, summary: &str) {
        self.end_text(agent);
        match (self.lane(agent).line.take(), &self.live) {
            (Some(line), Some(live)) => {
                line.finish_and_clear();
                live.lines.remove(&line);
            }
            _ => self.log(agent, summary),
        }
        // A run may have thousands of items or sub-agents.
        if agent.contains('#') {
            self.lanes.remove(agent);
        }
    }

    /// Says whether `output` is what a conversation showed last.
    pub(super) fn end(mut self, output: &str) -> bool {
        match self.withheld.take_if(|(_, text)| text == output && std::io::stdout().is_terminal()) {
            Some((label, _)) => self.print(&label),
            None => self.show_withheld(),
        }
        if let Some(live) = self.live {
            live.footer.finish_and_clear();
            let _ = live.lines.clear();
        }
        self.speech.is_some_and(|(mut speech, _)| {
            speech.break_line();
            speech.last.trim() == output
        })
    }

    #[cfg(feature = "local")]
    pub(super) fn local_model(&mut self, progress: folkmoot::local::Progress) {
        use folkmoot::local::Progress;
        let current =
            if let Progress::Downloading { file, .. } = &progress { Some(file) } else { None };
        if let Some((_, bar)) = self.download.take_if(|(file, _)| Some(&*file) != current) {
            bar.finish_and_clear();
        }
        match progress {
            Progress::Downloading { file, done, total } => {
                if self.download.is_none() {
                    let size = total.map(|bytes| format!(" ({})", indicatif::DecimalBytes(bytes)));
                    self.say(
                        "",
                        &format!(
                            "downloading {}{}",
                            one_line(&file, 120),
                            size.unwrap_or_default()
                        ),
                    );
                    let template = "{wide_bar} {decimal_bytes}/{decimal_total_bytes}, {eta} left";
                    let bar = self.live.as_ref().map(|live| {
                        live.lines.insert(0, styled(ProgressBar::no_length(), template))
                    });
                    self.download = Some((file, bar.unwrap_or_else(ProgressBar::hidden)));
                }
                if let Some((_, bar)) = &self.download {
                    bar.set_length(total.unwrap_or(done));
                    bar.set_position(done);
                }
            }
            Progress::Loading { model } => {
                self.say("", &format!("loading {}", one_line(&model, 120)))
            }
            _ => {}
        }
    }
}
