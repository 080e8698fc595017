//! Asking a member, whether it is an agent or a team, and following its hand-offs.

use std::sync::atomic::Ordering;

use folkmoot_core::{Error, Message, Result, Status};
use folkmoot_runtime::{Answer, Session};
use futures::future::{BoxFuture, join_all};
use serde_json::{Value, json};

use super::handoff::{Handoff, MOST_HANDOFFS};
use super::run::{Output, Request, Surroundings, TeamRun};
use super::seating::{ActiveMember, Seat};
use crate::transcript;
use crate::{Report, Step, prompts};

/// What a member is asked to do.
#[derive(Clone)]
pub(super) struct Task {
    /// With `arguments`, what a recording knows it by.
    key: String,
    arguments: Value,
    prompt: String,
    /// For an item or a sample, the label of the fresh transcript that it gets.
    copy: Option<String>,
}

impl Task {
    pub(super) fn new(key: impl Into<String>, arguments: Value, prompt: impl Into<String>) -> Self {
        Self { key: key.into(), arguments, prompt: prompt.into(), copy: None }
    }

    pub(super) fn on_copy(self, number: usize) -> Self {
        Self { copy: Some(format!("#{number}")), ..self }
    }
}

/// What came of asking, before it is judged.
pub(super) struct Spoken<'r, 'a> {
    /// Who answered, which after a hand-off is not who was asked.
    pub(super) member: &'r ActiveMember<'a>,
    /// Its name in the report.
    pub(super) name: String,
    /// Whether the team goes on if this is a failure.
    pub(super) is_optional: bool,
    pub(super) said: Said,
}

pub(super) enum Said {
    /// With the position of its step.
    Turn(Session, usize, Result<Answer>),
    /// That of a team, or the reason why nothing could be asked.
    Report(Result<Report>),
}

impl<'a> TeamRun<'a> {
    /// The member's output, if it gave a good one.
    pub(super) async fn ask(&self, member: &ActiveMember<'a>, task: Task) -> Option<Output> {
        self.judge(self.speak(member, task).await)
    }

