//! Fits a speed curve to a kind's reports.
//!
//! ```text
//! ln(steps per second) = ln assumed_speed(size) + pace(phase) + deviation(size, quarter)
//! ```
//!
//! Speed changes severalfold over a training run, for reasons that have nothing to do with size.
//! Without the `pace` term, a resize that happened to coincide would get the credit or the blame.
//! Both terms have Gaussian priors that tie neighbours together, so the best fit is one linear
//! solve, and a size that was never tried gets the assumed speed, bent by the nearest that were.

use std::collections::{BTreeMap, BTreeSet};

use crate::state::{PHASES, Sample};

/// Scaling itself changes as training goes on, though more slowly than pace.
pub(super) const QUARTERS: usize = 4;

/// The variance of one report, and the most reports of one cell that count as independent.
const NOISE: f64 = 0.05 * 0.05;
const INDEPENDENT_REPORTS: u32 = 2;
/// The variance of the change in pace from one phase to the next.
const DRIFT: f64 = 0.4;
/// The variance of a deviation, and the distances over which its correlation falls to 1/e.
const DEVIATION: f64 = 0.16;
const DOUBLINGS: f64 = 1.5;
const CHANGING_QUARTERS: f64 = 0.8;
const STEADY_QUARTERS: f64 = 20.0;
/// The logarithm of a ratio of likelihoods.
const CLEAR_EVIDENCE: f64 = 1.0;
/// Sizes are pooled in steps of this part of a doubling, which bounds the system's size.
const KNOTS_PER_DOUBLING: f64 = 4.0;

/// By size and phase.
type Samples = BTreeMap<(u32, u8), Sample>;

#[derive(Debug)]
pub(crate) struct Fit {
    natural_size: u32,
    pace: Vec<f64>,
    /// By the logarithm of size, ascending.
    deviations: Vec<(f64, [f64; QUARTERS])>,
}

/// Amdahl's law, for a job that its author ran at about two thirds efficiency. It is 1 at that size.
pub(super) fn assumed_speed(gpus: u32, natural: u32) -> f64 {
    let gpus = f64::from(gpus);
    3.0 * gpus / (gpus + 2.0 * f64::from(natural.max(1)))
}

pub(super) fn quarter_of(phase: usize) -> usize {
    phase * QUARTERS / PHASES
}

fn knot_of(gpus: u32) -> i32 {
    (f64::from(gpus.max(1)).log2() * KNOTS_PER_DOUBLING).round() as i32
}

impl Fit {
    /// A job that raises its batch size scales better as it goes, and one that does not scales
    /// the same throughout. Both are tried, and the second is believed only on clear evidence.
    pub(crate) fn to(samples: &Samples, natural_size: u32) -> Self {
        let (changing, for_changing) = Self::assuming(CHANGING_QUARTERS, samples, natural_size);
        let (steady, for_steady) = Self::assuming(STEADY_QUARTERS, samples, natural_size);
        if for_steady > for_changing + CLEAR_EVIDENCE { steady } else { changing }
    }

    /// The fit, and the logarithm of the reports' likelihood but for a constant.
    fn assuming(quarters_apart: f64, samples: &Samples, natural_size: u32) -> (Self, f64) {
        let knots: BTreeSet<i32> = samples.keys().map(|(gpus, _)| knot_of(*gpus)).collect();
        let knots: Vec<i32> = knots.into_iter().collect();
        let doublings: Vec<f64> =
            knots.iter().map(|k| f64::from(*k) / KNOTS_PER_DOUBLING).collect();
        let cell = |knot: usize, quarter: usize| PHASES + knot * QUARTERS + quarter;
        let mut system = System::new(cell(knots.len(), 0));

        for phase in 1..PHASES {
            system.observe(&[(phase, 1.0), (phase - 1, -1.0)], 0.0, 1.0 / DRIFT);
        }
        let quarters: Vec<f64> = (0..QUARTERS).map(|quarter| quarter as f64).collect();
        let mut sharpness = 0.0;
        for by_size in innovations(&doublings, DOUBLINGS) {
            for by_quarter in innovations(&quarters, quarters_apart) {
                sharpness += by_quarter[0].1.ln();
                let pairs = by_size.iter().flat_map(|a| by_quarter.iter().map(move |b| (a, b)));
                let terms: Vec<_> = pairs.map(|(a, b)| (cell(a.0, b.0), a.1 * b.1)).collect();
                system.observe(&terms, 0.0, 1.0 / DEVIATION);
            }
        }
        for (&(gpus, phase), sample) in samples {
            let phase = usize::from(phase).min(PHASES - 1);
            let rate = sample.steps.max(1) as f64 * 1000.0 / sample.time.0.max(1) as f64;
            let knot = knots.partition_point(|knot| *knot < knot_of(gpus));
            system.observe(
                &[(phase, 1.0), (cell(knot, quarter_of(phase)), 1.0)],
                (rate / assumed_speed(gpus, natural_size)).ln(),
                f64::from(sample.reports.clamp(1, INDEPENDENT_REPORTS)) / NOISE,
            );
        }

        let (solution, evidence) = system.solve();
        let deviations = doublings.iter().enumerate().map(|(knot, doubling)| {
            (*doubling, std::array::from_fn(|quarter| solution[cell(knot, quarter)]))
        });
        let pace = solution[..PHASES].iter().map(|pace| pace.exp()).collect();
        (Self { natural_size, pace, deviations: deviations.collect() }, evidence + sharpness)
    }

    /// Times [`Self::scaling`], this is steps per second.
    pub(super) fn pace(&self, phase: usize) -> f64 {
        self.pace[phase]
    }

