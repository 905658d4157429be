//! The HTTP API, as curl and Python see it.

mod curl;
mod failover;
mod jobs;
mod limits;
mod outside;
mod refusals;
mod tokens;

pub(crate) use self::curl::Web;
