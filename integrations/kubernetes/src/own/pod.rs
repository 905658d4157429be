//! The pod of one member of Godwit's own job.
//!
//! A sidecar from Godwit's image is the member's agent, and alone has credentials. Its startup probe
//! holds the job's container back until the workdir and the checkpoint are in place. That container
//! is of the job's image, and runs a copy of Godwit's supervisor.

use std::collections::BTreeMap;
use std::path::Path;

use godwit_events::agent::pod::{
    BERTH_VARIABLE, Berth, FOLDER, PROGRAMS, RANK_MARK, ROOT, SECRET_PREFIX, SHARED, godwit_in,
    grace_of,
};
use godwit_events::agent::{Assignment, Stamp};
use godwit_events::spec::{JobSpec, Mount};
use godwit_events::{AttemptId, Incarnation, NodeName};
use k8s_openapi::api::core::v1::Pod;
use serde_json::{Value, json};

pub(crate) const OWN_LABEL: &str = "godwit.io/own";
pub(crate) const JOB_CONTAINER: &str = "job";
pub(crate) const SIDECAR: &str = "godwit";
/// The headless Service through which a gang's pods find each other.
const SERVICE: &str = "godwit-jobs";
/// The user of Godwit's image. The job runs as the same, or the sidecar could not read what it saves.
const USER: u32 = 65532;
/// What a pod that is deleted has beyond its job's grace, to store the last checkpoint.
const UPLOAD_SECONDS: u64 = 60;

pub(crate) struct Settings {
    pub(crate) namespace: String,
    /// Godwit's own.
    pub(crate) image: String,
    /// Holds the sidecar's variables.
    pub(crate) secret: String,
    pub(crate) scheduler: String,
    /// A claim and its path, if the store is a folder.
    pub(crate) store_claim: Option<(String, String)>,
    /// Each is a path that `mounts` may name, and the claim that holds it.
    pub(crate) volumes: Vec<(String, String)>,
}

pub(crate) struct Place<'a> {
    pub(crate) kube_node: &'a str,
    pub(crate) node: &'a NodeName,
    pub(crate) region: &'a str,
    pub(crate) incarnation: Incarnation,
    /// Of a set that holds the assignment.
    pub(crate) stamp: Stamp,
    /// How many of each of the device plugin's resources.
    pub(crate) devices: &'a BTreeMap<String, u32>,
}

pub(crate) fn name(stamp: &Stamp, assignment: &Assignment) -> String {
    name_of(stamp, assignment.attempt, &assignment.rank.to_string())
}

/// Another cluster, or this one after a restore, may use the same ids.
fn name_of(stamp: &Stamp, AttemptId { job, number }: AttemptId, rank: &str) -> String {
    let cluster = stamp.cluster.0.as_fields().0;
    format!("job-{job}-{number}-{rank}-{cluster:08x}-{}", stamp.epoch)
}

/// The pod is already bound. An error says why the job cannot start.
pub(crate) fn build(
    settings: &Settings,
    place: &Place,
    assignment: &Assignment,
) -> Result<Pod, String> {
    let spec = &*assignment.spec;
    if let Some((field, why)) = spec.bar_to_pods() {
        return Err(format!("{field}: {why}"));
    }
    let mut volumes = Volumes::default();
    let sidecar = sidecar(settings, place, assignment, &mut volumes);
    let job = job(settings, place, assignment, &mut volumes)?;
    let name = name(&place.stamp, assignment);
    let pod = json!({
        "metadata": {
            "name": name,
            "namespace": settings.namespace,
            "labels": {OWN_LABEL: "true", "godwit.io/job-id": assignment.attempt.job.to_string()},
            "annotations": {
                "godwit.io/tenant": assignment.tenant,
                "kubectl.kubernetes.io/default-container": JOB_CONTAINER,
            },
        },
        "spec": {
            "nodeName": place.kube_node,
            "schedulerName": settings.scheduler,
            "hostname": name,
            "subdomain": SERVICE,
            "restartPolicy": "Never",
            "terminationGracePeriodSeconds": grace_of(spec).0.div_ceil(1000) + UPLOAD_SECONDS,
            // The kubelet itself heeds NoExecute taints.
            "tolerations": spec.kubernetes.as_ref().map(|section| &section.tolerations),
            "automountServiceAccountToken": false,
            // A Service called godwit-nats would give variables that look like Godwit's settings.
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": USER,
                "runAsGroup": USER,
                "seccompProfile": {"type": "RuntimeDefault"},
            },
            "initContainers": [sidecar],
            "containers": [job],
            "volumes": volumes.0,
        },
    });
    serde_json::from_value(pod).map_err(|error| format!("cannot describe its pod: {error}"))
}

