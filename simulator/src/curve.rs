//! Linear interpolation between measurements.

/// Reads a pair of values at `x` off points that are sorted by their first part. Beyond either
/// end it gives that end's values. Only the one or two points needed are passed to `read`.
pub(crate) fn interpolate<T>(
    points: &[(f64, T)],
    x: f64,
    read: impl Fn(f64, &T) -> [f64; 2],
) -> [f64; 2] {
    let above = points.partition_point(|(at, _)| *at < x).min(points.len() - 1);
    let (right, high) = &points[above];
    if above == 0 || *right <= x {
        return read(*right, high);
    }
    let (left, low) = &points[above - 1];
    let (low, high) = (read(*left, low), read(*right, high));
    let weight = (x - left) / (right - left);
    [0, 1].map(|part| low[part] + weight * (high[part] - low[part]))
}
