//! EC2, Auto Scaling and STS. It checks the access key, region and service of a signature, but not its digest.

use axum::response::{IntoResponse, Response};

use super::{
    ACCESS_KEY, Call, Fault, Kind, State, Vm,
    server::{Request, status},
};

const OWNER: &str = "111111111111";
const STRANGER: &str = "222222222222";

pub fn serve(request: &Request) -> Response {
    let action = request.field("Action");
    let credential = request.header("authorization").split(['=', ',']).nth(1).unwrap_or_default();
    let [ACCESS_KEY, _, region, service, "aws4_request"] = credential.split('/').collect::<Vec<_>>()[..] else {
        return error("ec2", 401, "AuthFailure", "AWS was not able to validate the provided access credentials");
    };
    let in_region = request.find(&[Kind::Ec2, Kind::AutoScalingMember], |vm| vm.region() == region);
    if (service, action) == ("sts", "GetCallerIdentity") {
        let wrong = in_region.is_some_and(|vm| vm.model().fault == Some(Fault::WrongScope));
        return result(action, &format!("<Account>{}</Account>", if wrong { STRANGER } else { OWNER }));
    }
    let id = ["InstanceId.1", "InstanceId", "InstanceIds.member.1"].map(|name| request.field(name)).concat();
    let missing = || error("ec2", 400, "InvalidInstanceID.NotFound", &format!("The instance ID '{id}' does not exist"));
    let Some(vm) = in_region.filter(|vm| vm.name == id) else { return missing() };
    match (vm.serve(), service, request.field("Version")) {
        (Some(Fault::NotFound | Fault::WrongScope), ..) => missing(),
        (Some(Fault::Throttled), "ec2", _) => error(service, 503, "RequestLimitExceeded", "Request limit exceeded."),
        (Some(Fault::Throttled), ..) => error(service, 400, "Throttling", "Rate exceeded"),
        (Some(Fault::ServerError), ..) => error(service, 500, "InternalError", "An internal error has occurred"),
        (Some(Fault::Denied), ..) => error(service, 403, "UnauthorizedOperation", "You are not authorized"),
        (None, "ec2", "2016-11-15") => ec2(action, request.field("Attribute"), vm),
        (None, "autoscaling", "2011-01-01") if vm.kind == Kind::AutoScalingMember => auto_scaling(request, vm),
        _ => error(service, 400, "InvalidAction", action),
    }
}

fn ec2(action: &str, attribute: &str, vm: &Vm) -> Response {
    // A member's protection is its group's.
    let protected = vm.model().protected && vm.kind == Kind::Ec2;
    let id = format!("<instanceId>{}</instanceId>", vm.name);
    let body = match (action, attribute) {
        ("DescribeInstances", _) => {
            let (state, reason) = (state("instanceState", vm), reason(vm));
            let tags = match vm.kind {
                Kind::AutoScalingMember => "<item><key>aws:autoscaling:groupName</key><value>pool</value></item>",
                _ => "",
            };
            format!(
                "<reservationSet><item><reservationId>r-1</reservationId><ownerId>{OWNER}</ownerId><instancesSet>\
                <item>{id}{state}{reason}<tagSet>{tags}</tagSet></item></instancesSet></item></reservationSet>"
            )
        }
        ("DescribeInstanceAttribute", "disableApiTermination" | "disableApiStop") => {
            format!("{id}<{attribute}><value>{protected}</value></{attribute}>")
        }
        ("TerminateInstances" | "StopInstances", _) if protected => {
            return error("ec2", 400, "OperationNotPermitted", "Modify its instance attribute and try again.");
        }
        ("TerminateInstances" | "StopInstances", _) => {
            let previous = state("previousState", vm);
            vm.accept(if action == "StopInstances" { Call::Stop } else { Call::Delete });
            format!("<instancesSet><item>{id}{}{previous}</item></instancesSet>", state("currentState", vm))
        }
        _ => return error("ec2", 400, "InvalidAction", action),
    };
    document(action, &body)
}

fn auto_scaling(request: &Request, vm: &Vm) -> Response {
    match (request.field("Action"), request.field("ShouldDecrementDesiredCapacity")) {
        (action @ "DescribeAutoScalingInstances", _) => {
            let model = vm.model();
            let lifecycle = if model.is_going_down() { "Terminating" } else { "InService" };
            let member = format!(
                "<member><InstanceId>{}</InstanceId><AutoScalingGroupName>pool</AutoScalingGroupName>\
                <LifecycleState>{lifecycle}</LifecycleState><ProtectedFromScaleIn>{}</ProtectedFromScaleIn></member>",
                vm.name, model.protected
            );
            result(action, &format!("<AutoScalingInstances>{member}</AutoScalingInstances>"))
        }
        // As on AWS, no protection stops this call.
        (action @ "TerminateInstanceInAutoScalingGroup", "false") => {
            vm.accept(Call::DeleteThroughGroup);
            result(action, "<Activity><ActivityId>1</ActivityId><StatusCode>InProgress</StatusCode></Activity>")
        }
        _ => error("autoscaling", 400, "ValidationError", "The group is at its minimum size."),
    }
}

fn state(element: &str, vm: &Vm) -> String {
    let (code, name) = match vm.state() {
        State::Running => (16, "running"),
        State::Deleting => (32, "shutting-down"),
        State::Deleted => (48, "terminated"),
        State::Stopping => (64, "stopping"),
        State::Stopped | State::Hibernated => (80, "stopped"),
    };
    format!("<{element}><code>{code}</code><name>{name}</name></{element}>")
}

fn reason(vm: &Vm) -> String {
    let code = match vm.state() {
        State::Running => return String::new(),
        State::Hibernated => "Client.UserInitiatedHibernate",
        _ => "Client.UserInitiatedShutdown",
    };
    format!("<stateReason><code>{code}</code><message>{code}</message></stateReason>")
}

fn document(action: &str, body: &str) -> Response {
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<{action}Response>{body}</{action}Response>").into_response()
}

fn result(action: &str, body: &str) -> Response {
    document(action, &format!("<{action}Result>{body}</{action}Result>"))
}

fn error(service: &str, code: u16, name: &str, message: &str) -> Response {
    let error = format!("<Error><Code>{name}</Code><Message>{message}</Message></Error>");
    let body = match service {
        "ec2" => format!("<Response><Errors>{error}</Errors><RequestID>1</RequestID></Response>"),
        _ => format!("<ErrorResponse>{error}<RequestId>1</RequestId></ErrorResponse>"),
    };
    (status(code), body).into_response()
}