#[derive(Default)]
struct Volumes(Vec<Value>);

impl Volumes {
    /// Returns the volume's name. The kubelet hangs on a pod that lists one claim twice.
    fn add(&mut self, kind: &str, source: Value) -> String {
        let known = self.0.iter().position(|volume| volume[kind] == source);
        let name = format!("volume-{}", known.unwrap_or(self.0.len()));
        self.0.extend(known.is_none().then(|| json!({"name": name, kind: source})));
        name
    }

    fn own(&mut self) -> String {
        self.add("emptyDir", json!({}))
    }

    fn claim(&mut self, claim: &str) -> String {
        self.add("persistentVolumeClaim", json!({"claimName": claim}))
    }
}

fn confinement(has_fixed_root: bool) -> Value {
    json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "readOnlyRootFilesystem": has_fixed_root,
    })
}

fn sidecar(
    settings: &Settings,
    place: &Place,
    assignment: &Assignment,
    volumes: &mut Volumes,
) -> Value {
    let any_pod = name_of(&place.stamp, assignment.attempt, RANK_MARK);
    let berth = Berth {
        node: place.node.clone(),
        region: place.region.into(),
        incarnation: place.incarnation,
        stamp: place.stamp,
        attempt: assignment.attempt,
        rank: assignment.rank,
        peers: format!("{any_pod}.{SERVICE}.{}.svc", settings.namespace),
    };
    let mut mounts = vec![json!({"name": volumes.own(), "mountPath": ROOT})];
    if let Some((claim, path)) = &settings.store_claim {
        mounts.push(json!({"name": volumes.claim(claim), "mountPath": path}));
    }
    json!({
        "name": SIDECAR,
        "image": settings.image,
        "restartPolicy": "Always",
        "command": ["godwit", "pod", "sidecar"],
        "envFrom": [{"secretRef": {"name": settings.secret}}],
        "env": [{"name": BERTH_VARIABLE, "value": json!(berth).to_string()}],
        // The probe itself waits, so the job starts without delay, and no event calls it unhealthy.
        "startupProbe": {
            "exec": {"command": ["godwit", "pod", "ready"]},
            "periodSeconds": 1,
            "timeoutSeconds": 600,
            "failureThreshold": 1_000_000,
        },
        // The scheduler has reserved nothing for it, and a namespace's default must not either.
        "resources": {"requests": {"cpu": "0", "memory": "0"}},
        "securityContext": confinement(true),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    })
}

fn job(
    settings: &Settings,
    place: &Place,
    assignment: &Assignment,
    volumes: &mut Volumes,
) -> Result<Value, String> {
    let spec = &*assignment.spec;
    let own = volumes.own();
    let shared = SHARED.iter().map(|(name, writable)| (format!("{FOLDER}/{name}"), *writable));
    let mut mounts: Vec<_> = (shared.chain([(PROGRAMS.into(), false)]))
        .map(|(path, writable)| {
            let at = format!("{ROOT}/{path}");
            json!({"name": own, "subPath": path, "mountPath": at, "readOnly": !writable})
        })
        .collect();
    let size = spec.shm.or(Some(spec.memory)).filter(|size| size.0 > 0);
    let shm = json!({"medium": "Memory", "sizeLimit": size.map(|size| size.0.to_string())});
    mounts.push(json!({"name": volumes.add("emptyDir", shm), "mountPath": "/dev/shm"}));
    for mount in &spec.mounts {
        mounts.push(from_a_claim(settings, mount, volumes)?);
    }

    let mut env = secrets(assignment)?;
    if place.devices.is_empty() {
        // CUDA's images set this to "all", which NVIDIA's runtime obeys where it is the default.
        env.push(json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}));
    }
    let args = ["pod".into(), "job".into(), format!("--grace={}ms", grace_of(spec).0)];
    let amounts = amounts(spec, place.devices);
    Ok(json!({
        "name": JOB_CONTAINER,
        "image": spec.image,
        "command": godwit_in(ROOT),
        "args": args,
        "env": env,
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": confinement(false),
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "volumeMounts": mounts,
    }))
}

