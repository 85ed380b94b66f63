//! Connects clients to the simulator, either inside the process or on a loopback port.

use std::io;
use std::net::Ipv4Addr;

use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};
use axum::response::{AppendHeaders, IntoResponse};
use tokio::net::TcpListener;

use super::Simulator;
use super::http::{Request, Response};

impl Simulator {
    /// Returns an HTTP client for the AWS SDK that calls the simulator directly, without a socket.
    pub fn http_client(&self) -> SharedHttpClient {
        let connector = SharedHttpConnector::new(self.clone());
        http_client_fn(move |_, _| connector.clone())
    }

    /// Listens on a loopback port. Port 0 picks a free port.
    ///
    /// The simulator does not verify signatures, so it must never listen on another interface.
    pub async fn bind(port: u16) -> io::Result<TcpListener> {
        TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await
    }

    /// Answers HTTP requests on `listener` until the future is dropped.
    pub async fn serve(self, listener: TcpListener) -> io::Result<()> {
        // S3 accepts far larger objects than axum does by default.
        let router =
            axum::Router::new().fallback(handle_http).layer(DefaultBodyLimit::max(64 << 20));
        axum::serve(listener, router.with_state(self)).await
    }
}

async fn handle_http(
    State(simulator): State<Simulator>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> impl IntoResponse {
    let header_as_text = |(name, value): (&HeaderName, &HeaderValue)| {
        Some((name.to_string(), value.to_str().ok()?.into()))
    };
    let request = Request {
        method: method.to_string(),
        path: uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
        headers: headers.iter().filter_map(header_as_text).collect(),
        body: body.into(),
    };
    match simulator.handle(&request) {
        None => StatusCode::BAD_GATEWAY.into_response(),
        Some(Response { status, headers, body }) => {
            let status = StatusCode::from_u16(status).unwrap_or_default();
            (status, AppendHeaders(headers), axum::body::Body::from(body)).into_response()
        }
    }
}

impl From<&HttpRequest> for Request {
    fn from(request: &HttpRequest) -> Self {
        let body = request.body().bytes().unwrap_or_default().into();
        // The URI is absolute: `scheme://host/path`.
        let path = request.uri().splitn(4, '/').nth(3).unwrap_or_default();
        Self {
            method: request.method().into(),
            path: format!("/{path}"),
            headers: request
                .headers()
                .iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            body,
        }
    }
}

/// Converts the simulator's response to the SDK's type. `None` becomes a connection reset.
pub fn into_sdk_response(response: Option<Response>) -> Result<HttpResponse, ConnectorError> {
    let Response { status, headers, body } =
        response.ok_or_else(|| ConnectorError::io("connection reset".into()))?;
    let status = status.try_into().expect("the simulator uses only valid status codes");
    let mut response = HttpResponse::new(status, body.into());
    for (name, value) in headers {
        response.headers_mut().insert(name, value);
    }
    Ok(response)
}

impl HttpConnector for Simulator {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::ready(into_sdk_response(self.handle(&Request::from(&request))))
    }
}

impl std::fmt::Debug for Simulator {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Simulator")
    }
}