    pub(super) fn scaling(&self, gpus: u32, quarter: usize) -> f64 {
        let at = f64::from(knot_of(gpus)) / KNOTS_PER_DOUBLING;
        let above = self.deviations.partition_point(|(knot, _)| *knot < at);
        let neighbour = |index: Option<usize>| {
            let known = index.and_then(|index| self.deviations.get(index));
            known.map_or((0.0, 0.0), |(knot, by_quarter)| {
                ((-(knot - at).abs() / DOUBLINGS).exp(), by_quarter[quarter])
            })
        };
        // The mean of a Gauss-Markov process, given its values on either side.
        let ((a, below), (b, above)) = (neighbour(above.checked_sub(1)), neighbour(Some(above)));
        let deviation =
            (a * (1.0 - b * b) * below + b * (1.0 - a * a) * above) / (1.0 - (a * b).powi(2));
        assumed_speed(gpus, self.natural_size) * deviation.exp()
    }
}

/// For values at these points, whose correlation decays with distance: the combinations of them
/// that are independent of each other, each with unit variance.
fn innovations(points: &[f64], reach: f64) -> Vec<Vec<(usize, f64)>> {
    let innovation = |index: usize| match index.checked_sub(1) {
        None => vec![(0, 1.0)],
        Some(before) => {
            let correlation = ((points[before] - points[index]) / reach).exp();
            let scale = (1.0 - correlation * correlation).sqrt().recip();
            vec![(index, scale), (before, -correlation * scale)]
        }
    };
    (0..points.len()).map(innovation).collect()
}

/// Weighted least squares, by the normal equations.
struct System {
    matrix: Vec<Vec<f64>>,
    right: Vec<f64>,
}

impl System {
    fn new(unknowns: usize) -> Self {
        Self {
            matrix: (1..=unknowns).map(|row| vec![0.0; row]).collect(),
            right: vec![0.0; unknowns],
        }
    }

    /// Says that this sum of unknowns, each with its factor, is about `value`.
    fn observe(&mut self, terms: &[(usize, f64)], value: f64, weight: f64) {
        for &(row, factor) in terms {
            self.right[row] += weight * factor * value;
            for &(column, other) in terms.iter().filter(|(column, _)| *column <= row) {
                self.matrix[row][column] += weight * factor * other;
            }
        }
    }

    /// By Cholesky's method, in place in the lower triangle. Also gives the part of the log
    /// likelihood that depends on the matrix.
    fn solve(self) -> (Vec<f64>, f64) {
        let Self { matrix: mut lower, right: mut x } = self;
        let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
        for index in 0..x.len() {
            let (done, rest) = lower.split_at_mut(index);
            let row = &mut rest[0];
            for (column, earlier) in done.iter().enumerate() {
                row[column] = (row[column] - dot(&row[..column], earlier)) / earlier[column];
            }
            row[index] = (row[index] - dot(&row[..index], row)).max(f64::EPSILON).sqrt();
            x[index] = (x[index] - dot(&row[..index], &x)) / row[index];
        }
        let volume: f64 = lower.iter().enumerate().map(|(index, row)| row[index].ln()).sum();
        let evidence = dot(&x, &x) / 2.0 - volume;
        for (index, row) in lower.iter().enumerate().rev() {
            let solved = x[index] / row[index];
            x[index] = solved;
            x.iter_mut().zip(&row[..index]).for_each(|(x, factor)| *x -= factor * solved);
        }
        (x, evidence)
    }
}

#[cfg(test)]
mod tests {
    use godwit_events::units::Span;

    use super::*;

    fn fit(reports: &[(u32, u8, u64)]) -> Fit {
        let sample = |rate: u64| Sample { steps: rate * 60, time: Span::from_secs(60), reports: 2 };
        Fit::to(
            &reports.iter().map(|&(gpus, phase, rate)| ((gpus, phase), sample(rate))).collect(),
            4,
        )
    }

    fn rate(fit: &Fit, gpus: u32, phase: usize) -> f64 {
        fit.pace(phase) * fit.scaling(gpus, quarter_of(phase))
    }

    #[test]
    fn measured_sizes_get_their_speed_and_others_lie_between() {
        let fit = fit(&[(2, 3, 100), (8, 3, 120)]);
        assert!((rate(&fit, 2, 3) - 100.0).abs() < 2.0, "{}", rate(&fit, 2, 3));
        assert!((rate(&fit, 8, 3) - 120.0).abs() < 2.0, "{}", rate(&fit, 8, 3));
        assert!((100.0..130.0).contains(&rate(&fit, 4, 3)), "{}", rate(&fit, 4, 3));
    }

    #[test]
    fn scaling_is_carried_forward_only_if_it_has_been_steady() {
        let gain_at_the_end = |second_gain: u64| {
            let early = [(4, 4, 100), (8, 4, 100), (4, 12, 100), (8, 12, second_gain)];
            let fit = fit(&[&early[..], &[(4, 20, 100), (8, 20, 100), (4, 28, 100)]].concat());
            rate(&fit, 8, 28) / rate(&fit, 4, 28)
        };
        assert!(gain_at_the_end(100) < 1.05, "{}", gain_at_the_end(100));
        assert!(gain_at_the_end(200) > 1.2, "{}", gain_at_the_end(200));
    }

    #[test]
    fn a_change_of_pace_is_not_credited_to_a_resize() {
        // The job's pace had tripled at 4 GPUs, just before it was given 8.
        let fit = fit(&[(4, 1, 100), (4, 2, 300), (8, 2, 390)]);
        let gain = rate(&fit, 8, 1) / rate(&fit, 4, 1);
        assert!((1.25..1.35).contains(&gain), "{gain}");
    }
}
