//! Routes that describe themselves: what each takes and gives is read from its handler's types.

use std::sync::Arc;

use axum::extract::State;
use axum::handler::Handler;
use axum::http::{HeaderMap, StatusCode};
use axum::response::Response;
use axum::routing::{MethodFilter, on};
use axum::{Json, Router, middleware};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Value, json};

use super::control::Accepted;
use super::{App, access};
use crate::caller::{Caller, IdempotencyKey};
use crate::problem::{Body, Id, Params, Result};

/// Who may use a route.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Access {
    /// The dashboard's token.
    Operator,
    /// An API token too. The handler shows it only what is its own.
    Clients,
    /// An API token too, if it started the run in the path.
    RunOwner,
}

pub(super) struct Routes {
    app: Arc<App>,
    router: Router<Arc<App>>,
    schemas: SchemaGenerator,
    paths: Value,
}

pub(super) struct Operation<'a> {
    json: Value,
    schemas: &'a mut SchemaGenerator,
}

impl Routes {
    pub(super) fn new(app: Arc<App>) -> Self {
        let settings = SchemaSettings::draft2020_12()
            .with(|it| it.definitions_path = "/components/schemas".into());
        Self { app, router: Router::new(), schemas: settings.into_generator(), paths: json!({}) }
    }

    /// `route` is a method and a path, such as `GET /runs`.
    pub(super) fn add<H, T, Arguments>(
        mut self,
        access: Access,
        route: &str,
        summary: &str,
        handler: H,
    ) -> Self
    where
        H: Handler<T, Arc<App>> + Described<Arguments>,
        T: 'static,
    {
        let (method, path) = route.split_once(' ').unwrap_or_default();
        let filter = match method {
            "POST" => MethodFilter::POST,
            "PATCH" => MethodFilter::PATCH,
            "DELETE" => MethodFilter::DELETE,
            _ => MethodFilter::GET,
        };
        let check = middleware::from_fn_with_state((Arc::clone(&self.app), access), access::check);
        self.router = self.router.route(&format!("/v1{path}"), on(filter, handler.layer(check)));

        let tokens =
            if access == Access::Operator { &["dashboard"][..] } else { &["dashboard", "api"] };
        let name = route
            .to_lowercase()
            .replace(['{', '}'], "")
            .replace(" /", "_")
            .replace(['/', '.'], "_");
        let refusal = json!({"type": "object", "properties": {"error": {"type": "string"}}});
        let json = json!({
            "operationId": name,
            "summary": summary,
            "security": Value::from_iter(tokens.iter().map(|token| json!({*token: []}))),
            "parameters": [],
            "responses": {"default": {"description": "A refusal.", "content": content(refusal)}},
        });
        let mut operation = Operation { json, schemas: &mut self.schemas };
        H::describe(&mut operation);
        self.paths[path][method.to_lowercase()] = operation.json;
        self
    }

    /// The routes, and their OpenAPI description.
    pub(super) fn finish(mut self) -> (Router<Arc<App>>, Value) {
        let bearer =
            |about: &str| json!({"type": "http", "scheme": "bearer", "description": about});
        let description = json!({
            "openapi": "3.1.0",
            "info": {"title": "folkmoot", "version": env!("CARGO_PKG_VERSION")},
            "servers": [{"url": "/api/v1"}],
            "paths": self.paths,
            "components": {
                "schemas": self.schemas.take_definitions(true),
                "securitySchemes": {
                    "dashboard": bearer("The token that `folkmoot serve` prints."),
                    "api": bearer("A token that `--api-token-env` names."),
                },
            },
        });
        (self.router, description)
    }
}

impl Operation<'_> {
    fn parameter(&mut self, place: &str, name: &str, is_required: bool, schema: &Value) {
        let parameter =
            json!({"name": name, "in": place, "required": is_required, "schema": schema});
        self.json["parameters"]
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.push(parameter.clone()));
    }

    fn reply<T: JsonSchema>(&mut self, status: &str) {
        let schema = self.schemas.subschema_for::<T>().to_value();
        self.json["responses"][status] =
            json!({"description": "It worked.", "content": content(schema)});
    }

    fn other_reply(&mut self) {
        self.json["responses"]["2XX"] = json!({"description": "It worked."});
    }
}

fn content(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

/// An argument or the result of a handler.
pub(super) trait Part {
    fn describe(_: &mut Operation<'_>) {}
}

impl<T> Part for State<T> {}
impl Part for Caller {}
impl Part for HeaderMap {}

impl Part for Id {
    fn describe(operation: &mut Operation<'_>) {
        operation.parameter("path", "id", true, &json!({"type": "string"}));
    }
}

impl Part for IdempotencyKey {
    fn describe(operation: &mut Operation<'_>) {
        operation.parameter("header", "Idempotency-Key", false, &json!({"type": "string"}));
    }
}

impl<T: JsonSchema> Part for Params<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = T::json_schema(operation.schemas).to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let is_required =
                schema["required"].as_array().is_some_and(|all| all.iter().any(|it| it == name));
            operation.parameter("query", name, is_required, field);
        }
    }
}

impl<T: JsonSchema> Part for Body<T> {
    fn describe(operation: &mut Operation<'_>) {
        let schema = operation.schemas.subschema_for::<T>().to_value();
        operation.json["requestBody"] = json!({"required": true, "content": content(schema)});
    }
}

impl<T: Part> Part for Result<T> {
    fn describe(operation: &mut Operation<'_>) {
        T::describe(operation);
    }
}

impl<T: JsonSchema> Part for Json<T> {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply::<T>("200");
    }
}

impl<T: JsonSchema> Part for (StatusCode, Json<T>) {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply::<T>("201");
    }
}

impl Part for Accepted {
    fn describe(operation: &mut Operation<'_>) {
        operation.reply::<Self>("202");
    }
}

impl Part for StatusCode {
    fn describe(operation: &mut Operation<'_>) {
        operation.other_reply();
    }
}

impl Part for Response {
    fn describe(operation: &mut Operation<'_>) {
        operation.other_reply();
    }
}

/// A handler whose arguments and result are all [`Part`]s.
pub(super) trait Described<Arguments> {
    fn describe(operation: &mut Operation<'_>);
}

macro_rules! described {
    ($($argument:ident),*) => {
        impl<H, F, $($argument: Part),*> Described<($($argument,)*)> for H
        where
            H: FnOnce($($argument),*) -> F,
            F: Future<Output: Part>,
        {
            fn describe(operation: &mut Operation<'_>) {
                $($argument::describe(operation);)*
                F::Output::describe(operation);
            }
        }
    };
}

described!(A);
described!(A, B);
described!(A, B, C);
described!(A, B, C, D);
