"""Drives one fake instance through its life with its provider's own Python client.

Usage: clients.py ID... where each ID is a providerID or a Redfish system's URL. The environment
names the endpoints. Any answer that a client cannot parse, or parses to the wrong value, fails.
"""

# These clients are installed only where the test runs.
# mypy: disable-error-code="import-not-found"

import os
import sys
import time
from collections.abc import Callable
from typing import Any

import botocore.session
import sushy
from azure.core.credentials import AccessToken
from azure.core.exceptions import ResourceNotFoundError
from azure.mgmt.compute import ComputeManagementClient
from botocore.exceptions import ClientError
from google.oauth2.credentials import Credentials
from googleapiclient import discovery
from googleapiclient.errors import HttpError

TOKEN = os.environ["LAB_TOKEN"]


def until(done: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 30
    while not done():
        assert time.monotonic() < deadline, "the instance never got there"
        time.sleep(0.05)


def raised(kind: type[Exception], call: Callable[[], object]) -> Any:
    try:
        call()
    except kind as error:
        return error
    return None


def aws(provider_id: str) -> None:
    zone, instance = provider_id.split("/")[-2:]
    session = botocore.session.get_session()
    ec2, groups, sts = (session.create_client(name, zone[:-1]) for name in ("ec2", "autoscaling", "sts"))

    def describe() -> Any:
        (reservation,) = ec2.describe_instances(InstanceIds=[instance], IncludeManagedResources=True)["Reservations"]
        assert reservation["OwnerId"] == sts.get_caller_identity()["Account"]
        return reservation["Instances"][0]

    attribute = ec2.describe_instance_attribute(InstanceId=instance, Attribute="disableApiTermination")
    assert attribute["DisableApiTermination"] == {"Value": False}
    if describe()["Tags"]:
        (member,) = groups.describe_auto_scaling_instances(InstanceIds=[instance])["AutoScalingInstances"]
        assert (member["LifecycleState"], member["ProtectedFromScaleIn"]) == ("InService", False)
        groups.terminate_instance_in_auto_scaling_group(InstanceId=instance, ShouldDecrementDesiredCapacity=False)
    else:
        (change,) = ec2.stop_instances(InstanceIds=[instance])["StoppingInstances"]
        assert change["PreviousState"] == {"Code": 16, "Name": "running"}
        until(lambda: describe()["State"]["Name"] == "stopped")
        assert describe()["StateReason"]["Code"] == "Client.UserInitiatedShutdown"
        ec2.terminate_instances(InstanceIds=[instance])
    until(lambda: describe()["State"]["Name"] == "terminated")
    error = raised(ClientError, lambda: ec2.describe_instances(InstanceIds=["i-0"]))
    assert error.response["Error"]["Code"] == "InvalidInstanceID.NotFound"


def conforms(value: Any, schema: Any, schemas: Any) -> None:
    """Google's client does not check answers, so hold them against its discovery document."""
    schema = schemas[schema["$ref"]] if "$ref" in schema else schema
    types = {"object": dict, "array": list, "string": str, "boolean": bool}
    assert isinstance(value, types[schema["type"]]) and value in schema.get("enum", [value]), value
    if isinstance(value, dict):
        for key, field in value.items():
            conforms(field, schema["properties"][key], schemas)
    elif isinstance(value, list):
        for item in value:
            conforms(item, schema["items"], schemas)


def gce(provider_id: str) -> None:
    project, zone, name = provider_id.split("/")[-3:]
    options = {"api_endpoint": os.environ["DRYDOCK_GCE_ENDPOINT"] + "/compute/v1/"}
    compute = discovery.build(
        "compute", "v1", credentials=Credentials(TOKEN), client_options=options, static_discovery=True
    )
    instances = compute.instances()

    def run(request: Any, kind: str) -> Any:
        answer = request.execute()
        conforms(answer, {"$ref": kind}, compute._rootDesc["schemas"])
        return answer

    def describe() -> Any:
        return run(instances.get(project=project, zone=zone, instance=name), "Instance")

    found = describe()
    if any(item["key"] == "created-by" for item in found["metadata"]["items"]):
        region = {"project": project, "region": zone[:-2]}
        body = {"instances": [f"zones/{zone}/instances/{name}"]}
        delete = compute.regionInstanceGroupManagers().deleteInstances(**region, instanceGroupManager="pool", body=body)
        operation = compute.regionOperations().get(**region, operation=run(delete, "Operation")["name"])
    else:
        by_id = {"project": project, "zone": zone, "instance": found["id"]}
        run(instances.stop(**by_id, discardLocalSsd=False), "Operation")
        until(lambda: describe()["status"] == "TERMINATED")
        accepted = run(instances.delete(**by_id), "Operation")
        operation = compute.zoneOperations().get(project=project, zone=zone, operation=accepted["name"])
    until(lambda: run(operation, "Operation")["status"] == "DONE")
    until(lambda: raised(HttpError, describe) is not None)
    error = raised(HttpError, describe)
    assert (error.status_code, error.error_details[0]["reason"]) == (404, "notFound")


class FixedToken:
    def get_token(self, *_scopes: str, **_options: Any) -> AccessToken:
        return AccessToken(TOKEN, int(time.time()) + 3600)


def azure(provider_id: str) -> None:
    parts = provider_id.removeprefix("azure:///").split("/")
    client = ComputeManagementClient(FixedToken(), parts[1], base_url=os.environ["DRYDOCK_AZURE_ENDPOINT"])
    names = [parts[3], *parts[7::2]]
    machines = client.virtual_machines if len(names) == 2 else client.virtual_machine_scale_set_vms

    def codes() -> list[str]:
        found = machines.get(*names, expand="instanceView")
        assert found.vm_id and found.provisioning_state == "Succeeded"
        assert len(names) == 2 or found.protection_policy.protect_from_scale_in is False
        return [status.code for status in found.instance_view.statuses]

    assert "PowerState/running" in codes()
    machines.begin_deallocate(*names, polling_interval=0.05).result()
    assert "PowerState/deallocated" in codes()
    machines.begin_delete(*names, polling_interval=0.05).result()
    assert raised(ResourceNotFoundError, codes).error.code.endswith("NotFound")


def redfish(url: str) -> None:
    root, name = url.split("/Systems/")
    login = sushy.auth.BasicAuth(os.environ["LAB_BMC_USER"], os.environ["LAB_BMC_PASSWORD"])
    bmc = sushy.Sushy(root, auth=login, verify=os.environ["SSL_CERT_FILE"])
    (path,) = bmc.get_system_collection().members_identities
    system = bmc.get_system(path)
    assert (system.identity, system.power_state) == (name, sushy.PowerState.ON) and system.uuid
    system.reset_system(sushy.ResetType.GRACEFUL_SHUTDOWN)
    until(lambda: bmc.get_system(path).power_state == sushy.PowerState.OFF)


for target in sys.argv[1:]:
    {"aws": aws, "gce": gce, "azure": azure, "https": redfish}[target.split(":")[0]](target)