fn amounts(spec: &JobSpec, devices: &BTreeMap<String, u32>) -> BTreeMap<String, String> {
    let cpus = (spec.cpus.0 > 0).then(|| ("cpu".into(), format!("{}m", spec.cpus.0)));
    let memory = (spec.memory.0 > 0).then(|| ("memory".into(), spec.memory.0.to_string()));
    let devices = devices.iter().map(|(resource, count)| (resource.clone(), count.to_string()));
    devices.chain(cpus).chain(memory).collect()
}

fn secrets(assignment: &Assignment) -> Result<Vec<Value>, String> {
    let Assignment { tenant, spec, .. } = assignment;
    // To fold the others into a Secret's alphabet would let two tenants share one.
    let is_fit = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let has_name = tenant.as_str().chars().all(is_fit) && !tenant.as_str().ends_with('-');
    if !spec.secrets.is_empty() && !has_name {
        return Err(format!(
            "secrets: no Secret can be named for the tenant {tenant}; on Kubernetes, use a tenant \
             whose name has only lower-case letters, digits and inner dashes"
        ));
    }
    let reference = |(variable, key): (&String, &String)| {
        let source = json!({"name": format!("godwit-tenant-{tenant}"), "key": key});
        json!({"name": format!("{SECRET_PREFIX}{variable}"), "valueFrom": {"secretKeyRef": source}})
    };
    Ok(spec.secrets.iter().map(reference).collect())
}

fn from_a_claim(
    settings: &Settings,
    mount: &Mount,
    volumes: &mut Volumes,
) -> Result<Value, String> {
    let Mount { source, target, read_only } = mount;
    let around = settings.volumes.iter().filter_map(|(path, claim)| {
        Some((Path::new(source).strip_prefix(path).ok()?.to_str()?, claim))
    });
    let Some((inside, claim)) = around.min_by_key(|(inside, _)| inside.len()) else {
        let paths: Vec<_> = settings.volumes.iter().map(|(path, _)| path).collect();
        return Err(format!(
            "mounts: {source:?} is in none of the volumes that pods are offered, which are \
             {paths:?}; ask an admin to give the bridge --volume PATH=CLAIM"
        ));
    };
    if settings.store_claim.as_ref().is_some_and(|(store, _)| store == claim) {
        return Err(format!(
            "mounts: the claim {claim} holds the cluster's store, which no job may see; ask an \
             admin to give the bridge's --volume another"
        ));
    }
    let name = volumes.claim(claim);
    Ok(json!({"name": name, "subPath": inside, "mountPath": target, "readOnly": read_only}))
}

#[cfg(test)]
mod tests {
    use godwit_events::{ClusterId, JobId};
    use uuid::Uuid;

    use super::*;

    const STAMP: Stamp = Stamp { cluster: ClusterId(Uuid::max()), epoch: 1, seq: 9 };

    fn assignment(tenant: &str, file: &str) -> Assignment {
        let spec = JobSpec::parse(format!("run: x\nimage: torch\n{file}").as_bytes()).unwrap();
        let fields = json!({
            "attempt": AttemptId { job: JobId(12), number: 2 }, "tenant": tenant, "spec": spec,
            "rank": 1, "gpus": [], "gang": [], "generation": 0, "port": 29500, "save_requests": 0,
            "saves_started": 0, "kept_entries": [], "exited": false, "started": false,
        });
        serde_json::from_value(fields).unwrap()
    }

