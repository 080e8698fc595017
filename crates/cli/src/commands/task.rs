//! `folkmoot task`.

use std::time::Duration;

use folkmoot::app::{AppError, Config};
use folkmoot::tasks::{Briefing, Hub, NewTask, Task, TaskStatus};
use folkmoot::text::grouped;
use folkmoot::{Budget, Response, Status};
use serde_json::json;

use crate::args::{Delegation, Format, TaskCommand};
use crate::exit::Exit;
use crate::output::{self, Out, harmless, local_time, one_line, tell};

pub(super) async fn apply(
    config: &Config,
    command: TaskCommand,
    format: Format,
) -> Result<Exit, AppError> {
    let hub = config.hub().await?;
    let print = |task: &Task, text: &str| {
        Out::with(|out| if format.json { out.json(task) } else { out.line(text) })
    };
    match command {
        TaskCommand::Wait { task, timeout } => return wait(&hub, &task.id, timeout, format).await,
        TaskCommand::Delegate(delegation) => {
            let task = delegate(&hub, delegation, format).await?;
            print(&task, task.id())
        }
        TaskCommand::List { status, to } => {
            let mut tasks = hub.tasks().await?;
            tasks.retain(|task| {
                status.is_none_or(|it| it == task.status())
                    && to.as_ref().is_none_or(|it| it == task.assignee())
            });
            Out::with(|out| if format.json { out.json(&tasks) } else { list(out, &tasks) })
        }
        TaskCommand::Show(task) => {
            let task = hub.task(&task.id).await?;
            print(&task, &describe(&task))
        }
        TaskCommand::Answer { task, text } => {
            let task = hub.task(&task.id).await?;
            let task = hub.answer(task.id(), response(&task, text)).await?;
            print(&task, &format!("{} is {}.", task.id(), task.status()))
        }
        TaskCommand::Cancel(task) => {
            let task = config.cancel_task(&task.id).await?;
            print(&task, &format!("{} is {}.", task.id(), task.status()))
        }
        TaskCommand::Prune { older_than } => {
            let removed = hub.prune(Duration::from_hours(24 * u64::from(older_than))).await?;
            Out::with(|out| match format.json {
                true => out.json(&json!({"removed": removed})),
                false => out.line(&format!("Tasks removed: {removed}")),
            })
        }
    }
    .map(|()| Exit::Completed)
}

async fn delegate(hub: &Hub, args: Delegation, format: Format) -> Result<Task, AppError> {
    let Delegation { from, to, description, priority, budget, caps } = args;
    description.unread_input().warn();
    let (mut briefing, (description, attachments)) = (Briefing::default(), description.read()?);
    briefing.attachments = attachments;
    let task = NewTask::new(from, to, description)
        .briefing(briefing)
        .priority(priority)
        .caps(caps.over(Budget::unlimited()));
    if let Some(name) = &budget {
        hub.budget(name).await?;
    }
    let task = hub.delegate(budget.into_iter().fold(task, NewTask::budget)).await?;
    if !format.json
        && !hub.agents().await?.iter().any(|it| it.name == task.assignee() && it.is_online())
    {
        let to = one_line(task.assignee(), 80);
        tell(&format!("No worker of `{to}` is online. The task waits for `folkmoot worker {to}`."));
    }
    Ok(task)
}

/// Anything but a plain yes denies a permission, and is the reason.
fn response(task: &Task, text: String) -> Response {
    match task.question() {
        Some(question) if question.is_permission => crate::approver::verdict(&text),
        _ => Response::Text(text),
    }
}

async fn wait(
    hub: &Hub,
    id: &str,
    timeout: Option<Duration>,
    format: Format,
) -> Result<Exit, AppError> {
    let id = hub.task(id).await?.id().to_owned();
    let task = match tokio::time::timeout(timeout.unwrap_or(Duration::MAX), hub.wait(&id)).await {
        Ok(task) => task?,
        Err(_) => hub.task(&id).await?,
    };
    Out::with(|out| match task.output() {
        _ if format.json => out.json(&task),
        Some(output) => out.line(output),
        None => Ok(()),
    })?;
    let shown_id = one_line(&id, 80);
    Ok(match (task.status(), task.error(), task.question()) {
        (TaskStatus::Completed, ..) => {
            if task.finish() == folkmoot::Finish::Truncated {
                output::warning("the output limit cut the answer short; raise `max_output_tokens`");
            }
            Exit::Completed
        }
        (TaskStatus::Cancelled, ..) => {
            tell("The task was cancelled.");
            Exit::Cancelled
        }
        (_, Some(error), _) => {
            output::error(&error.to_string());
            Status::of(error).into()
        }
        (TaskStatus::InputRequired, _, Some(question)) => {
            tell(&format!(
                "{}\nTo go on: folkmoot task answer {shown_id} TEXT",
                harmless(&question.to_string())
            ));
            Exit::Waiting
        }
        (status, ..) => {
            output::error(&format!(
                "the time is up, and the task is still {status}; wait again, or cancel it"
            ));
            Exit::Failed
        }
    })
}

fn list(out: &mut Out, tasks: &[Task]) -> Result<(), AppError> {
    if tasks.is_empty() {
        tell("There are no such tasks. `folkmoot task delegate` makes one.");
        return Ok(());
    }
    let mut rows = vec![
        ["TASK", "CREATED", "STATUS", "PRIORITY", "FROM", "TO", "TOKENS", "DESCRIPTION"]
            .map(String::from),
    ];
    rows.extend(tasks.iter().map(|task| {
        [
            task.id().to_owned(),
            local_time(task.created_unix_ms()),
            task.status().to_string(),
            task.priority().to_string(),
            task.sender().to_owned(),
            task.assignee().to_owned(),
            grouped(task.spend().total_tokens()),
            one_line(task.description(), 50),
        ]
    }));
    out.table(&rows)
}

fn describe(task: &Task) -> String {
    let question = task.question().filter(|_| task.status() == TaskStatus::InputRequired);
    let fields = [
        ("Task", Some(task.id().to_owned())),
        ("Status", Some(format!("{} since {}", task.status(), local_time(task.updated_unix_ms())))),
        ("From", Some(task.sender().to_owned())),
        ("To", Some(task.assignee().to_owned())),
        ("Priority", Some(task.priority().to_string())),
        ("Budget", task.budget().map(str::to_owned)),
        ("Worker", task.worker().map(str::to_owned)),
        ("Run", task.run_id().map(str::to_owned)),
        (
            "Spent",
            Some(task.spend()).filter(|spend| spend.calls > 0).map(|spend| spend.to_string()),
        ),
        ("Description", Some(task.description().to_owned())),
        ("Question", question.map(ToString::to_string)),
        ("Error", task.error().map(ToString::to_string)),
        ("Output", task.output().map(str::to_owned)),
    ];
    let line = |(label, value): (&str, Option<String>)| {
        Some(format!("{label:<12} {}\n", value?.replace('\n', &format!("\n{:13}", ""))))
    };
    fields.into_iter().filter_map(line).collect()
}
