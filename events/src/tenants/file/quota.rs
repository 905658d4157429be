//! Guarantees and limits as they are written, and whether they can all be honoured.

use std::collections::{BTreeMap, VecDeque};

use serde_json::Value;

use super::Field;
use crate::spec::{self, SpecError};
use crate::tenants::Quota;
use crate::units::GpuAmount;
use crate::units::text::quoted;

pub(super) const MAX_AMOUNT: GpuAmount = GpuAmount::whole(10_000_000);
const MAX_PATTERN_BYTES: usize = 128;

/// One number for any model, or a number for each.
pub(super) fn read(field: &Field) -> Result<Quota, SpecError> {
    const FORMS: &str = "write a number such as 8, or one for each model, as in {h100: 8, a100: 4}";
    match field.value {
        Value::Array(_) => Err(field.refuse(format!("is a list; {FORMS}"))),
        Value::String(text) if text.contains([':', '=']) => {
            Err(field.refuse(format!("{} is not a number; {FORMS}", quoted(text))))
        }
        Value::Object(_) => {
            let mut quota = BTreeMap::new();
            for (model, field) in field.entries() {
                if quota.insert(pattern(model, &field)?, amount(&field)?).is_some() {
                    return Err(field.refuse("names a model that is already given; remove one"));
                }
            }
            Ok(Quota(quota))
        }
        _ => Ok(Quota([(Quota::ANY.to_owned(), amount(field)?)].into())),
    }
}

fn amount(field: &Field) -> Result<GpuAmount, SpecError> {
    match field.parse()? {
        amount if amount <= MAX_AMOUNT => Ok(amount),
        amount => Err(field.refuse(format!("{amount} is over the limit of {MAX_AMOUNT}"))),
    }
}

fn pattern(model: &str, field: &Field) -> Result<String, SpecError> {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '.');
    match spec::model_patterns(model).as_slice() {
        [any] if any == "any" || any == Quota::ANY => Ok(Quota::ANY.to_owned()),
        [one] if (1..=MAX_PATTERN_BYTES).contains(&one.len()) && one.chars().all(is_plain) => {
            Ok(one.clone())
        }
        _ if model.contains(':') => Err(field.refuse("needs a space after the colon")),
        _ => Err(field.refuse("is not a GPU model; write one such as h100, a100-80gb or any")),
    }
}

/// How much of a guarantee can only be met with cards that `pattern` matches.
pub(super) fn bound_by(guarantee: &Quota, pattern: &str) -> u64 {
    let bound = guarantee.0.iter().filter(|(own, _)| Quota::covers(pattern, own));
    bound.map(|(_, amount)| amount.0).sum()
}

/// `8 of any model`, or `8 h100 and 4 a100`.
pub(super) fn describe<'a>(
    amounts: impl IntoIterator<Item = (&'a String, &'a GpuAmount)>,
) -> String {
    let words = amounts.into_iter().map(|(pattern, amount)| match pattern.as_str() {
        Quota::ANY => format!("{amount} of any model"),
        model => format!("{amount} {model}"),
    });
    Some(words.collect::<Vec<_>>().join(" and ")).filter(|w| !w.is_empty()).unwrap_or("none".into())
}

/// Whether the `wanted` amounts can all be drawn from `held` at once. If not, describes some
/// that cannot, and all that they could draw on.
///
/// Patterns overlap, so this is a maximum flow: what `any` drew first may have to move aside.
pub(super) fn fit(wanted: &Quota, held: &Quota) -> Result<(), (String, String)> {
    let wanted: Vec<_> = wanted.0.iter().collect();
    let held: Vec<_> = held.0.iter().collect();
    let (first_held, sink) = (wanted.len(), wanted.len() + held.len());
    let mut room = vec![vec![0; sink + 1]; sink + 1];
    for (to, (theirs, amount)) in (first_held..).zip(&held) {
        room[to][sink] = amount.0;
        for (from, (own, _)) in wanted.iter().enumerate() {
            if Quota::covers(theirs, own) || Quota::covers(own, theirs) {
                room[from][to] = u64::MAX;
            }
        }
    }
    for (start, (_, amount)) in wanted.iter().enumerate() {
        let mut left = amount.0;
        while left > 0 {
            let came_from = search(&room, start);
            if came_from[sink].is_none() {
                let is_reached = |node: &usize| came_from[*node].is_some();
                let short = (0..=start).filter(is_reached).map(|node| wanted[node]);
                let full = (first_held..sink).filter(is_reached).map(|n| held[n - first_held]);
                return Err((describe(short), describe(full)));
            }
            let back = |to: usize| came_from[to].filter(|_| to != start).map(|from| (from, to));
            let path: Vec<_> = std::iter::successors(back(sink), |step| back(step.0)).collect();
            let drawn = path.iter().map(|&(from, to)| room[from][to]).fold(left, u64::min);
            for (from, to) in path {
                room[from][to] -= drawn;
                room[to][from] += drawn;
            }
            left -= drawn;
        }
    }
    Ok(())
}

/// For each node that can be reached from `start`, the one before it on a shortest path.
fn search(room: &[Vec<u64>], start: usize) -> Vec<Option<usize>> {
    let mut came_from = vec![None; room.len()];
    came_from[start] = Some(start);
    let mut queue = VecDeque::from([start]);
    while let Some(from) = queue.pop_front() {
        for (to, room) in room[from].iter().enumerate() {
            if *room > 0 && came_from[to].is_none() {
                came_from[to] = Some(from);
                queue.push_back(to);
            }
        }
    }
    came_from
}
