//! The Kubernetes cluster: what is in it, and how to change it.

mod host;
mod mirror;
mod object;
mod pod;
mod room;
mod server;

pub(crate) use host::Host;
pub(crate) use mirror::{Mirror, TENANT_LABEL, View};
pub(crate) use object::Object;
pub(crate) use pod::{Phase, Pod, SEAT_ANNOTATION};
pub(crate) use room::Room;
pub(crate) use server::{Server, Trouble};

/// Logs a trouble that persists once, and not at every try.
#[derive(Default)]
pub(crate) struct Complaint(Option<String>);

impl Complaint {
    pub(crate) fn make(&mut self, text: String) {
        if self.0.as_ref() != Some(&text) {
            tracing::warn!("{text}");
            self.0 = Some(text);
        }
    }

    pub(crate) fn withdraw(&mut self) {
        self.0 = None;
    }
}
