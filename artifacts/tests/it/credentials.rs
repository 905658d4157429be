//! Where a bucket's credentials come from. One mock on loopback stands in for each cloud's storage
//! and its metadata service.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use godwit_artifacts::{Cloud, Store, StoreAccess, StoreError};
use godwit_events::ClusterId;

use crate::fixture::assert_fails;

const CLOUDS: [(Cloud, &str); 3] =
    [(Cloud::Aws, "s3://bucket/p"), (Cloud::Gcp, "gs://bucket/p"), (Cloud::Azure, "az://bucket/p")];

struct Mock {
    url: String,
    /// Each request's line and headers.
    heard: Arc<Mutex<Vec<String>>>,
}

impl Mock {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let heard = Arc::<Mutex<Vec<String>>>::default();
        let log = Arc::clone(&heard);
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let (status, body) = answer(&head);
                log.lock().unwrap().push(head);
                let fields = format!("content-length: {}\r\nconnection: close", body.len());
                let _ = write!(stream, "HTTP/1.1 {status} -\r\n{fields}\r\n\r\n{body}");
            }
        });
        Self { url, heard }
    }

    /// With every address that a client might use pointing here.
    fn access(&self, variables: &[(&str, &str)]) -> StoreAccess {
        let all = [("AZURE_STORAGE_ACCOUNT", "account")].iter().chain(variables);
        let mut access =
            StoreAccess::from_variables(all.map(|(k, v)| (k.to_string(), v.to_string())));
        (access.endpoint, access.metadata_url) = (Some(self.url.clone()), Some(self.url.clone()));
        access
    }

    /// The requests that two looks at the store cause.
    async fn requests(&self, url: &str, access: &StoreAccess) -> Vec<String> {
        let store = Store::open_with(url, access).unwrap().cluster(ClusterId::default());
        for _ in 0..2 {
            assert!(!store.is_marked().await.unwrap());
        }
        std::mem::take(&mut self.heard.lock().unwrap())
    }
}

fn answer(head: &str) -> (u16, &'static str) {
    match head.split([' ', '?']).nth(1).unwrap_or_default() {
        "/latest/api/token" => (200, "session"),
        "/latest/meta-data/iam/security-credentials/" => (200, "role"),
        "/latest/meta-data/iam/security-credentials/role" => (
            200,
            r#"{"AccessKeyId": "a", "SecretAccessKey": "b", "Token": "the-machines-own",
                "Expiration": "2100-01-01T00:00:00Z"}"#,
        ),
        "/computeMetadata/v1/instance/service-accounts/default/token" => {
            (200, r#"{"access_token": "the-machines-own", "expires_in": 3600}"#)
        }
        "/metadata/identity/oauth2/token" => {
            (200, r#"{"access_token": "the-machines-own", "expires_on": "4102444800"}"#)
        }
        path if path.starts_with("/closed") => (
            400,
            "<?xml version=\"1.0\"?><Error><Code>InvalidToken</Code><Message>It is malformed.\
             </Message><Token-0>hunter2</Token-0></Error>",
        ),
        _ => (404, ""),
    }
}

#[test]
fn without_credentials_a_bucket_is_refused_and_no_metadata_service_is_asked() {
    let mock = Mock::start();
    // What a cloud's own tools would take as leave to ask.
    let hints = [
        ("AWS_METADATA_ENDPOINT", &*mock.url),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &mock.url),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "/dev/null"),
        ("AWS_ROLE_ARN", "with no token file"),
        ("AWS_ACCESS_KEY_ID", ""),
        ("AZURE_CREDENTIAL_TYPE", "managed_identity"),
        ("AZURE_MSI_ENDPOINT", &mock.url),
    ];
    for (cloud, url) in CLOUDS {
        let others = CLOUDS.map(|(other, _)| Some(other).filter(|other| *other != cloud));
        for other in others {
            let mut access = mock.access(&hints);
            access.instance_credentials = other;
            let remedy = format!("set store_instance_credentials to {cloud}");
            assert_fails!(Store::open_with(url, &access), Refused, &remedy);
        }
    }
    assert_eq!(*mock.heard.lock().unwrap(), [""; 0]);
}

