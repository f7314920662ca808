//! Azure Resource Manager: virtual machines, one scale set, and their operations.

use axum::response::{IntoResponse, Response};
use serde_json::json;

use super::{
    Call, Fault, Kind, State, Vm,
    server::{Request, reply, status},
};

const KINDS: [Kind; 2] = [Kind::Azure, Kind::ScaleSetMember];
const SUBSCRIPTION: &str = "/subscriptions/00000000-0000-4000-8000-000000000001";

pub fn resource_id(vm: &Vm) -> String {
    let set = if vm.kind == Kind::ScaleSetMember { "/virtualMachineScaleSets/pool" } else { "" };
    format!("{SUBSCRIPTION}/resourceGroups/Lab_Nodes/providers/Microsoft.Compute{set}/virtualMachines/{}", vm.name)
}

fn operation_id(vm: &Vm) -> String {
    format!("{SUBSCRIPTION}/providers/Microsoft.Compute/locations/lab/operations/{}", vm.number)
}

pub fn serve(request: &Request) -> Response {
    if !request.has_token() {
        return error(401, "InvalidAuthenticationToken", "The access token is invalid.");
    }
    if request.field("api-version").is_empty() {
        return error(400, "MissingApiVersionParameter", "The api-version query parameter is required.");
    }
    if let Some(vm) = request.find(&KINDS, |vm| operation_id(vm) == request.path) {
        return operation(vm);
    }
    let path = request.path.trim_end_matches("/deallocate");
    let Some(vm) = request.find(&KINDS, |vm| resource_id(vm).eq_ignore_ascii_case(path)) else { return missing(path) };
    match (vm.serve(), request.method.as_str(), path == request.path) {
        (Some(Fault::NotFound), ..) => missing(path),
        (Some(Fault::WrongScope), ..) => error(404, "ResourceGroupNotFound", "Resource group could not be found."),
        (Some(Fault::Throttled), ..) => {
            ([("retry-after", "2")], error(429, "OperationNotAllowed", "Too many requests.")).into_response()
        }
        (Some(Fault::ServerError), ..) => error(500, "InternalServerError", "Encountered internal server error."),
        (Some(Fault::Denied), ..) => error(403, "AuthorizationFailed", "The client does not have authorization."),
        (None, "DELETE", true) if vm.state() == State::Deleted => status(204).into_response(),
        _ if vm.state() == State::Deleted => missing(path),
        (None, "GET", true) => describe(vm, request.field("$expand") == "instanceView"),
        // A lock stops a delete; a scale set's protection policy does not.
        (None, "DELETE", true) if vm.kind == Kind::Azure && vm.model().protected => {
            error(409, "ScopeLocked", "The scope cannot perform delete operation because it is locked.")
        }
        (None, "DELETE", true) => accept(request, vm, Call::Delete),
        (None, "POST", false) => accept(request, vm, Call::Stop),
        _ => status(405).into_response(),
    }
}

fn describe(vm: &Vm, with_view: bool) -> Response {
    let (uuid, model) = (vm.uuid(), vm.model());
    let (provisioning, power) = match model.state {
        State::Running => ("Succeeded", "running"),
        State::Stopping => ("Updating", "deallocating"),
        State::Deleting => ("Deleting", "stopped"),
        State::Hibernated | State::Stopped | State::Deleted => ("Succeeded", "deallocated"),
    };
    let mut codes = vec![format!("ProvisioningState/{}", provisioning.to_lowercase()), format!("PowerState/{power}")];
    codes.extend((model.state == State::Hibernated).then(|| "HibernationState/Hibernated".into()));
    let mut properties = json!({"vmId": uuid, "provisioningState": provisioning, "timeCreated": model.created});
    if with_view {
        properties["instanceView"]["statuses"] =
            codes.iter().map(|code| json!({"code": code, "level": "Info"})).collect();
    }
    if vm.kind == Kind::ScaleSetMember {
        properties["protectionPolicy"] = json!({"protectFromScaleIn": model.protected});
    }
    reply(200, json!({"id": resource_id(vm), "name": vm.name, "location": "lab", "properties": properties}))
}

fn accept(request: &Request, vm: &Vm, call: Call) -> Response {
    vm.accept(call);
    let url = format!("https://{}{}?api-version={}", request.host, operation_id(vm), request.field("api-version"));
    (status(202), [("azure-asyncoperation", url)]).into_response()
}

fn operation(vm: &Vm) -> Response {
    let model = vm.model();
    let body = match model.fails {
        true => {
            json!({"status": "Failed", "error": {"code": "InternalExecutionError", "message": "The host did not respond."}})
        }
        false => json!({"status": if model.is_going_down() { "InProgress" } else { "Succeeded" }}),
    };
    reply(200, body)
}

fn missing(path: &str) -> Response {
    if path.contains("/virtualMachineScaleSets/") {
        return error(404, "NotFound", "The entity was not found in this Azure location.");
    }
    let resource = path.rsplit("/providers/").next().unwrap_or_default();
    error(
        404,
        "ResourceNotFound",
        &format!("The Resource '{resource}' under resource group 'Lab_Nodes' was not found."),
    )
}

fn error(code: u16, name: &str, message: &str) -> Response {
    reply(code, json!({"error": {"code": name, "message": message}}))
}
