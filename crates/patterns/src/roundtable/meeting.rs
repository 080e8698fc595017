//! A roundtable under way.

use std::collections::HashSet;
use std::fmt;

use folkmoot_core::event::Consequence;
use folkmoot_core::{BackendError, ChannelMessage, Result};
use folkmoot_runtime::{Answer, Pool, RoundtableSeat, Session};
use serde_json::{Value, json};

use super::floor::{Floor, Ruling};
use super::{Minutes, Remark, RemarkKind, Roundtable, consensus};
use crate::prompts::{self, Wording};
use crate::transcript::{self, Entry};

/// A [`Roundtable`] under way, whose turns you call.
///
/// While it lives, interagent routing lets its speakers' messages pass, and it empties their
/// inboxes around each turn: what it finds goes into the next prompt of whoever it was for. A
/// message that a speaker sent while another had the floor is out of turn, as in [`say`](Self::say).
pub struct Meeting<'a> {
    pool: &'a Pool,
    topic: String,
    arguments: Value,
    wording: Wording,
    seats: Vec<Attendee>,
    synthesizer: Option<Session>,
    floor: Floor,
    remarks: Vec<Remark>,
    /// A broadcast is in many inboxes and counts once.
    message_ids: HashSet<String>,
}

struct Attendee {
    session: Session,
    /// How many remarks its history covers; `None` until it has answered. Each prompt only adds
    /// to the one before, so that the provider's cache keeps hitting.
    heard: Option<usize>,
    /// The remark that is in its history as its own answer.
    last_answer: Option<usize>,
    warning: Option<&'static str>,
    _bypass: RoundtableSeat,
}

impl<'a> Meeting<'a> {
    pub(super) async fn open(table: Roundtable, pool: &'a Pool) -> Result<Self> {
        let seat = |session: Session| Attendee {
            _bypass: session.at_roundtable(),
            session,
            heard: None,
            last_answer: None,
            warning: None,
        };
        let mut meeting = Self {
            pool,
            arguments: table.arguments,
            wording: table.wording,
            topic: table.topic,
            floor: Floor::new(table.speakers.len(), table.rounds),
            seats: table.speakers.into_iter().map(seat).collect(),
            synthesizer: table.synthesizer,
            remarks: Vec::new(),
            message_ids: HashSet::new(),
        };
        // What was sent before anyone had the floor is not out of turn.
        meeting.empty_inboxes(Self::pass_on).await?;
        meeting.note_round();
        Ok(meeting)
    }

    /// Who has the floor; `None` after the last turn.
    pub fn expected(&self) -> Option<&str> {
        self.holder().map(|seat| seat.session.name())
    }

    /// All that was said so far and not blocked.
    pub fn remarks(&self) -> &[Remark] {
        &self.remarks
    }

    /// Has the expected speaker take its turn; `None` if no turn is left.
    ///
    /// If this fails or is cancelled, the speaker keeps the floor: call it again, or [`skip`](Self::skip).
    pub async fn next_turn(&mut self) -> Result<Option<Answer>> {
        let Some((session, prompt)) = self.prompt() else { return Ok(None) };
        let answer = whole(session.send(prompt).await?)?;
        self.listen(true).await?;
        self.answered(answer.text());
        Ok(Some(answer))
    }

    /// Gives the floor to the next speaker.
    pub fn skip(&mut self) {
        if self.floor.advance() {
            self.note_round();
        }
    }

    /// Puts words of `speaker` before the table. If it has the floor, they are its turn.
    ///
    /// Otherwise its enforcement mode decides: `log` records them under its name, `advise` also
    /// warns it, and `enforce` keeps them from the table. The expected speaker keeps the turn.
    ///
    /// # Errors
    /// When `speaker` has no seat.
    pub fn say(&mut self, speaker: &str, text: &str) -> Result<Consequence> {
        let names = self.seats.iter().map(|seat| seat.session.name());
        let seat =
            self.seat_of(speaker).ok_or_else(|| BackendError::unknown_agent(speaker, names))?;
        Ok(match self.rule(seat) {
            Ruling::InTurn => {
                self.record(speaker, None, RemarkKind::Turn, text);
                self.skip();
                Consequence::Passed
            }
            Ruling::OutOfTurn(consequence) => {
                self.out_of_turn(seat, None, text, consequence);
                consequence
            }
        })
    }

