//! Which nodes a pod may go to, by Kubernetes' own rules for selectors, affinity and taints.

use std::collections::BTreeMap;
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::GPU_RESOURCE;
use crate::spec::forms::{self, is_default};
use crate::spec::keyword::{keyword_schema, keywords};

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeRules {
    pub selector: BTreeMap<String, String>,
    /// A node must meet all the requirements of any one term. With no terms, every node does.
    pub affinity: Vec<Vec<Requirement>>,
    pub tolerations: Vec<Toleration>,
}

/// A condition on one label of a node.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct Requirement {
    pub key: String,
    pub operator: Operator,
    #[serde(default, deserialize_with = "forms::one_or_many", skip_serializing_if = "is_default")]
    #[schemars(schema_with = "forms::one_or_many_schema::<crate::units::text::Text>")]
    pub values: Vec<String>,
}

keywords! {
    /// `Equal` is for tolerations, which take only that and `Exists`.
    Operator {
        In = "In",
        NotIn = "NotIn",
        Exists = "Exists",
        DoesNotExist = "DoesNotExist",
        Gt = "Gt",
        Lt = "Lt",
        Equal = "Equal",
    }
}
keyword_schema!(Operator);

keywords! {
    /// What a taint does to the pods that do not tolerate it.
    Effect {
        NoSchedule = "NoSchedule",
        PreferNoSchedule = "PreferNoSchedule",
        NoExecute = "NoExecute",
    }
}
keyword_schema!(Effect);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: Effect,
}

/// What it leaves out matches any taint, but for a value without `operator: Exists`.
#[derive(
    Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct Toleration {
    #[serde(skip_serializing_if = "is_default")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub operator: Option<Operator>,
    #[serde(deserialize_with = "forms::optional_text", skip_serializing_if = "is_default")]
    #[schemars(with = "Option<crate::units::text::Text>")]
    pub value: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub effect: Option<Effect>,
}

/// The taints with which clouds mark spot nodes for good.
const SPOT_TAINTS: [&str; 3] = [
    "kubernetes.azure.com/scalesetpriority",
    "cloud.google.com/gke-spot",
    "cloud.google.com/gke-preemptible",
];

impl NodeRules {
    pub fn admit(&self, labels: &BTreeMap<String, String>, taints: &[Taint]) -> bool {
        self.select(labels) && self.first_untolerated(taints).is_none()
    }

    pub fn select(&self, labels: &BTreeMap<String, String>) -> bool {
        // As in Kubernetes, a term with no requirements matches nothing.
        let meets =
            |term: &Vec<Requirement>| !term.is_empty() && term.iter().all(|r| r.holds(labels));
        self.selector.iter().all(|(key, value)| labels.get(key) == Some(value))
            && (self.affinity.is_empty() || self.affinity.iter().any(meets))
    }

    pub fn first_untolerated<'a>(&self, taints: &'a [Taint]) -> Option<&'a Taint> {
        let mut binding = taints.iter().filter(|taint| taint.effect != Effect::PreferNoSchedule);
        binding.find(|taint| !self.tolerations.iter().any(|it| it.tolerates(taint)))
    }

    /// The taint on GPU nodes is there to keep off the pods that want no GPU.
    pub fn for_gpus(self) -> Self {
        self.tolerating([GPU_RESOURCE])
    }

    /// For Godwit's own jobs, in which `placement.spot` says what these taints would.
    pub fn for_spot(self) -> Self {
        self.tolerating(SPOT_TAINTS)
    }

    fn tolerating<const N: usize>(mut self, keys: [&str; N]) -> Self {
        self.tolerations.extend(keys.map(|key| Toleration {
            key: Some(key.into()),
            operator: Some(Operator::Exists),
            value: None,
            effect: Some(Effect::NoSchedule),
        }));
        self
    }
}

impl Requirement {
    fn holds(&self, labels: &BTreeMap<String, String>) -> bool {
        let own = labels.get(&self.key);
        let is_listed = own.is_some_and(|own| self.values.contains(own));
        let numbers = || match &self.values[..] {
            [bound] => own?.parse::<i64>().ok().zip(bound.parse::<i64>().ok()),
            _ => None,
        };
        match self.operator {
            Operator::In | Operator::Equal => is_listed,
            Operator::NotIn => !is_listed,
            Operator::Exists => own.is_some(),
            Operator::DoesNotExist => own.is_none(),
            Operator::Gt => numbers().is_some_and(|(own, bound)| own > bound),
            Operator::Lt => numbers().is_some_and(|(own, bound)| own < bound),
        }
    }
}

impl Toleration {
    fn tolerates(&self, taint: &Taint) -> bool {
        let key = self.key.as_deref().unwrap_or_default();
        let has_value = self.operator == Some(Operator::Exists)
            || self.value.as_deref().unwrap_or_default() == taint.value;
        (key.is_empty() || key == taint.key)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && has_value
    }
}

/// As `kubectl taint` takes it.
impl fmt::Display for Taint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let equals = if self.value.is_empty() { "" } else { "=" };
        write!(f, "{}{equals}{}:{}", self.key, self.value, self.effect)
    }
}

/// The labels that it asks for.
impl fmt::Display for NodeRules {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let one = |Requirement { key, operator, values }: &Requirement| {
            format!("{key} {operator} {}", values.join(",")).trim_end().to_owned()
        };
        let term = |term: &Vec<Requirement>| term.iter().map(one).collect::<Vec<_>>().join(" and ");
        let any = self.affinity.iter().map(term).collect::<Vec<_>>().join(", or ");
        let labels = self.selector.iter().map(|(key, value)| format!("{key}={value}"));
        f.write_str(
            &labels.chain((!any.is_empty()).then_some(any)).collect::<Vec<_>>().join(" and "),
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    #[test]
    fn each_operator_means_what_it_does_to_kubernetes() {
        let labels = BTreeMap::from([("cards".to_owned(), "8".to_owned())]);
        for (key, operator, values, holds) in [
            ("cards", "In", json!([4, 8]), true),
            ("cards", "NotIn", json!([8]), false),
            ("absent", "NotIn", json!([8]), true),
            ("absent", "In", json!([8]), false),
            ("cards", "Exists", json!([]), true),
            ("cards", "DoesNotExist", json!([]), false),
            ("cards", "Gt", json!([7]), true),
            ("cards", "Gt", json!([8]), false),
            ("cards", "Lt", json!([10]), true),
            ("absent", "Lt", json!([10]), false),
        ] {
            let requirement = json!({"key": key, "operator": operator, "values": values});
            let affinity = vec![vec![], vec![from_value(requirement).unwrap()]];
            let rules = NodeRules { affinity, ..NodeRules::default() };
            assert_eq!(rules.select(&labels), holds, "{rules}");
        }
    }

    #[test]
    fn a_toleration_must_match_key_value_and_effect() {
        let taints = [Taint { key: "team".into(), value: "a".into(), effect: Effect::NoExecute }];
        for (toleration, admits) in [
            (json!({"operator": "Exists"}), true),
            (json!({"key": "team", "value": "a"}), true),
            (json!({"key": "team", "value": "b"}), false),
            (json!({"key": "team"}), false),
            (json!({"key": "other", "operator": "Exists"}), false),
            (json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"}), false),
        ] {
            let tolerations = vec![from_value(toleration.clone()).unwrap()];
            let rules = NodeRules { tolerations, ..NodeRules::default() };
            assert_eq!(rules.admit(&BTreeMap::new(), &taints), admits, "{toleration}");
        }
    }
}
