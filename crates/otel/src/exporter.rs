//! The OTLP exporter, with what `tracing` cannot express and a memory of what was lost.

use std::sync::{Arc, OnceLock};

use opentelemetry::{Array, KeyValue, Value};
use opentelemetry_otlp::{Compression, Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::trace::{SpanData, SpanExporter};

use crate::TelemetryError;
use crate::client::{Client, Failure};
use crate::settings::Settings;

/// Why the first batch that was given up on did not arrive.
pub(crate) type Loss = Arc<OnceLock<String>>;

#[derive(Debug)]
pub(crate) struct Exporter {
    otlp: opentelemetry_otlp::SpanExporter,
    failure: Failure,
    loss: Loss,
}

impl Exporter {
    pub(crate) fn new(settings: &Settings, loss: Loss) -> Result<Self, TelemetryError> {
        let failure = Failure::default();
        let builder = opentelemetry_otlp::SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            // The SDK logs this address. The client has the whole one, which may hold a key.
            .with_endpoint(settings.url.origin().ascii_serialization())
            .with_timeout(settings.timeout)
            .with_http_client(Client::new(settings.clone(), failure.clone()));
        let builder =
            if settings.gzip { builder.with_compression(Compression::Gzip) } else { builder };
        let otlp = builder.build().map_err(|error| TelemetryError::Setup(error.to_string()))?;
        Ok(Self { otlp, failure, loss })
    }
}

impl SpanExporter for Exporter {
    async fn export(&self, mut batch: Vec<SpanData>) -> OTelSdkResult {
        batch.iter_mut().flat_map(|span| &mut span.attributes).for_each(list_finish_reason);
        self.otlp.export(batch).await.inspect_err(|error| {
            let failure = self.failure.lock().take();
            self.loss.get_or_init(|| match (failure, error) {
                (Some(cause), _) => cause,
                (None, OTelSdkError::InternalFailure(cause)) => cause.clone(),
                (None, other) => other.to_string(),
            });
        })
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.otlp.set_resource(resource);
    }
}

/// The conventions want a list here, and a `tracing` field cannot be one.
fn list_finish_reason(attribute: &mut KeyValue) {
    if let ("folkmoot.finish", Value::String(reason)) = (attribute.key.as_str(), &attribute.value) {
        let reasons = Value::Array(Array::String(vec![reason.clone()]));
        *attribute = KeyValue::new("gen_ai.response.finish_reasons", reasons);
    }
}
