//! What an instance really is, whatever its provider's API is made to say.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use parking_lot::{Mutex, MutexGuard};

use super::{azure, gce};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Ec2,
    AutoScalingMember,
    Gce,
    ManagedGroupMember,
    Azure,
    ScaleSetMember,
    Redfish,
}

impl Kind {
    pub const ALL: [Self; 7] = [
        Self::Ec2,
        Self::AutoScalingMember,
        Self::Gce,
        Self::ManagedGroupMember,
        Self::Azure,
        Self::ScaleSetMember,
        Self::Redfish,
    ];
    pub const ONE_PER_PROVIDER: [Self; 4] = [Self::Ec2, Self::Gce, Self::Azure, Self::Redfish];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Running,
    Stopping,
    Deleting,
    Hibernated,
    Stopped,
    Deleted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Throttled,
    ServerError,
    Denied,
    /// The instance's own "not found", as from a replica that lags.
    NotFound,
    /// Another account's credentials, or a missing project or resource group.
    WrongScope,
}

/// A request to shut an instance down that the provider accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Delete,
    DeleteThroughGroup,
    Stop,
    ForceOff,
}

#[derive(Clone)]
pub struct Vm {
    pub kind: Kind,
    pub name: String,
    pub(super) number: usize,
    model: Arc<Mutex<Model>>,
}

pub struct Model {
    pub state: State,
    /// How long a shutdown takes. With `None` it lasts until `Vm::finish`.
    pub delay: Option<Duration>,
    pub fault: Option<Fault>,
    /// Requests are accepted, and then come to nothing.
    pub fails: bool,
    pub protected: bool,
    pub local_ssd: bool,
    pub calls: Vec<Call>,
    /// Every API request about this instance, and those of them that met the fault.
    pub requests: usize,
    pub faults_served: usize,
    /// When it first went off.
    pub off_at: Option<Instant>,
    pub(super) generation: usize,
    pub(super) created: Timestamp,
    began: Instant,
}

impl Vm {
    pub(super) fn new(kind: Kind, number: usize) -> Self {
        let name = match kind {
            Kind::Ec2 | Kind::AutoScalingMember => format!("i-{number:017x}"),
            Kind::ScaleSetMember => number.to_string(),
            _ => format!("vm-{number}"),
        };
        let model = Model {
            state: State::Running,
            delay: None,
            fault: None,
            fails: false,
            protected: false,
            local_ssd: false,
            calls: Vec::new(),
            requests: 0,
            faults_served: 0,
            off_at: None,
            generation: 1,
            created: Timestamp::now() - Duration::from_secs(3600),
            began: Instant::now(),
        };
        Self { kind, name, number, model: Arc::new(Mutex::new(model)) }
    }

    /// The model as of now, to read or to change.
    pub fn model(&self) -> MutexGuard<'_, Model> {
        let mut model = self.model.lock();
        if let Some(end) = model.delay.map(|delay| model.began + delay).filter(|end| *end <= Instant::now()) {
            model.finish(end);
        }
        model
    }

    pub fn state(&self) -> State {
        self.model().state
    }

    pub fn calls(&self) -> Vec<Call> {
        self.model().calls.clone()
    }

    pub fn can_run(&self) -> bool {
        !matches!(self.state(), State::Stopped | State::Deleted)
    }

    /// Ends the shutdown that is under way.
    pub fn finish(&self) {
        self.model().finish(Instant::now());
    }

    /// Stops or deletes it at once, as someone other than drydock might.
    pub fn drop_to(&self, state: State) {
        let mut model = self.model();
        (model.state, model.off_at) = (state, Some(Instant::now()));
    }

    /// Puts a new running instance under the same name.
    pub fn replace(&self) {
        let mut model = self.model();
        model.off_at.get_or_insert_with(Instant::now);
        model.generation += 1;
        model.created = Timestamp::now();
        model.state = State::Running;
    }

    pub fn provider_id(&self) -> Option<String> {
        match self.kind {
            Kind::Ec2 | Kind::AutoScalingMember => Some(format!("aws:///{}a/{}", self.region(), self.name)),
            Kind::Gce | Kind::ManagedGroupMember => Some(format!("gce://{}/{}/{}", gce::PROJECT, gce::ZONE, self.name)),
            Kind::Azure | Kind::ScaleSetMember => Some(format!("azure://{}", azure::resource_id(self))),
            Kind::Redfish => None,
        }
    }

    pub fn uuid(&self) -> String {
        format!("{:08x}-1ab0-4000-8000-{:012x}", self.number, self.model().generation)
    }

    /// Each has a region to itself, which lets a call that names no instance be traced to one.
    pub(super) fn region(&self) -> String {
        format!("us-lab-{}", self.number)
    }

    /// Counts a request, and gives the fault that it meets.
    pub(super) fn serve(&self) -> Option<Fault> {
        let mut model = self.model();
        model.requests += 1;
        model.faults_served += usize::from(model.fault.is_some());
        model.fault
    }

    pub(super) fn accept(&self, call: Call) {
        let mut model = self.model();
        model.calls.push(call);
        let next = match (call, model.state) {
            (Call::ForceOff, _) => {
                model.state = State::Stopping;
                return model.finish(Instant::now());
            }
            _ if model.fails => return,
            (_, State::Deleting | State::Deleted) | (Call::Stop, State::Stopping | State::Stopped) => return,
            (Call::Stop, _) => State::Stopping,
            (Call::Delete | Call::DeleteThroughGroup, _) => State::Deleting,
        };
        (model.state, model.began) = (next, Instant::now());
    }
}

impl Model {
    fn finish(&mut self, at: Instant) {
        self.state = match self.state {
            State::Stopping => State::Stopped,
            State::Deleting => State::Deleted,
            _ => return,
        };
        self.off_at.get_or_insert(at);
    }

    pub(super) fn is_going_down(&self) -> bool {
        matches!(self.state, State::Stopping | State::Deleting)
    }
}
