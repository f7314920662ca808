//! Signed calls in AWS's Query protocol, which EC2, Auto Scaling and STS all speak.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_config::BehaviorVersion;
use aws_credential_types::{
    Credentials,
    provider::{ProvideCredentials, SharedCredentialsProvider},
};
use aws_sigv4::{
    http_request::{SignableBody, SignableRequest, SigningSettings, sign},
    sign::v4,
};
use aws_smithy_http_client::tls;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, de::DeserializeOwned};
use tokio::sync::Mutex;

use crate::cloud::{
    Error, ErrorKind, Result,
    http::{self, Response, no_credentials},
    pace::Pace,
};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded; charset=utf-8");
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// Credentials are loaded again after this long, or sooner if they would expire within it.
const CREDENTIALS_MARGIN: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub struct Service {
    name: &'static str,
    version: &'static str,
    /// Ends the name of the variable that overrides this one service's endpoint.
    variable: &'static str,
}

pub const EC2: Service = Service { name: "ec2", version: "2016-11-15", variable: "EC2" };
pub const AUTO_SCALING: Service = Service { name: "autoscaling", version: "2011-01-01", variable: "AUTO_SCALING" };
pub const STS: Service = Service { name: "sts", version: "2011-06-15", variable: "STS" };

pub struct Aws {
    http: reqwest::Client,
    endpoint: Option<String>,
    pub(super) default_region: Option<String>,
    source: SharedCredentialsProvider,
    cached: Mutex<Option<(Credentials, SystemTime)>>,
    reads: Pace,
    writes: Pace,
}

/// Calls made with one set of credentials, so that they all speak of the same account.
pub struct Caller<'a> {
    aws: &'a Aws,
    region: &'a str,
    credentials: Credentials,
}

impl Aws {
    pub async fn from_env() -> Result<Arc<Self>> {
        let ring = tls::Provider::Rustls(tls::rustls_provider::CryptoMode::Ring);
        let https = aws_smithy_http_client::Builder::new().tls_provider(ring).build_https();
        let config = aws_config::defaults(BehaviorVersion::latest()).http_client(https).load().await;
        let source =
            config.credentials_provider().ok_or_else(|| Error::new(ErrorKind::Credentials, "no credentials"))?;
        Self::new(config.endpoint_url().map(Into::into), config.region().map(ToString::to_string), source)
    }

    pub fn new(
        endpoint: Option<String>,
        default_region: Option<String>,
        source: impl ProvideCredentials + 'static,
    ) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            http: http::client(|builder| builder)?,
            endpoint,
            default_region,
            source: SharedCredentialsProvider::new(source),
            cached: Mutex::default(),
            // The whole account shares 20 reads and 5 changes a second, so take only a part.
            reads: Pace::new(25, 300),
            writes: Pace::new(10, 60),
        }))
    }

    pub(super) async fn caller<'a>(&'a self, region: &'a str) -> Result<Caller<'a>> {
        let credentials = http::in_time(self.credentials()).await?;
        Ok(Caller { aws: self, region, credentials })
    }

    async fn credentials(&self) -> Result<Credentials> {
        let (mut cached, now) = (self.cached.lock().await, SystemTime::now());
        if let Some((credentials, _)) = cached.as_ref().filter(|(_, stale_at)| now < *stale_at) {
            return Ok(credentials.clone());
        }
        let credentials = self.source.provide_credentials().await.map_err(no_credentials)?;
        let latest = now + CREDENTIALS_MARGIN;
        let stale_at = credentials.expiry().map_or(latest, |expiry| latest.min(expiry - CREDENTIALS_MARGIN));
        *cached = Some((credentials.clone(), stale_at));
        Ok(credentials)
    }
}

