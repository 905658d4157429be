//! Placement rules: which of the nodes with room a job of one node should take, and which card.
//!
//! A rule sees only what a node has free. Nodes that are alike in that are scored once, so the
//! cost of a choice grows with the variety of the cluster and not with its size.

mod adaptive;
mod best_fit;
mod fgd;
mod mix;
mod shape;
#[cfg(test)]
mod tests;

use godwit_events::policy::PlacementRule;

pub(crate) use mix::Mix;
pub(crate) use shape::{Ask, Shape};

use crate::State;
use crate::state::Class;

/// Prices the ways of placing an ask on nodes of one class.
pub(crate) trait Rule {
    /// `hole` is one of the shape's [`Shape::ways`]. Less is better, and costs compare across
    /// classes. Ties go to the node whose name sorts first, then to the smaller hole.
    fn cost(&self, shape: &Shape, ask: &Ask, hole: u32) -> i64;
}

/// The cluster's rule, for nodes of this class.
pub(crate) fn rule<'a>(state: &'a State, class: &'a Class) -> Box<dyn Rule + 'a> {
    let (seen, model) = (&state.mix.seen, &class.model);
    match state.policy().placement {
        PlacementRule::Adaptive => {
            Box::new(adaptive::Adaptive::new(seen.for_adaptive(), model, &stocks(state)))
        }
        PlacementRule::BestFit => Box::new(best_fit::BestFit),
        PlacementRule::Fgd => Box::new(fgd::Fgd::new(seen.for_fgd(), model)),
    }
}

/// The thousandths that are free of each model.
fn stocks(state: &State) -> Vec<(&str, u32)> {
    let mut stocks: Vec<(&str, u32)> = Vec::new();
    for (class, nodes) in &state.index.classes {
        match stocks.last_mut() {
            Some((model, free)) if *model == class.model => *free += nodes.free_milli,
            _ => stocks.push((&class.model, nodes.free_milli)),
        }
    }
    stocks
}
