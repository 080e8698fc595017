//! Where `tracing` goes: warnings to stderr, and spans to a collector if the variables name one.

use std::fmt::{self, Write};

use folkmoot::app::AppError;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::output::warning;

/// Runs `work`, telling it whether spans may hold prompt text.
pub(crate) fn around<T>(work: impl FnOnce(bool) -> Result<T, AppError>) -> Result<T, AppError> {
    let ours = Targets::new().with_target("folkmoot", Level::WARN);
    let subscriber = tracing_subscriber::registry().with(Warnings.with_filter(ours));

    #[cfg(feature = "otel")]
    if let Some(telemetry) = folkmoot::otel::Telemetry::from_env(&folkmoot::Env::from_process())
        .map_err(|error| AppError::BadInput(error.to_string()))?
    {
        install(subscriber.with(telemetry.layer()))?;
        let result = work(telemetry.captures_content());
        telemetry.shutdown().unwrap_or_else(|error| warning(&error.to_string()));
        return result;
    }
    install(subscriber)?;
    work(false)
}

fn install(subscriber: impl Subscriber + Send + Sync) -> Result<(), AppError> {
    tracing::subscriber::set_global_default(subscriber)
        .map_err(|error| AppError::System(error.to_string()))
}

struct Warnings;

impl<S: Subscriber> Layer<S> for Warnings {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut text = String::new();
        event.record(&mut |field: &Field, value: &dyn fmt::Debug| match field.name() {
            "message" => text.insert_str(0, &format!("{value:?}")),
            name => write!(text, "; {name}: {value:?}").unwrap_or_default(),
        });
        warning(&text);
    }
}