impl Caller<'_> {
    /// `None` means that EC2 finds no such instance.
    pub async fn call<T: DeserializeOwned>(
        &self,
        service: Service,
        action: &str,
        parameters: &[(&str, &str)],
    ) -> Result<Option<T>> {
        let fields = [("Action", action), ("Version", service.version)].into_iter().chain(parameters.iter().copied());
        let fields: Vec<_> =
            fields.map(|(key, value)| format!("{key}={}", utf8_percent_encode(value, RESERVED))).collect();
        let request = self.signed(service, fields.join("&"))?;
        let reads = action.starts_with("Describe") || action.starts_with("Get");
        http::call(&[if reads { &self.aws.reads } else { &self.aws.writes }], request, read).await
    }

    fn signed(&self, service: Service, body: String) -> Result<reqwest::RequestBuilder> {
        let endpoint = std::env::var(format!("AWS_ENDPOINT_URL_{}", service.variable)).ok();
        let endpoint = endpoint.or_else(|| self.aws.endpoint.clone());
        let url = http::url(&endpoint.unwrap_or_else(|| public_endpoint(service, self.region)))?;
        let identity = self.credentials.clone().into();
        let parameters = v4::SigningParams::builder()
            .identity(&identity)
            .region(self.region)
            .name(service.name)
            .time(SystemTime::now())
            .settings(SigningSettings::default())
            .build()
            .map_err(no_credentials)?;
        let signable =
            SignableRequest::new("POST", url.as_str(), [FORM].into_iter(), SignableBody::Bytes(body.as_bytes()));
        let signature = signable.and_then(|signable| sign(signable, &parameters.into())).map_err(no_credentials)?;
        let request = self.aws.http.post(url).header(FORM.0, FORM.1).body(body);
        Ok(signature.output().headers().fold(request, |request, (name, value)| request.header(name, value)))
    }
}

fn public_endpoint(service: Service, region: &str) -> String {
    let suffix = match region.split('-').next() {
        Some("cn") => "amazonaws.com.cn",
        Some("eusc") => "amazonaws.eu",
        _ => "amazonaws.com",
    };
    format!("https://{}.{region}.{suffix}/", service.name)
}

/// EC2 wraps its error in `Errors`; the other services do not.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Failure {
    errors: Option<Box<Failure>>,
    error: Option<Box<Failure>>,
    code: String,
    message: String,
}

fn read<T: DeserializeOwned>(response: Response) -> Result<Option<T>> {
    if response.status.is_success() {
        return quick_xml::de::from_str(&response.body).map(Some).map_err(http::unreadable);
    }
    let mut failure: Failure = quick_xml::de::from_str(&response.body).unwrap_or_default();
    while let Some(inner) = failure.errors.take().or(failure.error.take()) {
        failure = *inner;
    }
    let kind = match failure.code.as_str() {
        "InvalidInstanceID.NotFound" => return Ok(None),
        "RequestLimitExceeded" | "Throttling" | "ThrottlingException" => ErrorKind::Throttled,
        "OperationNotPermitted" => ErrorKind::Protected,
        "AuthFailure" | "UnauthorizedOperation" | "ExpiredToken" | "RequestExpired" => ErrorKind::Credentials,
        "ScalingActivityInProgress" | "ResourceContention" => ErrorKind::Unavailable,
        _ => ErrorKind::of_status(response.status),
    };
    Err(response.error(kind, &failure.code, &failure.message))
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    use super::*;

    #[test]
    fn only_the_instances_own_not_found_is_not_an_error() {
        let ec2 = |code| format!("<Response><Errors><Error><Code>{code}</Code></Error></Errors></Response>");
        let other = |code| format!("<ErrorResponse><Error><Code>{code}</Code></Error></ErrorResponse>");
        for (status, body, expected) in [
            (400, ec2("InvalidInstanceID.NotFound"), Ok(false)),
            (400, ec2("InvalidInstanceID.Malformed"), Err(ErrorKind::Failed)),
            (503, ec2("RequestLimitExceeded"), Err(ErrorKind::Throttled)),
            (400, other("Throttling"), Err(ErrorKind::Throttled)),
            (400, ec2("OperationNotPermitted"), Err(ErrorKind::Protected)),
            (403, other("AccessDenied"), Err(ErrorKind::Credentials)),
            (404, "not found".into(), Err(ErrorKind::ScopeNotFound)),
            (502, String::new(), Err(ErrorKind::Unavailable)),
        ] {
            let found = read::<IgnoredAny>(http::response(status, &body)).map(|answer| answer.is_some());
            assert_eq!(found.map_err(|error| error.kind), expected, "{body}");
        }
    }

    #[test]
    fn each_partition_has_its_own_domain() {
        assert_eq!(public_endpoint(EC2, "eu-west-1"), "https://ec2.eu-west-1.amazonaws.com/");
        assert_eq!(public_endpoint(STS, "cn-north-1"), "https://sts.cn-north-1.amazonaws.com.cn/");
    }
}
