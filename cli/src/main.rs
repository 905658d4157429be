//! The one binary: arguments in, tables or JSON out.
//!
//! | module | its job |
//! |---|---|
//! | `commands` | one file for each client command |
//! | `config`, `cluster` | finding a cluster, and asking it questions |
//! | `job_file`, `job_flags`, `submission` | from a file and flags to a job, its workdir uploaded |
//! | `output` | a job's output, across ranks and attempts |
//! | `session` | a command inside a job, on this process's streams and terminal |
//! | `show` | tables, colour and progress bars |
//! | `failure` | errors and exit statuses |
//! | `access` | logins, certificates and the NATS server's settings |
//! | `bench` | stand-in nodes and jobs, to measure what a cluster can carry |
//! | `daemon`, `dev` | the coordinator, the agent, and a whole cluster on one machine |

mod access;
mod allocator;
mod bench;
mod cluster;
mod commands;
mod config;
mod daemon;
mod dev;
mod failure;
mod job_file;
mod job_flags;
mod output;
mod session;
mod show;
mod submission;

use std::process::ExitCode;

fn main() -> ExitCode {
    if let Some(status) =
        godwit_worker_agent::supervise_if_asked().or_else(daemon::sit_out_if_asked)
    {
        return status;
    }
    commands::Cli::read().execute().unwrap_or_else(|error| failure::report(&error))
}
