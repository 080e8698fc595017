//! What a team says of itself to other agents.

use axum::Json;
use axum::extract::{OriginalUri, State};
use axum::http::{HeaderMap, header};
use serde_json::{Value, json};

use crate::api::Shared;
use crate::caller::Caller;
use crate::problem::{Id, Result};

const INPUT_MODES: [&str; 7] = [
    "text/plain",
    "application/json",
    "application/pdf",
    "image/gif",
    "image/jpeg",
    "image/png",
    "image/webp",
];

pub(super) async fn show(
    State(app): Shared,
    Id(team): Id,
    OriginalUri(uri): OriginalUri,
    headers: HeaderMap,
) -> Result<Json<Value>> {
    // Anybody may read a card, and is told no more than a client would be.
    let (id, team) = app.team(&Caller::Client(String::new()), &team).await?;
    let text = |name| headers.get(name).and_then(|value: &header::HeaderValue| value.to_str().ok());
    let scheme = if text("x-forwarded-proto") == Some("https") { "https" } else { "http" };
    let path = uri.path().trim_end_matches("/.well-known/agent-card.json");
    let url = format!("{scheme}://{}{path}", text("host").unwrap_or_default());
    let about =
        team.description().map_or_else(|| format!("The team {}.", team.name()), str::to_owned);
    Ok(Json(json!({
        "name": team.name(),
        "description": about,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}],
        "capabilities": {"streaming": true, "pushNotifications": false},
        "defaultInputModes": INPUT_MODES,
        "defaultOutputModes": ["text/plain"],
        "skills": [{"id": id, "name": team.name(), "description": about, "tags": ["team"]}],
        "securitySchemes": {"bearer": {"httpAuthSecurityScheme": {"scheme": "Bearer"}}},
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
    })))
}
