//! A pod's selector, required affinity and tolerations, and those that suit several roles at once.

use std::str::FromStr;

use godwit_events::kubernetes::{NAME_LABEL, NodeRules, Operator, Requirement, Toleration};
use godwit_events::spec::reading::quoted;

use crate::Result;
use crate::at::At;
use crate::role::Template;

const TERMS: &str =
    "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms";

/// The terms of several roles multiply.
const MOST_TERMS: usize = 256;

pub(crate) fn of_template(template: &Template) -> Result<NodeRules> {
    let selector = (template.layers().flat_map(|layer| layer.get("nodeSelector").entries()))
        .map(|(key, value)| (key.into(), value.text().unwrap_or_default().into()));
    let list = |path| template.last(path).map(|list| list.items()).unwrap_or_default();
    let tolerations = list("tolerations");
    Ok(NodeRules {
        selector: selector.collect(),
        affinity: list(TERMS).iter().map(term).collect::<Result<_>>()?,
        tolerations: tolerations
            .iter()
            .filter_map(|it| toleration(it).transpose())
            .collect::<Result<_>>()?,
    })
}

fn term(term: &At) -> Result<Vec<Requirement>> {
    let fields = term.get("matchFields").items();
    if let Some(key) = fields.iter().map(|it| it.get("key")).find(|key| *key.value != NAME_LABEL) {
        return Err(key.refuse(format!("must be {NAME_LABEL}; match labels in matchExpressions")));
    }
    term.get("matchExpressions").items().iter().chain(&fields).map(requirement).collect()
}

fn requirement(at: &At) -> Result<Requirement> {
    const CHOICES: &str = "In, NotIn, Exists, DoesNotExist, Gt or Lt";
    let (operator, values) = (at.get("operator"), at.get("values"));
    let missing = || operator.refuse(format!("is required; write {CHOICES}"));
    let requirement = Requirement {
        key: at.get("key").required_text()?.into(),
        operator: keyword(&operator, CHOICES)?.ok_or_else(missing)?,
        values: values.texts().into_iter().map(Into::into).collect(),
    };
    let due = match (requirement.operator, &requirement.values[..]) {
        (Operator::In | Operator::NotIn, []) => "at least one value",
        (Operator::Exists | Operator::DoesNotExist, [_, ..]) => "no values",
        (Operator::Gt | Operator::Lt, [] | [_, _, ..]) => "exactly one value",
        _ => return Ok(requirement),
    };
    Err(values.refuse(format!("{} takes {due}", requirement.operator)))
}

/// One that compares numbers is left out, which can only keep the pod off a node.
fn toleration(at: &At) -> Result<Option<Toleration>> {
    let operator = keyword(&at.get("operator"), "Equal, Exists, Gt or Lt")?;
    let toleration = Toleration {
        key: at.get("key").text().map(Into::into),
        operator: operator.filter(|operator| *operator != Operator::Equal),
        value: at.get("value").text().map(Into::into),
        effect: keyword(&at.get("effect"), "NoSchedule, PreferNoSchedule or NoExecute")?,
    };
    Ok(matches!(toleration.operator, None | Some(Operator::Exists)).then_some(toleration))
}

/// Unlike a job file, Kubernetes minds letter case.
fn keyword<T: FromStr>(at: &At, choices: &str) -> Result<Option<T>> {
    let Some(text) = at.text() else { return Ok(None) };
    let is_listed = choices.split([',', ' ']).any(|choice| choice == text && choice != "or");
    let known = text.parse().ok().filter(|_| is_listed);
    known
        .map(Some)
        .ok_or_else(|| at.refuse(format!("{} is unknown; write {choices}", quoted(text))))
}

/// The rules of the nodes that suit both, or why there are none.
pub(crate) fn both(one: NodeRules, other: &NodeRules) -> std::result::Result<NodeRules, String> {
    let NodeRules { mut selector, affinity, tolerations } = one;
    for (key, value) in &other.selector {
        if let Some(own) = selector.insert(key.clone(), value.clone()).filter(|own| own != value) {
            return Err(format!(
                "{} cannot be both {} and {}",
                quoted(key),
                quoted(&own),
                quoted(value)
            ));
        }
    }
    let affinity = if affinity.is_empty() || affinity == other.affinity {
        other.affinity.clone()
    } else if other.affinity.is_empty() {
        affinity
    } else if affinity.len() * other.affinity.len() > MOST_TERMS {
        return Err(format!("their affinities combine into over {MOST_TERMS} terms"));
    } else {
        // An empty term matches no node, so it must not vanish into another.
        let join = |a: &Vec<Requirement>, b: &Vec<Requirement>| {
            if a.is_empty() || b.is_empty() { Vec::new() } else { [&a[..], &b[..]].concat() }
        };
        affinity.iter().flat_map(|a| other.affinity.iter().map(move |b| join(a, b))).collect()
    };
    let within = |narrow: &[Toleration], wide: &[Toleration]| -> Vec<Toleration> {
        narrow.iter().filter(|it| wide.iter().any(|wide| covers(wide, it))).cloned().collect()
    };
    let mut shared = within(&tolerations, &other.tolerations);
    shared.extend(within(&other.tolerations, &tolerations));
    shared.sort();
    shared.dedup();
    Ok(NodeRules { selector, affinity, tolerations: shared })
}

fn covers(wide: &Toleration, narrow: &Toleration) -> bool {
    let takes_any_value = |it: &Toleration| it.operator == Some(Operator::Exists);
    (wide.key.is_none() || wide.key == narrow.key)
        && (wide.effect.is_none() || wide.effect == narrow.effect)
        && (takes_any_value(wide) || !takes_any_value(narrow) && wide.value == narrow.value)
}
