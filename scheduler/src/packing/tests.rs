//! What each rule chooses, given a mix and some nodes.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::adaptive::{self, Adaptive};
use super::best_fit::BestFit;
use super::fgd::{self, Fgd};
use super::mix::{Count, Models, Request};
use super::{Ask, Rule, Shape};

const CPU: u64 = 1000;
const LARGE_CLUSTER: &[(&str, u32)] = &[("a100", 4_000_000), ("t4", 1_000_000)];

fn ask(cpus: u64, gpus: u32, milli: u32) -> Ask {
    Ask { cpus: cpus * CPU, memory: 0, gpus, milli }
}

fn node(cpus: u64, holes: &[u32]) -> Shape {
    Shape::new(cpus * CPU, 0, holes.iter().copied())
}

fn seen(jobs: u64, Ask { cpus, memory, gpus, milli }: Ask) -> (Request, Count) {
    let request = Request { cpus, milli, gpus, models: Models::default() };
    (request, Count { jobs, memory: jobs * memory })
}

fn only_on(model: &str, (request, count): (Request, Count)) -> (Request, Count) {
    (Request { models: Models([model.into()].into()), ..request }, count)
}

/// The node's place in the list, and the hole.
fn choice(rule: &dyn Rule, nodes: &[Shape], ask: Ask) -> (usize, u32) {
    let ways = nodes.iter().enumerate().flat_map(|(at, n)| n.ways(&ask).map(move |way| (at, way)));
    ways.min_by_key(|(at, hole)| rule.cost(&nodes[*at], &ask, *hole)).expect("one has room")
}

fn adaptive(mix: &[(Request, Count)], nodes: &[Shape], ask: Ask) -> (usize, u32) {
    choice(&Adaptive::new(&adaptive::Tables::new(mix), "a100", LARGE_CLUSTER), nodes, ask)
}

#[test]
fn each_size_of_hole_that_fits_is_one_way() {
    let ways = |ask| node(4, &[1000, 0, 300, 500, 1000, 500]).ways(&ask).collect::<Vec<_>>();
    assert_eq!(ways(ask(4, 1, 500)), [500, 1000]);
    assert_eq!(ways(ask(0, 2, 1000)), [1000]);
    assert_eq!(ways(ask(4, 0, 0)), [0]);
    for too_large in [ask(0, 3, 1000), ask(5, 1, 100), Ask { memory: 1, ..ask(0, 0, 0) }] {
        assert_eq!(ways(too_large).len(), 0);
    }
}

#[test]
fn best_fit_counts_a_gpu_as_sixteen_cpus_in_whole_points() {
    let choose =
        |cpus| choice(&BestFit, &[node(0, &[1000; 3]), node(cpus, &[1000])], ask(0, 1, 1000));
    assert_eq!([30, 31, 34].map(|cpus| choose(cpus).0), [1, 0, 0]);
}

#[test]
fn fgd_works_the_example_of_three_cards() {
    let mix = [seen(1, ask(0, 1, 300)), seen(2, ask(0, 1, 500)), seen(1, ask(0, 1, 1000))];
    let (tables, nodes, ask) =
        (fgd::Tables::new(&mix), [node(0, &[500, 800, 1000])], ask(0, 1, 300));
    let rule = Fgd::new(&tables, "t4");
    let after = [500, 800, 1000].map(|hole| 325.0 - rule.gain(&nodes[0], &ask, hole));
    assert_eq!(after, [400.0, 250.0, 500.0]);
    assert_eq!(choice(&rule, &nodes, ask), (0, 800));
    assert_eq!(choice(&BestFit, &nodes, ask), (0, 500));
}

#[test]
fn fgd_ignores_the_rarest_twentieth() {
    let gain = |common| {
        let tables = fgd::Tables::new(&[seen(common, ask(0, 1, 100)), seen(1, ask(0, 1, 1000))]);
        Fgd::new(&tables, "t4").gain(&node(0, &[1000]), &ask(0, 1, 100), 1000)
    };
    assert_eq!([gain(19), gain(9)], [0.0, -90.0]);
}

/// The paper's definition, for requests of equal weight on a T4.
fn fragmentation(mix: &[(Request, Count)], cpus: u64, holes: &[u32]) -> f64 {
    let fragment = |(request, _): &(Request, Count)| {
        let cards = holes.iter().filter(|hole| **hole >= request.milli).count() as u32;
        let runs = (1..=cards).contains(&request.gpus)
            && request.cpus <= cpus
            && request.models.accepts("t4");
        f64::from(holes.iter().filter(|hole| !runs || **hole < request.milli).sum::<u32>())
    };
    mix.iter().map(fragment).sum::<f64>() / mix.len() as f64
}

