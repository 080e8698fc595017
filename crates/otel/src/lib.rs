//! Sends the spans of folkmoot runs to an OpenTelemetry receiver, as OTLP over HTTP.
//!
//! The runtime makes [`tracing`] spans by the conventions for generative AI. A program that has
//! OpenTelemetry set up already gets them without this crate.
//!
//! ```no_run
//! use folkmoot_core::Env;
//! use folkmoot_otel::Telemetry;
//! use folkmoot_runtime::Runtime;
//!
//! let telemetry = Telemetry::from_env(&Env::from_process())?;
//! if let Some(telemetry) = &telemetry {
//!     telemetry.install()?;
//! }
//! let with_content = telemetry.as_ref().is_some_and(Telemetry::captures_content);
//! let runtime = Runtime::builder().content_in_spans(with_content);
//!
//! // Open pools, use them and close them. Then:
//! if let Some(Err(loss)) = telemetry.map(Telemetry::shutdown) {
//!     eprintln!("warning: {loss}");
//! }
//! # Ok::<(), folkmoot_otel::TelemetryError>(())
//! ```

#![deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod client;
mod exporter;
mod settings;

use std::fmt;
use std::time::Duration;

use folkmoot_core::Env;
use opentelemetry::InstrumentationScope;
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::{Level, Metadata, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::registry::LookupSpan;

use crate::exporter::{Exporter, Loss};
use crate::settings::Settings;

/// Why spans cannot be sent, or were not.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum TelemetryError {
    /// A variable has a value that cannot be used.
    #[error("{variable} {problem}")]
    #[non_exhaustive]
    Variable {
        /// Its name.
        variable: String,
        /// What is wrong with it, and what to do.
        problem: String,
    },
    /// The exporter could not be made.
    #[error("the OpenTelemetry exporter could not be set up: {0}")]
    Setup(String),
    /// The program has a global subscriber already.
    #[error("a global tracing subscriber is already set; add `Telemetry::layer` to that one")]
    AlreadyInstalled,
    /// Some spans may not have arrived.
    #[error("spans did not reach {receiver} ({cause}); check the receiver and the OTEL variables")]
    #[non_exhaustive]
    Undelivered {
        /// The receiver's scheme, host and port.
        receiver: String,
        /// What went wrong first.
        cause: String,
    },
}

/// An exporter of spans. It sends them in batches from a thread of its own, so a receiver that is
/// slow or gone neither fails nor holds up a run.
pub struct Telemetry {
    provider: SdkTracerProvider,
    receiver: String,
    captures_content: bool,
    loss: Loss,
}

impl Telemetry {
    /// How long [`shutdown`](Self::shutdown) waits for the receiver.
    pub const SHUTDOWN_WAIT: Duration = Duration::from_secs(3);

    /// The exporter that the standard `OTEL_*` variables in `env` describe. The OpenTelemetry SDK
    /// still looks to the process for sampling, batching and further headers.
    ///
    /// It is `None` unless `OTEL_EXPORTER_OTLP_ENDPOINT` or `OTEL_EXPORTER_OTLP_TRACES_ENDPOINT`
    /// is set, and also when `OTEL_SDK_DISABLED` is `true` or `OTEL_TRACES_EXPORTER` is `none`.
    /// Nothing is sent yet.
    ///
    /// # Errors
    /// When a variable is malformed, or asks for a protocol other than `http/protobuf`.
    pub fn from_env(env: &Env) -> Result<Option<Self>, TelemetryError> {
        let Some(settings) = Settings::read(env)? else { return Ok(None) };
        let loss = Loss::default();
        let resource = Resource::builder_empty()
            .with_detector(Box::new(TelemetryResourceDetector))
            .with_attributes(settings.resource.clone())
            .build();
        let provider = SdkTracerProvider::builder()
            .with_resource(resource)
            .with_batch_exporter(Exporter::new(&settings, loss.clone())?)
            .build();
        let receiver = settings.url.origin().ascii_serialization();
        Ok(Some(Self { provider, receiver, captures_content: settings.captures_content, loss }))
    }

    /// A layer for a subscriber of your own. It exports folkmoot's spans only, and no log events,
    /// since those may quote a prompt.
    pub fn layer<S>(&self) -> impl Layer<S> + Send + Sync + use<S>
    where
        S: Subscriber + for<'span> LookupSpan<'span> + Send + Sync,
    {
        let scope =
            InstrumentationScope::builder("folkmoot").with_version(env!("CARGO_PKG_VERSION"));
        tracing_opentelemetry::layer()
            .with_tracer(self.provider.tracer_with_scope(scope.build()))
            .with_location(false)
            .with_threads(false)
            .with_target(false)
            .with_tracked_inactivity(false)
            .with_filter(filter_fn(is_exported).with_max_level_hint(Level::INFO))
    }

    /// Sets the global subscriber to one that has [the layer](Self::layer) and nothing else.
    ///
    /// # Errors
    /// When there is one already.
    pub fn install(&self) -> Result<(), TelemetryError> {
        tracing::subscriber::set_global_default(tracing_subscriber::registry().with(self.layer()))
            .map_err(|_| TelemetryError::AlreadyInstalled)
    }

    /// Whether `OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT` asks for prompts, replies and
    /// tool data in spans. Pass it to the runtime's `content_in_spans`.
    pub fn captures_content(&self) -> bool {
        self.captures_content
    }

    /// Sends the spans that have ended, and stops. Call it once pools are closed and their
    /// sessions dropped. It blocks for [`SHUTDOWN_WAIT`](Self::SHUTDOWN_WAIT) at most.
    ///
    /// # Errors
    /// When a batch was not delivered, which is worth a warning.
    pub fn shutdown(self) -> Result<(), TelemetryError> {
        self.shutdown_within(Self::SHUTDOWN_WAIT)
    }

    /// As [`shutdown`](Self::shutdown), with another bound.
    ///
    /// # Errors
    /// As for [`shutdown`](Self::shutdown).
    pub fn shutdown_within(self, wait: Duration) -> Result<(), TelemetryError> {
        let gave_up = self.provider.shutdown_with_timeout(wait).is_err();
        let silence = || gave_up.then(|| format!("no answer within {wait:?}"));
        match self.loss.get().cloned().or_else(silence) {
            Some(cause) => Err(TelemetryError::Undelivered { receiver: self.receiver, cause }),
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Telemetry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Telemetry").field("receiver", &self.receiver).finish_non_exhaustive()
    }
}

fn is_exported(metadata: &Metadata<'_>) -> bool {
    let rest = metadata.target().strip_prefix("folkmoot");
    let is_ours = rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', ':']));
    is_ours && metadata.is_span() && *metadata.level() <= Level::INFO
}