    fn spec_of(tenant: &str, file: &str) -> Result<Value, String> {
        let volumes = [("/data", "all"), ("/data/fast/", "fast"), ("/oops", "store")];
        let settings = Settings {
            namespace: "jobs".into(),
            image: "godwit".into(),
            secret: "login".into(),
            scheduler: "godwit".into(),
            store_claim: Some(("store".into(), "/store".into())),
            volumes: volumes.map(|(path, claim)| (path.into(), claim.into())).into(),
        };
        let place = Place {
            kube_node: "a.b",
            node: &"a-b".parse().unwrap(),
            region: "east",
            incarnation: Incarnation { disk: Uuid::nil(), boot: Uuid::nil() },
            stamp: STAMP,
            devices: &BTreeMap::new(),
        };
        build(&settings, &place, &assignment(tenant, file)).map(|pod| json!(pod.spec))
    }

    /// Each mount of the job's container, as its volume's source and its path in that.
    fn mounts(spec: &Value) -> Vec<(String, String)> {
        let volumes = spec["volumes"].as_array().unwrap();
        let describe = |mount: &Value| {
            let volume = volumes.iter().find(|volume| volume["name"] == mount["name"]).unwrap();
            let claim = volume["persistentVolumeClaim"]["claimName"].as_str();
            let source = claim.or(volume["emptyDir"]["medium"].as_str()).unwrap_or("own");
            (source.into(), mount["subPath"].as_str().unwrap_or_default().into())
        };
        spec["containers"][0]["volumeMounts"].as_array().unwrap().iter().map(describe).collect()
    }

    #[test]
    fn the_job_sees_neither_the_login_nor_the_store_nor_the_sidecars_records() {
        let spec = spec_of("a", "secrets: {NVIDIA_VISIBLE_DEVICES: key}").unwrap();
        let job = &spec["containers"][0];
        assert_eq!(job["envFrom"], Value::Null);
        let source = json!({"secretKeyRef": {"name": "godwit-tenant-a", "key": "key"}});
        let secret = json!({"name": "GODWIT_SECRET_NVIDIA_VISIBLE_DEVICES", "valueFrom": source});
        assert_eq!(
            job["env"],
            json!([secret, {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}])
        );
        for (source, path) in mounts(&spec).into_iter().filter(|(source, _)| source != "Memory") {
            assert_eq!(source, "own");
            assert!(!Path::new(FOLDER).join("agent/intent").starts_with(&path), "{path}");
        }
    }

    #[test]
    fn a_mount_comes_from_the_innermost_claim_that_holds_it() {
        let spec = spec_of("a", "mounts: [/data/fast/x:/x:ro, /data, /data/faster:/y]").unwrap();
        let found = mounts(&spec);
        let expected = [("fast", "x"), ("all", ""), ("all", "faster")];
        assert_eq!(found[found.len() - 3..], expected.map(|(a, b)| (a.into(), b.into())));
        assert_eq!(spec["volumes"].as_array().unwrap().len(), 5);
    }

    #[test]
    fn what_a_pod_cannot_give_is_refused_with_the_fix() {
        for (tenant, file, words) in [
            ("a", "mounts: /database", "--volume PATH=CLAIM"),
            ("a", "mounts: /oops/x", "the cluster's store"),
            ("A_b", "secrets: [KEY]", "lower-case"),
            ("a", "run_on: first", "run_on: first needs agents"),
        ] {
            let why = spec_of(tenant, file).unwrap_err();
            assert!(why.contains(words), "{why}");
        }
        assert!(spec_of("A_b", "").is_ok());
    }

    #[test]
    fn a_member_is_found_under_the_name_that_its_peers_are_given() {
        let spec = spec_of("a", "").unwrap();
        let berth = spec["initContainers"][0]["env"][0]["value"].as_str().unwrap();
        let berth: Berth = serde_json::from_str(berth).unwrap();
        assert_eq!(spec["hostname"], "job-12-2-1-ffffffff-1");
        assert_eq!(
            berth.peers.replace(RANK_MARK, "1"),
            "job-12-2-1-ffffffff-1.godwit-jobs.jobs.svc"
        );
    }
}
