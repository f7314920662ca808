//! The provider layer on its own, with no cluster.

mod contract;
mod independent;
