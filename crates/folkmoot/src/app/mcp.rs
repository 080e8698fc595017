//! Teams as the tools of an MCP server.

use std::sync::Arc;

use folkmoot_core::journal::StopRequest;
use folkmoot_core::{Event, Observer, Record, Status, async_trait};
use folkmoot_mcp::{Call, Finished, Offer, Progress, Teams};
use serde_json::json;

use super::{AppError, Attendance, Launcher, RunReport, Service, TeamFile};

impl Launcher {
    /// Serves each team as an MCP tool on stdin and stdout, until stdin closes. Every call is a run
    /// of its own, with its own budget and trace.
    ///
    /// # Errors
    /// When a team would not run; all are checked first.
    pub async fn serve_mcp(self, teams: Vec<TeamFile>) -> Result<(), AppError> {
        let mut offers = Vec::new();
        for team in &teams {
            team.refuse_draft()?;
            let preview = self.check(team.clone()).await?;
            let names: Vec<&str> = preview.seats.iter().map(|seat| seat.agent.as_str()).collect();
            let fallback = format!(
                "Put a request to a {} team of agents: {}.",
                team.table.pattern.0,
                names.join(", ")
            );
            offers
                .push(Offer::new(preview.name, team.description().map_or(fallback, str::to_owned)));
        }
        let service = Service::new(self, Service::DEFAULT_MAX_RUNS);
        let _on_drop = service.cancellation().drop_guard();
        let served =
            folkmoot_mcp::serve_stdio(ServedTeam { service: service.clone(), teams, offers }).await;
        service.stop(StopRequest::Cancel).await;
        Ok(served?)
    }
}

struct ServedTeam {
    service: Service,
    teams: Vec<TeamFile>,
    offers: Vec<Offer>,
}

impl ServedTeam {
    async fn report(&self, call: &Call) -> Result<Arc<RunReport>, AppError> {
        let team = self.teams.get(call.offer()).cloned();
        let team = team.ok_or_else(|| AppError::BadInput("there is no such team".to_owned()))?;
        let slot =
            self.service.reserve().map_err(|refusal| AppError::System(refusal.to_string()))?;
        let launcher = self.service.launcher().observer(Reporter(call.progress()));
        let start = |launcher: Launcher| launcher.start(team, call.request());
        let mut ticket = self.service.launch((slot, Attendance::Caller), launcher, start).await?;
        let _on_drop = ticket.stop_on_drop(StopRequest::Cancel);
        tokio::select! {
            _ = ticket.finished() => {}
            () = call.cancelled() => ticket.cancel(),
        }
        Ok(ticket.finished().await)
    }
}

#[async_trait]
impl Teams for ServedTeam {
    fn offers(&self) -> Vec<Offer> {
        self.offers.clone()
    }

    async fn run(&self, call: Call) -> Finished {
        let report =
            self.report(&call).await.unwrap_or_else(|error| Arc::new(RunReport::from(&error)));
        let text = match &report.error {
            Some(error) => {
                format!("{}\n\n[{}: {error}]", report.output, report.status).trim_start().to_owned()
            }
            None => report.output.clone(),
        };
        match report.status {
            Status::Completed => Finished::ok(text).structured(json!(report)),
            _ => Finished::error(text).structured(json!(report)),
        }
    }
}

struct Reporter(Progress);

impl Observer for Reporter {
    fn record(&self, record: &Record) {
        let agent = record.agent.as_deref().unwrap_or_default();
        match &record.event {
            Event::TurnStarted(_) => self.0.report(format!("{agent} started")),
            Event::ToolStarted(started) => {
                self.0.report(format!("{agent} calls {}", started.tool.name))
            }
            Event::TurnFinished(finished) => {
                self.0.report(format!("{agent} {}", finished.ending.status()))
            }
            _ => {}
        }
    }
}
