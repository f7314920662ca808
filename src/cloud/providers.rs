//! The providers that the operator was told it may contact.

use std::{fmt, sync::Arc};

use tokio::sync::OnceCell;

use super::{Error, ErrorKind, Instance, ProviderId, Result, aws::Aws, azure::Azure, gce::Gce, redfish};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Provider {
    Aws,
    Gce,
    Azure,
    Redfish,
}

impl Provider {
    /// Whether it can destroy an instance, and not only switch it off.
    pub fn terminates(self) -> bool {
        self != Self::Redfish
    }

    /// Whether a deleted instance vanishes at once, leaving its name to the next. EC2 goes on listing one for a while,
    /// and a BMC never loses its server.
    pub fn forgets_at_once(self) -> bool {
        matches!(self, Self::Gce | Self::Azure)
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Aws => "aws",
            Self::Gce => "gce",
            Self::Azure => "azure",
            Self::Redfish => "redfish",
        })
    }
}

/// Each provider is set up when first needed, so one with broken credentials stops neither the operator nor the others.
#[derive(Default)]
pub struct Providers {
    enabled: Vec<Provider>,
    aws: OnceCell<Arc<Aws>>,
    gce: OnceCell<Arc<Gce>>,
    azure: OnceCell<Arc<Azure>>,
}

impl Providers {
    pub fn new(enabled: &[Provider]) -> Self {
        Self { enabled: enabled.to_vec(), ..Self::default() }
    }

    pub fn require(&self, provider: Provider) -> Result<()> {
        if self.enabled.contains(&provider) {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Disabled, format_args!("the provider {provider} is not enabled")))
    }

    pub async fn instance(&self, id: ProviderId) -> Result<Arc<dyn Instance>> {
        self.require(id.provider())?;
        match id {
            ProviderId::Aws(id) => self.aws.get_or_try_init(Aws::from_env).await?.instance(id),
            ProviderId::Gce(id) => Ok(self.gce.get_or_try_init(async || Gce::from_env()).await?.instance(id)),
            ProviderId::Azure(id) => Ok(self.azure.get_or_try_init(async || Azure::from_env()).await?.instance(id)),
        }
    }

    pub fn server(&self, bmc: redfish::Bmc) -> Result<Arc<dyn Instance>> {
        self.require(Provider::Redfish)?;
        bmc.server()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_named_providers_are_enabled() {
        let providers = Providers::new(&[Provider::Gce]);
        assert_eq!(providers.require(Provider::Gce), Ok(()));
        assert_eq!(providers.server(redfish::Bmc::default()).err().map(|error| error.kind), Some(ErrorKind::Disabled));
    }
}
