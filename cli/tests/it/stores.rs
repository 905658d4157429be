//! Clusters on an S3 server, and checkpoints as users handle them.
