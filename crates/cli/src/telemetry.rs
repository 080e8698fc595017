//! Span export, where the build has it and the standard variables ask for it.

use folkmoot::app::AppError;

/// Runs `work`, telling it whether spans may hold prompt text.
#[cfg(feature = "otel")]
pub(crate) fn around<T>(work: impl FnOnce(bool) -> Result<T, AppError>) -> Result<T, AppError> {
    use folkmoot::otel::{Telemetry, TelemetryError};
    let refused = |error: TelemetryError| AppError::BadInput(error.to_string());
    let telemetry = Telemetry::from_env(&folkmoot::Env::from_process()).map_err(refused)?;
    let Some(telemetry) = telemetry else { return work(false) };
    telemetry.install().map_err(refused)?;
    let result = work(telemetry.captures_content());
    if let Err(error) = telemetry.shutdown() {
        crate::output::tell(&format!("warning: {}", crate::output::harmless(&error.to_string())));
    }
    result
}

#[cfg(not(feature = "otel"))]
pub(crate) fn around<T>(work: impl FnOnce(bool) -> Result<T, AppError>) -> Result<T, AppError> {
    work(false)
}
