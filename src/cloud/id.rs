//! A Node's `spec.providerID`, parsed. Every part goes into a URL, so each is checked to be one plain segment.

use std::{fmt, str::FromStr};

use super::{Error, ErrorKind, Provider, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ProviderId {
    Aws(AwsId),
    Gce(GceId),
    Azure(AzureId),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AwsId {
    /// Unknown when the id names no zone.
    pub region: Option<String>,
    pub instance: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GceId {
    pub project: String,
    pub zone: String,
    pub name: String,
}

/// All in lower case, as Azure ignores case and its components disagree on it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AzureId {
    pub subscription: String,
    pub resource_group: String,
    pub scale_set: Option<String>,
    pub name: String,
}

impl ProviderId {
    pub fn provider(&self) -> Provider {
        match self {
            Self::Aws(_) => Provider::Aws,
            Self::Gce(_) => Provider::Gce,
            Self::Azure(_) => Provider::Azure,
        }
    }

    /// Whether two ids name one instance, however each is spelt.
    pub fn same_instance(left: &str, right: &str) -> bool {
        match (left.parse(), right.parse()) {
            (Ok(Self::Aws(left)), Ok(Self::Aws(right))) => {
                left.instance == right.instance && left.region.zip(right.region).is_none_or(|(a, b)| a == b)
            }
            (Ok(left), Ok(right)) => left == right,
            _ => !left.is_empty() && left == right,
        }
    }
}

impl FromStr for ProviderId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let (parsed, expected) = match text.split_once("://") {
            Some(("aws", path)) if path.contains("fargate") => (None, "an EC2 instance: Fargate has none to shut down"),
            Some(("aws", path)) => (aws(path), "aws:///ZONE/i-ID"),
            None if text.starts_with("i-") => (aws(text), "aws:///ZONE/i-ID"),
            Some(("gce", path)) => (gce(path), "gce://PROJECT/ZONE/NAME"),
            Some(("azure", path)) => (azure(&path.to_lowercase()), "azure:// and the resource id of a virtual machine"),
            _ => (None, "an id of AWS, GCE or Azure"),
        };
        parsed.ok_or_else(|| Error::new(ErrorKind::Invalid, format_args!("providerID {text:?} is not {expected}")))
    }
}

pub(super) fn is_segment(text: &str) -> bool {
    text.chars().any(char::is_alphanumeric) && text.chars().all(|c| c.is_alphanumeric() || "-_.:()".contains(c))
}

fn segments(path: &str) -> Option<Vec<&str>> {
    path.trim_start_matches('/').split('/').map(|part| is_segment(part).then_some(part)).collect()
}

fn aws(path: &str) -> Option<ProviderId> {
    let (region, instance) = match segments(path)?[..] {
        [instance] => (None, instance),
        [zone, instance] => (Some(region_of(zone)?), instance),
        _ => return None,
    };
    let digits = instance.strip_prefix("i-")?;
    (!digits.is_empty() && digits.chars().all(|c| c.is_ascii_alphanumeric()))
        .then(|| ProviderId::Aws(AwsId { region, instance: instance.into() }))
}

/// A region ends with its first number; Local and Wavelength Zones go on after it.
fn region_of(zone: &str) -> Option<String> {
    let (name, rest) = zone.split_at(zone.find(|c: char| c.is_ascii_digit())?);
    let number: String = rest.chars().take_while(char::is_ascii_digit).collect();
    (name.ends_with('-') && name.chars().all(|c| c.is_ascii_lowercase() || c == '-')).then(|| format!("{name}{number}"))
}

fn gce(path: &str) -> Option<ProviderId> {
    let [project, zone, name] = segments(path)?[..] else { return None };
    Some(ProviderId::Gce(GceId { project: project.into(), zone: zone.into(), name: name.into() }))
}

