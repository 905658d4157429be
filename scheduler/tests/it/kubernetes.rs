//! Nodes that a bridge speaks for: `kube=CLUSTER [label=K:V] [taint=KEY] [foreign=2] [replicas=4] [cordoned]`.

use godwit_events::kubernetes::{Effect, KubeNode, Taint};

use crate::words::Words;

pub(crate) fn node(cluster: String, words: &mut Words) -> Box<KubeNode> {
    let label = words.option::<String>("label");
    let label = label.iter().flat_map(|text| text.split_once(':'));
    let taint = |key| Taint { key, value: String::new(), effect: Effect::NoSchedule };
    Box::new(KubeNode {
        cluster,
        labels: label.map(|(key, value)| (key.into(), value.into())).collect(),
        taints: words.option("taint").map(taint).into_iter().collect(),
        cordoned: words.flag("cordoned"),
        foreign: (0..words.option("foreign").unwrap_or(0)).collect(),
        replicas: words.option("replicas"),
    })
}
