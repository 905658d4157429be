//! Jobs with an image.