    /// Asks all at once. One's failure does not cancel the others: a cancelled call costs its
    /// whole hold, and a finished one can be reused by a resume.
    pub(super) async fn speak_all<'r>(
        &'r self,
        tasks: Vec<(&'r ActiveMember<'a>, Task)>,
    ) -> Vec<Spoken<'r, 'a>> {
        // In small groups, since a larger one would not be polled in order.
        let mut sends: Vec<_> =
            tasks.into_iter().map(|(member, task)| self.speak(member, task)).collect();
        let groups: Vec<_> = sends.chunks_mut(30).map(join_all).collect();
        join_all(groups).await.into_iter().flatten().collect()
    }

    pub(super) async fn ask_all<'r>(
        &'r self,
        tasks: Vec<(&'r ActiveMember<'a>, Task)>,
    ) -> Vec<Option<Output>> {
        self.speak_all(tasks).await.into_iter().map(|spoken| self.judge(spoken)).collect()
    }

    pub(super) fn speak<'r>(
        &'r self,
        member: &'r ActiveMember<'a>,
        task: Task,
    ) -> BoxFuture<'r, Spoken<'r, 'a>> {
        Box::pin(async move {
            let mut spoken = self.speak_once(member, task.clone()).await;
            let (mut asked, mut work) = (vec![(member.name(), 0)], Vec::new());
            while let Some((receiver, handoff)) = self.handoff_in(&spoken).await {
                let (from, name) = (spoken.member.name(), receiver.name());
                if asked.len() > MOST_HANDOFFS as usize {
                    let problem = format!(
                        "handed the request over after {MOST_HANDOFFS} hand-offs; say in the agents' descriptions who answers what"
                    );
                    if let Said::Turn(session, ..) = &spoken.said {
                        session.reject_last_turn(&problem);
                    }
                    let runaway = Error::Runaway(format!("`{from}` {problem}"));
                    return Spoken { said: Said::Report(Err(runaway)), ..spoken };
                }
                work.extend(handoff.work);
                let remembers = task.copy.is_none() && receiver.session().is_some();
                let known = asked
                    .iter()
                    .rfind(|(other, _)| *other == name && remembers)
                    .map(|(_, known)| *known);
                // The giver has its own work in its history.
                asked.last_mut().into_iter().for_each(|(_, known)| *known = work.len());
                let instruction = self.say(prompts::HANDOFF, &[("from", from), ("name", name)]);
                let prompt = transcript::prompt(
                    &if known.is_some() { String::new() } else { self.with_request(&task.prompt) },
                    &work[known.unwrap_or(0)..],
                    &instruction,
                );
                let copy = task
                    .copy
                    .as_ref()
                    .map(|label| format!("{label}.{} from {}", asked.len(), member.name()));
                let arguments = json!([task.key, task.arguments, transcript::texts(&work)]);
                asked.push((name, work.len()));
                let handed = Task { key: "handoff".to_owned(), arguments, prompt, copy };
                let next = self.take_over(receiver, handed).await;
                spoken = Spoken { is_optional: member.definition.is_optional, ..next };
            }
            spoken
        })
    }

    /// `prompt`, which in a later round leaves out the request that its member remembers, with that.
    fn with_request(&self, prompt: &str) -> String {
        let request = &*self.request.text;
        if prompt.contains(request) { prompt.to_owned() } else { format!("{request}\n\n{prompt}") }
    }

    /// Several members may hand over to one at once. A turn that began after an interrupted one would
    /// have another history in a resume, and be paid for twice, so it stops as that one did.
    async fn take_over<'r>(&'r self, receiver: &'r ActiveMember<'a>, task: Task) -> Spoken<'r, 'a> {
        if task.copy.is_some() || receiver.session().is_none() {
            return self.speak_once(receiver, task).await;
        }
        let mut interruption = receiver.interruption.lock().await;
        if let Some(error) = interruption.clone() {
            let name = format!("{}{}", self.around.prefix, receiver.name());
            return Spoken {
                member: receiver,
                name,
                is_optional: false,
                said: Said::Report(Err(error)),
            };
        }
        let spoken = self.speak_once(receiver, task).await;
        if let Said::Turn(_, _, Err(error)) = &spoken.said {
            *interruption = Some(error.clone()).filter(|error| !error.is_agents_own());
        }
        spoken
    }

    async fn speak_once<'r>(
        &'r self,
        member: &'r ActiveMember<'a>,
        mut task: Task,
    ) -> Spoken<'r, 'a> {
        if let Seat::Team(_, _, runs) = &member.seat
            && task.copy.is_none()
        {
            let run = runs.fetch_add(1, Ordering::Relaxed) + 1;
            task.copy = (run > 1).then(|| format!("#{run} again"));
        }
        let Task { key, arguments, prompt, copy } = task;
        let label = copy.as_ref().map(|label| format!("/{label}")).unwrap_or_default();
        let name = format!("{}{}{label}", self.around.prefix, member.name());
        let message = self.message(member, copy.is_some(), prompt);
        let said = async {
            Ok(match &member.seat {
                Seat::Agent(own) => {
                    let session =
                        copy.as_ref().map_or_else(|| Ok(own.clone()), |label| own.fresh(label))?;
                    let step = self.open_step(&name);
                    let result = session.keyed(key, &arguments).send(message).await;
                    Said::Turn(session, step, result)
                }
                Seat::Team(team, own, _) => {
                    let scope = copy.as_ref().map(|label| own.scope(label)).transpose()?;
                    let around = Surroundings {
                        thread: self.around.thread.filter(|_| copy.is_none()),
                        prefix: format!("{name}/"),
                        accounts: [
                            &self.around.accounts[..],
                            &[self.pool.account().clone(), own.account().clone()],
                            self.share_of(member),
                        ]
                        .concat(),
                        ..self.around.clone()
                    };
                    let attachments: Vec<_> = message.media().cloned().collect();
                    let request = Request {
                        text: message.text(),
                        key: json!([key, arguments]),
                        attachments: &attachments,
                    };
                    Said::Report(team.play(scope.as_deref().unwrap_or(own), request, around).await)
                }
            })
        };
        let said = said.await.unwrap_or_else(|error| Said::Report(Err(error)));
        if copy.is_none() && matches!(said, Said::Turn(_, _, Ok(_)) | Said::Report(Ok(_))) {
            self.inform(member);
        }
        Spoken { member, name, is_optional: member.definition.is_optional, said }
    }

    fn share_of(&self, member: &ActiveMember<'_>) -> &[folkmoot_runtime::Account] {
        let has_reserve = self.reserve.as_ref().is_some_and(|it| it.member == member.name());
        if has_reserve { &[] } else { std::slice::from_ref(&self.share) }
    }

    /// The hand-off that ended this turn, if one did, which then completes its step.
    async fn handoff_in<'r>(
        &'r self,
        spoken: &Spoken<'r, 'a>,
    ) -> Option<(&'r ActiveMember<'a>, Handoff)> {
        let Said::Turn(session, step, Ok(answer)) = &spoken.said else { return None };
        answer.message().tool_calls().next()?;
        let handoff =
            Handoff::of(spoken.member.name(), answer.message(), &session.history().await)?;
        let receiver = self.member(&handoff.receiver)?;
        session.note("handoff", json!({"to": handoff.receiver, "reason": handoff.reason}));
        let output = format!("Handed over to {}: {}", handoff.receiver, handoff.reason);
        self.close_step(*step, Status::Completed, &output, None, false);
        Some((receiver, handoff))
    }

    /// `prompt`, with what `member` lacks of the thread and the attachments.
    pub(super) fn message(
        &self,
        member: &ActiveMember<'_>,
        is_fresh: bool,
        prompt: String,
    ) -> Message {
        if !is_fresh && self.state.lock().informed.contains(member.name()) {
            return Message::user(prompt);
        }
        let news =
            self.own_thread().map(|it| it.lock().news(Some(member.name()).filter(|_| !is_fresh)));
        let (news, mut files) = news.unwrap_or_default();
        let takes = |file: &_| {
            member
                .session()
                .is_some_and(|it| it.check_attachments(std::slice::from_ref(file)).is_ok())
        };
        files.retain(|file| takes(file) && !self.request.attachments.contains(file));
        let text = match news.is_empty() {
            true => prompt,
            false => format!(
                "{}\n\n{prompt}",
                transcript::prompt("", &news, &self.say(prompts::THREAD, &[]))
            ),
        };
        Message::user(text)
            .with_media(files.into_iter().chain(self.request.attachments.iter().cloned()))
    }

    /// Notes that `member` has the request in its history.
    pub(super) fn inform(&self, member: &ActiveMember<'_>) {
        self.state.lock().informed.insert(member.name().to_owned());
    }

    /// Keeps a place among the steps for a turn that starts now.
    pub(super) fn open_step(&self, name: &str) -> usize {
        let mut steps = self.around.steps.lock();
        steps.push(Step::stopped(name, &Error::Cancelled));
        steps.len() - 1
    }

    pub(super) fn close_step(
        &self,
        position: usize,
        status: Status,
        output: &str,
        error: Option<String>,
        truncated: bool,
    ) {
        if let Some(step) = self.around.steps.lock().get_mut(position) {
            (step.status, step.output, step.error, step.truncated) =
                (status, output.to_owned(), error, truncated);
        }
    }

    /// Sends `prompt` to a `session` that the pattern has keyed itself.
    pub(super) async fn send<'r>(
        &'r self,
        session: Session,
        prompt: String,
    ) -> Option<Spoken<'r, 'a>> {
        let member = self.member(session.name())?;
        let name = format!("{}{}", self.around.prefix, member.name());
        let step = self.open_step(&name);
        let result = session.send(self.message(member, false, prompt)).await;
        if result.is_ok() {
            self.inform(member);
        }
        Some(Spoken {
            member,
            name,
            is_optional: member.definition.is_optional,
            said: Said::Turn(session, step, result),
        })
    }
}