    /// Has the synthesizer sum up what was said so far, and ends the meeting. Safe to cancel.
    pub async fn close(self) -> Result<Minutes> {
        let (session, prompt) = self.closing_prompt();
        let summary = whole(session.send(prompt).await?)?.text().to_owned();
        let consensus = self.conclude(&summary);
        let synthesizer = session.name().to_owned();
        Ok(Minutes { remarks: self.remarks, synthesizer, summary, consensus })
    }

    /// Who has the floor, and what to send it.
    pub(crate) fn prompt(&self) -> Option<(Session, String)> {
        let (round, rounds) = (self.floor.round().to_string(), self.floor.rounds().to_string());
        let task = self.wording.say(prompts::TURN, &[("round", &round), ("rounds", &rounds)]);
        Some(self.prompt_for(self.floor.holder()?, &task))
    }

    /// Ends the holder's turn with what it answered to its [prompt](Self::prompt).
    pub(crate) fn answered(&mut self, text: &str) {
        let Some(holder) = self.floor.holder() else { return };
        let name = self.seats[holder].session.name().to_owned();
        self.seats[holder].last_answer = Some(self.remarks.len());
        self.record(&name, None, RemarkKind::Turn, text);
        self.skip();
    }

    /// Takes in what was sent over the channel during the holder's turn. A prompt that got no
    /// answer does not stay in its history.
    pub(crate) async fn listen(&mut self, has_answered: bool) -> Result<()> {
        if let Some(holder) = self.floor.holder().filter(|_| has_answered) {
            let seat = &mut self.seats[holder];
            (seat.heard, seat.warning) = (Some(self.remarks.len()), None);
        }
        self.empty_inboxes(Self::judge).await
    }

    /// Who sums up, and what to send it. By default it is the last speaker that has answered.
    pub(crate) fn closing_prompt(&self) -> (Session, String) {
        let task = self.wording.say(prompts::SUM_UP, &[]);
        let Some(synthesizer) = &self.synthesizer else {
            let last = self.seats.iter().rposition(|seat| seat.heard.is_some());
            return self.prompt_for(last.unwrap_or(self.seats.len() - 1), &task);
        };
        if let Some(seat) = self.seat_of(synthesizer.name()) {
            return self.prompt_for(seat, &task);
        }
        (self.keyed(synthesizer), transcript::prompt(&self.topic, &self.transcript(), &task))
    }

    /// Reads and notes the score of `summary`.
    pub(crate) fn conclude(&self, summary: &str) -> Option<f64> {
        let score = consensus::read(summary);
        self.pool.note("consensus", json!({"score": score}));
        score
    }

    /// What the whole table has heard.
    pub(crate) fn transcript(&self) -> Vec<Entry> {
        self.remarks.iter().filter(|it| it.recipient.is_none()).map(Remark::entry).collect()
    }

    fn prompt_for(&self, index: usize, task: &str) -> (Session, String) {
        let seat = &self.seats[index];
        let name = seat.session.name();
        let unheard = self.remarks.iter().enumerate().skip(seat.heard.unwrap_or(0));
        let news: Vec<Entry> = unheard
            .filter(|(at, _)| Some(*at) != seat.last_answer)
            .filter(|(_, remark)| remark.recipient.as_deref().is_none_or(|it| it == name))
            .map(|(_, remark)| remark.entry())
            .collect();
        let briefing = if seat.heard.is_none() { self.briefing(index) } else { String::new() };
        let task = seat.warning.into_iter().chain([task]).collect::<Vec<_>>().join("\n\n");
        (self.keyed(&seat.session), transcript::prompt(&briefing, &news, &task))
    }

