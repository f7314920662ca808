//! Large clusters and many claims. `LAB_SCALE=10` runs them at a tenth of their size, to try them out.

pub mod claims;
pub mod cluster;
pub mod limit;
mod objects;

use drydock_e2e::prelude::*;
use drydock_e2e::process::Process;

/// `full`, or the percentage of it that `LAB_SCALE` asks for.
pub fn scaled(full: usize) -> usize {
    let Ok(percent) = std::env::var("LAB_SCALE") else { return full };
    println!("LAB_SCALE is {percent}%: the goals are for the full size.");
    (full * percent.parse::<usize>().expect("LAB_SCALE is a percentage") / 100).max(1)
}

fn about(process: &Process, file: &str) -> String {
    std::fs::read_to_string(format!("/proc/{}/{file}", process.id())).expect("the process runs")
}

/// The most that it has ever had resident, its own code included.
fn peak_mib(process: &Process) -> f64 {
    let status = about(process, "status");
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.trim().strip_suffix(" kB")?.parse().ok());
    kib.map(|kib: f64| kib / 1024.0).expect("the kernel reports it")
}

/// Of its main thread, which does all of the operator's work.
fn cpu_time(process: &Process) -> Duration {
    let nanoseconds = about(process, "schedstat").split(' ').next().and_then(|field| field.parse().ok());
    Duration::from_nanos(nanoseconds.expect("the kernel reports it"))
}
