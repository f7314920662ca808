//! Failed calls, in words that name the remedy.

use kube::{Error, client::AuthError, core::Status};

use crate::text::quote;

pub const INSTALL_CRDS: &str = "drydock's CRDs are not installed. Run: drydock crds | kubectl apply --server-side -f -";

pub const UPDATE_CRDS: &str =
    "drydock's CRDs are older than this version. Run: drydock crds | kubectl apply --server-side -f -";

/// The server's answer, if there was one.
pub fn status(error: &Error) -> Option<&Status> {
    match error {
        Error::Api(status) => Some(status),
        _ => None,
    }
}

pub fn is_not_found(error: &Error) -> bool {
    status(error).is_some_and(|status| status.code == 404)
}

/// The object changed or went away first. Its watch will say how.
pub fn is_outdated(error: &Error) -> bool {
    status(error).is_some_and(|status| matches!(status.code, 404 | 409))
}

pub fn explain(error: &Error) -> String {
    match error {
        Error::Api(status) => match status.code {
            401 => "the API server does not accept these credentials. Log in again, or check --kubeconfig".into(),
            403 if status.message.contains(" cannot ") => {
                format!(
                    "{}. Grant that permission with a ClusterRole (docs/security.md lists all)",
                    quote(&status.message)
                )
            }
            _ => quote(&status.message),
        },
        // These two print the plugin's output, which can hold secrets.
        Error::Auth(AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_)) => {
            "the kubeconfig's credential plugin failed. Run `kubectl version` to see why".into()
        }
        Error::Auth(error) => format!("cannot get credentials: {}", quote(&error.to_string())),
        Error::Service(cause) if cause.is::<AuthError>() => {
            "cannot renew the credentials. Run `kubectl version` to see why".into()
        }
        Error::Service(_) | Error::HyperError(_) | Error::ReadEvents(_) => {
            let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
            let root = causes.last().map(ToString::to_string).unwrap_or_default();
            format!("cannot reach the API server ({}). Check the network, --kubeconfig and --context", quote(&root))
        }
        _ => quote(&error.to_string()),
    }
}

pub fn explained(error: Error) -> anyhow::Error {
    anyhow::Error::msg(explain(&error))
}

/// For a call on a whole collection, where "not found" means that the kind is unknown.
pub fn explain_collection(error: &Error) -> String {
    if is_not_found(error) { INSTALL_CRDS.into() } else { explain(error) }
}
