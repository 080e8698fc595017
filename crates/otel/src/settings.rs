//! The standard `OTEL_*` variables.

use std::collections::BTreeMap;
use std::time::Duration;

use folkmoot_core::Env;
use folkmoot_core::text::excerpt;
use folkmoot_tls::address::Proxy;
use opentelemetry::KeyValue;
use percent_encoding::percent_decode_str;
use reqwest::Url;
use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use rustls::RootCertStore;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use crate::TelemetryError;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// It has no `Debug` form, since the address and the headers may hold keys.
#[derive(Clone)]
pub(crate) struct Settings {
    pub url: Url,
    pub proxy: Option<Proxy>,
    pub headers: HeaderMap,
    pub timeout: Duration,
    pub gzip: bool,
    /// The authorities to trust in place of the system's.
    pub roots: Option<RootCertStore>,
    pub resource: Vec<KeyValue>,
    pub captures_content: bool,
}

impl Settings {
    pub(crate) fn read(env: &Env) -> Result<Option<Self>, TelemetryError> {
        let plain = |name: &str| Variable::read(env, name.to_owned());
        let otlp = |end: &str| {
            plain(&format!("OTEL_EXPORTER_OTLP_TRACES_{end}"))
                .or_else(|| plain(&format!("OTEL_EXPORTER_OTLP_{end}")))
        };
        let exporter = plain("OTEL_TRACES_EXPORTER");
        let is_off = plain("OTEL_SDK_DISABLED").is_some_and(|disabled| disabled.is(&["true"]))
            || exporter.as_ref().is_some_and(|exporter| exporter.is(&["none"]));
        let Some(endpoint) = otlp("ENDPOINT").filter(|_| !is_off) else { return Ok(None) };

        let has_otlp =
            |list: &str| list.split(',').any(|one| one.trim().eq_ignore_ascii_case("otlp"));
        if let Some(exporter) = exporter.filter(|exporter| !has_otlp(exporter.value)) {
            return Err(exporter.unsupported("`otlp` or `none`"));
        }
        if let Some(protocol) = otlp("PROTOCOL").filter(|protocol| !protocol.is(&["http/protobuf"]))
        {
            return Err(protocol.unsupported(
                "`http/protobuf`, and the endpoint to the receiver's HTTP port (usually 4318)",
            ));
        }
        let gzip = match otlp("COMPRESSION") {
            Some(kind) if !kind.is(&["gzip", "none"]) => {
                return Err(kind.unsupported("`gzip` or `none`"));
            }
            kind => kind.is_some_and(|kind| kind.is(&["gzip"])),
        };
        let mut resource = BTreeMap::from([("service.name".to_owned(), "folkmoot".to_owned())]);
        if let Some(attributes) = plain("OTEL_RESOURCE_ATTRIBUTES") {
            resource.extend(attributes.pairs()?);
        }
        if let Some(service) = plain("OTEL_SERVICE_NAME") {
            resource.insert("service.name".to_owned(), service.value.to_owned());
        }
        let url = endpoint.url()?;
        Ok(Some(Self {
            proxy: Proxy::choose(None, env, &url).map_err(TelemetryError::Setup)?,
            url,
            headers: otlp("HEADERS").map(Variable::headers).transpose()?.unwrap_or_default(),
            timeout: otlp("TIMEOUT").map_or(Ok(DEFAULT_TIMEOUT), Variable::timeout)?,
            gzip,
            roots: otlp("CERTIFICATE").map(Variable::roots).transpose()?,
            resource: resource.into_iter().map(|(key, value)| KeyValue::new(key, value)).collect(),
            captures_content: plain("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
                .is_some_and(|mode| mode.is(&["true", "span_only", "span_and_event"])),
        }))
    }
}

struct Variable<'a> {
    name: String,
    value: &'a str,
}

impl<'a> Variable<'a> {
    fn read(env: &'a Env, name: String) -> Option<Self> {
        env.get(&name).map(|value| Self { name, value })
    }

    fn is(&self, values: &[&str]) -> bool {
        values.iter().any(|value| self.value.eq_ignore_ascii_case(value))
    }

    fn invalid(&self, problem: impl Into<String>) -> TelemetryError {
        TelemetryError::Variable { variable: self.name.clone(), problem: problem.into() }
    }

    fn unsupported(&self, instead: &str) -> TelemetryError {
        let value = excerpt(self.value, 60);
        self.invalid(format!("is `{value}`, which folkmoot does not support; set it to {instead}"))
    }

    fn url(&self) -> Result<Url, TelemetryError> {
        let url =
            Url::parse(self.value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or_else(|| {
            self.invalid("is not an http or https address; write one such as http://localhost:4318")
        })?;
        // The general variable is a base. People often give it the whole address all the same.
        if !self.name.contains("_TRACES_") {
            let base = url.path().trim_end_matches('/').trim_end_matches("/v1/traces");
            url.set_path(&format!("{base}/v1/traces"));
        }
        Ok(url)
    }

    fn pairs(&self) -> Result<Vec<(String, String)>, TelemetryError> {
        let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
        let items = self.value.split(',').filter(|item| !item.trim().is_empty());
        items
            .map(|item| match item.split_once('=') {
                Some((key, value)) if !key.trim().is_empty() => Ok((decoded(key), decoded(value))),
                _ => Err(self.invalid("is malformed; write it as name=value,name=value")),
            })
            .collect()
    }

    fn headers(self) -> Result<HeaderMap, TelemetryError> {
        let mut headers = HeaderMap::new();
        for (at, (name, value)) in self.pairs()?.into_iter().enumerate() {
            let invalid =
                || self.invalid(format!("has no valid HTTP header as item {}; correct it", at + 1));
            let name = HeaderName::try_from(name).map_err(|_| invalid())?;
            let mut value = HeaderValue::try_from(value).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.try_insert(name, value).map_err(|_| invalid())?;
        }
        Ok(headers)
    }

    fn timeout(self) -> Result<Duration, TelemetryError> {
        match self.value.parse::<u32>() {
            // Zero means no limit.
            Ok(0) => Ok(Duration::from_millis(u32::MAX.into())),
            Ok(millis) => Ok(Duration::from_millis(millis.into())),
            Err(_) => Err(self.unsupported("a number of milliseconds, such as 10000")),
        }
    }

    fn roots(self) -> Result<RootCertStore, TelemetryError> {
        let unusable = |cause: String| {
            self.invalid(format!(
                "names `{}`, which cannot be used ({cause}); name a PEM file of certificates",
                self.value
            ))
        };
        let pem = std::fs::read(self.value).map_err(|error| unusable(error.to_string()))?;
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).map_while(Result::ok));
        if roots.is_empty() {
            return Err(unusable("it has no certificate".to_owned()));
        }
        Ok(roots)
    }
}
