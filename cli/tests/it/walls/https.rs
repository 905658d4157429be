//! The HTTPS that `godwit init` sets up.

use std::fs;

use super::site::{Site, reserve};
use crate::cluster::{Outcome, isolated, watch};
use crate::examples::repository;
use crate::http::Web;

#[test]
fn init_sets_up_https_that_clients_check_against_its_authority() {
    let socket = reserve(0).unwrap();
    let host = format!("localhost:{}", socket.local_addr().unwrap().port());
    let mut site = Site::written(1, &["--http", &host]);
    site.start_nats("nats");
    site.start_coordinator();
    let token = site.cluster.ok(&["token", "add", "ci", "--tenant", "red"]).trim().to_owned();
    site.run_as("red", &["token", "add", "mine"]).assert_error(2, &["only an admin"]);
    let web = Web { url: format!("https://{host}"), token, folder: site.cluster.scratch() };

    let ca = site.file("nats/ca.pem").display().to_string();
    let whoami = || web.send("GET /v1/whoami", &["--cacert", &ca]);
    assert_eq!(watch("it serves", whoami, |it| it.status == 200).json(200)["tenant"], "red");
    assert!(web.send("GET /v1/whoami", &[]).headers.contains("certificate"));
    let plain = Web { url: format!("http://{host}"), ..web.clone() };
    assert_eq!(plain.send("GET /v1/whoami", &[]).status, 0);

    let python = |ca: &str| {
        let mut python = isolated("python3", &web.folder);
        python.args(["-Bc", "import godwit; godwit.Client().submit({'run': 'true'})"]);
        python.env("PYTHONPATH", repository().join("integrations/python/src"));
        python.envs([("GODWIT_URL", &web.url), ("GODWIT_TOKEN", &web.token)]);
        Outcome::of(python.env("GODWIT_CA", ca))
    };
    python("").assert_error(1, &["GODWIT_CA"]);
    python(&fs::read_to_string(&ca).unwrap()).assert_error(0, &[]);
    assert!(site.ok_as("red", &["status", "1"]).contains("pending"));
}
