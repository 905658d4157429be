//! Declaring routes. One declaration gives both the handler and its part of the OpenAPI document.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Query, RawPathParams, Request};
use axum::http::{Method, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use godwit_events::api::Operation;
use godwit_events::limits::MAX_REQUEST_BYTES;
use godwit_events::{InvalidName, TenantName, codec};
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::call::Call;
use super::fields::{self, Field};
use super::problem::{Code, Problem};
use super::{Gateway, body, openapi};

/// The parameter that every route takes.
pub(super) const TENANT: &str = "tenant";

pub(super) type Outcome = Result<Response, Problem>;
type Handler = dyn Fn(Call, Map<String, Value>, Body) -> BoxFuture<'static, Outcome> + Send + Sync;

pub(super) struct Api {
    pub(super) generator: SchemaGenerator,
    pub(super) endpoints: Vec<Endpoint>,
}

pub(super) struct Endpoint {
    pub(super) method: Method,
    pub(super) path: &'static str,
    pub(super) name: &'static str,
    pub(super) summary: &'static str,
    pub(super) fields: Vec<Field>,
    /// Those that the path does not name come from a JSON body, and not from the query.
    pub(super) fields_in_body: bool,
    /// Each with what it means.
    pub(super) headers: Vec<(&'static str, &'static str)>,
    /// The schema of each media type of any other body.
    pub(super) takes: Vec<(&'static str, Value)>,
    pub(super) gives: Vec<(&'static str, Value)>,
    pub(super) may_create: bool,
    handler: Box<Handler>,
}

impl Api {
    pub(super) fn new() -> Self {
        Self { generator: openapi::generator(), endpoints: Vec::new() }
    }

    pub(super) fn schema<T: JsonSchema>(&mut self) -> Value {
        self.generator.subschema_for::<T>().to_value()
    }

    /// A route that is one operation of the bus, with the same fields and the same answer.
    pub(super) fn plain<O>(&mut self, method: Method, path: &'static str, summary: &'static str)
    where
        O: Operation<Response: JsonSchema> + JsonSchema + Send + Sync + 'static,
    {
        let has_body = ![Method::GET, Method::DELETE].contains(&method);
        let pass_on = |call: Call, request: O, _| async move {
            Ok(Json(call.ask(&request).await?).into_response())
        };
        let answer = self.schema::<O::Response>();
        self.custom(method, path, O::NAME, summary, pass_on).json(answer).fields_in_body = has_body;
    }

    /// A route whose handler is given the path and the query as a `T`, and reads any body itself.
    pub(super) fn custom<T, F>(
        &mut self,
        method: Method,
        path: &'static str,
        name: &'static str,
        summary: &'static str,
        handle: impl Fn(Call, T, Body) -> F + Send + Sync + 'static,
    ) -> &mut Endpoint
    where
        T: DeserializeOwned + JsonSchema,
        F: Future<Output = Outcome> + Send + 'static,
    {
        let handler = move |call, given, body| -> BoxFuture<'static, Outcome> {
            let handling = fields::typed(&given).map(|request| handle(call, request, body));
            Box::pin(async { handling?.await })
        };
        self.endpoints.push_mut(Endpoint {
            method,
            path,
            name,
            summary,
            fields: fields::of::<T>(&mut self.generator),
            fields_in_body: false,
            headers: Vec::new(),
            takes: Vec::new(),
            gives: Vec::new(),
            may_create: false,
            handler: Box::new(handler),
        })
    }

    pub(super) fn into_router(mut self, gateway: &Arc<Gateway>) -> Router {
        let document = Bytes::from(codec::to_json(&openapi::document(&mut self)));
        let document = ([(header::CONTENT_TYPE, "application/json")], document);
        let mut router = Router::new().route(openapi::PATH, get(document));
        for endpoint in self.endpoints {
            let method = MethodFilter::try_from(endpoint.method.clone()).expect("a usual method");
            let (path, endpoint, gateway) = (endpoint.path, Arc::new(endpoint), gateway.clone());
            let handle = move |request| async move { endpoint.handle(gateway, request).await };
            router = router.route(path, on(method, handle));
        }
        router
    }
}

impl Endpoint {
    pub(super) fn header(&mut self, name: &'static str, meaning: &'static str) -> &mut Self {
        self.headers.push((name, meaning));
        self
    }

    pub(super) fn takes(&mut self, media_type: &'static str, schema: Value) -> &mut Self {
        self.takes.push((media_type, schema));
        self
    }

    pub(super) fn gives(&mut self, media_type: &'static str, schema: Value) -> &mut Self {
        self.gives.push((media_type, schema));
        self
    }

    pub(super) fn json(&mut self, schema: Value) -> &mut Self {
        self.gives("application/json", schema)
    }

    /// It answers 201 when it has made something.
    pub(super) fn creates(&mut self) -> &mut Self {
        self.may_create = true;
        self
    }

    pub(super) fn is_in_path(&self, field: &Field) -> bool {
        self.path.contains(&format!("{{{}}}", field.name))
    }

    pub(super) fn query_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| !self.fields_in_body && !self.is_in_path(field))
    }

    async fn handle(&self, gateway: Arc<Gateway>, request: Request) -> Outcome {
        let (mut head, mut body) = request.into_parts();
        let path = RawPathParams::from_request_parts(&mut head, &()).await;
        let query = Query::<Vec<(String, String)>>::try_from_uri(&head.uri);
        let Query(query) =
            query.map_err(|_| Problem::new(Code::Invalid, "the query is garbled"))?;
        let call = Call::admit(gateway, head.headers, acting_as(&query)).await?;

        let mut given = Map::new();
        if self.fields_in_body {
            let json = body::whole(std::mem::take(&mut body), MAX_REQUEST_BYTES).await?;
            given = fields::in_body(&json)?;
        }
        let path = path.map_err(|_| Problem::new(Code::Invalid, "the path is not UTF-8 text"))?;
        for (name, text) in &path {
            let field = self.fields.iter().find(|field| field.name == name);
            field.expect("a path names fields of its request").read(text, &mut given)?;
        }
        for (name, text) in &query {
            match self.query_fields().find(|field| field.name == *name) {
                Some(field) => field.read(text, &mut given)?,
                None if name == TENANT => {}
                None => return Err(self.unknown(name)),
            }
        }
        (self.handler)(call, given, body).await
    }

    fn unknown(&self, parameter: &str) -> Problem {
        let known: Vec<_> =
            self.query_fields().map(|it| it.name.as_str()).chain([TENANT]).collect();
        let rest = if self.fields_in_body { ", and the rest in a JSON body" } else { "" };
        let advice = format!("is not a parameter; this route takes {}{rest}", known.join(", "));
        Problem::invalid(parameter, advice)
    }
}

fn acting_as(query: &[(String, String)]) -> Result<Option<TenantName>, Problem> {
    let mut named = query.iter().filter(|(name, _)| name == TENANT).map(|(_, text)| text.parse());
    let (first, repeat) = (named.next().transpose(), named.next());
    match repeat {
        Some(_) => Err(Problem::invalid(TENANT, "is given twice; remove one")),
        None => first.map_err(|error: InvalidName| Problem::invalid(TENANT, error.to_string())),
    }
}
