//! A coding CLI whose requests pass through the meter.

use std::sync::Arc;

use folkmoot_coding_cli::CodingCli;
use folkmoot_core::model::{ModelInfo, Sink};
use folkmoot_core::{Model, ModelError, Provider, Reply, Request, Secret, async_trait};

use crate::Meter;
use crate::environment::without_proxy;

/// A [`CodingCli`] that is capped request by request, and never sees its real key.
/// [`Meter::coding_cli`] makes one.
#[derive(Debug, Clone)]
pub struct MeteredCli {
    cli: CodingCli,
    meter: Meter,
    info: ModelInfo,
}

impl Meter {
    /// `cli`, with its requests sent to this meter's provider `anthropic`, `openai` or `gemini`. A
    /// [price](CodingCli::price) of its own holds for all its requests.
    ///
    /// A program that signs in with a login is left as it is, since a subscription's token is for
    /// that program alone.
    pub fn coding_cli(&self, cli: CodingCli) -> MeteredCli {
        let mut info = cli.info().clone();
        info.is_metered_program = cli.key_variable().is_some();
        MeteredCli { meter: Self { price: info.price, ..self.clone() }, cli, info }
    }
}

#[async_trait]
impl Model for MeteredCli {
    fn info(&self) -> &ModelInfo {
        &self.info
    }

    async fn generate(&self, request: &Request<'_>, sink: Sink<'_>) -> Result<Reply, ModelError> {
        if !self.info.is_metered_program {
            return self.cli.generate(request, sink).await;
        }
        let endpoint = self.meter.open(None)?;
        let visit = endpoint.visit(books_of(request)?);
        let (url, key) = (endpoint.url(self.cli.provider_name()), endpoint.state.key.clone());
        let cli = without_proxy(self.cli.environment())
            .into_iter()
            .fold(self.cli.clone(), |cli, (name, value)| cli.var(name, value));
        // Its own price would stop it at another amount than ours.
        let request = request.max_cost(request.max_cost.filter(|_| self.info.price.is_none()));
        let reply = cli.through_meter(url, key).generate(&request, sink).await;
        visit.end().await;
        reply
    }
}

impl Provider for MeteredCli {
    fn model(&self, name: &str) -> Result<Arc<dyn Model>, ModelError> {
        Ok(Arc::new(self.meter.coding_cli(self.cli.named(name)?)))
    }

    fn secrets(&self) -> Vec<Secret> {
        [self.cli.secrets(), self.meter.secrets()].concat()
    }
}

pub(crate) fn books_of(
    request: &Request<'_>,
) -> Result<Arc<dyn folkmoot_core::outside::Books>, ModelError> {
    request.books.cloned().ok_or_else(|| {
        ModelError::setup("a metered program needs a budget; run it as an agent of a pool")
    })
}