#[tokio::test]
async fn a_named_clouds_metadata_service_is_asked_once_at_the_given_address() {
    let mock = Mock::start();
    for (cloud, url) in CLOUDS {
        let mut access = mock.access(&[]);
        access.instance_credentials = Some(cloud);
        let heard = mock.requests(url, &access).await;
        let (asks, looks) = heard.split_at(heard.len() - 2);
        assert_eq!(asks.len(), if cloud == Cloud::Aws { 3 } else { 1 }, "{heard:#?}");
        for look in looks {
            assert!(
                look.starts_with("HEAD /bucket/p") && look.contains("the-machines-own"),
                "{look}"
            );
        }
    }
}

#[tokio::test]
async fn credentials_that_are_given_come_before_the_machines_own() {
    let mock = Mock::start();
    let given = [
        ("AWS_ACCESS_KEY_ID", "given"),
        ("AWS_SECRET_ACCESS_KEY", "b"),
        ("GOOGLE_BEARER_TOKEN", "given"),
        ("AZURE_STORAGE_SAS_TOKEN", "sig=given"),
        ("AZURE_CREDENTIAL_TYPE", "managed_identity"),
        ("AZURE_MSI_ENDPOINT", &mock.url),
    ];
    for (cloud, url) in CLOUDS {
        for instance in [None, Some(cloud)] {
            let mut access = mock.access(&given);
            access.instance_credentials = instance;
            let heard = mock.requests(url, &access).await;
            assert!(heard.len() == 2 && heard.iter().all(|h| h.contains("given")), "{heard:#?}");
        }
    }
}

#[tokio::test]
async fn a_file_replaces_the_environments_login_whole() {
    let (mock, folder) = (Mock::start(), tempfile::tempdir().unwrap());
    let file = folder.path().join("credentials");
    for text in [
        "AWS_ACCESS_KEY_ID=filed\nAWS_SECRET_ACCESS_KEY=b",
        "\u{feff}# ours\r\nexport AWS_ACCESS_KEY_ID='filed'\r\nexport AWS_SECRET_ACCESS_KEY=\"b=\"\r\n",
        "[default]\naws_access_key_id = filed\naws_secret_access_key = b\n",
    ] {
        fs::write(&file, text).unwrap();
        let mut access = mock.access(&[("AWS_SESSION_TOKEN", "stale"), ("AWS_REGION", "north")]);
        access.read_file(&file).unwrap();
        assert_eq!(access.private_files(), [&*file]);
        let look = mock.requests("s3://bucket", &access).await.remove(0);
        assert!(look.contains("Credential=filed/") && look.contains("/north/"), "{look}");
        assert!(!look.contains("stale"), "{look}");
    }
    for (text, words) in [("hunter2", "line 1: write NAME=value"), ("AWS_A=1\nAWS_A=2", "twice")] {
        fs::write(&file, text).unwrap();
        assert_fails!(StoreAccess::default().read_file(&file), Refused, words);
    }
}

#[tokio::test]
async fn no_error_repeats_a_secret() {
    let mock = Mock::start();
    let mut access = mock.access(&[
        ("AWS_ACCESS_KEY_ID", "a"),
        ("AWS_SECRET_ACCESS_KEY", "hunter2"),
        ("AZURE_STORAGE_SAS_TOKEN", "sig=hunter2"),
    ]);
    for url in ["s3://closed", "az://closed"] {
        let store = Store::open_with(url, &access).unwrap();
        let error = store.cluster(ClusterId::default()).history().archived_through().await;
        let error = error.unwrap_err().to_string();
        assert!(error.contains("InvalidToken: It is malformed."), "{error}");
        assert!(!format!("{error} {access:?}").contains("hunter2"), "{error}");
    }
    access.endpoint = Some(mock.url.replace("//", "//me:hunter2@"));
    let error = Store::open_with("s3://bucket", &access).unwrap_err();
    assert!(matches!(&error, StoreError::Refused(why) if !why.contains("hunter2")), "{error}");
}

#[tokio::test]
async fn a_connection_that_fails_says_why() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut access = Mock::start().access(&[("AZURE_STORAGE_SAS_TOKEN", "sig=hunter2")]);
    access.endpoint = Some(format!("https://{}", listener.local_addr().unwrap()));
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _ = stream.write_all(b"HTTP/1.1 400 This is not TLS\r\n\r\n");
            let _ = std::io::copy(&mut stream, &mut std::io::sink());
        }
    });
    let error = Store::open_with("az://bucket", &access).unwrap().check().await.unwrap_err();
    let error = error.to_string();
    assert!(error.contains("InvalidContentType") && !error.contains("hunter2"), "{error}");
}
