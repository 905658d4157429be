//! Every bound that more than one crate relies on. Past a bound, Godwit refuses at once.

use crate::units::Span;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// A job file as the user wrote it.
pub const MAX_JOB_FILE_BYTES: usize = 256 * KIB;
/// A job spec as canonical JSON.
pub const MAX_SPEC_BYTES: usize = 64 * KIB;
/// Levels of lists and maps in a job file or a message.
pub const MAX_NESTING: usize = 16;
pub(crate) const MAX_ARRAY_TASKS: u32 = 100_000;
pub const MAX_JOB_GPUS: u32 = 65_536;
pub const MAX_JOB_NODES: u32 = 4_096;
pub(crate) const MAX_DEPENDENCIES: usize = 1_000;
pub const MAX_KEY_BYTES: usize = 256;
/// A CloudEvent's source, id, type or subject.
pub(crate) const MAX_ATTRIBUTE_BYTES: usize = KIB;
/// Jobs that are not finished, in the whole cluster.
pub const MAX_UNFINISHED_JOBS: usize = 2_000_000;

pub const MAX_NODE_GPUS: usize = 64;
/// Jobs on one node. Jobs that reserve nothing would otherwise all start at once.
pub const MAX_NODE_JOBS: usize = 256;
/// Jobs on one card, which is as many clients as MPS takes.
pub const MAX_GPU_SHARERS: usize = 48;
/// A name that is one token of a subject.
pub const MAX_NAME_BYTES: usize = 63;

/// The end of a member's output that is kept with its exit status, and any other free text
/// that an agent puts in the log.
pub const MAX_TAIL_BYTES: usize = 2 * KIB;
/// The name of a checkpoint entry: one path component.
pub const MAX_ENTRY_BYTES: usize = 255;

/// One NATS message. The server's default ceiling is 1 MiB, headers included.
pub const MAX_MESSAGE_BYTES: usize = 768 * KIB;
/// A client's request. It always fits one message.
pub const MAX_REQUEST_BYTES: usize = MAX_MESSAGE_BYTES;
/// An agent's report, which may span messages.
pub const MAX_REPORT_BYTES: usize = 4 * MIB;
/// A node's assignment set. Each assignment holds a spec, a gang and a checkpoint.
pub const MAX_COMMAND_BYTES: usize = MAX_NODE_JOBS * MIB;
/// One piece of a workdir, or of a log being read.
pub const MAX_BLOB_BYTES: usize = 512 * KIB;
/// A packed workdir.
pub const MAX_WORKDIR_BYTES: u64 = 1024 * MIB as u64;
/// Jobs or events in one page of an answer.
pub const MAX_PAGE_ITEMS: usize = 1_000;
/// How long a coordinator holds a request that waits for news. Short, because a caller learns
/// that the leader died only when its request goes unanswered.
pub const MAX_POLL: Span = Span::from_secs(2);

const _: () = {
    assert!(MAX_SPEC_BYTES + MAX_KEY_BYTES < MAX_REQUEST_BYTES);
    // A blob travels as base64.
    assert!(MAX_BLOB_BYTES * 4 / 3 + KIB < MAX_REQUEST_BYTES);
    // JSON may spend six bytes on one control character.
    assert!(MAX_NODE_JOBS * (6 * MAX_TAIL_BYTES + 2 * KIB) < MAX_REPORT_BYTES);
};
