//! The folder that says who may use a cluster. `godwit init` and `godwit dev` make one, and
//! `godwit access` changes it.
//!
//! | module | its job |
//! |---|---|
//! | `registry` | `access.toml`: every login, and each holder's own file |
//! | `nats_conf`, `host` | the NATS servers' settings |
//! | `placed` | which region each server, coordinator and node is in |
//! | `certificates` | TLS for those servers |
//! | `reload` | telling a running server of a change |
//! | `private` | files that only their owner can read |

pub(crate) mod certificates;
pub(crate) mod host;
pub(crate) mod nats_conf;
pub(crate) mod placed;
pub(crate) mod private;
pub(crate) mod registry;
pub(crate) mod reload;
