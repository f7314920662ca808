//! `drydock port`: who holds a NodePort, and whether the allocator has it free.

use std::{io::Write, process::ExitCode, time::Duration};

use anyhow::bail;
use k8s_openapi::api::core::v1::Service;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PostParams},
};
use serde::Serialize;
use serde_json::json;

use super::{
    Format, print_json,
    session::{expiry, persist},
};
use crate::{
    api::GoDuration,
    cluster::{connection::Target, error, retry::Schedule},
    text::printable,
};

/// The allocator cannot be watched.
const ASK_AGAIN: Schedule = Schedule { first: Duration::from_millis(100), limit: Duration::from_secs(1) };
/// While waiting, Services are listed on one round in this many.
const ROUNDS_PER_LIST: u32 = 15;
/// A Service that is being created or deleted has its port a moment longer than it can be listed.
const SETTLE: Duration = Duration::from_millis(500);
/// A dry run does not check the cluster's own range, and no API reports it.
const USUAL_RANGE: std::ops::RangeInclusive<u16> = 30000..=32767;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The port, such as 30080
    #[arg(value_name = "NODEPORT", value_parser = clap::value_parser!(u16).range(1..))]
    port: u16,
    /// Return once the allocator reports the port free
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long; 0 is no limit
    #[arg(long, value_name = "DURATION", requires = "wait", allow_hyphen_values = true)]
    timeout: Option<GoDuration>,
    /// Where to ask the allocator, with a dry run that creates nothing [default: the context's]
    #[arg(long, short, value_parser = super::flags::short_name)]
    namespace: Option<String>,
    /// A sentence for people, or JSON for scripts
    #[arg(long, short, value_enum, default_value_t)]
    output: Format,
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "state", content = "holder")]
enum State {
    Free,
    Held(Holder),
    Leaked,
}

#[derive(Debug, PartialEq, Serialize)]
struct Holder {
    service: String,
    /// nodePort or healthCheckNodePort.
    field: &'static str,
    terminating: bool,
    finalizers: Vec<String>,
}

/// Exit code 1 means that the port is taken.
pub async fn execute(args: Args, target: &Target) -> anyhow::Result<ExitCode> {
    let (client, began) = (target.connect().await?, tokio::time::Instant::now());
    let namespace = args.namespace.as_deref().unwrap_or(client.default_namespace());
    let port = Port { client: client.clone(), services: Api::namespaced(client.clone(), namespace), number: args.port };
    let mut state = port.state().await?;
    if args.wait && state != State::Free {
        eprintln!("{} Waiting.", state.describe(args.port));
        tokio::select! {
            freed = port.wait(&mut state) => freed?,
            limit = expiry(args.timeout, began) => eprintln!("Timed out after {limit}."),
        }
    }
    let message = state.describe(args.port);
    if args.output == Format::Json {
        let mut report = json!(state);
        (report["port"], report["free"], report["message"]) =
            (json!(args.port), json!(state == State::Free), json!(message));
        print_json(&report)?;
    } else {
        writeln!(std::io::stdout(), "{message}")?;
    }
    Ok(ExitCode::from(u8::from(state != State::Free)))
}

struct Port {
    client: Client,
    services: Api<Service>,
    number: u16,
}

impl Port {
    async fn state(&self) -> anyhow::Result<State> {
        for pause in [Duration::ZERO, SETTLE] {
            tokio::time::sleep(pause).await;
            if let Some(holder) = self.holder().await.map_err(error::explained)? {
                return Ok(State::Held(holder));
            }
            if self.allocator_has_it_free().await? {
                return Ok(State::Free);
            }
        }
        Ok(State::Leaked)
    }

    async fn wait(&self, state: &mut State) -> anyhow::Result<()> {
        for round in 1.. {
            tokio::time::sleep(ASK_AGAIN.after(round)).await;
            if round % ROUNDS_PER_LIST == 0 || self.allocator_has_it_free().await? {
                let now = self.state().await?;
                if now != *state && now != State::Free {
                    eprintln!("{} Waiting.", now.describe(self.number));
                }
                *state = now;
            }
            if *state == State::Free {
                break;
            }
        }
        Ok(())
    }

    async fn holder(&self) -> kube::Result<Option<Holder>> {
        let (api, mut page) = (Api::<Service>::all(self.client.clone()), ListParams::default().limit(500));
        loop {
            let services = api.list(&page).await?;
            let holder = services.iter().find_map(|service| Holder::of(service, self.number.into()));
            page.continue_token = services.metadata.continue_.filter(|token| !token.is_empty());
            if holder.is_some() || page.continue_token.is_none() {
                return Ok(holder);
            }
        }
    }

    async fn allocator_has_it_free(&self) -> anyhow::Result<bool> {
        let service = serde_json::from_value(json!({
            "metadata": {"generateName": "drydock-port-"},
            "spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": self.number}]},
        }))?;
        let dry_run = PostParams { dry_run: true, ..Default::default() };
        let refusal = persist(async || match self.services.create(&dry_run, &service).await {
            Err(kube::Error::Api(status)) if status.code == 422 => Ok(Some(status.message)),
            answer => answer.map(|_| None),
        });
        match refusal.await? {
            None => Ok(true),
            Some(words) if words.contains("already allocated") => Ok(false),

            Some(words) => bail!("the API server refuses the dry run that asks the allocator: {words}"),
        }
    }
}

impl Holder {
    fn of(service: &Service, port: i32) -> Option<Self> {
        let spec = service.spec.as_ref()?;
        let field = if spec.health_check_node_port == Some(port) {
            "healthCheckNodePort"
        } else {
            spec.ports.iter().flatten().find(|listed| listed.node_port == Some(port)).map(|_| "nodePort")?
        };
        Some(Self {
            service: format!("{}/{}", service.namespace().unwrap_or_default(), service.name_any()),
            field,
            terminating: service.metadata.deletion_timestamp.is_some(),
            finalizers: service.finalizers().to_vec(),
        })
    }
}

impl State {
    fn describe(&self, port: u16) -> String {
        printable(&match self {
            Self::Free if USUAL_RANGE.contains(&port) => format!("Port {port} is free."),
            Self::Free => format!(
                "Port {port} is free, but outside the usual range of {} to {}. A Service can have it only if the API \
                server's --service-node-port-range includes it.",
                USUAL_RANGE.start(),
                USUAL_RANGE.end()
            ),
            Self::Leaked => format!(
                "Port {port} is leaked: it is allocated, and no Service holds it. The API server's repair loop frees \
                it 6 to 9 minutes after the leak."
            ),
            Self::Held(Holder { service, field, terminating, finalizers }) => {
                let outlook = match (terminating, finalizers.join(", ").as_str()) {
                    (true, "") => "It is terminating.".into(),
                    (true, all) => {
                        format!("It is terminating, and keeps the port until its finalizers are done: {all}.")
                    }
                    (false, "") => "It is not being deleted.".into(),
                    (false, all) => {
                        format!("It is not being deleted, and a deletion would wait for its finalizers: {all}.")
                    }
                };
                format!("Port {port} is the {field} of Service {service}. {outlook}")
            }
        })
    }
}
