//! The `local` provider from outside: on a toy model, on a loopback hub, and on SmolLM2-135M.

#![allow(clippy::unwrap_used, reason = "a test's helpers fail by panicking too")]

mod batch;
mod download;
mod files;
mod hub;
mod real;
mod toy;

use std::path::Path;
use std::sync::Arc;

use folkmoot_core::{Env, Message, Model, ModelError, Provider, Reply, Request};
use folkmoot_local::LocalProvider;

fn model_at(path: &Path) -> Arc<dyn Model> {
    LocalProvider::new(&Env::empty()).model(path.to_str().unwrap()).unwrap()
}

async fn generate(model: &dyn Model, request: Request<'_>) -> Result<Reply, ModelError> {
    model.generate(&request, &mut |_| {}).await
}

/// A few tokens in answer to a greeting.
async fn greet(model: &dyn Model) -> Result<Reply, ModelError> {
    generate(model, Request::new(&[Message::user("Hi")]).max_output_tokens(8)).await
}

#[track_caller]
fn assert_says(error: &ModelError, phrases: &[&str]) {
    assert!(error.is_unbilled(), "{error}");
    for phrase in phrases {
        assert!(error.message().contains(phrase), "no {phrase:?} in: {error}");
    }
}
