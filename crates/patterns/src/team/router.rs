//! A router picks the one specialist who runs.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Status};
use folkmoot_runtime::Session;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ask::{Said, Spoken, Task};
use super::run::{Output, TeamRun};
use super::seating::ActiveMember;
use crate::transcript::{self, Entry};
use crate::{MemberRole, prompts};

#[derive(Serialize, Deserialize)]
struct Route {
    specialist: String,
    #[serde(default)]
    reason: String,
}

pub(super) async fn run(run: &TeamRun<'_>) -> Option<Output> {
    let router = run.with_role(MemberRole::Router).pop()?;
    let session = router.session()?;
    let chosen = match run.holder() {
        Some(holder) => Ok(Route {
            specialist: holder.name().to_owned(),
            reason: "it has the conversation".into(),
        }),
        None => choose(run, router, session).await,
    };
    let (route, by_default) = match (chosen, run.team.default_specialist.clone()) {
        (Ok(route), _) => (route, false),
        _ if run.is_halted() => return None,
        (Err(reason), Some(specialist)) => (Route { specialist, reason }, true),
        (Err(reason), None) => {
            session.reject_last_turn(&reason);
            let next = "set `default_specialist`, or give the specialists clearer keywords";
            run.halt(
                Status::Failed,
                format!("the router named no specialist: {reason}\nTo go on, {next}."),
            );
            return None;
        }
    };
    session.note(
        "route",
        json!({"specialist": route.specialist, "reason": route.reason, "by_default": by_default}),
    );
    let task = Task::new("router/answer", run.request.key.clone(), &*run.request.text);
    run.ask(run.member(&route.specialist)?, task).await
}

/// The router's choice, or why there is none.
async fn choose<'a>(
    run: &TeamRun<'a>,
    router: &ActiveMember<'a>,
    session: &Session,
) -> Result<Route, String> {
    let specialists = run.with_role(MemberRole::Participant);
    let names: Vec<String> = specialists.iter().map(|member| member.name().to_owned()).collect();
    // A model writes the fields in this order, and so reasons before it chooses.
    let schema = json!({
        "type": "object",
        "properties": {"reason": {"type": "string"}, "specialist": {"type": "string", "enum": names}},
        "required": ["reason", "specialist"],
        "additionalProperties": false,
    });
    let lead =
        run.team.classifier_prompt.as_deref().unwrap_or("Choose who should handle a request.");
    let list =
        specialists.iter().map(|member| member.definition.introduction()).collect::<Vec<_>>();
    let guidance = format!("{lead}\n\nThe specialists are:\n{}", list.join("\n"));
    let request = [Entry::new("the user", &*run.request.text)];
    let message = run.message(
        router,
        false,
        transcript::prompt(&guidance, &request, &run.say(prompts::ROUTE, &[])),
    );

    let name = format!("{}{}", run.around.prefix, router.name());
    let (step, keyed) = (run.open_step(&name), session.keyed("router/route", &run.request.key));
    let result = keyed
        .extract_with(message, OutputSchema::new("route", schema), move |json| read(json, &names))
        .await;
    // Only an error is judged from this, since a route is no text.
    let said = Said::Turn(
        session.clone(),
        step,
        Err(result.as_ref().err().cloned().unwrap_or(Error::Cancelled)),
    );
    let spoken = Spoken { member: router, name, is_optional: router.definition.is_optional, said };
    match result {
        Ok(route) => {
            run.inform(router);
            let output = Output { text: json!(route).to_string(), ..Output::default() };
            run.accept(&spoken, output, false)
                .map(|_| route)
                .ok_or_else(|| "its answer holds a failure marker".to_owned())
        }
        // An answer that names nobody leaves the route unresolved; it does not halt the run.
        Err(Error::Malformed(malformed)) => {
            run.close_step(
                step,
                Status::Failed,
                &malformed.reply,
                Some(malformed.to_string()),
                false,
            );
            Err(malformed.to_string())
        }
        Err(error) => {
            run.judge(spoken);
            Err(error.to_string())
        }
    }
}

fn read(json: Value, names: &[String]) -> Result<Route, String> {
    let route: Route = serde_json::from_value(json).map_err(|error| error.to_string())?;
    let typed = route.specialist.trim();
    let exact = names.iter().find(|name| *name == typed);
    match exact.or_else(|| names.iter().find(|name| name.to_lowercase() == typed.to_lowercase())) {
        Some(name) => Ok(Route { specialist: name.clone(), reason: route.reason }),
        None => Err(format!(
            "`{typed}` is no specialist; {}",
            suggest(typed, names.iter().map(String::as_str))
        )),
    }
}
