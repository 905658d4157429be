//! Real PyTorch jobs.
