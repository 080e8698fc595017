//! What an API token may reach of these routes.

use std::sync::Arc;

use axum::RequestExt;
use axum::extract::{Request, State};
use axum::middleware::Next;
use axum::response::Response;

use super::App;
use super::openapi::Access;
use crate::caller::Caller;
use crate::problem::{Id, Problem, Result};

pub(super) async fn check(
    State((app, access)): State<(Arc<App>, Access)>,
    caller: Caller,
    mut request: Request,
    next: Next,
) -> Result<Response> {
    match (caller.owner(), access) {
        (None, _) | (_, Access::Clients) => {}
        (_, Access::RunOwner) => {
            let Id(id) = request.extract_parts().await?;
            caller.own_trace(app.config(), &id).await?;
        }
        (_, Access::Operator) => {
            return Err(Problem::forbidden(
                "an API token only runs teams and reads its own runs; this route takes the dashboard's token",
            ));
        }
    }
    Ok(next.run(request).await)
}
