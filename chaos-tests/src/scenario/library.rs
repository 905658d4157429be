//! The scenarios that are built into the binary.

macro_rules! shipped {
    ($($name:literal),+ $(,)?) => {
        &[$(($name, include_str!(concat!("../../scenarios/", $name, ".yaml")))),+]
    };
}

/// The name and the file of each.
pub fn library() -> &'static [(&'static str, &'static str)] {
    shipped![
        "leader",
        "followers",
        "agents",
        "nats",
        "partitions",
        "reclaim-storm",
        "region-loss",
        "full-disk",
        "clock-jumps",
        "gpu-faults",
        "store-outage",
        "blackout",
        "staging",
        "soak",
    ]
}
