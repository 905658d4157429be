//! Fault hooks behind TLS and real logins.

use std::fs;

use godwit_bus::{Bus, BusError, Servers};
use godwit_chaos_tests::hook::Standing;
use godwit_events::api::Reply;
use godwit_events::{codec, subjects};

use super::site::Site;
use crate::cluster::PATIENCE;

#[tokio::test]
async fn only_an_admin_reaches_a_hook_and_tls_passes_through_its_relay() {
    let mut site = Site::written(1, &[]);
    for file in ["coordinators/a.toml", "agents/n1.toml"].map(|name| site.file(name)) {
        fs::write(&file, format!("allow_chaos = true\n{}", fs::read_to_string(&file).unwrap()))
            .unwrap();
    }
    site.start_nats("nats");
    site.start_coordinator();
    site.start_agent("n1");
    site.start_agent("n2");

    let ask = async |login: &str, role, daemon| {
        let settings: toml::Table = fs::read_to_string(site.file(login)).unwrap().parse().unwrap();
        let setting = |key: &str| settings[key].as_str().unwrap();
        let servers: Servers = setting("nats").parse().unwrap();
        let servers = servers.trusting(Some(setting("ca").parse().unwrap()));
        let bus = Bus::connect(&servers, "test").await.unwrap();
        bus.request(subjects::chaos("ops", role, daemon), "{}".into(), PATIENCE).await
    };
    for (role, daemon) in [("coordinator", "a"), ("agent", "n1")] {
        let answer = ask("admins/ops.toml", role, daemon).await.unwrap();
        assert!(matches!(codec::from_json(&answer), Ok(Reply::<Standing>::Ok(_))), "{answer:?}");
        for login in ["tenants/red.toml", "agents/n2.toml", "coordinators/a.toml"] {
            let refusal = ask(login, role, daemon).await;
            assert!(matches!(refusal, Err(BusError::Forbidden(_))), "{login}: {refusal:?}");
        }
    }
    assert_eq!(ask("admins/ops.toml", "agent", "n2").await, Err(BusError::NoResponders));
}