    /// `session`, for a send that follows from the topic and all that has been said.
    fn keyed(&self, session: &Session) -> Session {
        let said: Vec<_> = self.remarks.iter().map(|it| (&it.speaker, &it.text)).collect();
        session.keyed("roundtable", &(&self.arguments, said))
    }

    fn briefing(&self, index: usize) -> String {
        let names: Vec<&str> = self.seats.iter().map(|seat| seat.session.name()).collect();
        let role =
            [prompts::ADVOCATE, prompts::CRITIC].get(index).copied().unwrap_or(prompts::NEUTRAL);
        let role = self.wording.say(role, &[]);
        format!(
            "You are {} at a roundtable, where these speak in turn: {}.\n\nThe topic:\n{}\n\n{role}",
            names[index],
            names.join(", "),
            self.topic
        )
    }

    async fn empty_inboxes(&mut self, take: fn(&mut Self, &ChannelMessage)) -> Result<()> {
        for seat in 0..self.seats.len() {
            for message in self.pool.channel().receive(self.seats[seat].session.name()).await? {
                if self.message_ids.insert(message.id().to_owned()) {
                    take(self, &message);
                }
            }
        }
        Ok(())
    }

    fn judge(&mut self, message: &ChannelMessage) {
        match self.seat_of(message.sender()).map(|seat| (seat, self.rule(seat))) {
            Some((seat, Ruling::OutOfTurn(consequence))) => {
                self.out_of_turn(seat, message.recipient(), message.content(), consequence);
            }
            _ => self.pass_on(message),
        }
    }

    fn pass_on(&mut self, message: &ChannelMessage) {
        self.record(message.sender(), message.recipient(), RemarkKind::Message, message.content());
    }

    fn out_of_turn(&mut self, seat: usize, to: Option<&str>, text: &str, consequence: Consequence) {
        let session = self.seats[seat].session.clone();
        if consequence != Consequence::Passed {
            let (speaker, expected) = (session.name(), self.expected());
            let note = json!({
                "speaker": speaker, "expected": expected, "text": text, "consequence": consequence,
            });
            self.pool.note("out_of_turn", note);
        }
        self.seats[seat].warning = match consequence {
            Consequence::Warned => Some("You spoke out of turn. Wait until you have the floor."),
            Consequence::Blocked => Some("What you said out of turn was blocked; nobody heard it."),
            _ => None,
        };
        if consequence != Consequence::Blocked {
            self.record(session.name(), to, RemarkKind::OutOfTurn, text);
        }
    }

    fn record(&mut self, speaker: &str, recipient: Option<&str>, kind: RemarkKind, text: &str) {
        self.remarks.push(Remark {
            speaker: speaker.to_owned(),
            recipient: recipient.map(str::to_owned),
            round: self.floor.round(),
            kind,
            text: text.to_owned(),
        });
    }

    fn rule(&self, seat: usize) -> Ruling {
        self.floor.rule(seat, self.seats[seat].session.enforcement())
    }

    fn holder(&self) -> Option<&Attendee> {
        self.seats.get(self.floor.holder()?)
    }

    fn seat_of(&self, name: &str) -> Option<usize> {
        self.seats.iter().position(|seat| seat.session.name() == name)
    }

    fn note_round(&self) {
        self.pool.note("round", json!({"round": self.floor.round(), "of": self.floor.rounds()}));
    }
}

/// `answer`, unless the budget cut it short: nothing should be built on that.
fn whole(answer: Answer) -> Result<Answer> {
    answer.cut_by().map_or(Ok(answer), |cap| Err(cap.into()))
}

impl fmt::Debug for Meeting<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Meeting")
            .field("round", &self.floor.round())
            .field("expected", &self.expected())
            .finish_non_exhaustive()
    }
}
