//! Checks against code that was not written here: the providers' clients call our fakes, and drydock calls other
//! people's emulators.

use std::{path::PathBuf, process::Command, sync::LazyLock};

use drydock::cloud::{
    Action, ErrorKind, Power, Reading,
    redfish::{Bmc, same_uuid},
};
use drydock_e2e::{
    clouds::{BMC_PASSWORD, BMC_USER, Clouds, Kind, TOKEN},
    process::{self, Port, Process, Scratch},
    programs,
    wait::{eventually, millis},
};

use crate::contract::{connect, seen};

static PYTHON: LazyLock<PathBuf> = LazyLock::new(|| {
    programs::pypi(&[
        "azure-mgmt-compute==39.1.0",
        "botocore==1.45.11",
        "flask-cors==6.1.0",
        "google-api-python-client==2.204.1",
        "moto==5.2.7",
        "sushy==5.14.0",
        "sushy-tools==2.2.0",
    ])
});

/// Python with the fakes' environment and nothing of the user's, whose credentials might be real.
fn python(clouds: &Clouds, scratch: &Scratch) -> Command {
    let mut command = process::command(PYTHON.join("python"));
    command.env_clear().envs(clouds.env()).env("HOME", scratch.path()).env("TMPDIR", scratch.path());
    command
}

async fn listening(server: &Process, port: &Port) -> String {
    let address = format!("127.0.0.1:{}", port.number);
    eventually("the emulator listens", async || {
        server.assert_running();
        tokio::net::TcpStream::connect(&address).await.ok()
    })
    .await;
    format!("http://{address}")
}

#[tokio::test]
async fn the_providers_own_clients_accept_the_fakes() {
    let (clouds, scratch) = (Clouds::start().await, Scratch::default());
    let fleet = Kind::ALL.map(|kind| clouds.launch(kind));
    let mut command = python(&clouds, &scratch);
    command.arg(programs::repository().join("e2e/tests/clouds/clients.py"));
    command.envs([("LAB_TOKEN", TOKEN), ("LAB_BMC_USER", BMC_USER), ("LAB_BMC_PASSWORD", BMC_PASSWORD)]);
    for vm in &fleet {
        vm.model().delay = Some(millis(200));
        command.arg(vm.provider_id().unwrap_or_else(|| clouds.bmc_url(vm)));
    }

    Process::spawn(command, &scratch).wait().await.ok();

    assert!(fleet.iter().all(|vm| !vm.can_run()));
}

const MOTO_FLEET: &str = r#"
import boto3
ec2, groups = boto3.client("ec2", "us-east-1"), boto3.client("autoscaling", "us-east-1")
for protected in (False, True):
    instance = ec2.run_instances(ImageId="ami-1", MinCount=1, MaxCount=1)["Instances"][0]["InstanceId"]
    ec2.modify_instance_attribute(InstanceId=instance, DisableApiTermination={"Value": protected})
    print(instance)
groups.create_launch_configuration(LaunchConfigurationName="node", ImageId="ami-1", InstanceType="t3.micro")
groups.create_auto_scaling_group(
    AutoScalingGroupName="pool", LaunchConfigurationName="node", MinSize=1, MaxSize=1, AvailabilityZones=["us-east-1a"]
)
print(groups.describe_auto_scaling_instances()["AutoScalingInstances"][0]["InstanceId"])
"#;

#[tokio::test]
async fn moto_stops_terminates_and_protects_instances() {
    let (clouds, scratch, port) = (Clouds::start().await, Scratch::default(), Port::reserve());
    let mut command = python(&clouds, &scratch);
    command.args(["-m", "moto.server", "-H", "127.0.0.1", "-p", &port.number.to_string()]);
    command.env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
    let moto = Process::spawn(command, &scratch);
    let url = listening(&moto, &port).await;
    let mut command = python(&clouds, &scratch);
    command.args(["-c", MOTO_FLEET]).env("AWS_ENDPOINT_URL", &url);
    let ids = Process::spawn(command, &scratch).wait().await.ok();
    let instance = |id| connect(&url, &format!("aws:///us-east-1a/{id}"));
    let [plain, protected, member] = &ids.lines().map(instance).collect::<Vec<_>>()[..] else { panic!("{ids}") };

    for (instance, action, expected) in [
        (plain, Action::Stop, Ok(Power::Stopped)),
        (plain, Action::Terminate, Ok(Power::Terminated)),
        (protected, Action::Terminate, Err(ErrorKind::Protected)),
        (member, Action::Stop, Err(ErrorKind::Protected)),
        (member, Action::Terminate, Ok(Power::Terminated)),
    ] {
        let outcome = instance.shut_down(&seen(&**instance, Some(action)).await, action).await;
        let after = seen(&**instance, None).await.power;
        assert_eq!(outcome.map(|_| after).map_err(|error| error.kind), expected, "{action:?}");
    }
    let scope = seen(&**protected, None).await.scope;
    assert_eq!(instance("i-0123456789abcdef0").observe(None).await, Ok(Reading::Missing { scope }));
}

#[tokio::test]
async fn sushy_tools_powers_a_server_off_after_a_delay() {
    const UUID: &str = "27946b59-9e44-4fa7-8e91-f3527a1ef094";
    let (clouds, scratch, port) = (Clouds::start().await, Scratch::default(), Port::reserve());
    let systems = format!("SUSHY_EMULATOR_FAKE_SYSTEMS = [dict(uuid='{UUID}', name='a', power_state='On', nics=[])]");
    let mut command = python(&clouds, &scratch);
    command.args(["-m", "sushy_tools.emulator.main", "--fake", "-i", "127.0.0.1", "-p", &port.number.to_string()]);
    command.arg("--config").arg(scratch.write("sushy.conf", systems));
    let sushy = Process::spawn(command, &scratch);
    let server = Bmc { url: listening(&sushy, &port).await, ..Bmc::default() }.server().unwrap();
    let before = seen(&*server, None).await;
    assert!(before.power == Power::On && same_uuid(&before.incarnation, UUID), "{before:?}");

    server.shut_down(&before, Action::Stop).await.unwrap();

    eventually("it is off", async || (seen(&*server, None).await.power == Power::Stopped).then_some(())).await;
}
