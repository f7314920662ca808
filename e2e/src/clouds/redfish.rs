//! A BMC that manages every fake server.

use axum::response::{IntoResponse, Response};
use base64::prelude::*;
use serde_json::json;

use super::{
    BMC_PASSWORD, BMC_USER, Call, Fault, Kind, State, Vm,
    server::{Request, reply, status},
};

const SYSTEMS: &str = "/redfish/v1/Systems";

pub fn serve(request: &Request) -> Response {
    let segments = request.segments();
    let password = format!("Basic {}", BASE64_STANDARD.encode(format!("{BMC_USER}:{BMC_PASSWORD}")));
    let (name, rest) = match &segments[2..] {
        [] => return reply(200, json!({"Id": "Root", "Name": "Root", "Systems": {"@odata.id": SYSTEMS}})),
        _ if request.header("authorization") != password => return error(401, "No valid session."),
        ["Systems"] => {
            let servers = request.fleet.iter().filter(|vm| vm.kind == Kind::Redfish);
            let members: Vec<_> = servers.map(|vm| json!({"@odata.id": format!("{SYSTEMS}/{}", vm.name)})).collect();
            return reply(200, json!({"Name": "Systems", "Members": members}));
        }
        ["Systems", name, rest @ ..] => (*name, rest),
        _ => return error(404, "No such resource."),
    };
    let Some(vm) = request.find(&[Kind::Redfish], |vm| vm.name == name) else { return error(404, "No such system.") };
    match (vm.serve(), request.method.as_str(), rest) {
        (Some(Fault::NotFound | Fault::WrongScope), ..) => error(404, "No such system."),
        (Some(Fault::Throttled), ..) => error(429, "Too many requests."),
        (Some(Fault::ServerError), ..) => error(503, "The service is starting."),
        (Some(Fault::Denied), ..) => error(401, "No valid session."),
        (None, "GET", []) => describe(vm),
        // Not the conventional path, so that a client has to follow the link.
        (None, "POST", ["Actions", "Reset"]) => reset(vm, request.json["ResetType"].as_str()),
        _ => error(405, "Not allowed."),
    }
}

fn describe(vm: &Vm) -> Response {
    let power = match vm.state() {
        State::Running => "On",
        State::Stopping | State::Deleting => "PoweringOff",
        State::Hibernated => "Paused",
        State::Stopped | State::Deleted => "Off",
    };
    let path = format!("{SYSTEMS}/{}", vm.name);
    let reset = json!({
        "target": format!("{path}/Actions/Reset"),
        "ResetType@Redfish.AllowableValues": ["On", "GracefulShutdown", "ForceOff"],
    });
    let body = json!({
        "@odata.id": path, "Id": vm.name, "Name": vm.name, "UUID": vm.uuid().to_uppercase(), "PowerState": power,
        "Actions": {"#ComputerSystem.Reset": reset},
    });
    reply(200, body)
}

fn reset(vm: &Vm, reset_type: Option<&str>) -> Response {
    vm.accept(match reset_type {
        _ if !vm.can_run() => return error(409, "Server is already powered off."),
        Some("GracefulShutdown") => Call::Stop,
        Some("ForceOff") => Call::ForceOff,
        _ => return error(400, "The ResetType is not supported."),
    });
    status(204).into_response()
}

fn error(code: u16, message: &str) -> Response {
    let details = json!([{"MessageId": "Base.1.0.GeneralError", "Message": message}]);
    reply(
        code,
        json!({"error": {"code": "Base.1.0.GeneralError", "message": "See below.", "@Message.ExtendedInfo": details}}),
    )
}
