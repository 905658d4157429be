//! The static fill of the FGD paper.
