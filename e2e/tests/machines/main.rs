//! Machines, on a real control plane and fake clouds.

mod binding;
mod cli;
mod doubt;
mod rig;
mod sequence;
mod uninstall;
