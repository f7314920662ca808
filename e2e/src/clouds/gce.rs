//! Compute Engine: instances, one regional managed group, and their operations.

use axum::response::Response;
use serde_json::json;

use super::{
    Call, Fault, Kind, State, Vm,
    server::{Request, reply},
};

pub const PROJECT: &str = "lab-project";
pub const ZONE: &str = "us-lab1-a";
const REGION: &str = "us-lab1";

pub fn serve(request: &Request) -> Response {
    if !request.has_token() {
        return error(401, "authError", "Invalid Credentials");
    }
    let segments = request.segments();
    let ["compute", "v1", "projects", PROJECT, ref path @ ..] = segments[..] else {
        return not_found("projects/other");
    };
    let member = request.json["instances"][0].as_str().and_then(|url| url.split_once("/instances/"));
    let (name, verb) = match (request.method.as_str(), path) {
        ("GET", ["zones", ZONE, "instances", name]) => (*name, "get"),
        ("DELETE", ["zones", ZONE, "instances", name]) => (*name, "delete"),
        ("POST", ["zones", ZONE, "instances", name, "stop"]) => (*name, "stop"),
        ("POST", ["regions", REGION, "instanceGroupManagers", "pool", "deleteInstances"]) => {
            (member.unwrap_or_default().1, "deleteInstances")
        }
        ("GET", ["zones", ZONE, "operations", name]) => (name.trim_start_matches("zonal-"), "operation"),
        ("GET", ["regions", REGION, "operations", name]) => (name.trim_start_matches("regional-"), "operation"),
        _ => return not_found(&request.path),
    };
    let missing = || not_found(&format!("projects/{PROJECT}/zones/{ZONE}/instances/{name}"));
    let found = request.find(&[Kind::Gce, Kind::ManagedGroupMember], |vm| vm.name == name || id(vm) == name);
    let Some(vm) = found else { return missing() };
    match vm.serve() {
        Some(Fault::NotFound) => missing(),
        Some(Fault::WrongScope) => not_found(&format!("projects/{PROJECT}")),
        Some(Fault::Throttled) => error(403, "rateLimitExceeded", "Quota exceeded for quota metric 'Read requests'"),
        Some(Fault::ServerError) => error(503, "backendError", "Internal error. Please try again."),
        Some(Fault::Denied) => error(403, "forbidden", "Required 'compute.instances.get' permission"),
        None if verb == "operation" => operation(vm, path[0]),
        None if vm.state() == State::Deleted => missing(),
        None if verb == "get" => describe(vm),
        None => shut_down(request, vm, verb, path[0]),
    }
}

fn id(vm: &Vm) -> String {
    format!("7{:09}{:09}", vm.number, vm.model().generation)
}

fn describe(vm: &Vm) -> Response {
    let (id, model) = (id(vm), vm.model());
    let status = match model.state {
        State::Running => "RUNNING",
        State::Stopping | State::Deleting => "STOPPING",
        State::Hibernated => "SUSPENDED",
        State::Stopped | State::Deleted => "TERMINATED",
    };
    let mut items = vec![json!({"key": "cluster-name", "value": "lab"})];
    if vm.kind == Kind::ManagedGroupMember {
        items.push(
            json!({"key": "created-by", "value": format!("projects/42/regions/{REGION}/instanceGroupManagers/pool")}),
        );
    }
    let body = json!({
        "kind": "compute#instance", "id": id, "name": vm.name, "status": status, "creationTimestamp": model.created,
        "deletionProtection": model.protected, "metadata": {"items": items},
        "disks": [{"type": if model.local_ssd { "SCRATCH" } else { "PERSISTENT" }}],
    });
    reply(200, body)
}

fn shut_down(request: &Request, vm: &Vm, verb: &str, level: &str) -> Response {
    let call = match verb {
        "stop" if vm.model().local_ssd && request.field("discardLocalSsd").is_empty() => {
            return error(
                400,
                "badRequest",
                "VM has a Local SSD attached but an undefined value for `discard-local-ssd`.",
            );
        }
        "stop" => Call::Stop,
        _ if vm.model().protected => {
            return error(400, "invalid", "Resource cannot be deleted if it's protected against deletion.");
        }
        "delete" => Call::Delete,
        _ => Call::DeleteThroughGroup,
    };
    vm.accept(call);
    reply(200, json!({"kind": "compute#operation", "name": operation_name(vm, level), "status": "RUNNING"}))
}

fn operation_name(vm: &Vm, level: &str) -> String {
    format!("{}-{}", if level == "zones" { "zonal" } else { "regional" }, vm.name)
}

fn operation(vm: &Vm, level: &str) -> Response {
    let model = vm.model();
    // A group's operation is done as soon as the deletion is scheduled.
    let status = if model.is_going_down() && level == "zones" { "RUNNING" } else { "DONE" };
    let mut body = json!({"kind": "compute#operation", "name": operation_name(vm, level), "status": status});
    if model.fails {
        body["error"] = json!({"errors": [{"code": "INTERNAL_ERROR", "message": "The host did not respond."}]});
    }
    reply(200, body)
}

fn not_found(resource: &str) -> Response {
    error(404, "notFound", &format!("The resource '{resource}' was not found"))
}

fn error(code: u16, reason: &str, message: &str) -> Response {
    let causes = json!([{"domain": "global", "reason": reason, "message": message}]);
    reply(code, json!({"error": {"code": code, "message": message, "errors": causes}}))
}
