//! What a job cannot do on its node.
