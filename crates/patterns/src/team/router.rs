//! A router picks the one specialist who runs.

use folkmoot_core::model::OutputSchema;
use folkmoot_core::text::suggest;
use folkmoot_core::{Error, Status};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::run::{ActiveMember, TeamRun};
use crate::MemberRole;

#[derive(Serialize, Deserialize)]
struct Route {
    specialist: String,
    #[serde(default)]
    reason: String,
}

pub(super) async fn run(run: &mut TeamRun<'_>) -> Option<String> {
    let router = run.with_role(MemberRole::Router).pop()?;
    let specialists = run.with_role(MemberRole::Participant);
    let (route, by_default) = match choose(run, &router, &specialists).await {
        Ok(route) => (route, false),
        Err(_) if run.is_halted() => return None,
        Err(reason) => match run.team.default_specialist.clone() {
            Some(specialist) => (Route { specialist, reason }, true),
            None => {
                router.session.reject_last_turn(&reason);
                let next = "set `default_specialist`, or give the specialists clearer keywords";
                run.halt(
                    Status::Failed,
                    format!("the router named no specialist: {reason}\nTo go on, {next}."),
                );
                return None;
            }
        },
    };
    let decision =
        json!({"specialist": route.specialist, "reason": route.reason, "by_default": by_default});
    router.session.note("route", decision);
    let chosen = specialists.iter().find(|member| member.name() == route.specialist)?;
    run.ask(
        chosen,
        chosen.session.keyed("router/answer", run.request).send(run.message(chosen, run.request)),
    )
    .await
}

/// The router's choice, or why there is none.
async fn choose(
    run: &mut TeamRun<'_>,
    router: &ActiveMember<'_>,
    specialists: &[ActiveMember<'_>],
) -> Result<Route, String> {
    let names: Vec<String> = specialists.iter().map(|member| member.name().to_owned()).collect();
    let schema = json!({
        "type": "object",
        "properties": {"specialist": {"type": "string", "enum": names}, "reason": {"type": "string"}},
        "required": ["specialist", "reason"],
        "additionalProperties": false,
    });
    let prompt = format!("{}\n\nThe request:\n{}", guidance(run, specialists), run.request);
    let schema = OutputSchema::new("route", schema);
    let session = router.session.keyed("router/route", run.request);
    match session
        .extract_with(run.message(router, prompt), schema, move |json| read(json, &names))
        .await
    {
        Ok(route) => match run.accept(router, &json!(route).to_string(), false) {
            Some(_) => Ok(route),
            None => Err("its answer holds a failure marker".to_owned()),
        },
        // An answer that names nobody leaves the route unresolved; it does not halt the run.
        Err(Error::Malformed(malformed)) => {
            run.step(router, Status::Failed, &malformed.reply, Some(malformed.to_string()));
            Err(malformed.to_string())
        }
        Err(error) => {
            run.fail_member(router, &error);
            Err(error.to_string())
        }
    }
}

fn guidance(run: &TeamRun<'_>, specialists: &[ActiveMember<'_>]) -> String {
    if let Some(prompt) = &run.team.classifier_prompt {
        return prompt.clone();
    }
    let mut text = "Choose the one specialist who should handle the request.\n".to_owned();
    for ActiveMember { definition: member, .. } in specialists {
        text += &format!("\n- {}", member.name());
        if !member.specialties.is_empty() {
            text += &format!(": {}", member.specialties.join("; "));
        }
        if !member.keywords.is_empty() {
            text += &format!(" (keywords: {})", member.keywords.join(", "));
        }
    }
    text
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
