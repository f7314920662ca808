//! Connections that are pinged, and are all left behind when one call misses its deadline.

use std::{sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::{Body as HttpBody, Bytes, Incoming};
use hyper_util::{
    client::legacy::{self, connect::Connect},
    rt::{TokioExecutor, TokioTimer},
};
use kube::client::Body;
use parking_lot::Mutex;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tower::BoxError;

use super::{WATCH_DEADLINE, copy};
use crate::metrics::METRICS;

/// A silent connection is dropped after the sum of these two.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(3);
/// Admission webhooks may take 30 s.
const CALL_DEADLINE: Duration = Duration::from_secs(35);
/// The server's own limit.
const LIST_DEADLINE: Duration = Duration::from_secs(60);
/// The API server allows a connection 100 streams. The rest are kept for the watches and the Lease.
pub const CALLS_AT_ONCE: usize = 80;

pub struct Pool<C> {
    connector: C,
    current: Mutex<Arc<Connections<C>>>,
    calls: Semaphore,
}

struct Connections<C> {
    client: legacy::Client<C, Body>,
    abandoned: CancellationToken,
}

/// One request on its way.
struct Call<C> {
    pool: Arc<Pool<C>>,
    over: Arc<Connections<C>>,
    deadline: Instant,
    is_watch: bool,
}

impl<C: Connect + Clone + Send + Sync + 'static> Pool<C> {
    pub fn new(connector: C) -> Self {
        Self { current: Mutex::new(Self::unconnected(&connector)), connector, calls: Semaphore::new(CALLS_AT_ONCE) }
    }

    fn unconnected(connector: &C) -> Arc<Connections<C>> {
        let client = legacy::Client::builder(TokioExecutor::new())
            .timer(TokioTimer::new())
            .pool_timer(TokioTimer::new())
            .http2_keep_alive_interval(PING_INTERVAL)
            .http2_keep_alive_timeout(PING_TIMEOUT)
            .http2_keep_alive_while_idle(true)
            .build(connector.clone());
        Arc::new(Connections { client, abandoned: CancellationToken::new() })
    }

    pub async fn send(
        self: Arc<Self>,
        mut request: Request<Body>,
    ) -> Result<Response<impl HttpBody<Data = Bytes, Error = BoxError>>, BoxError> {
        let agent = HeaderValue::from_static(concat!("drydock/", env!("CARGO_PKG_VERSION")));
        request.headers_mut().insert(http::header::USER_AGENT, agent);
        let (is_watch, path) = (verb(&request) == "watch", request.uri().path());
        let is_exempt = is_watch || path.contains("/coordination.k8s.io/");
        let _stream = if is_exempt { None } else { Some(self.calls.acquire().await?) };
        // A read that met a dead connection gets one more try. A write may have been carried out, so its caller decides.
        let again = copy(&request).filter(|_| request.method() == Method::GET && !is_watch);
        let (call, response) = match (self.ask(request).await, again) {
            (Err(_), Some(again)) => self.ask(again).await?,
            (answer, _) => answer?,
        };
        let status = response.status();
        // Not found, a conflict and a budget's refusal are answers, not failures.
        if status.is_server_error() || matches!(status, StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            METRICS.api_errors.get(status.as_str()).inc();
        }
        Ok(response.map(|body| {
            StreamBody::new(stream::try_unfold((BodyStream::new(body), call), async |(mut body, call)| {
                // An answer that has begun to arrive is left to finish, but a watch would never.
                let frame = call.wait(body.next(), call.is_watch).await?;
                Ok(frame.transpose().map_err(broken)?.map(|frame| (frame, (body, call))))
            }))
        }))
    }

    async fn ask(self: &Arc<Self>, request: Request<Body>) -> Result<(Call<C>, Response<Incoming>), BoxError> {
        let allowed = match verb(&request) {
            "watch" => WATCH_DEADLINE,
            "list" => LIST_DEADLINE,
            _ => CALL_DEADLINE,
        };
        let (over, is_watch) = (self.current.lock().clone(), verb(&request) == "watch");
        let call = Call { pool: self.clone(), over, deadline: Instant::now() + allowed, is_watch };
        let response = call.wait(call.over.client.request(request), true).await?.map_err(broken)?;
        Ok((call, response))
    }
}

impl<C: Connect + Clone + Send + Sync + 'static> Call<C> {
    /// With `gives_up`, another call's missed deadline ends this one too.
    async fn wait<T>(&self, work: impl Future<Output = T>, gives_up: bool) -> Result<T, BoxError> {
        tokio::select! {
            biased;
            done = work => return Ok(done),
            () = self.over.abandoned.cancelled(), if gives_up => {}
            () = sleep_until(self.deadline) => {
                METRICS.api_errors.get("timeout").inc();
                let mut current = self.pool.current.lock();
                if Arc::ptr_eq(&current, &self.over) {
                    *current = Pool::unconnected(&self.pool.connector);
                }
                self.over.abandoned.cancel();
            }
        }
        Err("no answer in time".into())
    }
}

/// What kube says that the request is for.
fn verb(request: &Request<Body>) -> &'static str {
    request.extensions().get::<&str>().copied().unwrap_or_default()
}

fn broken(cause: impl Into<BoxError>) -> BoxError {
    METRICS.api_errors.get("connection").inc();
    cause.into()
}
