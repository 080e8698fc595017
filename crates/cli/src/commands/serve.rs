//! `folkmoot serve`.

use folkmoot::app::{AppError, Config};
use folkmoot::{Env, Secret};
use folkmoot_dashboard::Dashboard;

use crate::args::ServeArgs;
use crate::output::{self, Out, tell};
use crate::signals;

const USUAL_PORT: u16 = 4477;
const SHORTEST_SAFE_TOKEN: usize = 16;

pub(super) async fn serve(
    config: Config,
    ServeArgs { port, bind, dir, api_token_env, allow_host, max_runs, attribution }: ServeArgs,
) -> Result<(), AppError> {
    let dashboard =
        dir.into_iter().fold(Dashboard::new(config.keeping_local_models()), Dashboard::teams_dir);
    let dashboard = allow_host.into_iter().fold(dashboard, Dashboard::allow_host);
    let dashboard = max_runs.map(usize::from).into_iter().fold(dashboard, Dashboard::max_runs);
    let dashboard = attribution.budgets.into_iter().fold(dashboard, Dashboard::shared_budget);
    let mut dashboard =
        attribution.labels.into_iter().fold(dashboard, |it, (key, value)| it.label(key, value));
    for variable in &api_token_env {
        dashboard = dashboard.api_token(api_token(variable)?);
    }
    let server = match dashboard.clone().bind((bind, port.unwrap_or(USUAL_PORT)).into()).await {
        // Clients know one address, and must not find another server there.
        Err(_) if port.is_none() && api_token_env.is_empty() => {
            dashboard.bind((bind, 0).into()).await?
        }
        bound => bound?,
    };
    // Before the address is out, since a script may stop the server as soon as it has read it.
    let stop = signals::stop_request();
    if !bind.is_loopback() {
        tell(&format!(
            "warning: other machines can reach {}, and the token travels to it unencrypted",
            server.address()
        ));
    }
    if !api_token_env.is_empty() {
        let address = server.address();
        tell(&format!(
            "OpenAI clients take the base URL http://{address}/v1, and A2A clients http://{address}/a2a/TEAM."
        ));
    }
    tell("Open this address. Whoever has it can run teams as you. Ctrl-C stops the server.");
    Out::with(|out| out.line(&server.url()))?;
    server.serve_until(stop).await
}

fn api_token(variable: &str) -> Result<Secret, AppError> {
    // What was typed is not repeated, since it may be the token itself.
    let token = Env::from_process().get(variable).map(Secret::new).ok_or_else(|| {
        AppError::BadInput(
            "the variable that --api-token-env names is not set; set it to a token, such as `openssl rand -hex 32` makes".into(),
        )
    })?;
    if token.expose().len() < SHORTEST_SAFE_TOKEN {
        output::warning(
            "this API token is short enough to guess; `openssl rand -hex 32` makes a better one",
        );
    }
    Ok(token)
}
