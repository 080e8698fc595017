//! `folkmoot serve`.

use folkmoot::app::{AppError, Config};
use folkmoot_dashboard::Dashboard;

use crate::args::ServeArgs;
use crate::output::{Out, tell};
use crate::signals;

const USUAL_PORT: u16 = 4477;

pub(super) async fn serve(
    config: Config,
    ServeArgs { port, bind, dir }: ServeArgs,
) -> Result<(), AppError> {
    let dashboard = dir.into_iter().fold(Dashboard::new(config), Dashboard::teams_dir);
    let server = match dashboard.clone().bind((bind, port.unwrap_or(USUAL_PORT)).into()).await {
        Err(_) if port.is_none() => dashboard.bind((bind, 0).into()).await?,
        bound => bound?,
    };
    // Before the address is out, since a script may stop the server as soon as it has read it.
    let stop = signals::interruption();
    if !bind.is_loopback() {
        tell(&format!(
            "warning: other machines can reach {}, and the token travels to it unencrypted",
            server.address()
        ));
    }
    tell("Open this address. Whoever has it can run teams as you. Ctrl-C stops the server.");
    Out::with(|out| out.line(&server.url()))?;
    server.serve(stop).await
}
