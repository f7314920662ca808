//! Amounts of CPU, memory and other resources.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::{Text, shared::share};

pub const PODS: &str = "pods";

/// Each amount is in thousandths of its unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(from = "BTreeMap<String, String>")]
pub struct Resources(Vec<(Text, i64)>);

impl From<BTreeMap<String, String>> for Resources {
    fn from(quantities: BTreeMap<String, String>) -> Self {
        Self(quantities.iter().map(|(name, quantity)| (share(name), thousandths(quantity))).collect())
    }
}

impl Resources {
    pub fn get(&self, name: &str) -> i64 {
        self.0.iter().find(|(found, _)| **found == *name).map_or(0, |(_, amount)| *amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, i64)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// Combines each of `other`'s amounts with this one's, which is zero where it has none.
    pub(super) fn merge(&mut self, other: &Self, combine: impl Fn(i64, i64) -> i64) {
        for (name, amount) in other.iter() {
            match self.0.iter_mut().find(|(found, _)| found == name) {
                Some((_, own)) => *own = combine(*own, amount),
                None => self.0.push((name.clone(), combine(0, amount))),
            }
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.merge(other, i64::saturating_add);
    }
}

/// Reads a quantity that the API server has validated, and rounds it up as Kubernetes does.
fn thousandths(quantity: &str) -> i64 {
    let end = quantity.find(|c: char| !c.is_ascii_digit() && !"+-.".contains(c)).unwrap_or(quantity.len());
    let (number, suffix) = quantity.split_at(end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digits: i128 = format!("{whole}{fraction}").parse().unwrap_or_default();
    let position = |suffixes: &[&str]| (0..).zip(suffixes).find_map(|(at, known)| (*known == suffix).then_some(at));
    let binary = position(&["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]).map_or(0, |at: i32| 10 * (at + 1));
    let decimal = match position(&["n", "u", "m", "", "k", "M", "G", "T", "P", "E"]) {
        Some(at) => 3 * (at - 3),
        None => suffix.strip_prefix(['e', 'E']).and_then(|exponent| exponent.parse().ok()).unwrap_or(0),
    };
    let exponent = decimal.saturating_add(3).saturating_sub(fraction.len().try_into().unwrap_or(i32::MAX));
    let (scaled, power) = (digits.saturating_mul(1 << binary), 10_i128.saturating_pow(exponent.unsigned_abs()));
    let amount = if exponent < 0 { scaled.saturating_add(power - 1) / power } else { scaled.saturating_mul(power) };
    amount.try_into().unwrap_or(i64::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_in_kubernetes() {
        for (quantity, expected) in [
            ("0", 0),
            ("2", 2000),
            ("250m", 250),
            ("0.1", 100),
            ("100u", 1),
            ("1k", 1_000_000),
            ("1.5Ki", 1_536_000),
            ("256Gi", 256_000 << 30),
            ("129e6", 129_000_000_000),
            ("1E", i64::MAX),
            ("1e999", i64::MAX),
        ] {
            assert_eq!(thousandths(quantity), expected, "{quantity}");
        }
    }
}
