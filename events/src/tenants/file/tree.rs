//! The tree in the tenant file, and the rules that hold between its tenants.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde_json::Value;

use super::terms::{self, Section};
use super::{Field, MAX_TENANTS, quota};
use crate::TenantName;
use crate::spec::{SpecError, keys};
use crate::tenants::{Quota, Tenant, Tenants};
use crate::units::GpuAmount;

/// Different model patterns in the whole file.
const MAX_PATTERNS: usize = 64;

#[derive(Default)]
struct Tree {
    tenants: BTreeMap<TenantName, Tenant>,
    children: HashMap<TenantName, Vec<TenantName>>,
    /// Where each name was declared, by its lower case.
    paths: HashMap<String, String>,
    users: HashMap<String, TenantName>,
    patterns: BTreeSet<String>,
}

/// What a tenant's ancestors impose on its declaration.
#[derive(Default)]
struct Above<'a> {
    parent: Option<&'a TenantName>,
    depth: usize,
    /// Those that all of them allow. Empty means any.
    regions: &'a [String],
}

pub(super) fn read(tenants: &Field) -> Result<BTreeMap<TenantName, Tenant>, SpecError> {
    let mut tree = Tree::default();
    tree.level(tenants, &Above::default())?;
    Ok(tree.tenants)
}

impl Tree {
    fn level(&mut self, level: &Field, above: &Above) -> Result<Vec<TenantName>, SpecError> {
        if !level.value.is_object() {
            let message = "takes a mapping of names to terms; write each tenant as NAME: on its \
                           own line, with no dash";
            return Err(level.refuse(message));
        }
        level.entries().map(|(name, field)| self.tenant(name, &field, above)).collect()
    }

    fn tenant(&mut self, name: &str, at: &Field, above: &Above) -> Result<TenantName, SpecError> {
        let name = self.declare(name, at, above)?;
        let section = section(&name, at)?;
        let field = |key| section.get(key).unwrap_or(at);
        let mut terms = Tenant { parent: above.parent.cloned(), ..terms::read(&section)? };
        self.patterns.extend(terms.guarantee.0.keys().chain(terms.limit.0.keys()).cloned());
        if self.patterns.len() > MAX_PATTERNS {
            return Err(at.refuse(format!("the file names over {MAX_PATTERNS} different models")));
        }
        self.claim_user(&name, &terms).map_err(|why| field("user").refuse(why))?;
        let regions = narrow(above.regions, &terms.regions);
        let regions = regions.map_err(|why| field("regions").refuse(why))?;

        let below = Above { parent: Some(&name), depth: above.depth + 1, regions: &regions };
        let children = section.get("tenants").map(|level| self.level(level, &below));
        let children = children.transpose()?.unwrap_or_default();
        let guarantee = self.guarantee(terms.guarantee, &children);
        terms.guarantee = guarantee.map_err(|why| field("guarantee").refuse(why))?;
        self.children.insert(name.clone(), children);
        self.tenants.insert(name.clone(), terms);
        self.check_limits(&name).map_err(|why| field("limit").refuse(why))?;
        Ok(name)
    }

    fn declare(&mut self, name: &str, at: &Field, above: &Above) -> Result<TenantName, SpecError> {
        let name: TenantName = name.parse().map_err(|error| at.refuse(error))?;
        if above.depth >= Tenants::MAX_DEPTH {
            let most = Tenants::MAX_DEPTH;
            return Err(at.refuse(format!("the tree may be {most} tenants deep; move this one up")));
        }
        if let Some(other) = self.paths.insert(name.as_str().to_lowercase(), at.path.clone()) {
            return Err(at.refuse(format!(
                "is also declared as {other}; names are unique in the whole tree, whatever their \
                 letter case, so rename one"
            )));
        }
        if self.paths.len() > MAX_TENANTS {
            return Err(at.refuse(format!("the file is over the limit of {MAX_TENANTS} tenants")));
        }
        Ok(name)
    }

    fn claim_user(&mut self, name: &TenantName, terms: &Tenant) -> Result<(), String> {
        let Some(user) = terms.user.as_ref().and_then(|user| user.split(':').next()) else {
            return Ok(());
        };
        self.users.insert(user.to_owned(), name.clone()).map_or(Ok(()), |other| {
            Err(format!(
                "{user} is also the user of {other}, so each could read the other's files and \
                 secrets; give each tenant its own"
            ))
        })
    }

    /// The tenant's own guarantee if its children's fit in it, or their sum if it gives none.
    fn guarantee(&self, mut own: Quota, children: &[TenantName]) -> Result<Quota, String> {
        let mut sum = Quota::default();
        for (pattern, amount) in children.iter().flat_map(|c| &self.tenants[c].guarantee.0) {
            sum.0.entry(pattern.clone()).or_default().0 += amount.0;
        }
        if sum.0.values().any(|amount| *amount > quota::MAX_AMOUNT) {
            return Err(format!("its children are guaranteed over {} GPUs", quota::MAX_AMOUNT));
        }
        if own.0.is_empty() {
            return Ok(sum);
        }
        own.0.retain(|_, amount| amount.0 > 0);
        quota::fit(&sum, &own).map(|()| own).map_err(|(wanted, held)| {
            format!(
                "its children are guaranteed {wanted}, and it has {held} for that; raise it, \
                 lower theirs, or leave it out to have their sum"
            )
        })
    }

    fn check_limits(&self, name: &TenantName) -> Result<(), String> {
        self.tenants[name].limit.0.iter().try_for_each(|(pattern, limit)| {
            let promised = GpuAmount(self.promised(name, pattern));
            if promised <= *limit {
                return Ok(());
            }
            Err(format!(
                "{} is less than the {promised} guaranteed to {name} or to tenants under it; \
                 raise the limit or lower the guarantee",
                quota::describe([(pattern, limit)])
            ))
        })
    }

    /// The least of the cards that `pattern` matches that would meet a subtree's guarantees.
    fn promised(&self, name: &TenantName, pattern: &str) -> u64 {
        let below = self.children[name].iter().map(|child| self.promised(child, pattern));
        quota::bound_by(&self.tenants[name].guarantee, pattern).max(below.sum())
    }
}

fn section<'a>(name: &TenantName, at: &Field<'a>) -> Result<Section<'a>, SpecError> {
    let section = match at.value {
        Value::Null | Value::Object(_) => at.section(&terms::KEYS, terms::advice),
        _ => Err(at.refuse("takes a mapping of terms; write {guarantee: 8}, or leave it blank")),
    };
    section.map_err(|error| {
        if terms::KEYS.iter().any(|key| keys::same_key(key, name.as_str())) {
            at.refuse("stands where a tenant's name is due; indent it under its tenant")
        } else {
            error
        }
    })
}

/// The regions that both lists allow.
fn narrow(above: &[String], own: &[String]) -> Result<Vec<String>, String> {
    if above.is_empty() || own.is_empty() {
        return Ok([above, own].concat());
    }
    let is_allowed = |own: &&String| above.iter().any(|above| above.eq_ignore_ascii_case(own));
    let both: Vec<_> = own.iter().filter(is_allowed).cloned().collect();
    if both.is_empty() {
        let above = above.join(", ");
        return Err(format!("the tenants above it allow only {above}; name one of those"));
    }
    Ok(both)
}
