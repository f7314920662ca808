//! What every provider must do, run against each kind of instance.

use std::{sync::Arc, time::Duration};

use aws_credential_types::Credentials;
use drydock::cloud::{
    Action, Authorizer, ErrorKind, Instance, Power, ProviderId, Reading, Seen, aws::Aws, azure::Azure, gce::Gce,
    redfish::Bmc,
};
use drydock_e2e::clouds::{ACCESS_KEY, BMC_PASSWORD, BMC_USER, Call, Clouds, Fault, Kind, State, TOKEN, Vm};
use futures::future::join_all;
use http::{HeaderMap, header::AUTHORIZATION};

/// Credentials are handed in, so no library goes looking for any.
pub fn connect(endpoint: &str, provider_id: &str) -> Arc<dyn Instance> {
    let headers = HeaderMap::from_iter([(AUTHORIZATION, format!("Bearer {TOKEN}").parse().unwrap())]);
    let token: Authorizer = Arc::new(move || Box::pin(std::future::ready(Ok(headers.clone()))));
    let http = || reqwest::Client::builder().no_proxy().build().unwrap();
    match provider_id.parse().unwrap() {
        ProviderId::Aws(id) => {
            let keys = Credentials::new(ACCESS_KEY, "secret", None, None, "test");
            Aws::new(Some(endpoint.into()), None, keys).unwrap().instance(id).unwrap()
        }
        ProviderId::Gce(id) => Gce::new(http(), endpoint, token).unwrap().instance(id),
        ProviderId::Azure(id) => Azure::new(http(), endpoint, token).unwrap().instance(id),
    }
}

pub async fn seen(instance: &dyn Instance, intent: Option<Action>) -> Seen {
    match instance.observe(intent).await.unwrap() {
        Reading::Seen(seen) => seen,
        missing => panic!("{missing:?}"),
    }
}

fn bmc(clouds: &Clouds, url: String) -> Bmc {
    let (username, password) = (BMC_USER.into(), BMC_PASSWORD.into());
    Bmc { url, username, password, ca: Some(clouds.ca().into()), insecure: false }
}

async fn on_each(kinds: &[Kind], check: impl AsyncFn(&Vm, &dyn Instance)) {
    let clouds = Clouds::start().await;
    join_all(kinds.iter().map(async |kind| {
        let vm = clouds.launch(*kind);
        let instance = match vm.provider_id() {
            Some(id) => connect(clouds.http_url(), &id),
            None => bmc(&clouds, clouds.bmc_url(&vm)).server().unwrap(),
        };
        check(&vm, &*instance).await;
    }))
    .await;
}

async fn request(instance: &dyn Instance, action: Action) -> Result<Option<drydock::cloud::Operation>, ErrorKind> {
    instance.shut_down(&seen(instance, Some(action)).await, action).await.map_err(|error| error.kind)
}

#[tokio::test]
async fn a_terminated_instance_is_stopping_until_it_is_really_gone() {
    on_each(&Kind::ALL, async |vm, instance| {
        let before = seen(instance, None).await;
        assert_eq!(before.power, Power::On, "{:?}", vm.kind);
        request(instance, Action::Terminate).await.unwrap();
        assert_eq!(seen(instance, None).await.power, Power::Stopping, "{:?}", vm.kind);

        vm.finish();
        match (vm.kind, instance.observe(None).await.unwrap()) {
            (Kind::Ec2 | Kind::AutoScalingMember, Reading::Seen(seen)) => assert_eq!(seen.power, Power::Terminated),
            (Kind::Redfish, Reading::Seen(seen)) => assert_eq!(seen.power, Power::Stopped),
            (kind, reading) => assert_eq!(reading, Reading::Missing { scope: before.scope }, "{kind:?}"),
        }
        let expected = match vm.kind {
            Kind::AutoScalingMember | Kind::ManagedGroupMember => Call::DeleteThroughGroup,
            Kind::Redfish => Call::Stop,
            _ => Call::Delete,
        };
        assert_eq!(vm.calls(), [expected], "{:?}", vm.kind);
    })
    .await;
}

#[tokio::test]
async fn stop_keeps_the_instance_and_may_be_asked_twice() {
    on_each(&[Kind::Ec2, Kind::Gce, Kind::Azure, Kind::ScaleSetMember, Kind::Redfish], async |vm, instance| {
        vm.model().local_ssd = true;
        request(instance, Action::Stop).await.unwrap();
        assert_eq!(seen(instance, None).await.power, Power::Stopping, "{:?}", vm.kind);
        vm.finish();
        request(instance, Action::Stop).await.unwrap();
        assert_eq!((seen(instance, None).await.power, vm.state()), (Power::Stopped, State::Stopped), "{:?}", vm.kind);
    })
    .await;
}

#[tokio::test]
async fn a_member_that_its_group_would_replace_is_not_stopped() {
    on_each(&[Kind::AutoScalingMember, Kind::ManagedGroupMember], async |vm, instance| {
        assert_eq!((request(instance, Action::Stop).await, vm.calls()), (Err(ErrorKind::Protected), vec![]));
    })
    .await;
}