fn any_ask() -> impl Strategy<Value = Ask> {
    let gpus = prop_oneof![Just((0, 0)), (1..4_u32, Just(10)), (Just(1), 1..10_u32)];
    (0..8_u64, gpus).prop_map(|(cpus, (gpus, tenths))| ask(cpus, gpus, tenths * 100))
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn fgd_agrees_with_the_definition(
        mix in vec((any_ask(), prop::sample::select(&["", "t4", "a100"][..])), 1..12),
        holes in vec((0..16_u32).prop_map(|tenths| tenths.min(10) * 100), 0..8),
        cpus in 0..16_u64,
        ask in any_ask(),
    ) {
        let request = |(ask, model)| match model {
            "" => seen(1, ask),
            model => only_on(model, seen(1, ask)),
        };
        let mix: Vec<_> = mix.into_iter().map(request).collect();
        let (tables, shape) = (fgd::Tables::new(&mix), node(cpus, &holes));
        for hole in shape.ways(&ask) {
            let mut left = holes.clone();
            let taken = left.iter_mut().filter(|size| **size == hole).take(ask.gpus as usize);
            taken.for_each(|size| *size -= ask.milli);
            let expected = fragmentation(&mix, shape.cpus, &holes)
                - fragmentation(&mix, shape.cpus - ask.cpus, &left);
            let found = Fgd::new(&tables, "t4").gain(&shape, &ask, hole);
            prop_assert!((found - expected).abs() < 1e-6, "{found} is not {expected}");
        }
    }
}

#[test]
fn adaptive_with_nothing_learned_takes_the_tightest_place() {
    let nodes = [node(8, &[1000; 4]), node(8, &[1000, 1000, 700, 400]), node(8, &[1000; 2])];
    assert_eq!(adaptive(&[], &nodes, ask(1, 1, 300)), (1, 400));
    assert_eq!(adaptive(&[], &nodes, ask(1, 1, 1000)), (2, 1000));
}

#[test]
fn adaptive_is_best_fit_for_whole_gpus_that_reserve_nothing_else() {
    let mix = [seen(10, ask(0, 1, 1000)), seen(1, ask(0, 8, 1000))];
    let nodes = [8, 5, 1, 3].map(|gpus| node(0, &vec![1000; gpus]));
    let choose = |gpus| adaptive(&mix, &nodes, ask(0, gpus, 1000)).0;
    assert_eq!([1, 2, 3, 4, 6].map(choose), [2, 3, 3, 1, 0]);
}

#[test]
fn adaptive_leaves_holes_that_the_mix_can_fill() {
    let choose = |other| {
        let mix = [seen(1, ask(0, 1, 350)), seen(9, ask(0, 1, other))];
        adaptive(&mix, &[node(0, &[600, 800])], ask(0, 1, 350)).1
    };
    assert_eq!([250, 450].map(choose), [600, 800]);
}

#[test]
fn adaptive_keeps_cards_whole_where_few_are_free() {
    let tables = adaptive::Tables::new(&[seen(1, ask(0, 1, 500)), seen(1, ask(0, 1, 300))]);
    let choose = |stocks| {
        choice(&Adaptive::new(&tables, "t4", stocks), &[node(0, &[500, 1000])], ask(0, 1, 300))
    };
    assert_eq!([choose(&[("t4", 7500)]).1, choose(LARGE_CLUSTER).1], [500, 1000]);
}

#[test]
fn adaptive_leaves_cpus_and_memory_beside_free_gpus() {
    let nodes = [node(8, &[1000]), node(64, &[1000; 2])];
    assert_eq!(adaptive(&[seen(1, ask(8, 1, 1000))], &nodes, ask(8, 0, 0)).0, 1);

    let nodes =
        [(80, 1), (640, 2)].map(|(memory, gpus)| Shape { memory, ..node(0, &vec![1000; gpus]) });
    let hungry = |gpus, milli| Ask { memory: 80, ..ask(0, gpus, milli) };
    assert_eq!(adaptive(&[seen(1, hungry(1, 1000))], &nodes, hungry(0, 0)).0, 1);
}

#[test]
fn adaptive_keeps_idle_cards_in_the_sets_that_are_asked_for() {
    let nodes = [node(0, &[1000; 4]), node(0, &[1000; 5])];
    let choose = |gpus| adaptive(&[seen(1, ask(0, gpus, 1000))], &nodes, ask(0, 1, 1000)).0;
    assert_eq!([1, 4].map(choose), [0, 1]);
}

#[test]
fn adaptive_spares_a_model_that_others_depend_on() {
    let ask = ask(0, 1, 1000);
    for (needed, other) in [("t4", "a100"), ("a100", "t4")] {
        let tables = adaptive::Tables::new(&[seen(9, ask), only_on(needed, seen(1, ask))]);
        let cost = |model, gpus| {
            Adaptive::new(&tables, model, LARGE_CLUSTER).cost(
                &node(0, &vec![1000; gpus]),
                &ask,
                1000,
            )
        };
        assert!(cost(other, 4) < cost(needed, 1), "{needed}");
    }
}