fn azure(path: &str) -> Option<ProviderId> {
    let parts = segments(path)?;
    let ["subscriptions", subscription, "resourcegroups", group, "providers", "microsoft.compute", ref rest @ ..] =
        parts[..]
    else {
        return None;
    };
    let (scale_set, name) = match *rest {
        ["virtualmachines", name] => (None, name),
        ["virtualmachinescalesets", set, "virtualmachines", name] => (Some(set.into()), name),
        _ => return None,
    };
    let (subscription, resource_group) = (subscription.into(), group.into());
    Some(ProviderId::Azure(AzureId { subscription, resource_group, scale_set, name: name.into() }))
}

/// The resource id, which is also the path of the virtual machine's URL.
impl fmt::Display for AzureId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { subscription, resource_group, scale_set, name } = self;
        write!(f, "/subscriptions/{subscription}/resourceGroups/{resource_group}/providers/Microsoft.Compute")?;
        if let Some(set) = scale_set {
            write!(f, "/virtualMachineScaleSets/{set}")?;
        }
        write!(f, "/virtualMachines/{name}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const COMPUTE: &str = "/subscriptions/s/resourceGroups/g/providers/Microsoft.Compute";

    #[test]
    fn an_aws_id_gives_the_region_of_any_kind_of_zone() {
        for (text, region) in [
            ("aws:///us-east-1a/i-0abc", Some("us-east-1")),
            ("aws:///us-west-2-lax-1a/i-0abc", Some("us-west-2")),
            ("aws:///us-east-1-wl1-bos-wlz-1/i-0abc", Some("us-east-1")),
            ("aws:///us-gov-west-1b/i-0abc", Some("us-gov-west-1")),
            ("aws:////i-0abc", None),
            ("i-0abc", None),
        ] {
            let expected = AwsId { region: region.map(Into::into), instance: "i-0abc".into() };
            assert_eq!(text.parse(), Ok(ProviderId::Aws(expected)), "{text}");
        }
    }

    #[test]
    fn a_gce_project_may_hold_a_domain() {
        let expected = GceId { project: "example.com:p".into(), zone: "z-1".into(), name: "n".into() };
        assert_eq!("gce://example.com:p/z-1/n".parse(), Ok(ProviderId::Gce(expected)));
    }

    #[test]
    fn an_azure_id_prints_as_its_resource_path() {
        for tail in ["virtualMachines/n", "virtualMachineScaleSets/pool/virtualMachines/3"] {
            let path = format!("{COMPUTE}/{tail}");
            let Ok(ProviderId::Azure(id)) = format!("azure://{}", path.to_uppercase()).parse() else {
                panic!("{path}")
            };
            assert_eq!(id.to_string(), path);
        }
    }

    #[test]
    fn anything_but_one_instance_is_refused() {
        for text in [
            "",
            "kind://docker/kind/worker",
            "aws:///us-east-1a/0a1b/fargate-ip-10-0-0-1",
            "aws:///us-east-1a/i-",
            "aws:///other.example:1/i-0abc",
            "gce://p/z",
            "gce://p/z/..",
            "gce://p/z/n?x=1",
            "gce://p/z/n%2F",
            &format!("azure://{COMPUTE}/virtualMachineScaleSets/pool"),
            &format!("azure://{COMPUTE}/virtualMachineScaleSets/pool/virtualMachines/"),
        ] {
            assert_eq!(text.parse::<ProviderId>().map_err(|error| error.kind), Err(ErrorKind::Invalid), "{text}");
        }
    }

    #[test]
    fn spelling_does_not_make_two_instances_of_one() {
        let vm = format!("azure://{COMPUTE}/virtualMachines/n");
        for (left, right, same) in [
            ("aws:///us-east-1a/i-0abc", "i-0abc", true),
            ("aws:///us-east-1a/i-0abc", "aws:///eu-west-1a/i-0abc", false),
            ("aws:///us-east-1a/i-0abc", "aws:///us-east-1a/i-0abd", false),
            (&vm, &vm.to_lowercase(), true),
            ("gce://p/z/n", "gce://q/z/n", false),
            ("kind://a", "kind://a", true),
            ("", "", false),
        ] {
            assert_eq!(ProviderId::same_instance(left, right), same, "{left} and {right}");
        }
    }
}