#[tokio::test]
async fn a_hibernated_instance_is_not_off() {
    on_each(&Kind::ALL, async |vm, instance| {
        vm.model().state = State::Hibernated;
        assert_eq!(seen(instance, None).await.power, Power::Suspended, "{:?}", vm.kind);
    })
    .await;
}

#[tokio::test]
async fn protection_holds_even_where_the_provider_would_let_the_call_through() {
    on_each(&Kind::ALL[..6], async |vm, instance| {
        vm.model().protected = true;
        assert_eq!(request(instance, Action::Terminate).await, Err(ErrorKind::Protected), "{:?}", vm.kind);
        assert_eq!((vm.state(), vm.calls()), (State::Running, vec![]));
    })
    .await;
}

#[tokio::test]
async fn protection_set_after_the_reading_is_reported_as_protection() {
    on_each(&[Kind::Ec2, Kind::Gce, Kind::Azure], async |vm, instance| {
        let before = seen(instance, Some(Action::Terminate)).await;
        vm.model().protected = true;
        assert_eq!(instance.shut_down(&before, Action::Terminate).await.unwrap_err().kind, ErrorKind::Protected);
    })
    .await;
}

#[tokio::test]
async fn an_accepted_request_that_fails_leaves_the_instance_on_and_says_why_if_it_can() {
    on_each(&Kind::ALL, async |vm, instance| {
        vm.model().fails = true;
        let operation = request(instance, Action::Terminate).await.unwrap();
        assert_eq!(seen(instance, None).await.power, Power::On);
        assert_eq!(operation.is_none(), matches!(vm.kind, Kind::Ec2 | Kind::AutoScalingMember | Kind::Redfish));
        let Some(operation) = operation else { return };
        let error = instance.in_progress(&operation).await.unwrap_err();
        assert!(error.kind == ErrorKind::Failed && error.message.contains("The host did not respond"), "{error}");
    })
    .await;
}

#[tokio::test]
async fn a_fault_is_an_error_of_its_own_kind() {
    on_each(&Kind::ALL, async |vm, instance| {
        for (fault, kind) in [
            (Fault::ServerError, ErrorKind::Unavailable),
            (Fault::Denied, ErrorKind::Credentials),
            (Fault::Throttled, ErrorKind::Throttled),
        ] {
            vm.model().fault = Some(fault);
            assert_eq!(instance.observe(None).await.unwrap_err().kind, kind, "{:?}", vm.kind);
        }
    })
    .await;
}

#[tokio::test]
async fn after_throttling_nothing_is_sent_until_the_hold_is_over() {
    on_each(&Kind::ONE_PER_PROVIDER, async |vm, instance| {
        vm.model().fault = Some(Fault::Throttled);
        let mut hold = Duration::ZERO;
        for _ in 0..2 {
            tokio::time::sleep(hold).await;
            hold = instance.observe(None).await.unwrap_err().retry_after.unwrap();
        }
        assert_eq!(hold, Duration::from_secs(2), "{:?}", vm.kind);
        vm.model().fault = None;
        assert_eq!(instance.observe(None).await.unwrap_err().kind, ErrorKind::Throttled);
        assert_eq!(vm.model().requests, 2);
        tokio::time::sleep(hold).await;
        assert_eq!(seen(instance, None).await.power, Power::On);
    })
    .await;
}

#[tokio::test]
async fn a_wrong_account_or_project_never_reads_as_missing_from_the_right_one() {
    on_each(&Kind::ALL, async |vm, instance| {
        let before = seen(instance, None).await;
        vm.model().fault = Some(Fault::WrongScope);
        match instance.observe(None).await {
            Ok(Reading::Missing { scope }) => assert_ne!(scope, before.scope),
            other => assert_eq!(other.unwrap_err().kind, ErrorKind::ScopeNotFound, "{:?}", vm.kind),
        }
    })
    .await;
}

#[tokio::test]
async fn a_reused_name_has_another_incarnation() {
    on_each(&Kind::ALL[2..], async |vm, instance| {
        let before = seen(instance, None).await;
        vm.replace();
        assert_ne!(seen(instance, None).await.incarnation, before.incarnation, "{:?}", vm.kind);
        if matches!(vm.kind, Kind::Gce | Kind::Redfish) {
            instance.shut_down(&before, Action::Terminate).await.unwrap_err();
            assert_eq!(vm.calls(), []);
        }
    })
    .await;
}

#[tokio::test]
async fn a_bmc_is_trusted_only_with_its_ca_and_found_only_if_it_has_one_system() {
    let clouds = Clouds::start().await;
    clouds.launch(Kind::Redfish);
    let root = bmc(&clouds, clouds.https_url().into());
    let read = async |bmc: Bmc| bmc.server()?.observe(None).await.map(drop);
    assert_eq!(read(root.clone()).await, Ok(()));
    assert_eq!(read(Bmc { ca: None, insecure: true, ..root.clone() }).await, Ok(()));
    assert!(read(Bmc { ca: None, ..root.clone() }).await.unwrap_err().message.contains("certificate"));
    assert_eq!(read(Bmc { password: "wrong".into(), ..root.clone() }).await.unwrap_err().kind, ErrorKind::Credentials);
    clouds.launch(Kind::Redfish);
    assert_eq!(read(root).await.unwrap_err().kind, ErrorKind::Invalid);
}
