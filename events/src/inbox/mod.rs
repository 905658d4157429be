//! What other systems ask by publishing a CloudEvent, and what becomes of it.
//!
//! [`structured`] makes one form of both modes, [`RequestEvent`] checks the envelope, and
//! [`Request`] its type and data. The outcome is a [`Receipt`] in the log. What cannot be read is a
//! [`DeadLetter`].

mod dead_letter;
mod envelope;
mod receipt;
mod request;

pub use dead_letter::DeadLetter;
pub use envelope::{RequestEvent, structured};
pub use receipt::{Acceptance, Receipt, RequestRef};
pub use request::{Jobs, Reclaim, Request, SubmitData};
